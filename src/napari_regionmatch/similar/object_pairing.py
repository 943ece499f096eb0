"""Which objects of two images go together, when neither comes with masks."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..problem import Problem
from ..tree.moments import Moments
from .adjacency_graph import AdjacencyGraph
from .appearance_features import AppearanceFeatures, likeness, unrivalled
from .figure import figure_hypotheses
from .shape_alignment import Silhouette, outline_overlaps

_FIRST_PAIR = 1.3  # the head start of the pair for which the figure hypotheses were chosen
_GOOD_ENOUGH = 0.55  # of the best pair's fit


def paired_objects(
    a: AdjacencyGraph, b: AdjacencyGraph, problem: Problem
) -> list[tuple[Silhouette, Silhouette, float]]:
    """The objects of two images paired one to one, with how sure their looks alone make that.

    The first pair is from the two figure hypotheses that agree best. Their other pieces follow, if they
    are nearly as alike.
    """
    options_a, options_b = (
        figure_hypotheses(a, problem.pinned[:, 0]),
        figure_hypotheses(b, problem.pinned[:, 1]),
    )
    if not (options_a and options_b):
        return []
    merits = outline_overlaps([r.main for r in options_a], [r.main for r in options_b])
    merits += np.add.outer([r.merit for r in options_a], [r.merit for r in options_b])
    best = np.unravel_index(merits.argmax(), merits.shape)
    objects_a, objects_b = ([r.main, *r.others] for r in (options_a[best[0]], options_b[best[1]]))
    features_a, features_b = (
        AppearanceFeatures.of(
            Moments(
                np.vstack([silhouette.moments.sums for silhouette in silhouettes]), thumbnail.tree.spacing
            ),
            thumbnail,
        )
        for silhouettes, thumbnail in ((objects_a, a.pruned.thumbnail), (objects_b, b.pruned.thumbnail))
    )
    log_scale = 0 if problem.settings.known_scale else features_b.size[0] - features_a.size[0]
    alike = likeness(features_a, features_b, problem.settings.xi, log_scale)
    for first, second in problem.rejected:
        rows, columns = (
            [x.nodes.tolist() == [n] for x in xs] for xs, n in ((objects_a, first), (objects_b, second))
        )
        alike[np.ix_(rows, columns)] = 0
    fit = outline_overlaps(objects_a, objects_b) * np.sqrt(alike)
    fit[0, 0] *= _FIRST_PAIR
    rows, columns = linear_sum_assignment(fit**2, maximize=True)
    good = fit[rows, columns] > _GOOD_ENOUGH * fit.max()
    sure = np.sqrt(alike) * unrivalled(fit)
    return [(objects_a[r], objects_b[c], sure[r, c]) for r, c in zip(rows[good], columns[good])]
