"""A series from files, and to a folder of results."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from ..._files import FilePath
from ...io.ctc import ctc_files, write_ctc
from ...io.exports import mapped_centres, resampled
from ...io.formats import is_image, open_image
from ...io.geff import write_geff
from ...io.images import FilePart, named_axes
from ...io.lists.centres import count_frames
from ...io.outputs import ResultFolder, without_own_files
from ...io.own_tables import OwnTable
from ...io.pictures import PANEL, Projection, distinct_colours, sheet, write_picture
from ...io.sources import FileSource
from ...io.tables import write_table
from ...io.tiffs import write_labels, write_tiff
from ...layers.colours import PALETTE, UNMATCHED
from ...progress import report
from ..batch_inputs import Folders
from ..ordering import in_name_order, intended_order, partners
from .series import Series

_PICTURED = 12
SERIES = "series.regionmatch"
_ALIGNED_CENTRES = "aligned_centres.csv"
_FILES = ("objects.csv", "series.csv", "lineage.csv", "steps.csv", "tracks.geff", "overview.png")


def series_inputs(
    labels: list[Path],
    images: list[Path],
    tables: list[Path],
    part: FilePart,
    *,
    as_typed: bool = False,
    kind: str = "labels",
) -> tuple[list[FileSource], Sequence[Path | None]]:
    """Each image's files and own table, from lists of files, from folders, or from a stack.

    `kind` is as for `FileSource`.
    """
    if not labels:
        return _images_alone(images, tables, part, as_typed)
    if len(labels) == 1 and labels[0].is_dir() and not is_image(labels[0]):
        if not all(len(paths) == 1 and paths[0].is_dir() for paths in (images, tables) if paths):
            raise ValueError("With a folder of masks, --images and --tables must each be one folder too.")
        folders = Folders(next(iter(images), None), labels, next(iter(tables), None), part, kind=kind)
        named = folders.sources()
        names = [list(named)[k] for k in in_name_order(list(named))]
        return [named[name] for name in names], [folders.table(name) for name in names]
    labels, images, tables = map(without_own_files, (labels, images, tables))
    if len(images) not in (0, len(labels)):
        raise ValueError(f"There are {len(labels)} masks but {len(images)} images.")
    if len(labels) > 1 and len(tables) not in (0, len(labels)):
        raise ValueError(f"There are {len(labels)} masks but {len(tables)} tables.")
    if not as_typed and len(labels) > 1:
        lists, order = (labels, partners(labels, images), partners(labels, tables)), intended_order(labels)
        labels, images, tables = ([paths[k] for k in order] if paths else [] for paths in lists)
    elif not as_typed:  # a table for each frame of a stack
        tables = [tables[k] for k in intended_order(tables)]
    sources = [FileSource(image, (mask,), part, kind=kind) for image, mask in zip_longest(images, labels)]
    return _frames(sources[0]) if len(sources) == 1 else sources, tables


def _images_alone(
    images: list[Path], tables: list[Path], part: FilePart, as_typed: bool
) -> tuple[list[FileSource], list[Path]]:
    if not images:
        raise ValueError("Give the masks, or for images without masks, --images.")
    if tables:
        raise ValueError("--tables are joined on by the ids of masks, but no masks were given.")
    if len(images) == 1 and images[0].is_dir() and not is_image(images[0]):
        named = Folders(images[0], part=part).sources()
        return [named[list(named)[k]] for k in in_name_order(list(named))], []
    images = without_own_files(images)
    order = range(len(images)) if as_typed else intended_order(images)
    sources = [FileSource(images[k], (), part) for k in order]
    return _frames(sources[0]) if len(sources) == 1 else sources, []


def series_files(count: int, aligned: bool, ctc: bool) -> list[str]:
    """What `write_series` writes for so many masks."""
    folders = ["identities", *["aligned_identities"] * aligned]
    masks = [f"{folder}/{k:03}.tif" for folder in folders for k in range(count)]
    return [*_FILES, SERIES, *masks, *(f"ctc/{name}" for name in ctc_files(count) if ctc)]


def _frames(source: FileSource) -> list[FileSource]:
    """The time points of a stack or, if it has none, its planes."""
    if source.is_list:
        count = count_frames(source.labels[0], source.part) if source.kind == "points" else 1
        if count < 2:
            raise ValueError(f"A series needs several files, but {source.labels[0]} is of a single image.")
        return [replace(source, part=replace(source.part, time=k)) for k in range(count)]
    file = open_image(source.paths[0], labels=source.image is None)
    axes = named_axes(file, replace(source.part, time=0), source.image is None)
    sizes = dict(zip(axes, file.levels[0].shape))
    axis, option = ("T", "time") if sizes.get("T", 1) > 1 else ("Z", "plane")
    if sizes.get(axis, 1) == 1:
        raise ValueError(f"A series needs several files or a stack, but {file.path} is a single image.")
    return [replace(source, part=replace(source.part, **{option: k})) for k in range(sizes[axis])]  # type: ignore[arg-type]


def write_series(
    series: Series,
    folder: FilePath,
    *,
    tables: Sequence[OwnTable] = (),
    id_column: str | None = None,
    aligned: bool = False,
    ctc: bool = False,
) -> list[str]:
    """Write the tables, the renumbered masks, a GEFF graph, a picture and the series file.

    They replace an earlier series in that folder, but no file that we did not write, or that was edited.

    Parameters
    ----------
    tables : optional
        Your own measurements, one table for each image.
    aligned : bool
        Also write every image and renumbered mask warped onto the first. Centres and polygons have no
        masks, and are given as a table of their places on the first.
    ctc : bool
        Also write the folder `ctc`, in the format of the Cell Tracking Challenge.

    Returns
    -------
    list of str
        Why any image could not be aligned, or any file could not be written.
    """
    objects = series.objects(tables, id_column, as_typed=True)
    out = ResultFolder.of(folder, [table for table in tables if isinstance(table, str | Path)])
    reopened = out.is_input(SERIES)
    out.check(
        name for name in series_files(len(series.trees), aligned, ctc) if not (reopened and name == SERIES)
    )
    with out.writing(["identities*/*.tif", "aligned_*/*.tif", "ctc/*", _ALIGNED_CENTRES]) as scratch:
        drawn = all(tree.has_pixels for tree in series.trees)
        if ctc and drawn:
            write_ctc(scratch / "ctc", series.trees, *series.followed)
        if not reopened:
            series.save(scratch / SERIES)
        _write_overall(series, objects, scratch)
        problems = ["The Cell Tracking Challenge's format needs masks or footprints."] * (ctc and not drawn)
        if aligned and not drawn:
            write_table(scratch / _ALIGNED_CENTRES, _aligned_centres(series))
        return problems + _write_images(series, scratch, aligned)


def _write_overall(series: Series, objects: pd.DataFrame, folder: Path) -> None:
    write_table(folder / "objects.csv", objects)
    write_table(folder / "series.csv", series.table())
    write_table(folder / "lineage.csv", series.lineage())
    write_table(folder / "steps.csv", _steps(series))
    nodes, edges = series.graph()
    write_geff(folder / "tracks.geff", nodes, edges, series.unit)
    write_picture(folder / "overview.png", sheet(_panels(series, objects), series.summary(), 4))


def _write_images(series: Series, folder: Path, aligned: bool) -> list[str]:
    first, problems = series.trees[0], []
    for k, tree in enumerate(series.trees):
        report("Writing masks", k / len(series.trees))
        masks = {
            f"identities{f'_level{level}' * (level < tree.n_masks - 1)}": series.renumbered(k, level)
            for level in range(tree.n_masks * tree.has_pixels)
        }
        for name, mask in masks.items():
            write_labels(folder / name / f"{k:03}.tif", mask, tree.spacing, series.unit)
        if not aligned:
            continue
        try:
            onto_first = series.mapping(k).inverse
        except ValueError as error:
            problems.append(str(error))
            continue
        if not first.has_pixels:
            continue
        for name, mask in masks.items():
            path = folder / f"aligned_{name}" / f"{k:03}.tif"
            write_labels(path, onto_first.warp(mask), first.spacing, series.unit)
        if tree.image is not None:
            path = folder / "aligned_images" / f"{k:03}.tif"
            write_tiff(path, resampled(tree, onto_first), first.spacing, series.unit, series.channels_of(k))
    return problems


def _aligned_centres(series: Series) -> pd.DataFrame:
    parts = []
    for k, own in series.followed[0].groupby("image"):
        if k in series.mappings:
            places = mapped_centres(series.trees[k], own["node"].to_numpy(), series.mappings[k].inverse)
            parts.append(own[["identity", "image", "label"]].assign(**places))
    return pd.concat(parts)


def _steps(series: Series) -> pd.DataFrame:
    return pd.DataFrame(
        {"a": series.names[a], "b": series.names[b], "reliable": found.reliable, "summary": found.summary()}
        for (a, b), found in series.matchings.items()
    )


def _panels(series: Series, objects: pd.DataFrame) -> list[tuple[str, np.ndarray]]:
    """Images from all along the series, with a colour for each identity, or grey if nothing links to it."""
    identity, lineage = objects["identity"], series.lineage()
    linked = (
        identity.duplicated(keep=False) | identity.isin(lineage["parent"]) | identity.isin(lineage["child"])
    )
    objects = objects.assign(alone=~linked)
    panels = []
    for k in np.unique(np.linspace(0, len(series.trees) - 1, _PICTURED).round().astype(int)):
        tree, own = series.trees[k], objects[objects["image"] == k]
        colours = distinct_colours(own["identity"].to_numpy())
        colours[own["alone"]] = PALETTE[UNMATCHED]
        picture = Projection(tree, 3 * PANEL // 4).painted(tree.nodes(own["label"], own["level"]), colours)
        panels.append((series.names[k], picture))
    return panels
