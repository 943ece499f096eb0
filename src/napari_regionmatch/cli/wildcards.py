"""Expand wildcards, which the shells of Windows leave to the program."""

import glob
import os
from collections.abc import Sequence

from ..collection.ordering import by_name

_NOT_INPUTS = ("--out", "--picture", "--id-column", "--channel", "--scheduler")


def expanded(words: Sequence[str]) -> list[str]:
    """The command line, with each pattern that is not itself a path replaced by the paths that fit it."""
    return [
        path
        for before, word in zip(["", *words], words)
        for path in ([word] if before.startswith(_NOT_INPUTS) else _fitting(word))
    ]


def _fitting(word: str) -> list[str]:
    if word.startswith("-") or not set(word) & set("*?[") or os.path.lexists(word):
        return [word]
    # Brackets are first taken as they stand, as in "plate [2]/*.tif".
    paths = sorted(glob.glob(word.replace("[", "[[]")) or glob.glob(word))  # noqa: PTH207
    order, *others = by_name(paths)
    return (paths if others else [paths[k] for k in order]) or [word]
