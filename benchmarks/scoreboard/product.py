"""napari-regionmatch on its default settings, through its public names only."""

import numpy as np

from .cases import Case
from .scores import Answer


def _channel_axis(image):
    return -1 if image is not None and image.ndim == 3 and image.shape[-1] == 3 else None


def tree(image: np.ndarray, max_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    import napari_regionmatch as rm

    built = rm.build_tree(image, channel_axis=_channel_axis(image), max_nodes=max_nodes)
    return built.leaves, built.parents


def _regions(matching, match_ids, trees):
    sizes = [np.bincount(built.leaves.ravel()) for built in trees]
    for match_id in match_ids:
        masks = matching.masks(match_id)
        for mask, built, whole in zip(masks, trees, sizes):
            if whole[np.unique(built.leaves[mask])].sum() != np.count_nonzero(mask):
                raise ValueError(f"match {match_id} is not made of its own tree's regions")
        yield masks


def _linked(matching):
    table = matching.table().dropna(subset=["label_a", "label_b"])
    return table, table[["label_a", "label_b"]].to_numpy(np.int64)


def _objects(matching):
    objects = matching.objects()
    return *objects.labels(), _linked(objects)[1]


def match(case: Case, **options) -> Answer:
    import napari_regionmatch as rm

    if case.cloud_a is not None:
        return Answer(rm.match_points(case.cloud_a, case.cloud_b) + 1)
    trees = [
        rm.build_tree(image, labels=labels, spacing=case.spacing, channel_axis=_channel_axis(image))
        for image, labels in [(case.image_a, case.labels_a), (case.image_b, case.labels_b)]
    ]
    matching = rm.match(*trees, tracking=case.tracking, **options)
    table, links = _linked(matching)
    return Answer(
        links=links,
        objects=lambda: _objects(matching),
        confidence=table["confidence"].to_numpy(float),
        map_points=matching.map_points if matching.reliable else None,
        regions=lambda: _regions(matching, table["match_id"].unique().tolist(), trees),
    )
