"""Bytes as text."""

from charset_normalizer import from_bytes

# What Windows and its spreadsheets save. With every code page to choose from, short tables are mostly misjudged.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252", "cp1251"]


def text_of(data: bytes, encoding: str = "") -> str:
    """In that encoding, or else the likeliest. Empty if it is not text at all."""
    half = max(20, min(4096, len(data) // 2 - 1))  # judged in two halves, so that plain headings do not drown the rest
    among = [encoding] if encoding else ENCODINGS
    readings = from_bytes(data, 2, half, 0.5 + 99 * bool(encoding), among, preemptive_behaviour=False)
    # Likeliest first, but bytes that fit UTF-8 do not do so by chance, however odd the text.
    return str(min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=""))
