"""The text of a file that a user saved."""

from pathlib import Path


def read_text(path: Path) -> str:
    """Decode by the byte-order mark, else as UTF-8 if that is valid, else as Excel's Windows-1252."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or ""
