"""Our scores for similar objects: colour, figure against ground, and the relative layout of parts.

A pair scores only what it has above chance, so nothing is matched merely for being large.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..progress import report
from .appearance_features import likeness, unrivalled
from .dag_pair import DagPair
from .object_pairing import paired_objects
from .region_pairs import RegionPair
from .shape_alignment import align_silhouettes

_CHANCE_OBJECT, _CHANCE_PART = 0.2, 0.25  # what unrelated objects score, and unrelated parts of two objects
_MERGER_OVERLAP = 0.6  # looks alone cannot vouch for a merger: it must also lie on its partner
_PER_OBJECT = 6  # candidates
_MOST_CONFIDENT = 0.9  # a look-alike is never as sure as a copy


def similar_masks(dags: DagPair) -> list[RegionPair]:
    """Each of the user's objects with a look-alike, preferably in the same place within the whole."""
    a, b, settings = dags.a, dags.b, dags.problem.settings
    regions_a, regions_b = a.dag.regions, b.dag.regions
    affine = align_silhouettes(a.whole(), b.whole(), settings)[0]
    log_scale = np.log(affine.scale)
    if regions_a.tree.n_masks and regions_b.tree.n_masks:
        log_scale = np.median(b.features.size[b.is_node]) - np.median(a.features.size[a.is_node])
    alike = likeness(a.features, b.features, settings.xi, 0 if settings.known_scale else log_scale)
    apart = cdist(affine(regions_a.moments.centroid), regions_b.moments.centroid) / np.exp(b.features.size)
    single = a.is_node[:, None] & b.is_node
    quality = alike * (1 + 1 / (1 + apart**2)) / 2 * (single | (dags.overlap(affine).iou > _MERGER_OVERLAP))
    if regions_a.tree.n_masks == regions_b.tree.n_masks:
        level_a, level_b = (r.tree.mask_index[r.nodes[r.starts[:-1]]] for r in (regions_a, regions_b))
        quality *= level_a[:, None] == level_b
    scores = (quality - _CHANCE_OBJECT).clip(0) * dags.permitted
    # The candidates are the best one-to-one assignment, and each region's few best partners.
    tried = np.zeros(scores.shape, bool)
    tried[linear_sum_assignment(scores * single, maximize=True)] = True
    for matrix, marks in ((scores, tried), (scores.T, tried.T)):
        count = min(_PER_OBJECT, matrix.shape[1])
        np.put_along_axis(marks, np.argpartition(-matrix, count - 1, axis=1)[:, :count], True, 1)
    return dags.pairs(
        dags.select(scores * tried), scores, _MOST_CONFIDENT * quality * unrivalled(quality), affine
    )


def similar_figures(dags: DagPair) -> list[RegionPair]:
    """The objects of two images with their look-alikes, piece by piece, and the parts that lie alike."""
    a, b, problem, pairs = dags.a, dags.b, dags.problem, []
    mergers = problem.settings.mergers
    for object_a, object_b, sure in paired_objects(a.graph, b.graph, problem):
        report("Matching parts")
        affine, agreement = align_silhouettes(object_a, object_b, problem.settings)
        whole = RegionPair(
            object_a.nodes, object_b.nodes, agreement, _MOST_CONFIDENT * agreement * sure, affine
        )
        # Without mergers the pieces cannot be kept, so their own nodes compete as parts.
        pieces = whole.pieces(problem) if mergers else [whole]
        pairs += pieces * mergers
        within = np.zeros(dags.permitted.shape, bool)
        for piece in pieces:
            within[np.ix_(a.inside(piece.nodes_a, mergers), b.inside(piece.nodes_b, mergers))] = True
        if within.any():
            quality = dags.overlap(affine).iou * (1 + dags.alike) / 2
            scores = (quality - _CHANCE_PART) * within
            pairs += dags.pairs(dags.select(scores), scores, _MOST_CONFIDENT * quality * sure, affine)
    return pairs
