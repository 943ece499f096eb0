"""The empty parts of an image: padding, and the dark ground or bare glass that the specimen lies on."""

from functools import reduce
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .basins import AREA, RELIEF, VALUES, Graph
from .merging import Hierarchy
from .pruning import nearest_kept
from .shading import unlifted
from .tree import accumulated

_LEAST_PADDING = 0.01  # of the image; less is a clipped corner
_PATCH = 120  # pixels in the regions that are judged: enough to average noise, and fewer than in a cell
_FEWEST_PATCHES = 30  # that can show what noise is like
_FLOOR = 0.25  # the quantile of the borders' heights that noise alone makes
_OPEN = 0.6  # of the way from that floor up to the objects' outlines: lower borders are no walls
_WALL = 1.8  # times the relief inside both patches, which a wall rises above and noise does not
_STRAY = 4.0  # standard deviations about the ground's shading
_CORE = 2.5  # standard deviations within which the ground's spread is measured
_CLEAR = 20.0  # standard deviations by which the specimen stands out, if there is a ground at all
_FAINT, _FAINT_PATCHES = 2.0, 3  # standard deviations that mark an object, if so many patches keep them up
_PERSISTENT = 1.5  # times the cost of splitting it, which it costs to join a faint object to the ground
_REACHED = 1 / 3  # the share of all that is level with it which the ground holds in one piece
_COLOUR = np.array([1, 0.5, 0.5])  # cameras and JPEG keep hue more coarsely than lightness
_STRAY_LIGHT = 0.007  # of the specimen's usual contrast
_SOFT = 0.3  # the least share of its outline along which a glow has no edge
_GLOW = 0.1  # of the specimen's contrast
_ALONE = 0.75  # the share of a faint object's outline that is on the ground; a glow clings to its source
_BRIGHTEST = 0.97  # the quantile of the specimen's patches that gives its contrast
_SHADING_DEGREES = {2: 4, 3: 2}  # by the number of axes
_ROUNDS, _RIDGE = 3, 0.1  # of the robust fit; the ridge is in pixels, and only keeps it solvable
_MOST_FITTED = 1500  # patches
_SIGMA_PER_MEDIAN = 1.48  # of normal deviations
_ROUNDING = 1e-3  # of the range
_LEAST_SPREAD = 2e-4  # of the range, in an image without noise


def padding_of(planes: np.ndarray) -> np.ndarray:
    """(z, y, x) the one exact value that runs in from the corners, as turning or stitching leaves it."""
    corners = planes[:, len(planes[0]) // 2, [0, 0, -1, -1], [0, -1, 0, -1]]
    votes = (corners[:, :, None] == corners[:, None]).all(0).sum(0)
    padding = np.zeros(planes.shape[1:], bool)
    if votes.max() > 1:
        blank = (planes == corners[:, votes.argmax(), None, None, None]).all(0)
        for axis in (1, 2):
            places = np.arange(blank.shape[axis]).reshape(-1, *(1,) * (2 - axis))
            first, last = (way.argmin(axis, keepdims=True) for way in (blank, np.flip(blank, axis)))
            padding |= (places < first) | (places[::-1] < last) | blank.all(axis, keepdims=True)
    return padding & bool(np.count_nonzero(padding) > _LEAST_PADDING * padding.size)


def empty_basins(
    graph: Graph,
    hierarchy: Hierarchy,
    basins: np.ndarray,
    sinks: np.ndarray,
    smooth: np.ndarray,
    knees: np.ndarray,
    padding: np.ndarray,
) -> np.ndarray:
    """Which basins are padding or ground. The ground is judged in patches, a fine cut of the `hierarchy`.

    It is judged without the stretch at `knees`, which magnifies its faintest flaws.
    """
    count, area, parents = len(sinks), graph.sums[:, AREA], hierarchy.parents
    padded = 2 * np.bincount(basins[padding], minlength=count) > area * basins.size / area.sum()
    joins = min(count - 1, int(np.count_nonzero(~padding)) // _PATCH)
    if joins < _FEWEST_PATCHES or padded.all():
        return padded
    # Patch 0 is the padding, which counts as part of the frame.
    pieces = nearest_kept(parents, parents >= len(parents) - joins)[:count] + 1
    patch_of = np.cumsum(np.bincount(pieces[~padded]) > 0)[pieces * ~padded]
    sums, ends, borders = graph.contracted(patch_of)
    rim = np.r_[basins[:, [0, -1]].ravel(), basins[:, :, [0, -1]].ravel()]
    inner, on_frame = ends[:, 0] > 0, np.zeros(len(sums), bool)
    on_frame[patch_of[rim]] = on_frame[ends[~inner, 1]] = True
    # A basin beside an object takes in half of its blurred edge, but its sink lies on the level ground.
    averager = sparse.csr_array((area / sums[patch_of, AREA], (patch_of, np.arange(count))))[1:]
    values = averager @ unlifted(smooth.reshape(len(smooth), -1)[:, sinks].T, knees)
    means = averager @ unlifted(graph.sums[:, VALUES : VALUES + len(knees)] / area[:, None], knees)
    places = averager @ (np.stack(np.unravel_index(sinks, basins.shape), 1) / basins.shape) - 0.5
    gains = _COLOUR if len(knees) == len(_COLOUR) else 1
    shading, spread = _shading(values * gains, places, sums[1:, AREA], on_frame[1:])
    # In a very clean image the ground is as uneven as the specimen's stray light makes it.
    strays = np.abs(values * gains - shading).max(1)
    apart = strays > _STRAY * spread
    if apart.any():
        spread = max(spread, _STRAY_LIGHT * np.average(strays[apart], weights=sums[1:, AREA][apart]))
    residuals, overall = ((own * gains - shading) / spread for own in (values, means))
    ground = _ground(Graph(sums[1:], ends[inner] - 1, borders[inner]), residuals, overall, on_frame[1:])
    if not ground.any():
        return padded
    empty, residuals = np.r_[True, ground][patch_of], np.r_[0 * residuals[:1], residuals][patch_of]
    return padded | (empty & ~_faint_objects(graph, hierarchy, residuals, area * empty))


def _faint_objects(
    graph: Graph, hierarchy: Hierarchy, residuals: np.ndarray, areas: np.ndarray
) -> np.ndarray:
    """Which basins lie in a persistent node whose patches, each within the noise, together stray too far."""
    parents, _, costs = hierarchy
    sums = accumulated(parents, np.c_[np.ones(len(areas)), residuals] * areas[:, None])
    own, beside = (part[:, 1:] / np.maximum(part[:, :1], 1) for part in (sums, sums[parents] - sums))
    strays = np.minimum(np.abs(own), np.abs(own - beside)).max(1) * (sums[parents, 0] > 2 * sums[:, 0])
    faint = (
        (strays > _FAINT) & (sums[:, 0] > _FAINT_PATCHES * _PATCH) & (costs[parents] > _PERSISTENT * costs)
    )
    faint[-1] = True
    owners, count = nearest_kept(parents, faint)[: len(areas)], faint.sum()
    own, other = np.r_[graph.ends, graph.ends[:, ::-1]].T
    outer = (areas[own] > 0) & (owners[own] != owners[other])
    outline, on_ground = (
        np.bincount(owners[own], faces, count) for faces in (outer, outer & (areas[other] > 0))
    )
    return np.r_[(on_ground > _ALONE * outline)[:-1], False][owners]


def _ground(patches: Graph, residuals: np.ndarray, overall: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The patches that are level with the shading, and that the frame reaches without crossing a wall.

    There are none unless the rest stands out clearly and much is reached, which tells a ground from the
    insides of walled cells. `residuals` are those of the sinks, and `overall` those of all the pixels.
    """
    (sums, ends, borders), nothing = patches, np.zeros_like(frame)
    strays, heights = np.abs(residuals).max(1), borders[:, 1] / borders[:, 0]
    tolerance = _STRAY * np.sqrt(np.maximum(_PATCH / sums[:, AREA], 1))  # small patches average less noise
    level = strays < tolerance
    within, outline = level[ends].all(1), level[ends].any(1) & (strays[ends] > 2 * _STRAY).any(1)
    if within.sum() < _FEWEST_PATCHES or not outline.any():
        return nothing
    contrast = np.quantile(strays[~level], _BRIGHTEST)
    if contrast < _CLEAR:
        return nothing
    floor, edge = np.quantile(heights[within], _FLOOR), np.median(heights[outline])
    inside = (sums[:, RELIEF] / sums[:, AREA])[ends].max(1)
    unwalled = heights < _WALL * inside + _ROUNDING
    low = unwalled & (heights < floor + _OPEN * (edge - floor) + _ROUNDING)

    def reached(passable: np.ndarray) -> np.ndarray:
        """For each patch, the level area that the frame reaches together with it."""
        graph = sparse.coo_array((np.ones(passable.sum()), ends[passable].T), (len(sums),) * 2)
        parts = connected_components(graph, directed=False)[1]
        return (np.bincount(parts, sums[:, AREA] * level) * (np.bincount(parts, frame) > 0))[parts]

    if reached(within & low).max() < _REACHED * sums[level, AREA].sum():
        return nothing
    # The glow around a specimen is dim beside it, and has no edge.
    calm = min(np.quantile(heights[within & low], 1 - _FLOOR), _WALL * floor + _ROUNDING)
    soft = np.bincount(ends.ravel(), np.repeat(borders[:, 0] * ((heights < calm) - _SOFT), 2), len(sums)) > 0
    dim = level | (soft & (strays < _GLOW * contrast))
    gradual = np.ptp(strays[ends], axis=1) < np.maximum(2 * _STRAY, strays[ends].max(1) / 2)
    glow = dim[ends].all(1) & gradual & unwalled & (heights < calm)
    ground, plain = reached(within & low | glow) > 0, np.abs(overall).max(1) < _STRAY
    # One step further lie nooks between objects, and flaws that are too slight to show in the means.
    ground[ends[within & ground[ends].any(1) & (unwalled & (heights < edge) | plain[ends].all(1))]] = True
    return ground


def _shading(
    values: np.ndarray, places: np.ndarray, areas: np.ndarray, seed: np.ndarray
) -> tuple[np.ndarray, float]:
    """A robust polynomial through the values, starting from those of the `seed`, and the spread about it."""
    axes = [np.ones(len(places)), *(axis for axis in places.T if np.ptp(axis) > _ROUNDING)]
    products = combinations_with_replacement(axes, _SHADING_DEGREES[max(len(axes) - 1, 2)])
    terms = np.array([reduce(np.multiply, factors) for factors in products]).T
    some, quadratic = slice(None, None, len(values) // _MOST_FITTED + 1), comb(len(axes) + 1, 2)
    centred = values - np.median(values[seed], 0)
    residuals, spread = centred, _spread(centred[seed])
    # Tukey's biweight. The surface is stiff at first, or it would bend to take in an object in a corner.
    for used in [terms[:, :quadratic]] * _ROUNDS + [terms] * _ROUNDS:
        strays = np.abs(residuals[some] / spread).max(1)
        weighted = used[some].T * areas[some] * (1 - np.square(strays / _STRAY)).clip(0) ** 2
        normal = weighted @ used[some] + _RIDGE * np.eye(used.shape[1])
        residuals = centred - used @ np.linalg.solve(normal, weighted @ centred[some])
        core = residuals[some][strays <= max(_CORE, strays.min())]
        spread = min(_spread(core), _spread(residuals[seed]))
    return values - residuals, spread


def _spread(residuals: np.ndarray) -> float:
    """The robust standard deviation of the most variable channel."""
    return float(max(_SIGMA_PER_MEDIAN * np.median(np.abs(residuals), 0).max(), _LEAST_SPREAD))
