"""Trees whose pixels wait, compressed, in a temporary file, so that a long series fits in memory."""

import tempfile
import threading
import weakref
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np
from imagecodecs import zstd_decode, zstd_encode

from ...tree.tree import Tree

_PIXELS = ("leaf_image", "image", "guide")
_AT_HAND = 4  # arrays: those of one pair


class PixelStore:
    """One nameless temporary file. It goes with the last tree that uses it."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.recent = lru_cache(_AT_HAND)(_StoredArray.read)

    def keep(self, tree: Tree) -> Tree:
        """An equal tree that reads its pixels from here whenever they are asked for."""
        if isinstance(tree, _StoredTree):
            return tree
        values = {field.name: getattr(tree, field.name) for field in fields(tree)}
        values.update({name: self._write(values[name]) for name in _PIXELS if values[name] is not None})
        return _StoredTree(**values)

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)

    def _write(self, array: np.ndarray) -> "_StoredArray":
        packed = zstd_encode(array.tobytes(), level=1)
        with self._lock:
            start = self._file.seek(0, 2)
            self._file.write(packed)
        return _StoredArray(self, start, len(packed), array.shape, array.dtype)


def in_memory(tree: Tree) -> Tree:
    """A plain tree, for work that reads the pixels often."""
    values = {field.name: vars(tree)[field.name] for field in fields(tree)}
    values.update({name: v.read() for name, v in values.items() if isinstance(v, _StoredArray)})
    return Tree(**values)


@dataclass(frozen=True, eq=False)
class _StoredArray:
    store: PixelStore
    start: int
    length: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self) -> np.ndarray:
        return _unpacked(*self.__reduce__()[1])

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        """It travels to a cluster compressed, and arrives as an array."""
        return _unpacked, (self.store.read(self.start, self.length), self.shape, self.dtype)


def _unpacked(packed: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    array = np.empty(shape, dtype)
    zstd_decode(packed, out=array.reshape(-1).view(np.uint8).data)
    return array


class _StoredTree(Tree):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return value.store.recent(value) if isinstance(value, _StoredArray) else value

    @property
    def has_pixels(self) -> bool:
        return vars(self)["leaf_image"] is not None
