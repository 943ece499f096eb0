"""Every file that a result can be exported as."""

import csv
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._files import FilePath, atomic, write_text
from ..matching.result import Matching
from ..matching.storage import SUFFIX
from ..progress import report
from ..registration.mapping import Mapping
from ..settings import suggestion
from ..tree.tree import Tree
from .comparison import compare
from .geff import write_geff
from .measurements import measured_table, measurements
from .pictures import overview, write_picture
from .report import write_report
from .rois import write_geojson, write_rois
from .tables import write_table
from .tiffs import write_labels, write_tiff

LANDMARKS = 200  # BigWarp's spline takes time cubic in their number


def renumbered_b(matching: Matching, level: int = -1) -> np.ndarray:
    """B's mask with A's ids.

    The parts of a split all take their source's id. An object with several partners takes the id of the
    surest. Objects that are only in B get new ids, above A's.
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
    return ids.astype(np.promote_types(np.min_scalar_type(ids.max()), np.uint16))[tree.leaves]


def warped_b(matching: Matching) -> np.ndarray:
    """B's image on A's pixels, with channels last; or B's finest mask, if B has no image."""
    return resampled(matching.tree_b, matching.required_mapping().inverse)


def resampled(tree: Tree, mapping: Mapping) -> np.ndarray:
    if tree.image is None:
        return mapping.warp(label_image(tree, tree.labels))
    image = tree.image[..., 0] if tree.image.shape[-1] == 1 else tree.image
    return mapping.warp(image, order=int(image.dtype != bool))


def _write_masks(matching: Matching, path: Path) -> None:
    b, unit = matching.tree_b, matching.metadata.get("unit_b", "")
    for level in range(b.n_masks or 1):
        name = path if level >= b.n_masks - 1 else path.with_stem(f"{path.stem}_level{level}")
        write_labels(name, renumbered_b(matching, level), b.spacing, unit)


def _write_warped(matching: Matching, path: Path) -> None:
    write_tiff(path, warped_b(matching), matching.tree_a.spacing, matching.metadata.get("unit_a", ""))


def _write_affine(matching: Matching, path: Path) -> None:
    mapping = matching.required_mapping()
    scale_a, scale_b = np.diag([*mapping.spacing_a, 1]), np.diag([*mapping.spacing_b, 1])
    about = {
        "axes": list("zyx"[-len(mapping.shape_a) :]),
        "pixels_a_to_b": mapping.affine.tolist(),
        "pixels_b_to_a": np.linalg.inv(mapping.affine).tolist(),
        "physical_a_to_b": (scale_b @ mapping.affine @ np.linalg.inv(scale_a)).tolist(),
        "rotation_degrees": mapping.rotation,
        "scale": mapping.scale,
        "mirrored": mapping.mirrored,
    }
    write_text(path, "{\n" + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in about.items()) + "\n}\n")


def _write_landmarks(matching: Matching, path: Path) -> None:
    """BigWarp's rows: a name, "true", then x, y and z in the moving image (B) and in the target (A)."""
    mapping = matching.required_mapping()
    points = mapping.points_a
    if len(points) <= len(mapping.shape_a) + 1:  # too few to fix a transform: add the image's corners
        corners = np.indices((2,) * len(mapping.shape_a)).reshape(len(mapping.shape_a), -1).T
        points = np.r_[points, corners * mapping.shape_a]
    points = _spread_out(points, LANDMARKS)
    moving, target = mapping(points) * mapping.spacing_b, points * mapping.spacing_a
    with atomic(path) as scratch, scratch.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(
            [f"Pt-{k}", "true", *row]
            for k, row in enumerate(np.c_[moving[:, ::-1], target[:, ::-1]].tolist())
        )


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct points, each the farthest from those before."""
    chosen, gaps = list[int](), np.full(len(points), np.inf)
    while len(chosen) < count and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(1))
    return points[chosen]


def _write_graph(matching: Matching, path: Path) -> None:
    rows, sides, offset = matching.table(nodes=True), [], len(matching.tree_a)
    for time, (side, tree) in enumerate((("a", matching.tree_a), ("b", matching.tree_b))):
        own = rows[rows[f"node_{side}"] >= 0].drop_duplicates(f"node_{side}")
        nodes = own[f"node_{side}"].to_numpy()
        table = measurements(tree, nodes)
        table = table.assign(
            t=time, label=tree.labels[nodes], **{c: own[c].array for c in ("match_id", "level")}
        )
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
    "result": Export(f"result{SUFFIX}", "Everything, to reopen in napari or Python", Matching.save),
    "table": Export(
        "matches.csv", "Links and measurements", lambda found, path: write_table(path, measured_table(found))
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
    "masks": Export("labels_b_renumbered.tif", "B's masks with A's ids", _write_masks),
    "warped": Export("b_on_a.tif", "B warped onto A", _write_warped),
    "affine": Export("affine.json", "The best affine from A to B", _write_affine),
    "landmarks": Export("landmarks.csv", "BigWarp landmarks, with B moving", _write_landmarks),
    "rois-a": Export("rois_a.zip", "ImageJ ROIs of A", partial(write_rois, side="a")),
    "rois-b": Export("rois_b.zip", "ImageJ ROIs of B", partial(write_rois, side="b")),
    "geojson-a": Export("regions_a.geojson", "QuPath objects of A", partial(write_geojson, side="a")),
    "geojson-b": Export("regions_b.geojson", "QuPath objects of B", partial(write_geojson, side="b")),
    "geff": Export("links.geff", "A GEFF graph, for tracking tools", _write_graph),
}


def export_names(typed: Iterable[str]) -> list[str]:
    """The keys of `EXPORTS` that are meant: "rois" stands for both sides, and "all" for everything."""
    names = []
    for word in typed:
        meant = [name for name in EXPORTS if word.lower() in ("all", name, name.partition("-")[0])]
        if not meant:
            raise ValueError(f"There is no export {word!r}. {suggestion(word, EXPORTS)}")
        names += meant
    return list(dict.fromkeys(names))


def export(matching: Matching, folder: FilePath, *names: str) -> dict[str, str]:
    """Write the named `EXPORTS`, or "all", into a folder.

    Returns
    -------
    dict
        Those that this result cannot give, such as a warp without a mapping, each with the reason.
    """
    skipped = {}
    for name in export_names(names):
        report(f"Writing {EXPORTS[name].file}")
        try:
            EXPORTS[name].write(matching, Path(folder) / EXPORTS[name].file)
        except ValueError as error:
            skipped[name] = str(error)
    return skipped
