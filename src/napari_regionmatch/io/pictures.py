"""Small pictures of trees and matches, drawn without a display."""

import textwrap
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage as ndi

from .._files import FilePath, atomic
from ..layers.colours import CLEAR, PALETTE, UNMATCHED, match_colours
from ..matching.result import Matching
from ..tree.levels import levels
from ..tree.tree import Tree

PANEL = 640  # the longer side of each panel, in pixels
_GAP, _LINE, _LETTER = 12, 24, 8  # pixels between panels, of a line's height and of a letter's width
_MOST_PLANES = 64  # in a projection; more would not show
_MASK_GREY, _MASK_COVER = 0.3, 0.7  # without an image: how bright masks are, and how opaque their colours
_CONTRAST = 0.005, 0.998  # the quantiles that become black and white
_BRIGHT_FIELD = 0.6  # the median brightness past which objects are dark on light
DARK, _LIGHT = (24, 24, 28), (232, 232, 232)


class Projection:
    """A tree's pixels, sampled to fit a panel. A volume is seen along its first axis."""

    def __init__(self, tree: Tree, size: int = PANEL) -> None:
        self.tree = tree
        extent = np.multiply(tree.shape, tree.spacing)[-2:]
        counts = np.maximum(np.rint(size * extent / extent.max()).astype(int), 1)
        self.zoom = counts / tree.shape[-2:]
        self.rows, self.columns = (((np.arange(n) + 0.5) / z).astype(int) for n, z in zip(counts, self.zoom))
        depth = tree.shape[0]
        # The regions of an image alone fill the volume, so only a section can show them.
        planes = (
            slice(0, depth, -(-depth // _MOST_PLANES)) if tree.n_masks else slice(depth // 2, depth // 2 + 1)
        )
        self.planes = planes if tree.ndim == 3 else None

    def sample(self, array: np.ndarray) -> np.ndarray:
        """(planes, rows, columns, ...)"""
        return array[self.planes][:, self.rows[:, None], self.columns]

    def backdrop(self) -> np.ndarray:
        """RGB from 0 to 1: the image, or the masks in grey."""
        if self.tree.image is None:
            inside = self.sample(self.tree.leaves)
            return np.repeat(_MASK_GREY * (self.tree.objects >= 0).mean(1)[inside].max(0)[..., None], 3, 2)
        image = np.fmax.reduce(self.sample(self.tree.image)).astype(np.float32)
        if image.shape[-1] in (3, 4) and self.tree.image.dtype == np.uint8:
            return stretched(image[..., :3])
        grey = stretched(np.mean([stretched(channel) for channel in np.moveaxis(image, -1, 0)], 0))
        return np.repeat(grey[..., None], 3, 2)

    def painted(self, nodes: np.ndarray, colours: np.ndarray, fill: float = 0.35) -> np.ndarray:
        """The backdrop with `nodes` filled and outlined in RGBA colours. Small nodes lie on top."""
        order = np.argsort(-self.tree.moments.pixels[nodes], kind="stable")
        members = self.tree.members[nodes[order]].tocoo()
        top = np.zeros(self.tree.n_leaves, np.int64)
        np.maximum.at(top, members.col, members.row + 1)
        owners = top[self.sample(self.tree.leaves)].max(0)
        edge = np.zeros(owners.shape, bool)
        edge[1:] |= owners[1:] > owners[:-1]
        edge[:-1] |= owners[:-1] > owners[1:]
        edge[:, 1:] |= owners[:, 1:] > owners[:, :-1]
        edge[:, :-1] |= owners[:, :-1] > owners[:, 1:]
        paint = np.r_[PALETTE[[CLEAR]], colours[order]].astype(np.float32)[owners]
        cover = (
            paint[..., 3:]
            * np.where(edge, 1, fill if self.tree.image is not None else _MASK_COVER)[..., None]
        )
        return cover * paint[..., :3] + (1 - cover) * self.backdrop()


def stretched(values: np.ndarray) -> np.ndarray:
    """Values from 0 to 1, with the few darkest and brightest clipped."""
    finite = values[::3, ::3][np.isfinite(values[::3, ::3])]
    low, high = np.quantile(finite, _CONTRAST) if len(finite) else (0, 1)
    return np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)


def side_panels(matching: Matching, colours: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Captions and pictures of A and B, with an RGBA colour for each row of the table."""
    table, panels = matching.table(nodes=True), []
    for side, tree in (("a", matching.tree_a), ("b", matching.tree_b)):
        nodes, rows = np.unique(table[f"node_{side}"], return_index=True)
        picture = Projection(tree).painted(nodes[nodes >= 0], colours[rows[nodes >= 0]])
        name = matching.metadata.get(f"name_{side}")
        panels.append((side.upper() + (f": {name}" if name else ""), picture))
    return panels


def match_panels(matching: Matching) -> list[tuple[str, np.ndarray]]:
    """Captions and pictures: A and B in their matches' colours, and B laid on A."""
    panels = side_panels(matching, match_colours(matching.table(nodes=True)))
    if matching.mapping is not None and matching.mapping.tilt is not None:
        panels.append(_section_panel(matching))
    elif matching.mapping is not None and matching.tree_a.ndim == 2:
        a, b = views = Projection(matching.tree_a), Projection(matching.tree_b)
        points = np.stack(np.meshgrid(a.rows, a.columns, indexing="ij"), -1)
        places = (matching.mapping(points.reshape(-1, 2)) + 0.5) * b.zoom - 0.5
        fixed, moving = (_bright_on_dark(view) for view in views)
        moved = ndi.map_coordinates(moving, places.T, order=1).reshape(fixed.shape)
        panels.append(("B (green) laid on A (magenta)", np.stack([fixed, moved, fixed], -1)))
    return panels


def _section_panel(matching: Matching) -> tuple[str, np.ndarray]:
    """A plane, and on it what the stack shows along that plane."""
    sides = [
        ("A", matching.tree_a, matching.required_mapping()),
        ("B", matching.tree_b, matching.required_mapping().inverse),
    ]
    (name, plane, mapping), (other, stack, _) = sorted(sides, key=lambda side: side[1].ndim)
    view = Projection(plane)
    pixels = np.stack(np.meshgrid(view.rows, view.columns, indexing="ij"), -1)
    voxels = np.rint(mapping(pixels.reshape(-1, 2))).astype(int).reshape(*pixels.shape[:2], 3)
    seen = ((voxels >= 0) & (voxels < stack.shape)).all(-1)
    at = tuple(np.moveaxis(voxels * seen[..., None], -1, 0))
    if stack.image is None:
        moved = (stack.objects >= 0).mean(1)[stack.leaves[at]]
    else:
        moved = stretched(stack.image[at].mean(-1))
        moved = 1 - moved if np.median(moved) > _BRIGHT_FIELD else moved
    fixed = _bright_on_dark(view)
    return f"{other}'s section (green) laid on {name} (magenta)", np.stack([fixed, moved * seen, fixed], -1)


def _bright_on_dark(view: Projection) -> np.ndarray:
    grey = stretched(view.backdrop().mean(2))
    return 1 - grey if view.tree.image is not None and np.median(grey) > _BRIGHT_FIELD else grey


def overview(matching: Matching) -> Image.Image:
    """Both sides with each match in one colour, and unmatched objects in grey."""
    return sheet(match_panels(matching), matching.summary())


def tree_overview(tree: Tree, title: str) -> Image.Image:
    """Each level of a tree, from coarse to fine."""
    view, panels = Projection(tree, 2 * PANEL // 3), []
    for level, cut in enumerate(levels(tree)):
        nodes = np.unique(cut[cut >= 0])
        picture = view.painted(nodes, distinct_colours(nodes), 0.2)
        panels.append((f"level {level}: {len(nodes):,} regions", picture))
    return sheet(panels, title, 4)


def distinct_colours(numbers: np.ndarray) -> np.ndarray:
    """An RGBA colour of a match for each number."""
    return PALETTE[UNMATCHED + 1 + numbers % (len(PALETTE) - UNMATCHED - 1)]


def sheet(panels: Sequence[tuple[str, np.ndarray]], title: str, columns: int = 3) -> Image.Image:
    """Captioned panels in a grid, under a title."""
    height, width = np.max([(1, 320), *(picture.shape[:2] for _, picture in panels)], 0).tolist()
    columns = min(columns, len(panels))
    across, down = width + _GAP, height + _LINE + _GAP
    lines = textwrap.wrap(title, columns * across // _LETTER)
    head = _LINE * max(len(lines), 1) + _GAP
    page = Image.new("RGB", (columns * across + _GAP, -(-len(panels) // columns) * down + head), DARK)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(15)
    for k, line in enumerate(lines):
        pen.text((_GAP, _GAP - 3 + k * _LINE), line, _LIGHT, font)
    for k, (caption, picture) in enumerate(panels):
        left, top = _GAP + k % columns * across, head + k // columns * down
        pen.text((left, top), caption[: width // _LETTER], _LIGHT, font)
        page.paste(as_image(picture), (left, top + _LINE))
    return page


def as_image(picture: np.ndarray) -> Image.Image:
    """From RGB values between 0 and 1."""
    return Image.fromarray((255 * picture + 0.5).astype(np.uint8))


def png(picture: Image.Image) -> bytes:
    """The bytes of a PNG file."""
    picture.save(buffer := BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def write_picture(path: FilePath, picture: Image.Image) -> None:
    """Write a PNG file, whole or not at all."""
    with atomic(path) as scratch:
        scratch.write_bytes(png(picture))
