"""Draw the pictures of the pages on trees and images: `python docs/images/image_stages.py`."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage.segmentation import find_boundaries

import napari_regionmatch as rm
from napari_regionmatch.io.pictures import Projection, distinct_colours, sheet, stretched, write_picture
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree.basins import basins_of
from napari_regionmatch.tree.intensity import normalised
from napari_regionmatch.tree.levels import levels
from napari_regionmatch.tree.relief import SMOOTHING, blurred, relief_of

HERE, SIDE = Path(__file__).parent, 320


def save(path, picture):
    """With a palette, since noisy pixels hardly compress."""
    write_picture(path, picture)
    Image.open(path).quantize(128).save(path, optimize=True)


def rgb(*channels):
    """One grey channel, or red, green and blue."""
    planes = [stretched(channel.astype(float)) for channel in channels]
    return np.dstack(planes * (3 // len(planes)))


def outlined(tree, nodes, numbers):
    order = np.argsort(-tree.moments.pixels[nodes])
    return Projection(tree, SIDE).painted(nodes[order], distinct_colours(numbers[order]))


def tree_stages():
    image = cell_pair(shape=(SIDE, SIDE), nested=True).image_a
    tree = rm.build_tree(image)
    relief = relief_of(blurred(normalised(tree.image)[0], SMOOTHING)[None, None], np.ones(3))
    basins = basins_of(relief, np.ones(3))[0][0]
    panels = [
        ("Image", rgb(image)),
        ("Relief", rgb(relief[0])),
        ("Basins", rgb(np.where(find_boundaries(basins), 0, relief[0] ** 0.5))),
    ]
    for level, cut in enumerate(levels(tree)):
        nodes = np.unique(cut[cut >= 0])
        panels.append((f"Level {level}: {len(nodes)} regions", outlined(tree, nodes, nodes)))
    save(HERE / "tree-stages.png", sheet(panels, "From an image to its levels"))


def matching_stages():
    sample = cell_pair(shape=(SIDE, SIDE))
    matching = rm.match(sample.image_a, sample.image_b)
    rows, warped = matching.table(nodes=True), matching.mapping.inverse.warp(sample.image_b)
    panels = [("A", rgb(sample.image_a)), ("B", rgb(sample.image_b))]
    panels.append(("The map: B (green) laid on A (magenta)", rgb(sample.image_a, warped, sample.image_a)))
    for side, tree in (("a", matching.tree_a), ("b", matching.tree_b)):
        picture = outlined(tree, rows[f"node_{side}"].to_numpy(), rows["match_id"].to_numpy())
        panels.append((f"Pairs in {side.upper()}", picture))
    save(HERE / "matching-stages.png", sheet(panels, "From two images to pairs of regions"))


if __name__ == "__main__":
    tree_stages()
    matching_stages()
