"""An array that is read one box at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Box = tuple[slice, ...]


@dataclass(frozen=True)
class LazyArray:
    """Takes whole numbers and slices as indices. `read` gets a slice of at least one entry for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Box], np.ndarray]
    chunks: tuple[int, ...] | str = "auto"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        index += (slice(None),) * (self.ndim - len(index))
        chosen = [range(size)[i] for size, i in zip(self.shape, index, strict=True)]
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in chosen]
        if not all(spans):
            return np.empty([len(span) for span in chosen if isinstance(span, range)], self.dtype)
        data = self.read(tuple(slice(min(s[0], s[-1]), max(s[0], s[-1]) + 1) for s in spans))
        return data[tuple(slice(None, None, span.step) if isinstance(span, range) else 0 for span in chosen)]
