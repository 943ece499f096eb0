"""The text of a file that a user saved."""

import gzip
from itertools import islice
from pathlib import Path

MAX_TEXT_BYTES = 2**31
_BLOCK = 2**20


def read_text(path: Path) -> str:
    """Decode by the byte-order mark, else as UTF-8 if that is valid, else as Excel's Windows-1252.

    A `.gz` file is unpacked.
    """
    from bs4.dammit import UnicodeDammit

    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = b"".join(islice(iter(lambda: file.read(_BLOCK), b""), MAX_TEXT_BYTES // _BLOCK + 1))
    if len(content) > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than the limit for text, {MAX_TEXT_BYTES >> 30} GB.")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or ""
