"""Sort a set of images into groups that show similar objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._files import FilePath
from ..io.formats import is_image
from ..io.images import FilePart
from ..io.outputs import ResultFolder, without_own_files
from ..io.pictures import DARK, Projection, sheet, write_picture
from ..io.sources import FileSource
from ..io.tables import write_table
from ..problem import as_tree
from ..settings import Settings
from ..similar.tree_distance import Summary, distances, summarise
from ..tree.tree import Tree
from .batch_inputs import Folders
from .cuts import normalised_cut
from .workers import parallel_map

MAX_IMAGES = 2000
THUMBNAIL = 96
FILES = ("clusters.csv", "distances.csv", "clusters.png")
_BLOCK = 24  # images a side, in one task's share of the matrix
_SHOWN = 12  # thumbnails of each cluster in the saved picture

Item = Tree | ArrayLike | FilePath | FileSource | Callable[[Settings], Tree]


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """Images in groups. Make one with `cluster_images`.

    Attributes
    ----------
    names : list of str
    distances : (N, N) array
        The `tree_distance` of every two images.
    labels : (N,) int array
        Each image's cluster, from 1.
    thumbnails : list of uint8 RGB arrays
    """

    names: list[str]
    distances: np.ndarray
    labels: np.ndarray
    thumbnails: list[np.ndarray]

    def __repr__(self) -> str:
        return f"<Clustering: {self.summary()}>"

    @property
    def count(self) -> int:
        """How many clusters there are."""
        return int(self.labels.max())

    @cached_property
    def order(self) -> np.ndarray:
        """The images cluster by cluster, the most typical of each first."""
        return np.lexsort((self._distance_to_cluster, self.labels))

    def summary(self) -> str:
        """One line with the size of each cluster."""
        sizes = ", ".join(map(str, np.bincount(self.labels)[1:]))
        return f"{len(self.names)} images in {self.count} cluster{'s' * (self.count > 1)} of {sizes}"

    def recut(self, count: int | None) -> "Clustering":
        """The same distances in another number of clusters. No image is compared again."""
        _check_count(count, len(self.names))
        return Clustering(
            self.names, self.distances, normalised_cut(self.distances, count) + 1, self.thumbnails
        )

    def table(self) -> pd.DataFrame:
        """One row per image: its cluster, its mean distance to the rest of it, and its nearest image."""
        nearest = (self.distances + np.diag(np.full(len(self.names), np.inf))).argmin(1)
        return pd.DataFrame(
            {
                "image": self.names,
                "cluster": self.labels,
                "distance_to_cluster": self._distance_to_cluster,
                "nearest_image": np.take(self.names, nearest),
            }
        )

    def save(self, folder: FilePath) -> None:
        """Write `clusters.csv`, `distances.csv` and `clusters.png`. Only our own files are replaced."""
        matrix = pd.DataFrame(self.distances, pd.Index(self.names, name="image"), self.names)
        strips = []
        for label in range(1, self.count + 1):
            members = self.order[self.labels[self.order] == label]
            strip = np.hstack([self.thumbnails[k] for k in members[:_SHOWN]]) / 255
            strips.append((f"Cluster {label}: {len(members)} images", strip))
        with ResultFolder.of(folder).writing() as scratch:
            table, distances, picture = (scratch / name for name in FILES)
            write_table(table, self.table())
            write_table(distances, matrix.reset_index())
            write_picture(picture, sheet(strips, self.summary().partition(" of ")[0], 1))

    @cached_property
    def _distance_to_cluster(self) -> np.ndarray:
        fellows = (self.labels[:, None] == self.labels) & ~np.eye(len(self.labels), dtype=bool)
        return (self.distances * fellows).sum(1) / np.maximum(fellows.sum(1), 1)


def cluster_images(
    images: Sequence[Item] | FilePath,
    count: int | None = None,
    *,
    names: Sequence[str] | None = None,
    settings: Settings | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Clustering:
    """Compare every two images by `tree_distance`, and group them by normalised cuts.

    Parameters
    ----------
    images : folder, or sequence of trees, arrays or files
        From 2 to 2,000 images. Each is read once, and only a small summary of it is kept.
    count : int, optional
        The number of clusters. By default it is guessed, which works where the groups are distinct.
    names : sequence of str, optional
        By default, the files' names or the images' positions.
    settings : Settings, optional
    scheduler : str, optional
        The address of a `dask.distributed` scheduler. By default the work runs in threads here.
    workers : int, optional
    **options
        Fields of `Settings`, such as `preset="published"`.

    Examples
    --------
    >>> clustering = cluster_images("embryos", 3)  # doctest: +SKIP
    >>> clustering.table()  # doctest: +SKIP
    """
    settings = (settings or Settings()).updated(options | {"method": "appearance"})
    settings.warn_of_ignored()
    items: list[Item] = list(sources_in([Path(images)]) if isinstance(images, str | PathLike) else images)
    items = [
        FileSource(Path(item).absolute()) if isinstance(item, str | PathLike) else item for item in items
    ]
    if not 2 <= len(items) <= MAX_IMAGES:
        raise ValueError(f"Clustering takes from 2 to {MAX_IMAGES:,} images, not {len(items):,}.")
    _check_count(count, len(items))
    if names is None:
        names = _names(items)
    if len(names) != len(items):
        raise ValueError(f"There are {len(items)} images but {len(names)} names.")

    run = partial(parallel_map, scheduler=scheduler, workers=workers)
    named = list(zip(_distinct(names), items))
    summaries, thumbnails = zip(*run(partial(_describe, settings), named, stage="Describing images"))
    starts = range(0, len(items), _BLOCK)
    blocks = list(combinations_with_replacement([slice(start, start + _BLOCK) for start in starts], 2))
    matrix = np.zeros((len(items), len(items)))
    for block, values in zip(
        blocks, run(partial(_compare, summaries, settings), blocks, stage="Comparing images")
    ):
        matrix[block], matrix[block[::-1]] = values, values.T
    return Clustering(
        [name for name, _ in named], matrix, normalised_cut(matrix, count) + 1, list(thumbnails)
    )


def sources_in(paths: Sequence[Path], part: FilePart | None = None) -> list[FileSource]:
    """Image files, and the images in folders. In a folder, a mask named after an image goes with it."""
    sources: list[FileSource] = []
    for path in without_own_files(paths):
        if path.is_dir() and not is_image(path):
            sources += Folders(path, part=part or FilePart()).sources().values()
        else:
            sources.append(FileSource(path.absolute(), (), part or FilePart()))
    return sources


def _describe(settings: Settings, named: tuple[str, Any]) -> tuple[Summary, np.ndarray]:
    name, item = named
    if isinstance(item, FileSource):  # whose messages name the file already
        item = item.load(settings)[0]
    try:
        tree = item(settings) if callable(item) else as_tree(item, settings)
        summary = summarise(tree, settings)
    except ValueError as error:
        raise ValueError(f"In image {name}: {error}") from error
    picture = (255 * Projection(tree, THUMBNAIL).backdrop()).astype(np.uint8)
    margins = THUMBNAIL + 4 - np.array(picture.shape[:2])
    return summary, np.pad(
        picture, [*zip(margins // 2, margins - margins // 2), (0, 0)], constant_values=DARK[0]
    )


def _compare(summaries: Sequence[Summary], settings: Settings, block: tuple[slice, slice]) -> np.ndarray:
    return distances(summaries[block[0]], summaries[block[1]], settings)


def _check_count(count: int | None, images: int) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= images):
        raise ValueError(f"The number of clusters must be a whole number from 1 to {images}, not {count!r}.")


def _names(items: Sequence[Item]) -> list[str]:
    """Files by their names, with their folders where two have one name; other images by position."""
    names = [item.name if isinstance(item, FileSource) else str(k) for k, item in enumerate(items)]
    repeated = len(set(names)) < len(names)
    return [
        f"{item.paths[0].parent.name}/{name}" if repeated and isinstance(item, FileSource) else name
        for name, item in zip(names, items)
    ]


def _distinct(names: Sequence[str]) -> list[str]:
    """A name that is taken, by another image or by the first column of a table, gets its position."""
    taken = pd.Index(["image", *map(str, names)]).duplicated(keep=False)[1:]
    return [f"{name} ({k + 1})" if taken[k] else str(name) for k, name in enumerate(names)]
