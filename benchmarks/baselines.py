"""Makes the checkout and the baseline scripts importable."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("GEOSELECT_SHARED") or ROOT.parent / "shared")
sys.path.insert(0, str(ROOT))


def require(relative: str) -> Path:
    """A file that is kept beside the checkout. Without it, the benchmark stops and says why."""
    path = SHARED / relative
    if not path.exists():
        print(f"Skipped: {path} is absent.")
        raise SystemExit(0)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(SHARED / "yardstick"))
    return path
