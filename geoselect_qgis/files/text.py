"""Text files, and those of bare numbers that the UBC-GIF programs write."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from ..core.errors import InputError, reported_as

# What Windows and its spreadsheets save. With every code page to choose from, short tables are mostly misjudged.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "cp1251"]

COMMENT = re.compile(r"[!#].*")
CONTROL = re.compile(r"[\x00-\x08]")
# Fortran writes 1.0D-3, and lets a minus sign fill the space between two columns.
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
TOUCHING = re.compile(r"(?<=\d)-(?=\d*\.)")
DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def text_of(data: bytes, encoding: str = "") -> str:
    """In that encoding, or else the likeliest. Empty if it is not text at all."""
    half = max(20, min(4096, len(data) // 2 - 1))  # judged in two halves, so that plain headings do not drown the rest
    among = [encoding] if encoding else ENCODINGS
    readings = from_bytes(data, 2, half, 0.5 + 99 * bool(encoding), among, preemptive_behaviour=False)
    # Likeliest first, but bytes that fit UTF-8 do not do so by chance, however odd the text.
    return str(min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=""))


class Line(NamedTuple):
    number: int  # in the file
    values: list[float]


def plain_text(path: Path) -> str:
    """Without comments, and with every line where it was."""
    with reported_as(f"'{path.name}' cannot be read"):
        data = path.read_bytes()
    text = text_of(data)
    if len(CONTROL.findall(text)) > len(text) / 100 + 1 or (not text and len(data) > 3):
        raise InputError(f"'{path.name}' is not a text file, so export it as text from the program that made it.")
    return COMMENT.sub("", "\n".join(text.splitlines()))


def _words(line: str) -> list[str]:
    # Where something else parts the columns, a comma between digits is a decimal one.
    if re.search(r"[^,\s][\s;]+[^,\s]", line) and "." not in line:
        line = DECIMAL_COMMA.sub(".", line)
    return TOUCHING.sub(" -", FORTRAN_EXPONENT.sub("e", re.sub(r"[,;\"]", " ", line))).split()


def numbers_in(line: str) -> list[float]:
    """Empty unless it is all numbers."""
    try:
        return [float(word) for word in _words(line)]
    except ValueError:
        return []


def leading_widths(path: Path, lines: int) -> list[int]:
    """How many numbers each row of them has, among that many lines at the top. It tells one layout from another."""
    return [len(numbers) for line in plain_text(path).split("\n", lines)[:lines] if (numbers := numbers_in(line))]


def number_lines(path: Path, keywords: str = "") -> Iterator[Line]:
    """Titles above the numbers are passed over, as are lines that start with the pattern `keywords`."""
    started = False
    for number, line in enumerate(plain_text(path).splitlines(), 1):
        if keywords and re.match(keywords, line.strip(), re.IGNORECASE):
            continue
        if values := numbers_in(line):
            started = True
            yield Line(number, values)
        elif started and _words(line):
            raise InputError(f"'{path.name}', line {number}: '{line.strip()[:60]}' is not all numbers.")
