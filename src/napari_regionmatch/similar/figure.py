"""Which superpixels of an image are figure, and which are ground.

The published score lets backgrounds win because they are large. Here the ground is what continues to the
frame, and the figure is what differs from it in colour, is gathered in one place and has a sharp outline.
One image seldom settles it, so it offers several hypotheses and the other image chooses among them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.special import expit

from .adjacency_graph import AdjacencyGraph
from .shape_alignment import Silhouette

_RIMS = (0.88, 0.7)  # ground is sampled beyond this share of the way to the frame; 0.7 sees past a margin
_BIASES, _BIAS_COST = (0, -1, 1), 0.075  # log odds of figure that are tried, and the merit that one costs
_SPECK = 0.15  # a piece under this share of the largest is no object
_ROUNDS = 6  # of mean-field steps
_RARE = 0.002  # a colour's density is never taken as less than this
_ON_FRAME = 0.03  # the share of a side from which a superpixel counts as ground
_USUAL = 0.9  # the quantile of the ground's differences in colour
_CENTRAL_FALL = 3  # of a sample's weight, in nats, from the middle of the image to a side

# Weights set on photographs of animals and on imaginal discs. Cues are (log odds per unit, neutral value).
_ENCLOSED, _LIKE_A_SIDE, _CENTRAL, _UNUSUAL = (0.5, 1), (-3, 0.3), (2, 0.7), (3, 1.2)
_COLOUR, _NEIGHBOURS = 1.2, 8
_INTRICATE, _LARGE, _CUT_BY_FRAME, _OFF_CENTRE = 0.65, 0.05, -2.5, -0.5


@dataclass(frozen=True, eq=False)
class FigureHypothesis:
    """One opinion of what the figure is.

    Attributes
    ----------
    main : Silhouette
        A connected piece of the figure that may be the object.
    others : list of Silhouette
        The figure's other pieces, which may be more occurrences.
    merit : float
        How much `main` is like an object, on the scale of an intersection over union.
    """

    main: Silhouette
    others: list[Silhouette]
    merit: float


def figure_hypotheses(graph: AdjacencyGraph, without: np.ndarray) -> list[FigureHypothesis]:
    """The distinct figures that an image may show, leaving out the nodes `without`. The plainest is first."""
    pruned = graph.pruned
    eligible = (graph.area > 0) & ~pruned.holds[np.isin(pruned.nodes, without)].any(0)
    eligible[-1] = False
    priors = np.concatenate([prior + np.c_[list(_BIASES)] for prior in _priors(graph)])
    found: dict[bytes, FigureHypothesis] = {}
    chances = figure_chances(graph, priors) * eligible
    figures = chances > chances.max(1, keepdims=True) / 2
    for pieces, bias in zip(_pieces(graph, figures), _BIASES * len(_RIMS)):
        if all(piece.tobytes() in found for piece in pieces[:2]):
            continue
        silhouettes = [_silhouette(graph, piece) for piece in pieces]
        for k, piece in enumerate(pieces[:2]):
            if len(silhouettes[k].nodes):
                others = [
                    silhouette
                    for silhouette in silhouettes
                    if silhouette is not silhouettes[k] and len(silhouette.nodes)
                ]
                found.setdefault(
                    piece.tobytes(),
                    FigureHypothesis(silhouettes[k], others, _merit(graph, piece) - _BIAS_COST * abs(bias)),
                )
    return list(found.values())


def figure_chances(graph: AdjacencyGraph, priors: np.ndarray) -> np.ndarray:
    """The chance that each superpixel is figure, for each row of prior log odds.

    As in GrabCut, the colours of figure and ground are learned from the current guess. Superpixels pull their
    neighbours along across faint borders, by mean-field steps.
    """
    (length, contrast), (_, shares, blur) = graph.borders, graph.histograms
    ties = length * np.exp(-(contrast**2)) / np.maximum(length.sum(0), 1)
    smooth = shares @ blur
    chance = expit(2 * priors)
    for _ in range(_ROUNDS):
        figure, ground = (
            w @ smooth / (w.sum(1, keepdims=True) + 1e-9)
            for w in (chance * graph.area, (1 - chance) * graph.area)
        )
        by_colour = np.log((figure + _RARE) / (ground + _RARE)) @ shares.T
        evidence = (
            priors + _COLOUR * by_colour + _NEIGHBOURS * (2 * chance - 1) @ ties + _gathered(graph, chance)
        )
        chance = (chance + expit(evidence)) / 2
    return chance


def _priors(graph: AdjacencyGraph) -> list[np.ndarray]:
    """For each rim, the log odds of figure before anything is known of the figure itself."""
    histograms, (length, contrast), thumbnail = graph.histograms, graph.borders, graph.pruned.thumbnail
    down, across = graph.places[:, -2:].T ** 2
    framed = graph.sides.sum(0)

    alike = histograms.shares @ histograms.blur @ histograms.shares.T
    norms = np.sqrt(alike.diagonal()) + 1e-9
    like_a_side = (alike / norms / norms[:, None] @ graph.sides.T).max(1)
    steps = sparse.csr_array(np.where(length > 0, contrast + 1e-3, 0))
    enclosure = dijkstra(steps, indices=np.flatnonzero(framed >= min(_ON_FRAME, framed.max())), min_only=True)
    shared = (
        _log_odds(np.minimum(enclosure, 2), *_ENCLOSED)
        + _log_odds(like_a_side, *_LIKE_A_SIDE)
        - np.minimum(framed / np.sqrt(graph.area + 1e-9), 1)
    )

    inner = histograms.density(np.exp(-_CENTRAL_FALL * (down + across)))
    means = thumbnail.to_colours(thumbnail.tree.moments.mean[graph.pruned.nodes])
    priors = []
    for rim in _RIMS:
        outside = np.maximum(down, across) > rim**2
        central = histograms.shares @ (inner / (inner + histograms.density(outside)))
        # On a plain ground, even a faint difference counts.
        ground = graph.colours[outside][::3]
        plain = np.median(ground, axis=0)
        usual = np.quantile(np.linalg.norm(ground - plain, axis=1), _USUAL) + 1
        unusual = np.clip(np.linalg.norm(means - plain, axis=1) / usual - _UNUSUAL[1], 0, 2)
        priors.append(shared + _log_odds(central, *_CENTRAL) + _UNUSUAL[0] * unusual)
    return priors


def _log_odds(cue: np.ndarray, weight: float, neutral: float) -> np.ndarray:
    return weight * (cue - neutral)


def _gathered(graph: AdjacencyGraph, chance: np.ndarray) -> np.ndarray:
    """Log odds that fall from 1 to -2 with a superpixel's distance from the bulk of the figure."""
    centres, seconds = graph.position_moments
    weights = chance * graph.area + 1e-12
    weights /= weights.sum(1, keepdims=True)
    offsets = centres - (weights @ centres)[:, None]
    spreads = seconds + offsets[..., None] * offsets[..., None, :]
    inverse = np.linalg.inv(np.einsum("kn,knij->kij", weights, spreads) + 1e-3 * np.eye(centres.shape[1]))
    return np.clip(2 - np.sqrt(np.einsum("kij,knij->kn", inverse, spreads)), -2, 1)


def _pieces(graph: AdjacencyGraph, figures: np.ndarray) -> Iterator[list[np.ndarray]]:
    """For each row of superpixels, its connected pieces, largest first, as masks of superpixels."""
    first, second = np.nonzero(graph.borders[0])
    rows, edges = np.nonzero(figures[:, first] & figures[:, second])
    ends = rows * figures.shape[1] + first[edges], rows * figures.shape[1] + second[edges]
    labels = connected_components(sparse.csr_array((np.ones(len(rows)), ends), (figures.size,) * 2))[1]
    for figure, pieces in zip(figures, labels.reshape(figures.shape)):
        areas = np.bincount(pieces, graph.area * figure)
        yield [pieces == k for k in np.argsort(-areas, kind="stable")[: (areas > _SPECK * areas.max()).sum()]]


def _silhouette(graph: AdjacencyGraph, piece: np.ndarray) -> Silhouette:
    """The outermost nodes that lie wholly in a piece."""
    pruned = graph.pruned
    whole = (pruned.holds @ piece) & ~(pruned.holds @ (~piece & (graph.area > 0)))
    whole[-1] = False
    return Silhouette(pruned.thumbnail, pruned.nodes[whole & ~whole[pruned.parents]])


def _merit(graph: AdjacencyGraph, piece: np.ndarray) -> float:
    """An object is large, central and clear of the frame.

    A long outline counts too: any two blobs overlap well, so only an intricate one agrees beyond chance.
    """
    samples, ndim = len(graph.superpixels), graph.places.shape[1]
    area, face = graph.area[piece].sum(), samples ** (1 - 1 / ndim)
    outline = graph.borders[0][piece][:, ~piece].sum() / face + 1e-9
    cut = graph.sides[:, piece].sum()
    off_centre = np.linalg.norm(graph.position_moments[0][piece], axis=1) @ graph.area[piece] / area
    intricacy = np.log(outline / area ** (1 - 1 / ndim))
    return (
        _INTRICATE * intricacy
        + _LARGE * np.log(area)
        + _CUT_BY_FRAME * cut / (outline + cut)
        + _OFF_CENTRE * off_centre
    )


def plain_figure(graph: AdjacencyGraph) -> np.ndarray:
    """(n,) the chance that each superpixel is figure, with no other image to go by.

    The user's objects are figure.
    """
    if graph.pruned.tree.n_masks:
        return 1.0 * (np.arange(len(graph.pruned)) < len(graph.pruned) - 1)
    return figure_chances(graph, np.array(_priors(graph))).mean(0)
