"""Every file that a result can be exported as."""

from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._files import FilePath
from ..layers.drawing import label_dtype
from ..matching.result import Matching, corrections, fingerprints, load
from ..matching.storage import RESULT
from ..progress import report
from ..registration.mapping import Mapping
from ..settings import suggestion
from ..tree.inputs import MAX_PIXELS
from ..tree.tree import Tree
from .comparison import compare, partner_counts
from .geff import write_geff
from .landmarks import write_affine, write_landmarks
from .measurements import measured_table, measurements
from .morphographx import write_heat_map, write_parents
from .outputs import OBJECTS, ResultFolder
from .pictures import overview, write_picture
from .report import write_report
from .rois import write_geojson, write_rois
from .tables import write_table, write_workbook
from .tiffs import write_labels, write_tiff

OBJECT_TABLE = "object_matches.csv"
OBJECT_FILES = (OBJECTS, OBJECT_TABLE, "objects_a.tif", "objects_b.tif")
_PICTURES = ("overview", "report")
_MASK_LEVELS = "labels_b_renumbered_level*.tif"
_FROM_THE_MAPPING = ("b_on_a.tif", "affine.json", "landmarks.csv")  # which no correction changes


def renumbered_b(matching: Matching, level: int = -1) -> np.ndarray:
    """B's mask with A's ids.

    The parts of a split all take their source's id. An object with several partners takes the id of the
    surest. Objects that are only in B get new ids, above A's. For ids that are text, A's row numbers stand.
    """
    a, b = matching.tree_a, matching.tree_b
    if not (a.n_masks and b.n_masks):
        raise ValueError("Renumbering needs masks on both sides.")
    order = np.lexsort((a.labels[matching.links[:, 0]], -matching.confidence))
    node_a, node_b = matching.links[order].T
    surest = np.unique(node_b, return_index=True)[1]
    ids = np.zeros(len(b) + 1, np.int64)  # the last serves the background, -1
    ids[node_b[surest]] = a.labels[node_a[surest]]
    new = np.flatnonzero((b.mask_index == level % b.n_masks) & (ids[:-1] == 0))
    ids[new[np.argsort(b.labels[new])]] = a.labels.max() + 1 + np.arange(len(new))
    return label_image(b, ids, level)


def label_image(tree: Tree, ids: np.ndarray, level: int = -1) -> np.ndarray:
    """One of a tree's masks, with `ids[node]` in each object, in a type that is wide enough."""
    nodes = tree.objects[:, level]
    ids = np.where(nodes >= 0, ids[nodes], 0)
    return ids.astype(label_dtype(ids.max()))[tree.leaves]


def warped_b(matching: Matching) -> np.ndarray:
    """B's image on A's pixels, with channels last; or B's finest mask, if B has no image."""
    return resampled(matching.tree_b, matching.required_mapping().inverse)


def resampled(tree: Tree, mapping: Mapping) -> np.ndarray:
    """A tree's image, or else its finest mask, on the pixels that `mapping` leads to."""
    if not tree.has_pixels:
        raise ValueError(
            "Centres, polygons and whole slides have no pixels to warp. Export `centres` instead."
        )
    if prod(mapping.shape_b) > MAX_PIXELS:
        raise ValueError(f"An image of the shape {mapping.shape_b} would be too large.")
    if tree.image is None:
        return mapping.warp(label_image(tree, tree.labels))
    image = tree.image[..., 0] if tree.image.shape[-1] == 1 else tree.image
    return mapping.warp(image, order=int(image.dtype != bool))


def mapped_centres(tree: Tree, nodes: np.ndarray, mapping: Mapping) -> dict[str, np.ndarray]:
    """The columns z, y and x of where `mapping` puts these nodes' centres, in the other side's units."""
    places = mapping(tree.moments.centroid[nodes] / tree.spacing) * mapping.spacing_b
    return dict(zip("zyx"[-places.shape[1] :], places.T))


def _write_centres(matching: Matching, path: Path) -> None:
    rows, mapping, sides = matching.table(nodes=True), matching.required_mapping(), []
    for side, tree, way in (("a", matching.tree_a, mapping), ("b", matching.tree_b, mapping.inverse)):
        own = rows[rows[f"node_{side}"] >= 0].drop_duplicates(f"node_{side}")
        nodes, other = own[f"node_{side}"].to_numpy(), "ab".replace(side, "")
        columns = {"side": side, "label": own[f"label_{side}"].astype("string"), "level": own["level"]}
        columns |= dict(
            zip((f"{axis}_{side}" for axis in "zyx"[-tree.ndim :]), tree.moments.centroid[nodes].T)
        )
        columns |= {f"{axis}_{other}": values for axis, values in mapped_centres(tree, nodes, way).items()}
        sides.append(pd.DataFrame(columns))
    write_table(path, pd.concat(sides))


def _write_masks(matching: Matching, path: Path) -> None:
    b, unit = matching.tree_b, matching.metadata.get("unit_b", "")
    for level in range(b.n_masks or 1):
        name = path if level >= b.n_masks - 1 else path.with_stem(f"{path.stem}_level{level}")
        write_labels(name, renumbered_b(matching, level), b.spacing, unit)


def _write_warped(matching: Matching, path: Path) -> None:
    about, has_image = matching.metadata, matching.tree_b.image is not None
    channels = about.get("channels_b", ()) if has_image else ()
    write_tiff(path, warped_b(matching), matching.tree_a.spacing, about.get("unit_a", ""), channels=channels)


def _write_graph(matching: Matching, path: Path) -> None:
    rows, sides, offset = matching.table(nodes=True), [], len(matching.tree_a)
    for time, (side, tree) in enumerate((("a", matching.tree_a), ("b", matching.tree_b))):
        own = rows[rows[f"node_{side}"] >= 0].drop_duplicates(f"node_{side}")
        nodes = own[f"node_{side}"].to_numpy()
        table = measurements(tree, nodes, listed=False)
        table = table.assign(
            t=time, label=own[f"label_{side}"].array, **{c: own[c].array for c in ("match_id", "level")}
        )
        if matching.unmatched is not None:
            table["unmatched"] = matching.unmatched[time][nodes]
        sides.append(table.set_axis(nodes + time * offset))
    source, target = matching.links.T
    edges = pd.DataFrame({"source": source, "target": target + offset, "confidence": matching.confidence})
    units = {matching.metadata.get(f"unit_{side}", "") for side in "ab"}
    write_geff(path, pd.concat(sides), edges, units.pop() if len(units) == 1 else "")


class Export(NamedTuple):
    """A file's usual name, what it holds, and `write(matching, path)`."""

    file: str
    about: str
    write: Callable[[Matching, Path], None]


EXPORTS = {
    "result": Export(RESULT, "Everything, to reopen in napari or Python", Matching.save),
    "table": Export(
        "matches.csv", "Links and measurements", lambda found, path: write_table(path, measured_table(found))
    ),
    "excel": Export(
        "matches.xlsx",
        "The links for Excel, with ids that stay text",
        lambda found, path: write_workbook(path, found.table()),
    ),
    "overview": Export(
        "overview.png", "A picture of the matches", lambda found, path: write_picture(path, overview(found))
    ),
    "report": Export("report.html", "A one-page report with pictures", write_report),
    "comparison": Export(
        "comparison.csv",
        "Counts of same, split, merged, missed and extra objects",
        lambda found, path: write_table(path, compare(found)),
    ),
    "counts": Export(
        "counts.csv",
        "How many objects of B each object of A has, such as foci in a nucleus",
        lambda found, path: write_table(path, partner_counts(found)),
    ),
    "masks": Export("labels_b_renumbered.tif", "B's masks with A's ids", _write_masks),
    "warped": Export("b_on_a.tif", "B warped onto A", _write_warped),
    "centres": Export("centres.csv", "Every object's centre, on A and on B", _write_centres),
    "affine": Export("affine.json", "The best affine from A to B", write_affine),
    "landmarks": Export("landmarks.csv", "BigWarp landmarks, with B moving", write_landmarks),
    "rois-a": Export("rois_a.zip", "ImageJ ROIs of A", partial(write_rois, side="a")),
    "rois-b": Export("rois_b.zip", "ImageJ ROIs of B", partial(write_rois, side="b")),
    "geojson-a": Export("regions_a.geojson", "QuPath objects of A", partial(write_geojson, side="a")),
    "geojson-b": Export("regions_b.geojson", "QuPath objects of B", partial(write_geojson, side="b")),
    "geff": Export("links.geff", "A GEFF graph, for tracking tools", _write_graph),
    "lineage": Export(
        "child_to_parent.csv",
        "The lineage, with each mother's growth and daughters",
        lambda found, path: write_table(path, found.lineage()),
    ),
    "morphographx-parents": Export("mgx_parents.csv", "Parents, for MorphoGraphX", write_parents),
    "morphographx-growth": Export(
        "mgx_growth.csv", "A heat map of growth, for MorphoGraphX", partial(write_heat_map, name="growth")
    ),
    "morphographx-daughters": Export(
        "mgx_daughters.csv",
        "A heat map of daughters, for MorphoGraphX",
        partial(write_heat_map, name="daughters"),
    ),
}


class Objects(NamedTuple):
    """The objects of a result on images, their measured table, and whether the pictures show them."""

    matching: Matching
    table: pd.DataFrame
    shown: bool


def _write_objects(objects: Objects, folder: Path, *, saved: bool) -> None:
    found = objects.matching
    if not saved:
        found.save(folder / OBJECTS)
    write_table(folder / OBJECT_TABLE, objects.table)
    for side, tree in zip("ab", (found.tree_a, found.tree_b)):
        unit = found.metadata.get(f"unit_{side}", "")
        if tree.has_pixels:
            write_labels(folder / f"objects_{side}.tif", label_image(tree, tree.labels), tree.spacing, unit)


def export_names(typed: Iterable[str]) -> list[str]:
    """The keys of `EXPORTS` that are meant: "rois" stands for both sides, and "all" for everything."""
    names = []
    for word in typed:
        meant = [name for name in EXPORTS if word.lower() in ("all", name, name.partition("-")[0])]
        if not meant:
            raise ValueError(f"There is no export {word!r}. {suggestion(word, EXPORTS)}")
        names += meant
    return list(dict.fromkeys(names))


def export(matching: Matching, folder: FilePath, *names: str, overwrite: bool = False) -> dict[str, str]:
    """Write the named `EXPORTS`, or "all", into a folder.

    Earlier exports of this result stay, and those of another are removed.

    Parameters
    ----------
    overwrite : bool
        Replace a result file even if it has corrections that `matching` lacks.

    Returns
    -------
    dict
        Those that this result cannot give, such as a warp without a mapping, each with the reason.

    Raises
    ------
    ValueError
        If a file that we did not write, or that was edited since, would be replaced. Nothing is written then.
    """
    return write_exports(
        matching, ResultFolder(folder, overwrite=overwrite), export_names(names), adding=True
    )


def write_exports(
    matching: Matching,
    out: ResultFolder,
    names: list[str],
    table: pd.DataFrame | None = None,
    *,
    adding: bool,
    objects: Objects | None = None,
) -> dict[str, str]:
    """`export`, perhaps with a ready `table` and `objects`. Unless `adding`, the result is new to `out`."""
    (_, mapped, whole), kept, asked = fingerprints(matching), corrections(matching), names
    if adding and out.is_input(RESULT):
        names = [name for name in names if name != "result"]
    elif adding and out.can_replace(RESULT, kept) and fingerprints(load(out.path / RESULT))[2] != whole:
        names, adding = list(dict.fromkeys(["result", *names])), False  # it would contradict the new files

    skipped = {}
    with out.writing(
        [*(export.file for export in EXPORTS.values()), _MASK_LEVELS, *OBJECT_FILES],
        subject=lambda file: mapped if file in _FROM_THE_MAPPING else whole,
        adding=adding,
        kept=kept,
    ) as scratch:
        if objects:
            _write_objects(objects, scratch, saved=out.is_input(OBJECTS))
        for name in names:
            subject = objects.matching if objects and objects.shown and name in _PICTURES else matching
            report(f"Writing {EXPORTS[name].file}")
            try:
                if name == "table" and table is not None:
                    write_table(scratch / EXPORTS[name].file, table)
                else:
                    EXPORTS[name].write(subject, scratch / EXPORTS[name].file)
            except ValueError as error:
                skipped[name] = str(error)
    return {name: why for name, why in skipped.items() if name in asked}
