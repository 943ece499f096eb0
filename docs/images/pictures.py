"""Draw the README's and the how-tos' pictures from the samples: python docs/images/pictures.py"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgba
from PIL import Image
from scipy import ndimage as ndi
from skimage.color import combine_stains, rgb_from_hdx, rgb_from_hed

import napari_regionmatch as rm
from napari_regionmatch.io.pictures import Projection, match_panels, sheet, side_panels
from napari_regionmatch.layers.colours import match_colours
from napari_regionmatch.samples import cell_pair

HERE = Path(__file__).parent
WIDTH = 1200


def save(picture, name):
    picture.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(HERE / f"{name}.png", optimize=True)


def animation(size=320, steps=12):
    """Two plain images, and their matched objects, of which B's turn and bend until they lie as A's do."""
    pair = cell_pair(shape=(300, 300), angle=50)
    found = rm.match(pair.image_a, pair.image_b).objects()
    table, plain, painted = found.table(nodes=True), [], []
    for tree, column in ((found.tree_a, "node_a"), (found.tree_b, "node_b")):
        nodes, rows = np.unique(table[column], return_index=True)
        view = Projection(tree, size)
        plain.append(view.backdrop())
        painted.append(view.painted(nodes[nodes >= 0], match_colours(table)[rows[nodes >= 0]], 0.6))

    pixels = np.indices((size, size)).reshape(2, -1).T
    landed = (found.map_points((pixels + 0.5) / view.zoom - 0.5) + 0.5) * view.zoom - 0.5
    start, end = ((places - size / 2) @ [1, 1j] for places in (pixels, landed))
    turn, frames = np.exp(1j * np.radians(found.mapping.rotation)), []
    for share in (1 - np.cos(np.linspace(0, np.pi, steps))) / 2:
        places = turn**share * ((1 - share) * start + share * end / turn) + size / 2 * (1 + 1j)
        moved = [
            ndi.map_coordinates(c, [places.real, places.imag], order=1) for c in painted[1].transpose(2, 0, 1)
        ]
        panels = [*plain, painted[0], np.stack(moved, -1).reshape(size, size, 3)]
        captions = "Image A", "Image B", "The objects of A", "Their partners in B"
        black = [panel * (panel.max(-1, keepdims=True) > 0.12) for panel in panels]  # noise does not compress
        frames.append(sheet(list(zip(captions, black)), "", 4))
    frames = [frame.crop((0, 28, *frame.size)) for frame in frames]
    palette = frames[0].quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [1800, *[70] * (steps - 2), 2800]
    first.save(HERE / "matching.gif", save_all=True, append_images=rest, duration=durations, loop=0)


def objects():
    pair = cell_pair()
    panels = match_panels(rm.match(pair.image_a, pair.image_b).objects())[:2]
    save(sheet(panels, "Partners share a colour. Objects without a partner are grey."), "objects")


def two_days():
    pair = cell_pair()
    a, b = (
        rm.build_tree(pair.image_a, labels=pair.labels_a),
        rm.build_tree(pair.image_b, labels=pair.labels_b),
    )
    save(sheet(match_panels(rm.match(a, b)), "Partners share a colour. The others are grey."), "two-days")


def compare_segmentations():
    """The sample's masks against a plain threshold, which fuses neighbours and loses dim nuclei."""
    pair = cell_pair(shape=(300, 300))
    rival = ndi.label(ndi.gaussian_filter(pair.image_a, 3) > 620)[0]
    a, b = (rm.build_tree(pair.image_a, labels=mask) for mask in (pair.labels_a, rival))
    matching = rm.match(a, b, aligned=True)
    names = {"one-to-one": "grey", "only-a": "orangered", "only-b": "orangered"}
    colours = np.array([to_rgba(names.get(kind, "deepskyblue")) for kind in matching.table()["kind"]])
    panels = zip(("A: the reference", "B: a threshold"), (x for _, x in side_panels(matching, colours)))
    save(sheet(list(panels), "Grey: the same. Blue: split or merged. Red: missed or extra."), "compare")


def serial_sections():
    """Organoids in the colours of two stains, the second face down."""
    pair, images = cell_pair(nested=True, angle=120, mirror=True, bend=6), []
    for image, masks, stains in (
        (pair.image_a, pair.masks_a, rgb_from_hed),
        (pair.image_b, pair.masks_b, rgb_from_hdx),
    ):
        light = (image - image.min()) / np.ptp(image)
        amounts = np.stack([0.3 * light, 0.06 * ndi.gaussian_filter(1.0 * (masks[0] > 0), 1), 0 * light], -1)
        images.append((255 * combine_stains(amounts, stains)).astype(np.uint8))
    matching = rm.match(*images)
    plain = [Projection(tree).backdrop() for tree in (matching.tree_a, matching.tree_b)]
    panels = [*zip(("A", "B, face down and in another stain"), plain), match_panels(matching)[2]]
    save(sheet(panels, "Two sections, matched from their images alone."), "serial-sections")


def staining_rounds():
    later = [cell_pair(shape=(300, 300), angle=angle, bend=2) for angle in (6, -9)]
    rounds = [(later[0].image_a, later[0].labels_a), *((pair.image_b, pair.labels_b) for pair in later)]
    trees = [rm.build_tree(image, labels=mask) for image, mask in rounds]
    with tempfile.TemporaryDirectory() as folder:
        rm.write_series(rm.match_series(trees, names=["round1", "round2", "round3"]), folder)
        save(Image.open(Path(folder, "overview.png")).convert("RGB"), "staining-rounds")


if __name__ == "__main__":
    for draw in (animation, objects, two_days, compare_segmentations, serial_sections, staining_rounds):
        draw()
