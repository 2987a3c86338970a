"""GeoSelect's algorithms through qgis_process, as any script would call them."""

import json
import subprocess
import sys
from typing import Any


def run(algorithm: str, **inputs: object) -> dict[str, Any]:
    """The results. A failure ends the script with the algorithm's message."""
    command, request = ["qgis_process", "--json", "run", f"geoselect:{algorithm}", "-"], {"inputs": inputs}
    answer = subprocess.run(
        command, input=json.dumps(request, default=str), text=True, capture_output=True, check=False
    )
    if answer.returncode:
        sys.exit(answer.stdout + answer.stderr)
    return json.loads(answer.stdout)["results"]
