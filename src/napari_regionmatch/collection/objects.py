"""The objects that the widget and the commands give beside nested regions, and which is shown first."""

from numpy.typing import ArrayLike

from ..dispatch import Weighted, why_inapplicable
from ..matching.cosegmentation.joint_cut import match_objects
from ..matching.result import Matching
from ..progress import report
from ..settings import Settings
from ..tree.tree import Tree

NO_OBJECTS = "The images share no clear objects, so their nested regions are shown."


def finds_objects(settings: Settings, *mask_counts: int) -> bool:
    """Whether sides with these numbers of masks have objects that are still to be found."""
    return settings.method == "layout" and not all(mask_counts)


def model_for_regions(model: Weighted | None, settings: Settings, *mask_counts: int) -> Weighted | None:
    """The model for the first match: none, if it is one that will serve the objects instead."""
    for_objects = finds_objects(settings, *mask_counts) and not why_inapplicable(model, settings, 1, 1)
    return None if for_objects else model


def objects_of(
    nested: Matching,
    size: float | None = None,
    model: Weighted | None = None,
    roi_a: ArrayLike | None = None,
    roi_b: ArrayLike | None = None,
) -> Matching | None:
    """`nested.objects()`, with the model if it was learned on masks. None if there are none to find."""
    if not finds_objects(nested.settings, nested.tree_a.n_masks, nested.tree_b.n_masks):
        return None
    report("Finding the objects")
    weights = model.weights if model and not why_inapplicable(model, nested.settings, 1, 1) else None
    return match_objects(nested, size, None, roi_a, roi_b, weights)


def objects_first(nested: Matching, objects: Matching, size: float | None = None) -> bool:
    """Whether to show the objects before the nested regions.

    Not if only the regions are linked, nor if most of the objects in both images are likely to be false,
    as in a photograph. A size, a mask or a map is the user's word that there are objects.
    """
    if not (len(nested.links) and len(objects.links)):
        return not len(nested.links)
    return bool(size) or any(map(_has_objects, (nested.tree_a, nested.tree_b)))


def _has_objects(tree: Tree) -> bool:
    if tree.n_masks or tree.guide is not None or tree.alternatives is not None:
        return True
    found = tree.readings.best
    chances = found.belief[found.chosen()]
    return bool(2 * chances.sum() > len(chances))
