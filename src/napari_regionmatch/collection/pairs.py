"""One pair, from its files to a folder of results: what `match` does once and `batch` many times."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any

from .._kernels import in_threads
from ..dispatch import Weighted, match
from ..io.exports import EXPORTS, OBJECT_FILES, Objects, export_names, write_exports
from ..io.landmarks import count_landmarks, read_landmarks
from ..io.measurements import measured_table
from ..io.outputs import ResultFolder
from ..io.pins import Pin, ids_in, read_pins, readings
from ..io.sources import FileSource, pair_metadata
from ..matching.result import Corrections, Matching, landmark_corrections
from ..settings import Settings
from ..tree.tree import Tree
from .objects import finds_objects, model_for_regions, objects_first, objects_of
from .region_of_interest import RegionOfInterest


@dataclass(frozen=True)
class FilePair:
    """The inputs of one match. `pinned` and `rejected` are rows of `label_a, label_b, level`."""

    a: FileSource
    b: FileSource
    table_a: Path | None = None
    table_b: Path | None = None
    pinned: tuple[Pin, ...] = ()
    rejected: tuple[Pin, ...] = ()
    landmarks: Path | None = field(default=None, repr=False)  # a batch names folders by the repr
    roi_a: Path | None = field(default=None, repr=False)
    roi_b: Path | None = field(default=None, repr=False)

    def with_pins(self, pins: Iterable[str], rejections: Iterable[str], folder: Path = Path()) -> "FilePair":
        """With the words and tables that `read_pins` takes."""
        as_text = "a" * self.a.is_list + "b" * self.b.is_list
        pinned, rejected = (read_pins(words, folder, as_text) for words in (pins, rejections))
        return replace(self, pinned=pinned, rejected=rejected)

    @property
    def paths(self) -> list[Path]:
        others = self.table_a, self.table_b, self.landmarks, self.roi_a, self.roi_b
        return [*self.a.paths, *self.b.paths, *filter(None, others)]

    def regions_of_interest(self, a: Tree, b: Tree, metadata: dict[str, Any]) -> dict[str, Any]:
        """The keywords for `match`."""
        return {
            f"roi_{side}": RegionOfInterest.of(
                path, tree.shape, str(path), metadata.get(f"shrink_{side}", 1)
            ).for_match(tree)
            for side, path, tree in (("a", self.roi_a, a), ("b", self.roi_b, b))
            if path
        }

    @property
    def corrections(self) -> Corrections:
        typed = [(kind, a, b) for kind in ("pinned", "rejected") for a, b, _ in getattr(self, kind)]
        pairs = {(kind, x, y) for kind, a, b in typed for x in readings(a) for y in readings(b)}
        return landmark_corrections(count_landmarks(self.landmarks) if self.landmarks else 0) | pairs


@dataclass(frozen=True)
class JobOptions:
    """How pairs are matched, and what is written beside the result file, the table and the overview.

    With `track_frames`, time points of one file are matched with `tracking`. `object_size` is as for
    `Matching.objects`.
    """

    settings: Settings = field(default_factory=Settings)
    model: Weighted | None = None
    exports: tuple[str, ...] = ()
    id_column: str | None = None
    overwrite: bool = False
    track_frames: bool = False
    object_size: float | None = None

    def __post_init__(self) -> None:
        export_names(self.exports)
        if self.object_size is not None and not 0 < self.object_size < inf:
            raise ValueError(f"The object size must be a positive diameter, not {self.object_size}.")

    def settings_for(self, *sources: FileSource) -> Settings:
        """The settings for matching these with each other."""
        times = {source.part.time for source in sources} - {None}
        files = {tuple(path.resolve() for path in source.paths) for source in sources}
        one_stack = len(files) == 1 and not sources[0].is_list  # a table may list unrelated images
        movie = one_stack and len(times) == len(sources) and self.settings.method == "layout"
        return replace(self.settings, tracking=True) if movie and self.track_frames else self.settings

    @property
    def names(self) -> list[str]:
        """The keys of `EXPORTS` for all that is written."""
        return export_names(["result", "table", "overview", *self.exports])

    @property
    def files(self) -> list[str]:
        return [EXPORTS[name].file for name in self.names]

    def object_files(self, pair: FilePair) -> tuple[str, ...]:
        """The files that a pair gets beside `files`, if it has an image without masks."""
        sides = zip("ab", (pair.a, pair.b))
        bare = [f"objects_{side}.tif" for side, source in sides if source.kind in ("points", "shapes")]
        files = tuple(file for file in OBJECT_FILES if file not in bare)
        return files * finds_objects(self.settings, len(pair.a.labels), len(pair.b.labels))


def match_pair(pair: FilePair, job: JobOptions) -> Matching:
    """Read both sides and match them. The result's metadata says where they come from."""
    for side, source in zip("AB", (pair.a, pair.b)):
        if not source.paths:
            raise ValueError(
                f"There is nothing for {side}: give an image, masks, centres, polygons or footprints."
            )
    if job.object_size and (pair.a.labels or pair.b.labels or job.settings.method != "layout"):
        raise ValueError("--object-size is for two images of one specimen, without masks.")
    (a, about_a), (b, about_b) = in_threads(lambda source: source.load(job.settings), (pair.a, pair.b))
    metadata = pair_metadata(about_a, about_b, job.settings)
    settings = job.settings_for(pair.a, pair.b)
    model = model_for_regions(job.model, settings, a.n_masks, b.n_masks)
    landmarks = read_landmarks(pair.landmarks, Matching(a, b, metadata=metadata)) if pair.landmarks else None
    found = match(
        a,
        b,
        settings=settings,
        model=model,
        pinned=ids_in(pair.pinned, a, b),
        rejected=ids_in(pair.rejected, a, b),
        landmarks=landmarks,
        **pair.regions_of_interest(a, b, metadata),
    )
    return replace(found, metadata=metadata)


def pair_objects(
    nested: Matching, pair: FilePair, job: JobOptions, saved: Matching | None = None
) -> Objects | None:
    """The objects of a pair's result, unless they are `saved` already. None if it is on two masks."""
    rois = pair.regions_of_interest(nested.tree_a, nested.tree_b, nested.metadata)
    if (found := saved or objects_of(nested, job.object_size, job.model, **rois)) is None:
        return None
    # An own table's ids are those of the objects only where its side has one mask.
    a, b = (
        own if len(x.labels) == 1 else None for own, x in ((pair.table_a, pair.a), (pair.table_b, pair.b))
    )
    table = measured_table(found, table_a=a, table_b=b, id_column=job.id_column, as_typed=True)
    return Objects(found, table, objects_first(nested, found, job.object_size))


def write_results(
    matching: Matching,
    out: ResultFolder,
    job: JobOptions,
    table_a: Path | None = None,
    table_b: Path | None = None,
    *,
    saved: bool = False,
    objects: Objects | None = None,
) -> dict[str, str]:
    """Write the files, and give the reason for each export that this result cannot give.

    A `saved` result is one that was read from a file, and needs no new one.
    """
    table = measured_table(matching, table_a=table_a, table_b=table_b, id_column=job.id_column, as_typed=True)
    names = export_names(["table", "overview", *job.exports]) if saved else job.names
    return write_exports(matching, out, names, table, adding=saved, objects=objects)
