"""Small pictures of trees and matches, drawn without a display."""

import textwrap
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from io import BytesIO
from math import prod

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._files import FilePath, atomic
from .._kernels import in_threads
from ..layers.colours import CLEAR, PALETTE, UNMATCHED, match_colours
from ..layers.coordinates import Discs
from ..matching.result import Matching
from ..registration.resampling import resampled
from ..registration.transforms import Affine
from ..tree.levels import levels
from ..tree.tree import Tree, ranges

PANEL = 640  # the longer side of each panel, in pixels
_GAP, _LINE, _LETTER = 12, 24, 8  # pixels between panels, of a line's height and of a letter's width
_MOST_PLANES = 64  # in a projection; more would not show
_MASK_GREY, _MASK_COVER = 0.3, 0.7  # without an image: how bright masks are, and how opaque their colours
_CONTRAST = 0.005, 0.998  # the quantiles that become black and white
_BRIGHT_FIELD = 0.6  # the median brightness past which objects are dark on light
DARK, _LIGHT = (24, 24, 28), (232, 232, 232)

Views = tuple["Projection", "Projection"]


class Projection:
    """A tree's pixels, or else its polygons or discs, on a panel. A volume is seen along its first axis.

    `to_panel` takes rows and columns of the tree to those of the panel.
    """

    def __init__(self, tree: Tree, size: int = PANEL) -> None:
        self.tree = tree
        low, high = tree.bounds[:, -2:]
        extent = (high - low) * tree.spacing[-2:]
        counts = np.maximum(np.rint(size * extent / extent.max()).astype(int), 1)
        self.shape, self.zoom = tuple(counts.tolist()), counts / (high - low)
        self.to_panel = Affine.through(np.diag(self.zoom), low, np.full(2, -0.5))
        self.rows, self.columns = (((np.arange(n) + 0.5) / z).astype(int) for n, z in zip(counts, self.zoom))
        depth = tree.shape[0]
        # The regions of an image alone fill the volume, so only a section can show them.
        planes = (
            slice(0, depth, -(-depth // _MOST_PLANES)) if tree.n_masks else slice(depth // 2, depth // 2 + 1)
        )
        self.planes = planes if tree.ndim == 3 else None

    def backdrop(self) -> np.ndarray:
        """RGB from 0 to 1: the image, or the objects in grey."""
        return np.broadcast_to(self._backdrop, (*self.shape, 3))

    def painted(self, nodes: np.ndarray, colours: np.ndarray, fill: float = 0.35) -> np.ndarray:
        """The backdrop with `nodes` filled and outlined in RGBA colours. Small nodes lie on top."""
        order = np.argsort(-self.tree.moments.pixels[nodes], kind="stable")
        owners = self._last_of(nodes[order])
        edge = np.zeros(owners.shape, bool)
        edge[1:] |= owners[1:] > owners[:-1]
        edge[:-1] |= owners[:-1] > owners[1:]
        edge[:, 1:] |= owners[:, 1:] > owners[:, :-1]
        edge[:, :-1] |= owners[:, :-1] > owners[:, 1:]
        paint = np.r_[PALETTE[[CLEAR]], colours[order]].astype(np.float32).repeat(2, 0)  # inside, and edge
        paint[::2, 3] *= fill if self.tree.image is not None else _MASK_COVER
        shades = 2 * owners + edge
        picture = (paint[:, :3] * paint[:, 3:]).take(shades, 0)
        picture += (1 - paint[:, 3:]).take(shades, 0) * self._backdrop
        return picture

    def bright_on_dark(self) -> np.ndarray:
        """The backdrop in grey, with its full contrast."""
        grey = stretched(self._backdrop.mean(2))
        return 1 - grey if self.tree.image is not None and np.median(grey[::3, ::3]) > _BRIGHT_FIELD else grey

    @cached_property
    def _backdrop(self) -> np.ndarray:
        """With three channels or one."""
        tree = self.tree
        if not tree.has_pixels:
            return (
                np.float32(_MASK_GREY) * (self._last_of(np.flatnonzero(tree.mask_index >= 0)) > 0)[..., None]
            )
        if tree.image is None:
            greys = (_MASK_GREY * (tree.objects >= 0).mean(1)).astype(np.float32)
            return self._highest(tree.leaves, greys.take)[..., None]
        image = self._highest(tree.image).astype(np.float32)
        if image.shape[-1] in (3, 4) and tree.image.dtype == np.uint8:
            return stretched(image[..., :3])
        return stretched(np.mean([stretched(channel) for channel in np.moveaxis(image, -1, 0)], 0))[..., None]

    def _last_of(self, nodes: np.ndarray) -> np.ndarray:
        """For each pixel of the panel, the place from 1 of the last of `nodes` that shows there, or 0."""
        if self.tree.has_pixels:
            members, top = self.tree.members[nodes].tocoo(), np.zeros(self.tree.n_leaves, np.int32)
            np.maximum.at(top, members.col, members.row.astype(np.int32) + 1)
            return self._highest(self.tree.leaves, top.take)
        (holders, pixels), top = self._covered(nodes), np.zeros(prod(self.shape), np.intp)
        np.maximum.at(top, pixels, holders + 1)
        return top.reshape(self.shape)

    def _highest(
        self, array: np.ndarray, values: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """The highest of the `values` of the pixels behind each of the panel's. Each is read only once."""
        (rows, down), (columns, across) = (
            np.unique(x, return_inverse=True) for x in (self.rows, self.columns)
        )
        planes = (values(plane.take(rows, 0).take(columns, 1)) for plane in array[self.planes])
        return reduce(np.fmax, planes).take(down, 0).take(across, 1)

    def _covered(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions among `nodes`, each with a pixel of the panel that it covers. All cover their centre."""
        discs, last = Discs(self.tree), np.subtract(self.shape, 1)
        y, x = np.rint(self.to_panel(discs.centres[nodes, -2:])).clip(0, last).astype(np.intp).T
        radii = discs.radii[nodes, -1] * self.zoom[1]
        if self.tree.polygons is not None and radii.max(initial=0) > 1:
            from ..tree.polygons import covered_pixels  # shapely is slow to import

            first = self.tree.bounds[0] + 0.5 / self.zoom
            inside = covered_pixels(self.tree.polygons[nodes], first, 1 / self.zoom, self.shape).tocoo()
            return np.r_[0 : len(nodes), inside.row], np.r_[y * self.shape[1] + x, inside.col]
        holders, rows = _within(y, radii, last[0])
        reaches = np.sqrt(radii[holders] ** 2 - (rows - y[holders]) ** 2)
        runs, columns = _within(x[holders], reaches, last[1])
        return holders[runs], rows[runs] * self.shape[1] + columns


def _within(middles: np.ndarray, reaches: np.ndarray, last: int) -> tuple[np.ndarray, np.ndarray]:
    """Each whole number from 0 to `last` within reach of one of the middles, after that middle's position."""
    low, high = ((middles + sign * reaches.astype(np.intp)).clip(0, last) for sign in (-1, 1))
    return np.repeat(np.arange(len(middles)), high - low + 1), ranges(low, high - low + 1)


def stretched(values: np.ndarray) -> np.ndarray:
    """Values from 0 to 1, with the few darkest and brightest clipped."""
    finite = values[::3, ::3][np.isfinite(values[::3, ::3])]
    low, high = np.quantile(finite, _CONTRAST).tolist() if len(finite) else (0, 1)
    high = high if high > low else float(finite.max())  # a few small objects on empty ground
    return np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)


def projections(matching: Matching) -> Views:
    """Of A and of B, for several pictures to share."""
    return Projection(matching.tree_a), Projection(matching.tree_b)


def side_panels(matching: Matching, colours: np.ndarray, views: Views) -> list[tuple[str, np.ndarray]]:
    """Captions and pictures of A and B, with an RGBA colour for each row of the table."""
    table = matching.table(nodes=True)

    def panel(side: str, view: Projection) -> tuple[str, np.ndarray]:
        nodes, rows = np.unique(table[f"node_{side}"], return_index=True)
        name = matching.metadata.get(f"name_{side}")
        picture = view.painted(nodes[nodes >= 0], colours[rows[nodes >= 0]])
        return side.upper() + (f": {name}" if name else ""), picture

    return in_threads(panel, "ab", views)


def match_panels(matching: Matching, views: Views | None = None) -> list[tuple[str, np.ndarray]]:
    """Captions and pictures: A and B in their matches' colours, and B laid on A."""
    a, b = views = views or projections(matching)
    panels, mapping = (
        side_panels(matching, match_colours(matching.table(nodes=True)), views),
        matching.mapping,
    )
    if mapping is not None and mapping.tilt is not None and a.tree.has_pixels and b.tree.has_pixels:
        panels.append(_section_panel(matching))
    elif mapping is not None and a.tree.ndim == b.tree.ndim == 2:
        fixed, field = a.bright_on_dark(), mapping.forward.between(a.to_panel.matrix, b.to_panel.matrix)
        moved = resampled(b.bright_on_dark(), field, a.shape)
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
    fixed = view.bright_on_dark()
    return f"{other}'s section (green) laid on {name} (magenta)", np.stack([fixed, moved * seen, fixed], -1)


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
