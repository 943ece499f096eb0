"""Which cells of an image are figure, and which are ground.

The published score lets backgrounds win because they are large. Here the ground is what continues to the
frame, and the figure is what differs from it in colour, is gathered in one place and has a sharp outline.
One image seldom settles it, so it offers several readings and the other image chooses among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.special import expit

from .cell_graph import Scene
from .shape_alignment import Body

_RIMS = (0.88, 0.7)  # ground is sampled beyond this share of the way to the frame; 0.7 sees past a margin
_BIASES = (0, -1, 1)
_SPECK = 0.15  # a piece under this share of the largest is no object
_ROUNDS = 6
_RARE = 0.002  # a colour's density is never taken as less than this
_BIAS_COST = 0.075


@dataclass(frozen=True, eq=False)
class Reading:
    """One opinion of what the figure is.

    Attributes
    ----------
    main : Body
        A connected piece of the figure that may be the object.
    others : list of Body
        The figure's other pieces, which may be more occurrences.
    merit : float
        How much `main` is like an object, on the scale of an intersection over union.
    """

    main: Body
    others: list[Body]
    merit: float


def readings(scene: Scene, without: np.ndarray) -> list[Reading]:
    """The distinct readings of an image, leaving out the nodes `without`. The plainest is first."""
    skeleton = scene.skeleton
    eligible = (scene.area > 0) & ~skeleton.holds[np.isin(skeleton.nodes, without)].any(0)
    eligible[-1] = False
    priors = np.concatenate([prior + np.c_[list(_BIASES)] for prior in _priors(scene)])
    found: dict[bytes, Reading] = {}
    chances = figure_chances(scene, priors) * eligible
    figures = chances > chances.max(1, keepdims=True) / 2
    for pieces, bias in zip(_pieces(scene, figures), _BIASES * len(_RIMS)):
        if all(piece.tobytes() in found for piece in pieces[:2]):
            continue
        bodies = [_body(scene, piece) for piece in pieces]
        for k, piece in enumerate(pieces[:2]):
            if len(bodies[k].nodes):
                others = [body for body in bodies if body is not bodies[k] and len(body.nodes)]
                found.setdefault(
                    piece.tobytes(), Reading(bodies[k], others, _merit(scene, piece) - _BIAS_COST * abs(bias))
                )
    return list(found.values())


def figure_chances(scene: Scene, priors: np.ndarray) -> np.ndarray:
    """The chance that each cell is figure, for each row of prior log odds.

    As in GrabCut, the colours of figure and ground are learned from the current guess. Cells pull their
    neighbours along across faint borders, by mean-field steps.
    """
    (length, contrast), (_, shares, blur) = scene.borders, scene.palette
    ties = length * np.exp(-(contrast**2)) / np.maximum(length.sum(0), 1)
    smooth = shares @ blur
    chance = expit(2 * priors)
    for _ in range(_ROUNDS):
        figure, ground = (
            w @ smooth / (w.sum(1, keepdims=True) + 1e-9)
            for w in (chance * scene.area, (1 - chance) * scene.area)
        )
        by_colour = np.log((figure + _RARE) / (ground + _RARE)) @ shares.T
        evidence = priors + 1.2 * by_colour + 8 * (2 * chance - 1) @ ties + _gathered(scene, chance)
        chance = (chance + expit(evidence)) / 2
    return chance


def _priors(scene: Scene) -> list[np.ndarray]:
    """For each rim, the log odds of figure before anything is known of the figure itself."""
    palette, (length, contrast), sketch = scene.palette, scene.borders, scene.skeleton.sketch
    down, across = scene.places[:, -2:].T ** 2
    framed = scene.sides.sum(0)

    alike = palette.shares @ palette.blur @ palette.shares.T
    norms = np.sqrt(alike.diagonal()) + 1e-9
    like_a_side = (alike / norms / norms[:, None] @ scene.sides.T).max(1)
    steps = sparse.csr_array(np.where(length > 0, contrast + 1e-3, 0))
    walled_in = dijkstra(steps, indices=np.flatnonzero(framed >= min(0.03, framed.max())), min_only=True)
    shared = (
        0.5 * (np.minimum(walled_in, 2) - 1)
        - 3 * (like_a_side - 0.3)
        - np.minimum(framed / np.sqrt(scene.area + 1e-9), 1)
    )

    inner = palette.density(np.exp(-3 * (down + across)))
    means = sketch.to_colours(sketch.tree.moments.mean[scene.skeleton.nodes])
    priors = []
    for rim in _RIMS:
        outside = np.maximum(down, across) > rim**2
        central = palette.shares @ (inner / (inner + palette.density(outside)))
        # On a plain ground, even a faint difference counts.
        ground = scene.colours[outside][::3]
        plain = np.median(ground, axis=0)
        usual = np.quantile(np.linalg.norm(ground - plain, axis=1), 0.9) + 1
        unusual = np.clip(np.linalg.norm(means - plain, axis=1) / usual - 1.2, 0, 2)
        priors.append(shared + 2 * (central - 0.7) + 3 * unusual)
    return priors


def _gathered(scene: Scene, chance: np.ndarray) -> np.ndarray:
    """Log odds that fall from 1 to -2 with a cell's distance from the bulk of the figure."""
    centres, seconds = scene.position_moments
    weights = chance * scene.area + 1e-12
    weights /= weights.sum(1, keepdims=True)
    offsets = centres - (weights @ centres)[:, None]
    spreads = seconds + offsets[..., None] * offsets[..., None, :]
    inverse = np.linalg.inv(np.einsum("kn,knij->kij", weights, spreads) + 1e-3 * np.eye(centres.shape[1]))
    return np.clip(2 - np.sqrt(np.einsum("kij,knij->kn", inverse, spreads)), -2, 1)


def _pieces(scene: Scene, figures: np.ndarray) -> Iterator[list[np.ndarray]]:
    """For each row of cells, its connected pieces, largest first, as masks of cells."""
    first, second = np.nonzero(scene.borders[0])
    rows, edges = np.nonzero(figures[:, first] & figures[:, second])
    ends = rows * figures.shape[1] + first[edges], rows * figures.shape[1] + second[edges]
    labels = connected_components(sparse.csr_array((np.ones(len(rows)), ends), (figures.size,) * 2))[1]
    for figure, pieces in zip(figures, labels.reshape(figures.shape)):
        areas = np.bincount(pieces, scene.area * figure)
        yield [pieces == k for k in np.argsort(-areas, kind="stable")[: (areas > _SPECK * areas.max()).sum()]]


def _body(scene: Scene, piece: np.ndarray) -> Body:
    """The outermost nodes that lie wholly in a piece."""
    skeleton = scene.skeleton
    whole = (skeleton.holds @ piece) & ~(skeleton.holds @ (~piece & (scene.area > 0)))
    whole[-1] = False
    return Body(skeleton.sketch, skeleton.nodes[whole & ~whole[skeleton.parents]])


def _merit(scene: Scene, piece: np.ndarray) -> float:
    """An object is large, central and clear of the frame.

    A long outline counts too: any two blobs overlap well, so only an intricate one agrees beyond chance.
    """
    samples, ndim = len(scene.cells), scene.places.shape[1]
    area, face = scene.area[piece].sum(), samples ** (1 - 1 / ndim)
    outline = scene.borders[0][piece][:, ~piece].sum() / face + 1e-9
    cut = scene.sides[:, piece].sum()
    off_centre = np.linalg.norm(scene.position_moments[0][piece], axis=1) @ scene.area[piece] / area
    intricacy = np.log(outline / area ** (1 - 1 / ndim))
    return 0.65 * intricacy + 0.05 * np.log(area) - 2.5 * cut / (outline + cut) - 0.5 * off_centre


def plain_figure(scene: Scene) -> np.ndarray:
    """(n,) the chance that each cell is figure, with no other image to go by. The user's objects are."""
    if scene.skeleton.tree.n_masks:
        return 1.0 * (np.arange(len(scene.skeleton)) < len(scene.skeleton) - 1)
    return figure_chances(scene, np.array(_priors(scene))).mean(0)
