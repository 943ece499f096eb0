"""Checks on marked examples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..tree.points import as_points

MAX_PARTS = 1000


def one_each(values: Sequence[ArrayLike], count: int, name: str) -> Sequence[ArrayLike]:
    """`values`, if there is one for each of `count` examples."""
    if len(values) != count:
        raise ValueError(
            f"There are {count} examples, but {name} has {len(values)} entries: give one for each."
        )
    return values


def checked_marks(points: Sequence[ArrayLike]) -> np.ndarray:
    """(N, n, ndim) marks, with NaN for missing parts."""
    if len(points) and np.ndim(points[0]) == 1:
        raise ValueError("Give a list with one (n, 2) or (n, 3) array of points for each example.")
    if len(points) < 2:
        raise ValueError(f"Learning takes at least 2 examples, not {len(points)}. Five or more do better.")
    examples = [as_points(example, f"example {k + 1}", gaps=True) for k, example in enumerate(points)]
    (count, ndim), least = examples[0].shape, 2
    for k, example in enumerate(examples, 1):
        if example.shape[1] != ndim:
            raise ValueError(f"Example {k} is {example.shape[1]}D, but example 1 is {ndim}D.")
        if len(example) != count:
            raise ValueError(
                f"Example {k} has {len(example)} points, but example 1 has {count}. Each needs the same "
                "parts in the same order, with NaN for a missing one."
            )
        if len(np.unique(example[~np.isnan(example[:, 0])], axis=0)) < least:
            raise ValueError(f"Example {k} has fewer than {least} distinct points.")
    if count > MAX_PARTS:
        raise ValueError(f"The examples have {count:,} parts, and the limit is {MAX_PARTS:,}.")
    marks = np.array(examples)
    known = ~np.isnan(marks[..., 0])
    if not known.any(0).all():
        raise ValueError(f"Part {known.any(0).argmin() + 1} is missing from every example.")
    shared = (known & known[known.sum(1).argmax()]).sum(1)
    if shared.min() < least:
        raise ValueError(
            f"Example {shared.argmin() + 1} shares fewer than {least} parts with the fullest one."
        )
    tracks = np.nan_to_num(marks, nan=np.inf).swapaxes(0, 1).reshape(count, -1)
    _, first, same = np.unique(tracks, axis=0, return_index=True, return_inverse=True)
    if (copies := np.flatnonzero(first[same.ravel()] != np.arange(count))).size:
        raise ValueError(
            f"Parts {first[same.ravel()[copies[0]]] + 1} and {copies[0] + 1} are duplicates: "
            "they lie at the same point in every example."
        )
    return marks
