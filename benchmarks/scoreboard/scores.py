"""How an answer is scored against a case's truth."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.interpolate import LinearNDInterpolator

from .cases import Case, ids


@dataclass
class Answer:
    links: np.ndarray  # (label_a, label_b) rows
    confidence: np.ndarray | None = None
    map_points: Callable | None = None  # pixels of A -> pixels of B
    regions: Callable[[], Iterable] | None = None  # yields (mask in A, mask in B) per matched pair
    objects: Callable[[], tuple] | None = None  # from images alone: (labels of A, labels of B, their links)


def _f1(found: set, true: set) -> float:
    return 2 * len(found & true) / (len(found) + len(true)) if found or true else np.nan


def _plural(links: set) -> set:
    """The links that belong to a split, a merge or a many-to-many group."""
    rows = np.array(list(links)).reshape(-1, 2)
    repeated = [np.bincount(rows[:, k])[rows[:, k]] > 1 for k in (0, 1)] if links else [[], []]
    return {link for link, a, b in zip(map(tuple, rows.tolist()), *repeated) if a or b}


def link_scores(case: Case, answer: Answer) -> dict:
    true = set(map(tuple, case.links.tolist()))
    judged = np.ones(len(answer.links), bool)
    if case.partial:
        judged = np.isin(answer.links[:, 0], case.links[:, 0]) | np.isin(answer.links[:, 1], case.links[:, 1])
    if case.judged_b is not None:
        judged = np.isin(answer.links[:, 1], case.judged_b)
    doubtful = set() if case.doubtful is None else set(map(tuple, case.doubtful.tolist()))
    found = set(map(tuple, answer.links[judged].tolist())) - doubtful
    scores = {"f1": _f1(found, true)}
    if not case.partial and _plural(true):
        scores["split_merge_f1"] = _f1(_plural(found), _plural(true))
    if answer.confidence is not None:
        sure = set(map(tuple, answer.links[judged & (answer.confidence >= 0.95)].tolist())) - doubtful
        scores["sure_precision"] = len(sure & true) / len(sure) if sure else np.nan
        scores["sure_recall"] = len(sure & true) / len(true)
        scores["n_sure"], scores["n_sure_wrong"] = len(sure), len(sure - true)
        rated = [
            (c, link in true)
            for c, link in zip(answer.confidence, map(tuple, answer.links.tolist()))
            if link in found
        ]
        scores["overconfidence"] = np.subtract(*np.mean(rated, 0)) if rated else np.nan
    return scores


def _identities(found: np.ndarray, truth: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each found object's true one, with IoU > 0.5, or 0; and whether it lies mostly on `known` ones."""
    found, truth = found.astype(np.int64).ravel(), truth.astype(np.int64).ravel()
    codes, common = np.unique(found << 32 | truth, return_counts=True)
    i, j, sizes = codes >> 32, codes & 0xFFFFFFFF, np.bincount(found)
    same = (i > 0) & (j > 0) & (2 * common > sizes[i] + np.bincount(truth)[j] - common)
    identity = np.zeros(len(sizes), int)
    identity[i[same]] = j[same]
    return identity, 2 * np.bincount(i, common * np.isin(j, known)) > sizes


def object_scores(case: Case, answer: Answer) -> dict:
    """From the images alone: F1 of the links. One of a fragment, a clump or background is wrong.

    `placed` says that the map takes four in five true cells into their partners.
    """
    labels_a, labels_b, links = answer.objects()
    (on_a, known_a), (on_b, known_b) = (
        _identities(found, truth, case.links[:, k])
        for k, (found, truth) in enumerate([(labels_a, case.labels_a), (labels_b, case.labels_b)])
    )
    if case.partial:
        links = links[known_a[links[:, 0]] | known_b[links[:, 1]]]
    doubtful = set() if case.doubtful is None else set(map(tuple, case.doubtful.tolist()))
    found = [
        link for link in zip(on_a[links[:, 0]].tolist(), on_b[links[:, 1]].tolist()) if link not in doubtful
    ]
    true = set(map(tuple, case.links.tolist()))
    scores = {"f1": 2 * len(true & set(found)) / (len(found) + len(true))}
    if case.group.startswith("cotyledon"):
        scores["placed"] = float(answer.map_points is not None and _landed(case, answer.map_points) >= 0.8)
    return scores


def _landed(case, map_points):
    inmost = ndi.maximum_position(ndi.distance_transform_edt(case.labels_a), case.labels_a, case.links[:, 0])
    moved = (
        np.round(map_points(np.array(inmost, float))).astype(int).clip(0, np.array(case.labels_b.shape) - 1)
    )
    return np.mean(case.labels_b[tuple(moved.T)] == case.links[:, 1])


def trap_scores(case: Case, answer: Answer) -> dict:
    """`fooled`: unrelated sides accepted, a map past its tolerance, or over 1% of the sure links wrong."""
    accepted = len(answer.links) > 0 or answer.map_points is not None
    if case.points_a is not None:
        misses = (
            np.linalg.norm(answer.map_points(case.points_a) - case.points_b, axis=1) if accepted else np.inf
        )
        solved = np.median(misses) <= case.tolerance
        return {"fooled": float(accepted and not solved), "solved": float(solved)}
    if case.links is None:
        return {"fooled": float(accepted)}
    links = link_scores(case, answer)
    return {"fooled": float(links.get("sure_precision", 1) < 0.99), "solved": float(links["f1"] >= 0.9)}


def point_scores(case: Case, answer: Answer) -> dict:
    return trap_scores(case, answer) if case.links is None else link_scores(case, answer)


def _share_landing(mask, mapping, target):
    pixels = np.argwhere(mask)
    moved = mapping(pixels[np.linspace(0, len(pixels) - 1, 300).astype(int)].astype(float))
    moved = np.round(moved[~np.isnan(moved[:, 0])]).astype(int)
    if len(moved) < 150:
        return np.nan  # mostly outside the part of the image that has a truth
    inside = ((moved >= 0) & (moved < target.shape)).all(1)
    return target[tuple(moved[inside].T)].sum() / len(moved)


def map_scores(case: Case, answer: Answer) -> dict:
    """Median point error, and for pairs under 5% of the image: how many are right, and what they cover.

    A pair is right when its two regions have IoU >= 0.5 under the true mapping.
    """
    diagonal = np.hypot(*case.image_b.shape[:2])
    error = np.inf
    if answer.map_points is not None:
        error = np.median(np.linalg.norm(answer.map_points(case.points_a) - case.points_b, axis=1))
    scores = {"aligned": float(error < 0.02 * diagonal), "error_px": error}
    if answer.regions is None:
        return scores
    forward = LinearNDInterpolator(case.points_a, case.points_b)
    backward = LinearNDInterpolator(case.points_b, case.points_a)
    probes = np.mgrid[0 : case.image_a.shape[0] : 8, 0 : case.image_a.shape[1] : 8].reshape(2, -1).T
    probes = tuple(probes[~np.isnan(forward(probes)[:, 0])].T)
    right, covered = [], np.zeros(len(probes[0]), bool)
    for mask_a, mask_b in answer.regions():
        if np.count_nonzero(mask_a) > 0.05 * mask_a.size:
            continue
        p, q = _share_landing(mask_a, forward, mask_b), _share_landing(mask_b, backward, mask_a)
        if not np.isnan(p + q):
            right.append(p * q > 0 and 1 / p + 1 / q - 1 <= 2)
            covered |= mask_a[probes] & right[-1]
    return scores | {"pairs_right": np.mean(right) if right else 0.0, "area_covered": covered.mean()}


def _ious(mask, labels, sizes):
    common = np.bincount(labels[mask], minlength=len(sizes))
    return common / np.maximum(common.sum() + sizes - common, 1)


def raw_scores(case: Case, answer: Answer) -> dict:
    """From the images alone: true one-to-one links found as two regions with IoU >= 0.5 on their cells.

    A pair is wrong when one region is such a cell and the other misses its partner (IoU < 0.1).
    """
    sizes_a, sizes_b = np.bincount(case.labels_a.ravel()), np.bincount(case.labels_b.ravel())
    true = set(map(tuple, case.links.tolist()))
    cells_a, cells_b = np.array(list(true - _plural(true))).T
    found, wrong = np.zeros((2, len(cells_a)), bool)
    for mask_a, mask_b in answer.regions():
        on_a, on_b = (
            _ious(mask_a, case.labels_a, sizes_a)[cells_a],
            _ious(mask_b, case.labels_b, sizes_b)[cells_b],
        )
        found |= np.minimum(on_a, on_b) >= 0.5
        wrong |= (np.maximum(on_a, on_b) >= 0.5) & (np.minimum(on_a, on_b) < 0.1)
    return {"cells_found": found.mean(), "cells_right": found.sum() / max(found.sum() + wrong.sum(), 1)}


def tree_scores(truths: np.ndarray, leaves: np.ndarray, parents: np.ndarray) -> dict:
    """Mean over the true objects of the best IoU that any node reaches."""
    best = []
    for truth in truths:
        common = np.zeros((len(parents), int(truth.max()) + 1))
        np.add.at(common, (leaves.ravel(), truth.ravel()), 1)
        for node in range(len(parents) - 1):
            common[parents[node]] += common[node]
        iou = common / np.maximum(common.sum(1, keepdims=True) + common[-1] - common, 1)
        objects = ids(truth)
        best.append(iou.max(0)[objects[common[-1, objects] >= 50]].mean())
    return {"best_iou": np.mean(best), "nodes": len(parents)}
