"""`learn_graph` and `learn_regions`: from marked examples to a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..progress import report
from ..registration.transforms import Affine
from ..tree.build import build_tree
from ..tree.neighbours import nearest
from ..tree.points import as_points
from .blobs import blob_graph
from .checks import checked_marks, one_each
from .gradients import ChannelPyramid
from .harg import Annotation, Assignment, GraphWeights, best_match
from .methods import ALWAYS_MATCH, FittedWeights, MarkedExample, Method, averaged, train
from .model import GraphModel
from .node_set import NodeSet
from .shape_model import COMPLETE_UP_TO, ShapeModel, lie_any_way
from .templates import Templates

MAX_IMAGE_PARTS = 200
MAX_SEARCHED = 40  # examples that the SVM searches; the shape and the templates use all
RIGHT_WITHIN = 0.15  # of the diagonal of the marks' bounding box
MISSING = 16.0  # nats: a point that would cost more than this is a stranger, and its part is missing
_MAX_SEARCHED_PARTS = 2000  # summed over those examples
_RIVAL_FRAMES = 6  # wrong orientations that the SVM meets in each example
_OVERHANG = 0.1  # of an image's side, by which a mark may lie beyond it
# The prior, in nats: for a region's traits, for all edges of one part, for the shape, and for the frame.
_TRAITS, _EDGES = 1.5, 2.0
_IMAGE_EDGES, _IMAGE_SHAPE, _IMAGE_FRAME = 0.25, 0.5, 1.2


def learn_graph(
    points: Sequence[ArrayLike],
    images: Sequence[ArrayLike] | None = None,
    *,
    names: Sequence[str] | None = None,
    rotate: bool | None = None,
    mirror: bool = False,
    method: Method = "shape-ssvm",
    detector: Literal["templates", "blobs"] = "templates",
    strangers: Sequence[ArrayLike] | None = None,
    channel_axis: int | None = None,
) -> GraphModel:
    """Learn the parts of a kind of specimen from a few on which they are marked.

    Parameters
    ----------
    points : sequence of (n, ndim) arrays
        One per example, 2D or 3D. Row `k` is the same part in each, or NaN where that part is missing.
    images : sequence of 2D arrays, optional
        The examples' images, grey or with channels. With them, the model can `locate` the parts in others.
    names : sequence of str, optional
        The parts' names. By default they are numbered from 1.
    rotate : bool, optional
        Whether specimens lie any way up. By default that is read from the examples, and even where they
        all lie one way up, a specimen that does not fit so is tried turned.
    mirror : bool
        Whether specimens may be mirrored. Then a symmetric one's left and right cannot be told apart.
    method : str
        "shape-ssvm" adds a joint model of the shape to the paper's histograms, and "shape" is that without
        the SVM. "harg-ssvm" is the paper's method and "averaged" its histograms without the SVM.
        "unlearned", "sw-ssvm", "sw-spec" and "dw-ssvm" are the paper's comparisons.
    detector : {"templates", "blobs"}
        Where candidates in an image come from. The paper uses blobs.
    strangers : sequence of (m, ndim) arrays, optional
        For each example, points that are no part, from which the SVM learns what to avoid.
    channel_axis : int, optional
        As in `build_tree`.

    Examples
    --------
    >>> kite = np.array([[0, 0], [2, -1], [2, 1], [6, 0]])
    >>> model = learn_graph([kite, 1.1 * kite + 3])
    >>> model.assign(kite[[3, 0, 2, 1]] * 2).tolist()
    [1, 3, 2, 0]
    """
    marks = checked_marks(points)
    nodes = [example[~np.isnan(example[:, 0])] for example in marks]
    if strangers is not None:
        extras = (as_points(extra, "strangers") for extra in one_each(strangers, len(marks), "strangers"))
        nodes = [np.r_[own, extra] if len(extra) else own for own, extra in zip(nodes, extras)]
    ids = np.arange(len(marks[0])) + 1
    model = _learn_layout(marks, [NodeSet(own) for own in nodes], ids, names, rotate, mirror, method)
    return model if images is None else _learn_appearance(model, marks, images, detector, channel_axis)


def learn_regions(
    labels: Sequence[ArrayLike],
    images: Sequence[ArrayLike] | None = None,
    *,
    names: Sequence[str] | None = None,
    spacing: float | Sequence[float] | None = None,
    rotate: bool | None = None,
    mirror: bool = False,
    method: Method = "shape-ssvm",
    channel_axis: int | None = None,
) -> GraphModel:
    """Learn parts that are regions, from label images in which one id is the same part in each.

    `model.find(labels=...)` then names the objects of another mask by their layout, size, elongation and
    brightness. With 2D `images`, `model.find(image)` needs no mask. The options are those of `learn_graph`.
    """
    if hasattr(labels, "shape") and np.ndim(labels) < 3:  # type: ignore[arg-type]
        raise ValueError("Give a list of label images, one for each example.")
    pictures = [None] * len(labels) if images is None else one_each(images, len(labels), "images")
    nodes, own_ids = [], []
    for k, (mask, image) in enumerate(zip(labels, pictures)):
        report("Measuring the regions", k / len(labels))
        tree = build_tree(image, labels=mask, spacing=spacing, channel_axis=channel_axis)
        objects = np.flatnonzero(tree.mask_index == 0)
        objects = objects[np.argsort(tree.labels[objects])]
        nodes.append(NodeSet.of_regions(tree, objects))
        own_ids.append(tree.labels[objects])
    ids = np.unique(np.concatenate([np.empty(0, np.int64), *own_ids]))
    rows = [np.where(np.isin(ids, own), np.searchsorted(own, ids), -1) for own in own_ids]
    gaps = [np.full((1, own.points.shape[1]), np.nan) for own in nodes]
    marks = checked_marks([np.r_[own.points, gap][row] for own, gap, row in zip(nodes, gaps, rows)])
    model = _learn_layout(marks, nodes, ids, names, rotate, mirror, method)
    if images is None or model.ndim == 3 or len(ids) > MAX_IMAGE_PARTS:
        return model
    return _learn_appearance(model, marks / tree.spacing, images, "templates", channel_axis)


def _learn_layout(
    marks: np.ndarray,
    nodes: Sequence[NodeSet],
    ids: np.ndarray,
    names: Sequence[str] | None,
    rotate: bool | None,
    mirror: bool,
    method: Method,
) -> GraphModel:
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}.")
    names = tuple(map(str, ids if names is None else names))
    if len(names) != len(ids) or len(set(names)) != len(ids):
        raise ValueError(f"There are {len(ids)} parts, so names must hold {len(ids)} different names.")
    if rotate is None and lie_any_way(marks, mirror):
        rotate = True
    shape, frames = ShapeModel.fit(marks, bool(rotate), mirror)
    ours, examples = method.startswith("shape"), []
    for k in searched(marks):
        report("Learning the layout")
        unseen, known = shape.without(k) if ours else shape, ~np.isnan(marks[k, :, 0])
        rivals = nodes[k].plain_frames(bool(rotate) and len(ids) <= COMPLETE_UP_TO, mirror)
        graphs = [nodes[k].graph(unseen, frame) for frame in rivals[:: len(rivals) // _RIVAL_FRAMES + 1]]
        true_graph = nodes[k].graph(unseen, frames[k], unseen.completed(frames[k].inverse(marks[k])))
        if rotate or ours:
            graphs = [true_graph, *graphs[: len(graphs) * bool(rotate)]]
        truth = Assignment(graphs[0], np.where(known, np.cumsum(known) - 1, -1))
        examples.append(MarkedExample(graphs, Annotation(marks[k], 1e-6 * frames[k].scale), truth))

    def prior(seen: Sequence[MarkedExample]) -> GraphWeights:
        mean = averaged(seen)
        return GraphWeights(
            mean.nodes * _TRAITS,
            mean.edges * _EDGES * len(ids) / len(shape.edges),
            np.array([1, 0, -MISSING]),
        )

    def held_out(k: int, weights: GraphWeights) -> Assignment:
        blind = FittedWeights(weights, np.array([-np.inf]), np.empty(0), np.empty(0))
        unseen = examples[k].truth.graph.shape
        return GraphModel(names, ids, method, rotate, mirror, unseen, blind).match_nodes(
            nodes[searched(marks)[k]]
        )

    return GraphModel(names, ids, method, rotate, mirror, shape, _fit(method, examples, prior, held_out))


def _learn_appearance(
    model: GraphModel, marks: np.ndarray, images: Sequence[ArrayLike], detector: str, channel_axis: int | None
) -> GraphModel:
    if detector not in ("templates", "blobs"):
        raise ValueError(f"detector must be templates or blobs, not {detector!r}.")
    if detector == "blobs" and model.method.startswith("shape"):
        raise ValueError('Blobs have no common frame for the shape: use them with method="harg-ssvm".')
    if model.ndim != 2:
        raise ValueError("Images teach 2D parts only, but the points are 3D. Learn from the points alone.")
    if len(model.names) > MAX_IMAGE_PARTS:
        raise ValueError(f"Images can teach up to {MAX_IMAGE_PARTS} parts, not {len(model.names)}.")
    pyramids = []
    for k, image in enumerate(one_each(images, len(marks), "images")):
        report("Reading the images", k / len(marks))
        pyramids.append(ChannelPyramid.of(image, channel_axis))
        size = np.array(pyramids[k].shape)
        if (outside := (np.abs(marks[k] / size - 0.5) > 0.5 + _OVERHANG).any(1)).any():
            raise ValueError(
                f"Part {model.names[outside.argmax()]} of example {k + 1}, at {marks[k, outside.argmax()]}, "
                f"lies outside its {size[0]} x {size[1]} image. Points are (row, column), in pixels."
            )
    frames = model.shape.frames(marks, bool(model.rotate), model.mirror)
    if detector == "blobs":
        examples = list(_blob_examples(model, marks, pyramids, frames))
    else:
        templates, unseen = Templates.fit(pyramids, marks, frames)
        model = replace(model, templates=templates)
        examples = list(_template_examples(model, marks, pyramids, frames, unseen))

    def held_out(k: int, weights: GraphWeights) -> Assignment:
        return best_match(weights, examples[k].graphs[1:])

    return replace(model, appearance=_fit(model.method, examples, _image_prior, held_out))  # type: ignore[arg-type]


def _image_prior(seen: Sequence[MarkedExample]) -> GraphWeights:
    mean, shape = averaged(seen), seen[0].truth.graph.shape
    edges = mean.edges * _IMAGE_EDGES * len(mean.nodes) / len(shape.edges)
    return GraphWeights(
        np.ones(mean.nodes.shape), edges, np.array([_IMAGE_SHAPE, _IMAGE_FRAME, ALWAYS_MATCH[2]])
    )


def _blob_examples(
    model: GraphModel, marks: np.ndarray, images: Sequence[ChannelPyramid], frames: Sequence[Affine]
) -> Iterator[MarkedExample]:
    """Each mark snaps to the nearest blob, as in the paper."""
    for k in searched(marks):
        turn = frames[k].linear / frames[k].scale
        graph = blob_graph(images[k], model.shape, turn.round(9) + 0.0)
        blobs = KDTree(graph.frame(graph.places))
        snapped = nearest(blobs, np.nan_to_num(marks[k]), 1)[1][:, 0]
        yield MarkedExample(
            [graph],
            _image_marks(marks[k]),
            Assignment(graph, np.where(np.isnan(marks[k, :, 0]), -1, snapped)),
        )


def _template_examples(
    model: GraphModel,
    marks: np.ndarray,
    images: Sequence[ChannelPyramid],
    frames: Sequence[Affine],
    unseen: Callable[[int], Templates],
) -> Iterator[MarkedExample]:
    """Each example is searched by a model that has not seen it, so the SVM meets real mistakes."""
    for k in searched(marks):
        templates, wanted = unseen(k), _image_marks(marks[k])
        other = replace(model, shape=model.shape.without(k), templates=templates)
        graph = templates.graph_at(images[k], other.coarse_shape, frames[k])
        rivals = other.image_graphs(images[k], bool(model.rotate))
        # The truth is the match that looks best among those that are near enough to the marks.
        blank = MarkedExample([], wanted, Assignment(graph, np.zeros(len(model.names), int)))
        prior = _image_prior([blank])
        truth = best_match(prior._replace(edges=0 * prior.edges), [graph, *rivals], wanted, ALWAYS_MATCH[2])
        yield MarkedExample([graph, *rivals], wanted, truth)


def _image_marks(points: np.ndarray) -> Annotation:
    return Annotation(
        points, RIGHT_WITHIN * float(np.linalg.norm(np.nanmax(points, 0) - np.nanmin(points, 0)))
    )


def searched(marks: np.ndarray) -> list[int]:
    """The examples that the SVM searches: all, or as many as time and memory allow, evenly spread."""
    count = min(len(marks), MAX_SEARCHED, max(_MAX_SEARCHED_PARTS // marks.shape[1], 3))
    return np.linspace(0, len(marks) - 1, count).round().astype(int).tolist()


def _fit(
    method: Method,
    examples: Sequence[MarkedExample],
    prior: Callable[[Sequence[MarkedExample]], GraphWeights],
    held_out: Callable[[int, GraphWeights], Assignment],
) -> FittedWeights:
    weights = train(method, examples, prior(examples))
    if not method.startswith("shape"):
        return FittedWeights(weights, np.empty(0), np.empty(0), np.empty((0, len(weights.nodes))))
    matches = [held_out(k, prior([*examples[:k], *examples[k + 1 :]])) for k in range(len(examples))]
    return FittedWeights(
        weights,
        np.array([match.features().flat() @ weights.flat() for match in matches]),
        np.array([1 - example.marks.loss(match) for example, match in zip(examples, matches)]),
        np.array([match.responses(weights) for match in matches]),
    )
