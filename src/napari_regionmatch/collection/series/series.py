"""More than two images: one identity for each object across days, rounds or sections."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._files import FilePath
from ...dispatch import Weighted, learned_weights
from ...io.exports import label_image
from ...io.measurements import measurements
from ...io.own_tables import OwnTable
from ...layers.drawing import label_dtype
from ...matching.result import Matching
from ...progress import report
from ...registration.mapping import DisplacementField, Mapping
from ...settings import Settings
from ...tree.build import build_tree
from ...tree.tree import Tree
from ..workers import parallel_map
from .cutting import cut_series
from .identities import assign_identities
from .links import as_followed, link_table
from .steps import Pair, SeriesSolver, chained
from .storage import read_series_fields, write_series_fields
from .stored_trees import PixelStore, in_memory

_NAMED = 2  # pairs of images in a summary; `steps.csv` has them all


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """Objects followed through several images. Make one with `match_series`.

    Attributes
    ----------
    trees : list of Tree
        Their pixels are read from a temporary file when they are asked for.
    names : list of str
    matchings : dict
        The `Matching` of each pair of images that was compared, keyed by their two positions.
    unit : str
        Of the trees' spacing, where known.
    channels : list of lists of str
        The names of each image's channels, where known.
    metadata : dict
        Plain JSON values that are saved with the series.
    """

    trees: Sequence[Tree]
    names: Sequence[str]
    matchings: dict[tuple[int, int], Matching]
    unit: str = ""
    channels: Sequence[Sequence[str]] = ()
    metadata: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Series: {self.summary()}>"

    def summary(self, *, cautions: bool = True) -> str:
        """One line that counts the identities and the links to expect wrong, and ends with the `cautions`."""
        seen = self._wholes.groupby("identity")["image"].agg(["size", "min", "max"])
        throughout = (seen["size"] == len(self.trees)).sum()
        born = self._lineage.loc[
            self._lineage["image"] == self._lineage["child"].map(seen["min"]), "child"
        ].nunique()
        bridged = (seen["max"] - seen["min"] >= seen["size"]).sum()
        text = (
            f"{len(seen)} identities in {len(self.trees)} images: {throughout} in all of them, "
            f"{bridged} bridged over a gap, {born} from a split or merge"
        )
        confidence = pd.concat([self._objects["confidence"], self._lineage["confidence"]]).dropna()
        if any(found.expected_wrong is not None for found in self.matchings.values()):
            text += f". Expect {(1 - confidence).sum():.1f} of the {len(confidence)} links to be wrong"
        return ". ".join([text, *self.cautions()] if cautions else [text])

    def cautions(self) -> list[str]:
        """Sentences on the first few neighbours that could not be matched, or whose match needs a look."""
        steps = [
            (f"{self.names[k]} and {self.names[later]}", found)
            for (k, later), found in self.matchings.items()
            if later == k + 1
        ]
        lost = [pair for pair, found in steps if found.reason]
        doubts = [f"Between {pair}: {'. '.join(said)}" for pair, found in steps if (said := found.cautions())]
        more = f", or {len(lost) - _NAMED} more neighbours" * (len(lost) > _NAMED)
        sentences = [f"No reliable match between {', '.join(lost[:_NAMED])}{more}"] * bool(lost)
        sentences += doubts[:_NAMED]
        return sentences + [f"{len(doubts) - _NAMED} more steps have warnings"] * (len(doubts) > _NAMED)

    def table(self) -> pd.DataFrame:
        """One row for each identity, with its id in each image under that image's name.

        `images` counts those that it was found in, and `confidence` is that of its least sure link.
        Of an object that a mask has cut, the largest piece is given.
        """
        groups = self._wholes.groupby("identity")
        table = groups.agg(
            level=("level", "first"), images=("image", "size"), confidence=("confidence", "min")
        )
        kind = "string" if self._wholes["label"].dtype.kind == "O" else "Int64"
        labels = self._wholes.astype({"label": kind}).pivot(index="identity", columns="image", values="label")
        labels = labels.reindex(columns=range(len(self.trees))).astype(kind).set_axis(self.names, axis=1)
        return table.join(labels).reset_index()

    def objects(
        self, tables: Sequence[OwnTable] = (), id_column: str | None = None, *, as_typed: bool = False
    ) -> pd.DataFrame:
        """One row for each object of each image, with its measurements and, from `tables`, your own.

        Where a mask has cut an object, all pieces have its identity, and all but the largest are a `piece`.
        """
        rows = self._measured(tables, id_column, as_typed).drop(columns=["node", "previous"])
        return rows.assign(piece=rows.pop("piece")).reset_index(drop=True)

    def lineage(self) -> pd.DataFrame:
        """The `parent` and `child` identities of splits and merges, and the `image` that first shows each.

        The child of a merge has one row for each parent.
        """
        return self._lineage.drop(columns=["source", "target"])

    def links(self) -> pd.DataFrame:
        """One row for each link that the identities rest on, each loose end, and each step that was refused.

        A row leads from `image_a` to `image_b`, and has the `label` and `identity` at both ends. Its `kind`
        is a match's, or else `gap`, `ends`, `begins` or `refused`. The `confidence` of a loose end is the
        chance that the object truly has no partner. Sort by it to see the least sure first.
        """
        ends = [f"{name}_{side}" for name in ("image", "label", "identity") for side in "ab"]
        return self.link_rows[[*ends, "kind", "confidence", "pinned", "level"]].copy()

    def step(self, first: int, second: int) -> Matching:
        """The matching of two images, to correct and hand to `corrected`. Far apart, they have no links."""
        if not 0 <= first < second < len(self.trees):
            raise ValueError(f"A step leads from one of the {len(self.trees)} images to a later one.")
        if (first, second) in self.matchings:
            return self.matchings[first, second]
        settings = self.matchings[first, first + 1].settings
        return Matching(self.trees[first], self.trees[second], settings=settings)

    def followed_step(self, first: int, second: int) -> Matching:
        """`step`, with just the `links` that the series holds to between those images."""
        rows = self.link_rows
        return as_followed(
            self.step(first, second), rows[(rows["image_a"] == first) & (rows["image_b"] == second)]
        )

    def renumbered(self, image: int, level: int = -1) -> np.ndarray:
        """One image's mask with identities for ids."""
        tree = self.trees[image]
        own = self._objects[self._objects["image"] == image % len(self.trees)]
        ids = np.zeros(len(tree), np.int64)
        ids[own["node"]] = own["identity"]
        widest = label_dtype(self._objects["identity"].to_numpy().max(initial=0))
        return label_image(tree, ids, level).astype(widest, copy=False)

    def channels_of(self, image: int) -> Sequence[str]:
        """The names of one image's channels; none if they are not known."""
        return self.channels[image] if self.channels else ()

    def tracks(self, level: int = -1) -> tuple[np.ndarray, dict[int, list[int]]]:
        """The `data` and `graph` of a napari Tracks layer, in each image's own pixels."""
        rows = self._wholes[self._wholes["level"] == level % self.trees[0].n_masks]
        data = np.c_[rows[["identity", "image"]], np.zeros((len(rows), self.trees[0].ndim))]
        for image, places in rows.groupby("image").indices.items():
            tree = self.trees[image]
            data[places, 2:] = tree.moments.centroid[rows["node"].to_numpy()[places]] / tree.spacing
        # napari joins a parent's last point to a child's first, which misplaces a sliver or a bud.
        times, lineage = rows.groupby("identity")["image"], self._lineage
        lineage = lineage[lineage["parent"].map(times.max()) < lineage["child"].map(times.min())]
        return data, {int(child): own.tolist() for child, own in lineage.groupby("child")["parent"]}

    def graph(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The objects, each under a number of its own, and the `source` and `target` of their links."""
        rows = self._measured((), None, listed=False)
        later = rows[rows["previous"] >= 0]
        edges = pd.DataFrame(
            {"source": later["previous"], "target": later.index, "confidence": later["confidence"]}
        )
        nodes = rows.drop(columns=["node", "previous", "name", "confidence"]).rename(columns={"image": "t"})
        return nodes, pd.concat([edges, self._lineage[list(edges)]], ignore_index=True)

    def mapping(self, image: int) -> Mapping:
        """The map from the first image to another, chained through those between."""
        if (found := self.mappings.get(image % len(self.trees))) is None:
            raise ValueError(
                f"No chain of reliable matches leads from {self.names[0]} to {self.names[image]}."
            )
        return found

    @cached_property
    def mappings(self) -> dict[int, Mapping]:
        """`mapping` for every image that a chain of reliable matches reaches."""
        tree = self.trees[0]
        same, none = DisplacementField.from_affine(np.eye(tree.ndim + 1)), np.empty((0, tree.ndim))
        reached = {0: Mapping(same, same, none, none, tree.shape, tree.shape, tree.spacing, tree.spacing)}
        for first, second in sorted(self.matchings, key=lambda pair: (pair[1], -pair[0])):
            step = self.matchings[first, second].mapping
            if step and first in reached and second not in reached:
                reached[second] = chained(reached[first], step) if first else step
        return reached

    def corrected(
        self, pair: Pair, matching: Matching, *, resolve: bool = False, model: Weighted | None = None
    ) -> "Series":
        """The series with a corrected `matching` in the place of `matchings[pair]`.

        The identities follow, and no other image overrules a pinned or a rejected link. With `resolve`, a
        step is also matched again, so that the correction spreads within it. `model` is as for `match`.

        Examples
        --------
        >>> series = series.corrected((3, 4), relink(series.matchings[3, 4], 12, 40))  # doctest: +SKIP
        """
        return self.with_step(pair, matching).spread(pair, resolve=resolve, model=model)

    def with_step(self, pair: Pair, matching: Matching) -> "Series":
        """The first half of `corrected`, which takes no time: the matches over the step are not redone."""
        own = self.step(*pair)
        for tree, given in ((own.tree_a, matching.tree_a), (own.tree_b, matching.tree_b)):
            if not (
                np.array_equal(tree.labels, given.labels)
                and np.array_equal(tree.moments.sums, given.moments.sums)
            ):
                raise ValueError(
                    f"This is not a matching of {self.names[pair[0]]} with {self.names[pair[1]]}."
                )
        matchings = self.matchings | {pair: replace(matching, tree_a=own.tree_a, tree_b=own.tree_b)}
        return replace(self, matchings=_named(matchings, self.names))

    def spread(self, pair: Pair, *, resolve: bool = False, model: Weighted | None = None) -> "Series":
        """The second half of `corrected`."""
        settings = self.matchings[pair].settings
        weights = learned_weights(model, settings, self.trees[0].n_masks)
        solver = SeriesSolver(self.trees, settings, self.gap, weights, dict(self.matchings))
        if resolve:
            solver.solve_again(pair)
        solver.bridge(across=pair)
        return replace(self, matchings=_named(solver.matchings, self.names))

    @property
    def gap(self) -> int:
        """As given to `match_series`. The user may have linked a few images that lie further apart."""
        spans = Counter(later - k for k, later in self.matchings)
        return (
            next((n for n in range(2, len(self.trees)) if spans[n] < len(self.trees) - n), len(self.trees))
            - 2
        )

    def save(self, path: FilePath) -> None:
        """Write everything to one file, for `load_series` or napari. `.regionmatch` is added if need be."""
        write_series_fields(path, {each.name: getattr(self, each.name) for each in fields(self)})

    def _measured(
        self, tables: Sequence[OwnTable], id_column: str | None, as_typed: bool = False, listed: bool = True
    ) -> pd.DataFrame:
        if len(tables) not in (0, len(self.trees)):
            raise ValueError(
                f"There are {len(self.trees)} images but {len(tables)} tables: give one for each."
            )
        parts = []
        for k, (tree, own) in enumerate(zip(self.trees, tables or [None] * len(self.trees))):
            rows = self._objects[self._objects["image"] == k].assign(name=self.names[k])
            measured = measurements(
                tree,
                rows["node"].to_numpy(),
                self.unit,
                own,
                id_column,
                self.channels_of(k),
                name=self.names[k],
                as_typed=as_typed,
                listed=listed,
            )
            parts.append(
                rows.join(measured.rename(columns={c: f"own_{c}" for c in rows}).set_axis(rows.index))
            )
        return pd.concat(parts).sort_values(["identity", "image"])

    @cached_property
    def followed(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """What `assign_identities` gives."""
        return assign_identities(self.trees, self.matchings)

    @cached_property
    def link_rows(self) -> pd.DataFrame:
        """What `link_table` gives."""
        return link_table(self.trees, self.matchings, *self.followed)

    @property
    def _objects(self) -> pd.DataFrame:
        return self.followed[0]

    @cached_property
    def _wholes(self) -> pd.DataFrame:
        return self._objects[~self._objects["piece"]]

    @property
    def _lineage(self) -> pd.DataFrame:
        return self.followed[1]


def load_series(path: FilePath) -> Series:
    """Open a series that `Series.save`, the widget or the command wrote, with its corrections."""
    return Series(**read_series_fields(path))


def match_series(
    images: Iterable[Tree | ArrayLike],
    *,
    names: Sequence[str] | None = None,
    gap: int = 1,
    object_size: float | None = None,
    model: Weighted | None = None,
    settings: Settings | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    **options: Any,
) -> Series:
    """Give each object one identity across a series of images, each in any pose.

    Parameters
    ----------
    images : iterable of Tree or of masks
        In order: trees from `build_tree(labels=...)`, masks, or a stack of masks. A generator, or a Dask
        or Zarr stack, is read one image at a time. An array is always a mask: give images without masks
        as trees from `build_tree(image)`. Each is then cut into objects, with its neighbours' help.
    names : sequence of str, optional
    gap : int
        For how many images in a row an object may be missing and still keep its identity.
    object_size : float, optional
        For images without masks: the objects' typical diameter in the first, in the units of its `spacing`.
    model, settings, **options
        As for `match`. Give `tracking=True` for a movie: an array does not say that its first axis is time.
    scheduler, workers
        The address of a `dask.distributed` scheduler; or how many pairs run at a time on this machine.

    Examples
    --------
    >>> from napari_regionmatch.samples import cell_pair
    >>> monday = cell_pair(shape=(256, 256)).labels_a
    >>> table = match_series([monday, monday.T, monday[::-1]], names=["Mon", "Tue", "Fri"]).table()
    >>> bool((table["Mon"] == table["Fri"]).all())
    True
    """
    settings = (settings or Settings()).updated(options)
    if settings.inside:
        raise ValueError("A series does not take the setting inside: match each pair, or run a batch.")
    settings.warn_of_ignored()
    if not isinstance(gap, int | np.integer) or gap < 0:
        raise ValueError(f"gap must be a whole number from 0, not {gap!r}.")
    if object_size is not None and not 0 < object_size < np.inf:
        raise ValueError(f"object_size must be a positive diameter, not {object_size!r}.")
    store = PixelStore()
    stored = partial(_around_masks, store=store)
    if isinstance(images, Sequence | np.ndarray):
        trees = parallel_map(stored, images, stage="Building trees", workers=workers)  # type: ignore[arg-type]
    else:
        trees = list(map(stored, images))
    if len(trees) < 2:
        raise ValueError(f"A series needs at least two images, not {len(trees)}.")
    names = [f"image_{k}" for k in range(len(trees))] if names is None else list(map(str, names))
    if len(names) != len(trees):
        raise ValueError(f"There are {len(trees)} images but {len(names)} names.")
    taken = [*names, "identity", "level", "images", "confidence"]
    names = [f"{name} ({k})" if taken.count(name) > 1 else name for k, name in enumerate(names)]

    for name, tree in zip(names, trees):
        if not tree.n_masks and any(other.n_masks for other in trees):
            raise ValueError(f"A series needs masks for all its images or for none, but {name} has none.")
        if (tree.ndim, tree.n_masks) != (trees[0].ndim, trees[0].n_masks):
            raise ValueError(f"{name} and {names[0]} differ in their dimensions or their number of masks.")

    if not trees[0].n_masks:
        if settings.method != "layout":
            raise ValueError('A series with method="appearance" needs masks, but these images have none.')
        for k, cut in enumerate(cut_series(map(in_memory, trees), settings, object_size)):
            report(f"Finding the objects ({k + 1} of {len(trees)} done)", (k + 1) / len(trees))
            trees[k] = store.keep(cut)
    elif object_size is not None:
        raise ValueError("object_size is for images alone: here the masks say what the objects are.")

    weights = learned_weights(model, settings, trees[0].n_masks)
    run = partial(parallel_map, scheduler=scheduler, workers=workers)
    return Series(trees, names, _named(SeriesSolver(trees, settings, gap, weights, run=run).solve(), names))


def _around_masks(image: Tree | ArrayLike, store: PixelStore) -> Tree:
    return store.keep(image if isinstance(image, Tree) else build_tree(labels=image))


def _named(matchings: dict[Pair, Matching], names: Sequence[str]) -> dict[Pair, Matching]:
    return {
        (a, b): found if found.metadata else replace(found, metadata={"name_a": names[a], "name_b": names[b]})
        for (a, b), found in sorted(matchings.items())
    }
