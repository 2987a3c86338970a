"""Why pip, uv or venv failed, from what it wrote."""

import re

from ..engine import InputError
from .programs import Outcome

QUOTED_LINES = 6
# The first that matches is the cause. pip ends nearly every failure with "No matching distribution", so that is last.
CAUSES = {
    r"No space left|Errno 28|WinError 112|os error (28|112)\b|not enough space|quota exceeded": "the disk is full",
    r"WinError 206|Long Path|name too long": "a path is too long, so choose a shorter FOLDER",
    r"WinError (225|1260|4551)|group policy|Application Control": "security software or a company policy blocked it",
    r"Permission denied|Access is denied|WinError (5|32)\b|Read-only file system": (
        "a file could not be written, which antivirus software can cause, so try again or choose another FOLDER"
    ),
    r"No module named .?(ensurepip|venv)|ensurepip is not": "that Python lacks venv (on Debian, python3-venv)",
    r"CERTIFICATE_VERIFY_FAILED|invalid peer certificate|UnknownIssuer": (
        "the server's certificate is not trusted, as happens behind a company's firewall"
    ),
    r"407 Proxy|Proxy Authentication|proxy authoriz": "the proxy wants a user name and password that it accepts",
    r"Missing dependencies for SOCKS": "pip cannot use a SOCKS proxy, so set an HTTP one or use a folder of wheels",
    r"ProxyError|tunnel": "the proxy did not pass the request on, so check QGIS's proxy settings",
    r"ConnectionError|NameResolution|ConnectTimeout|timed out|dns error|error sending request|Connection (re|br)": (
        "the server could not be reached, so check the network and QGIS's proxy settings"
    ),
    r"DO NOT MATCH THE HASHES|Hash mismatch|BadZipFile|Wheel .* is invalid": "a download or a wheel is damaged",
    r"No matching distribution found for (?P<package>\S+)": r"\g<package> was not found for this system and Python",
    r"ResolutionImpossible": "pip's own settings, or the wheels at hand, rule out the tested versions",
}


def cause_of(outcome: Outcome) -> str:
    written = "\n".join(outcome.lines)
    for pattern, cause in CAUSES.items():
        if found := re.search(pattern, written, re.I):
            return found.expand(cause)
    return f"it ended with status {outcome.status}"


def require(outcome: Outcome, problem: str, advice: str = "") -> None:
    """Raises InputError, with the cause and the last lines, unless the program succeeded."""
    if outcome.status:
        sentences = [f"{problem}: {cause_of(outcome)}", advice, "Any earlier environment is still in use"]
        quoted = "\n".join(outcome.lines[-QUOTED_LINES:])
        raise InputError(f"{'. '.join(filter(None, sentences))}. The last lines were:\n{quoted}")
