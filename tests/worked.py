"""A small result with every kind of match, made by hand, and sample files for the commands."""

from functools import cache

import numpy as np
import tifffile

import napari_regionmatch as rm
from napari_regionmatch.cli import main
from napari_regionmatch.layers.placement import translation
from napari_regionmatch.registration.mapping import DisplacementField
from napari_regionmatch.registration.register import PINS_ALONE
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree.points import tree_of_points

BIG = 2**40 + 1
LINKS = [(3, 1), (17, 2), (900, 5), (900, 6), (7, 8), (BIG, 8)]


def masks():
    """B is A moved 2 columns right: 3 and 17 stay, 900 splits, 7 and BIG merge, 4 goes and 9 comes."""
    a, b = np.zeros((2, 24, 32), np.int64)
    a[1:6, 1:6], a[1:6, 6:11] = 3, 17
    b[1:6, 3:8], b[1:6, 8:13] = 1, 2
    a[10:14, 2:10], b[10:14, 4:8], b[10:14, 8:12] = 900, 5, 6
    a[17:21, 2:5], a[17:21, 5:10], b[17:21, 4:12] = 7, BIG, 8
    a[2:5, 20:23], b[15:17, 25:27] = 4, 9
    return a, b


def linked(a, b, links, confidence=0.99, **fields):
    links = np.reshape(links, (-1, 2))
    nodes = np.c_[a.nodes(links[:, 0]), b.nodes(links[:, 1])]
    return rm.Matching(a, b, nodes, np.broadcast_to(confidence, len(nodes)).astype(float), **fields)


def result():
    """The masks above with pixels of 0.5 x 0.25 micrometres, a mapping and corrections."""
    ramp = np.arange(24 * 32, dtype=np.uint16).reshape(24, 32)
    a, b = (
        rm.build_tree(image, labels=mask, spacing=(0.5, 0.25))
        for image, mask in zip((ramp, np.roll(ramp, 2, 1)), masks())
    )
    right = np.array([[1, 0, 0], [0, 1, 2], [0, 0, 1.0]])
    points = np.array([[3, 3], [3, 8], [11.5, 5.5], [18.5, 5.5]])
    ways = DisplacementField.from_affine(right), DisplacementField.from_affine(np.linalg.inv(right))
    return linked(
        a,
        b,
        LINKS,
        [1, 0.9, 0.8, 0.8, 0.6, 0.7],
        score=12.5,
        mapping=rm.Mapping(*ways, points, np.add(points, [0, 2]), a.shape, b.shape, a.spacing, b.spacing),
        settings=rm.Settings(mirror=False),
        pinned=np.c_[a.nodes([3]), b.nodes([1])],
        rejected=np.c_[a.nodes([4]), b.nodes([9])],
        metadata={"name_a": "monday", "name_b": "friday", "unit_a": "µm", "unit_b": "µm"},
    )


def shifted(a, b, offset):
    """The mapping between two trees that moves by `offset` pixels."""
    ways = [DisplacementField.from_affine(translation(sign * np.array(offset))) for sign in (1, -1)]
    corner = np.zeros((1, a.ndim))
    return rm.Mapping(*ways, corner, corner + offset, a.shape, b.shape, a.spacing, b.spacing)


def with_patch():
    """Grids of 20 x 20 squares. B is A moved 5 squares right, and a block of 6 x 6 is unmatched on both.

    The block's objects are 0.2 sure to have no partner, those beyond the other's field 0.99, and links 0.9.
    """
    ids = np.arange(1, 401).reshape(20, 20)
    tree = rm.build_tree(labels=np.kron(ids, np.pad(np.ones((5, 5), int), (0, 5))), spacing=0.5)
    linked_here = np.ones((20, 15), bool)
    linked_here[4:10, 2:8] = False
    shared, unmatched = (ids[:, :15], ids[:, 5:]), np.full((2, len(tree)), 0.99)
    for chances, own in zip(unmatched, shared):
        chances[tree.nodes(own)] = np.where(linked_here, np.nan, 0.2)
    links = np.c_[shared[0][linked_here], shared[1][linked_here]]
    mapping = shifted(tree, tree, [0, 50])
    return linked(tree, tree, links, 0.9, mapping=mapping, unmatched=tuple(unmatched), warning=PINS_ALONE)


def points_with_losses(points, lost):
    """Points that lie where they lay, each linked to itself unless it is `lost`."""
    tree, kept = tree_of_points(points), np.flatnonzero(~lost)
    mapping = shifted(tree, tree, [0] * tree.ndim)
    return rm.Matching(tree, tree, np.c_[kept, kept], np.ones(len(kept)), mapping=mapping)


@cache
def sample(seed=0, nested=False):
    return cell_pair(shape=(320, 320) if nested else (256, 256), nested=nested, rng=seed)


def write_sample(folder_a, folder_b, name_a="a", name_b="b", seed=0):
    """NAME.tif and NAME_masks.tif for each side."""
    pair = sample(seed)
    for folder, name, side in ((folder_a, name_a, "a"), (folder_b, name_b, "b")):
        folder.mkdir(exist_ok=True)
        tifffile.imwrite(folder / f"{name}.tif", getattr(pair, f"image_{side}"))
        tifffile.imwrite(folder / f"{name}_masks.tif", getattr(pair, f"labels_{side}"))
    return pair


def link_f1(table, truth):
    found = set(map(tuple, table[["label_a", "label_b"]].dropna().astype(int).to_numpy().tolist()))
    return 2 * len(found & set(map(tuple, truth.tolist()))) / (len(found) + len(truth))


def regionmatch(line):
    return main(line.split())
