"""The result of matching two trees, and its table."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._files import FilePath
from ..problem import Problem, no_landmarks
from ..registration.mapping import Mapping
from ..settings import Settings
from ..tree.links import among, joined_sets, no_links
from ..tree.tree import Tree
from .lineage import lineage_table
from .record import DECISIONS, decision_table, review_states
from .storage import Fields, digests, read_fields, write_fields
from .unmatched_patches import UnmatchedPatch, find_patches

KINDS = ("one-to-one", "split", "merge", "many-to-many", "only-a", "only-b")
UNDECIDED = 0.5  # the chance that an object has no partner, until its candidates are weighed
DENSITIES_ALONE = "The cells differ, so the map rests on their density, and regions are paired in their place"

Corrections = frozenset[tuple[str, str, str]]  # a field of `Matching`, with the labels in A and in B


@dataclass(frozen=True, eq=False, repr=False)
class Matching:
    """Which regions of A are which regions of B. Make one with `match` or `load`.

    Attributes
    ----------
    tree_a, tree_b : Tree
    links : (K, 2) int array
        Corresponding nodes. Links that share a node form one match.
    confidence : (K,) array
        The chance that each link is right.
    score : float
        The summed score of the selected pairs.
    reason : str
        Why there is no trustworthy match; empty if there is one.
    mapping : Mapping or None
    settings : Settings
    pinned, rejected : (P, 2) int arrays
        The pairs of nodes that the user confirmed, or ruled out.
    pinned_unmatched : (U, 2) int array
        The objects that the user confirmed to have no partner: a node of A and -1, or -1 and a node of B.
    metadata : dict
        Plain JSON values that are saved with the result. Exports use `name_a`, `name_b`, and `unit_a`
        and `unit_b`, the units of the trees' spacing.
    unmatched : two (N,) arrays, or None
        For each node of A and of B that was left without a partner, the chance that it has none.
        NaN for the others, and for those outside the region of interest.
    warning : str
        What to know before trusting the links, such as that the pose rests on pins alone.
    landmarks : (2, K, ndim) array
        The pixels of A, and of B, that the user gave as the same places.
    """

    tree_a: Tree
    tree_b: Tree
    links: np.ndarray = field(default_factory=no_links)
    confidence: np.ndarray = field(default_factory=lambda: np.empty(0))
    score: float = 0.0
    reason: str = ""
    mapping: Mapping | None = None
    settings: Settings = field(default_factory=Settings)
    pinned: np.ndarray = field(default_factory=no_links)
    rejected: np.ndarray = field(default_factory=no_links)
    metadata: dict[str, Any] = field(default_factory=dict)
    unmatched: tuple[np.ndarray, np.ndarray] | None = None
    warning: str = ""
    pinned_unmatched: np.ndarray = field(default_factory=no_links)
    landmarks: np.ndarray = field(default_factory=no_landmarks)

    @classmethod
    def answer(cls, problem: Problem, **found: Any) -> "Matching":
        """What was `found` for a problem, with its trees, settings and corrections."""
        known = {name: getattr(problem, name) for name in ("settings", "pinned", "rejected", "landmarks")}
        if chances := found.get("unmatched"):
            allowed = problem.allowed_a, problem.allowed_b
            found["unmatched"] = tuple(np.where(*side, np.nan) for side in zip(allowed, chances))
        return cls(problem.a, problem.b, pinned_unmatched=problem.pinned_unmatched, **known, **found)

    def __repr__(self) -> str:
        return f"<Matching: {self.summary()}>"

    @property
    def reliable(self) -> bool:
        """False if no trustworthy match was found. There are then no links, and `reason` says why."""
        return not self.reason

    @property
    def counts(self) -> dict[str, int]:
        """How many matches there are of each kind."""
        found = self._rows.drop_duplicates("match_id")["kind"].value_counts()
        return {kind: int(found.get(kind, 0)) for kind in KINDS}

    @property
    def expected_wrong(self) -> float | None:
        """The sum of one less each link's confidence. None without links, or if confidence only ranks."""
        calibrated = self.settings.method == "layout" and len(self.links)
        return float((1 - self.confidence).sum()) if calibrated else None

    @cached_property
    def unmatched_patches(self) -> list[UnmatchedPatch]:
        """Where many neighbouring objects went unmatched, the largest patch first."""
        if self.mapping is None:
            return []
        trees, mappings = (self.tree_a, self.tree_b), (self.mapping, self.mapping.inverse)
        sides = zip("AB", trees, self.links.T, self.unmatched or (None, None), mappings, trees[::-1])
        return sorted((patch for side in sides for patch in find_patches(*side)), key=lambda p: -len(p.nodes))

    def cautions(self) -> list[str]:
        """Sentences on what needs a look: the warning, and unmatched patches that both images show."""
        return [self.warning] * bool(self.warning) + self._describe_patches(in_field=True)

    def summary(self, *, cautions: bool = True) -> str:
        """One line: the counts, how many links to expect wrong, and what lies beyond the other's field.

        It ends with the `cautions`, unless those are to be shown apart.
        """
        if not self.reliable:
            return f"no reliable match: {self.reason}"
        sentences = [", ".join(f"{n} {kind}" for kind, n in self.counts.items() if n) or "no regions"]
        if self.expected_wrong is not None:
            sentences.append(f"Expect {self.expected_wrong:.1f} of the {len(self.links)} links to be wrong")
        if self.mapping and self.mapping.depth is not None:
            plane, stack = "AB" if self.tree_a.ndim == 2 else "BA"
            sentences.append(
                f"{plane} lies at plane {round(self.mapping.depth, 1) + 0:g} of {stack}, "
                f"tilted by {self.mapping.tilt:.1f} degrees"
            )
        return ". ".join(sentences + self._describe_patches(in_field=False) + self.cautions() * cautions)

    def table(self, *, nodes: bool = False, review: bool = False) -> pd.DataFrame:
        """One row per link, and one per unmatched object of the user's masks.

        The columns are `match_id`, `label_a`, `label_b`, `kind`, `confidence`, `parent_match_id` and
        `level`. `level` is 0 for the coarsest mask, or for the coarsest natural level of A's image.
        The `confidence` of an unmatched object is the chance that it truly has no partner.
        With `nodes`, the columns `node_a` and `node_b` give the trees' nodes too, -1 for none.
        With `review`, the column `review` has the user's decision on each row, or is empty: a link is
        `accepted`, and an object without a partner is `confirmed` as such, or had a link `rejected`.
        """
        rows = self._rows.assign(review=np.asarray(review_states(self, self._rows))) if review else self._rows
        return rows.copy() if nodes else rows.drop(columns=["node_a", "node_b"])

    def decisions(self) -> pd.DataFrame:
        """One row for each of the user's decisions, with `label_a`, `label_b`, `level` and `decision`.

        A pair is `accepted` or `rejected`, and one object alone is `confirmed` to have no partner.
        `level` is that of the masks, or -1 without any.
        """
        return decision_table(self).drop(columns=["node_a", "node_b"])

    def lineage(self) -> pd.DataFrame:
        """One row for each object of B that has a partner: the `child`, and its `parent` in A.

        `daughters` counts the parent's partners, and `growth` is their area, or volume, over her own, by
        the trees' spacing. Both may be too low `at_border`, where an image cuts her or a daughter off.
        The child of a merge has its surest parent, and the growth of the whole match. If only one side's
        pixel size is known, there is no growth.
        """
        return lineage_table(self).drop(columns=["node_a", "node_b"])

    def nodes(self, match_id: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of one match, in A and in B."""
        start, stop = np.searchsorted(self._rows["match_id"], [match_id, match_id + 1])
        if start == stop:
            raise ValueError(f"There is no match with the id {match_id}.")
        a, b = (np.unique(self._rows[side].to_numpy()[start:stop]) for side in ("node_a", "node_b"))
        return a[a >= 0], b[b >= 0]

    def masks(self, match_id: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels of one match, as boolean images of A and of B."""
        a, b = self.nodes(match_id)
        return self.tree_a.mask(a), self.tree_b.mask(b)

    def objects(
        self,
        *,
        size: float | None = None,
        example: ArrayLike | None = None,
        roi_a: ArrayLike | None = None,
        roi_b: ArrayLike | None = None,
    ) -> "Matching":
        """The matching of the things in the images, such as cells, as if their masks had been given.

        The two images choose the objects together. A result on two masks is its own answer, and with a mask
        on one side the other is cut to suit it.

        Parameters
        ----------
        size : float, optional
            Look for objects of about this diameter in A, in the units of its `spacing`.
        example : sequence of float, optional
            A pixel of A. Look for objects like the one that lies there.
        roi_a, roi_b : boolean arrays, optional
            Only objects that lie mostly inside are linked.
        """
        from .cosegmentation.joint_cut import match_objects

        if roi_a is not None or roi_b is not None:
            return match_objects(self, size, example, roi_a, roi_b)
        key = repr((size, None if example is None else np.asarray(example).tolist()))
        if key not in self._objects:
            self._objects[key] = match_objects(self, size, example)
        return self._objects[key]

    def labels(self, level: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """The masks of A and of B, with the ids of `table`. Of nested masks, the finest by default."""
        counts = self.tree_a.n_masks, self.tree_b.n_masks
        if not all(counts):
            raise ValueError("The regions of an image are nested, and are no mask: use objects().labels().")
        if not -min(counts) <= level < min(counts):
            raise ValueError(f"There is no level {level}: the masks' levels are 0 to {min(counts) - 1}.")
        return self.tree_a.label_image(level), self.tree_b.label_image(level)

    def map_points(self, points: ArrayLike) -> np.ndarray:
        """(K, ndim) pixels of A to pixels of B. For the other way, use `mapping.inverse`."""
        return self.required_mapping()(points)

    def required_mapping(self) -> Mapping:
        """`mapping`, or a ValueError that says why there is none."""
        if self.mapping is None:
            why = self.reason or "similar objects have none"
            raise ValueError(f"There is no mapping between these images: {why.rstrip('.')}.")
        return self.mapping

    def save(self, path: FilePath) -> None:
        """Write everything to one file, for `load` or napari. `.regionmatch` is added if it is missing."""
        write_fields(path, fields_of(self))

    def _describe_patches(self, *, in_field: bool) -> list[str]:
        """A sentence for the largest patch of each side."""
        sentences = []
        for side, tree in zip("AB", (self.tree_a, self.tree_b)):
            if own := [p for p in self.unmatched_patches if (p.side, p.in_field) == (side, in_field)]:
                more = f" (the largest of {len(own)} patches)" * (len(own) > 1)
                sentences.append(own[0].description(tree.shape) + more)
        return sentences

    @cached_property
    def _objects(self) -> dict[str, "Matching"]:
        return {}

    @cached_property
    def _rows(self) -> pd.DataFrame:
        a, b = self.tree_a, self.tree_b
        lone_a, lone_b = (_unlinked(tree, nodes) for tree, nodes in zip((a, b), self.links.T))
        if self.unmatched and a.ndim != b.ndim:  # of a stack, only the objects that the plane cuts
            lone_a, lone_b = (
                lone if tree.ndim == 2 else lone[np.isfinite(chances[lone])]
                for tree, lone, chances in zip((a, b), (lone_a, lone_b), self.unmatched)
            )
        node_a = np.r_[self.links[:, 0], lone_a, np.full(len(lone_b), -1)]
        node_b = np.r_[self.links[:, 1], np.full(len(lone_a), -1), lone_b]
        groups = joined_sets(np.c_[node_a, node_b])
        owner_a, owner_b = _owners(a, node_a, groups), _owners(b, node_b, groups)

        count = groups.max(initial=-1) + 1
        in_a, in_b = (np.bincount(owner[owner >= 0], minlength=count) for owner in (owner_a, owner_b))
        kinds = np.select([in_b == 0, in_a == 0], [4, 5], (in_b > 1) + 2 * (in_a > 1))
        matched = np.r_[kinds < 4, False]
        above_a, above_b = (
            _nearest_above(tree, np.where(matched[owner], owner, -1))
            for tree, owner in ((a, owner_a), (b, owner_b))
        )
        parents = np.full(count, -1)
        parents[groups] = np.where(node_a >= 0, above_a[node_a], above_b[node_b])
        levels = np.maximum(np.r_[a.mask_index, -1][node_a], np.r_[b.mask_index, -1][node_b])
        if not (a.n_masks or b.n_masks):
            levels = (_depths(parents) if a.node_levels is None else _least(a.node_levels[node_a], groups))[
                groups
            ]

        label_a, label_b = a.labels[node_a], b.labels[node_b]
        order = np.lexsort((label_b, np.where(node_a >= 0, label_a, 0), levels, np.maximum(kinds[groups], 3)))
        ids = np.zeros(count + 1, np.int64)
        ids[pd.unique(groups[order])] = np.arange(1, count + 1)
        chances_a, chances_b = self.unmatched or (np.full(len(a), np.nan), np.full(len(b), np.nan))
        confidence = np.r_[self.confidence, chances_a[lone_a], chances_b[lone_b]]
        confidence[among(np.c_[node_a, node_b], self.pinned_unmatched)] = 1
        rows = pd.DataFrame(
            {
                "match_id": ids[groups],
                "label_a": a.ids_of(node_a),
                "label_b": b.ids_of(node_b),
                "kind": np.array(KINDS, object)[kinds[groups]],
                "confidence": confidence,
                "parent_match_id": pd.arrays.IntegerArray(ids[parents[groups]], parents[groups] < 0),
                "level": levels.astype(np.int64),
                "node_a": node_a,
                "node_b": node_b,
            }
        )
        return rows.iloc[order[np.argsort(ids[groups][order], kind="stable")]].reset_index(drop=True)


def load(path: FilePath) -> Matching:
    """Open a result that `Matching.save`, the widget or the command wrote.

    Raises
    ------
    ValueError
        If the file is missing, truncated, not a result, or in a newer format.
    """
    return Matching(**read_fields(path))


def fields_of(matching: Matching) -> Fields:
    """The arguments that make this `Matching`."""
    return {each.name: getattr(matching, each.name) for each in fields(matching)}


def fingerprints(matching: Matching) -> tuple[str, str, str]:
    """Digests that survive saving: of the two trees, of those with the mapping, and of the whole result."""
    return digests(fields_of(matching))


def corrections(matching: Matching) -> Corrections:
    """The user's decisions, by label, so that those of two results can be compared."""
    a, b = matching.tree_a, matching.tree_b
    return frozenset(
        (kind, str(id_a), str(id_b))
        for kind in DECISIONS.values()
        for id_a, id_b in zip(
            a.ids_of(getattr(matching, kind)[:, 0]), b.ids_of(getattr(matching, kind)[:, 1])
        )
    ) | landmark_corrections(matching.landmarks.shape[1])


def landmark_corrections(count: int) -> Corrections:
    """Landmarks count by their numbers: a run that is given as many again loses none."""
    return frozenset(("landmark", str(k), "") for k in range(count))


def swapped(found: Matching) -> Matching:
    """A method's answer for B against A, as the answer for A against B."""
    return replace(
        found,
        tree_a=found.tree_b,
        tree_b=found.tree_a,
        links=found.links[:, ::-1],
        mapping=found.mapping and found.mapping.inverse,
        unmatched=found.unmatched and found.unmatched[::-1],
        pinned=found.pinned[:, ::-1],
        rejected=found.rejected[:, ::-1],
        pinned_unmatched=found.pinned_unmatched[:, ::-1],
        landmarks=found.landmarks[::-1],
    )


def _unlinked(tree: Tree, linked: np.ndarray) -> np.ndarray:
    lone = tree.mask_index >= 0
    lone[linked] = False
    return np.flatnonzero(lone)


def _owners(tree: Tree, nodes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    owners = np.full(len(tree), -1)
    owners[nodes[nodes >= 0]] = groups[nodes >= 0]
    return owners


def _nearest_above(tree: Tree, owners: np.ndarray) -> np.ndarray:
    """For each node, the owner of its nearest owned ancestor, or -1."""
    nearest = np.where(owners >= 0, np.arange(len(tree)), tree.parents)
    for _ in range(len(tree).bit_length()):
        nearest = nearest[nearest]
    return np.r_[owners[nearest[tree.parents[:-1]]], -1]


def _least(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The least value in each group, and at least 0."""
    return pd.Series(values).groupby(groups).min().to_numpy().clip(0)


def _depths(parents: np.ndarray) -> np.ndarray:
    """How many ancestors each item has in a forest whose roots have the parent -1."""
    depths, above = np.r_[parents >= 0, 0], np.r_[parents, -1]
    for _ in range(len(parents).bit_length()):
        depths, above = depths + depths[above], above[above]
    return depths[:-1]
