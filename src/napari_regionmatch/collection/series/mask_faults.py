"""One graph of all the links of a series, in which a mask that is wrong for a moment breaks no lineage.

An object that is missed, cut or fused with another makes tracks end, begin or branch, and then undoes that.
Where the match over the image at fault tells the same story with fewer such events, it is believed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...matching.result import Matching
from ...tree.links import joined_sets
from ...tree.tree import Tree
from .evidence import SURE, is_one_to_one

Links = dict[tuple[int, int], float]  # the confidence of each (source, target)

_BRIDGE_CONFIDENCE = 0.5  # a link over a gap must be more likely right than wrong
# Only their order matters: a track seldom ends or begins, divisions are commoner, and faults commonest.
_END, _BRANCH, _FAULT = 3, 2, 1


class _Story(NamedTuple):
    """Links, and for each lesser piece of a cut object its largest one."""

    links: Links
    pieces: dict[int, int]


class TrackGraph:
    """The nodes of all trees, numbered on from `offsets`, and the links between them.

    Attributes
    ----------
    whole : (N,) int array
        Each node itself or, for a lesser piece of an object that a mask has cut, the largest piece.
    """

    def __init__(self, trees: Sequence[Tree], matchings: Mapping[tuple[int, int], Matching]) -> None:
        self.offsets = np.cumsum([0, *map(len, trees)])
        self.image = np.repeat(np.arange(len(trees)), np.diff(self.offsets))
        self.pixels = np.concatenate([tree.moments.pixels for tree in trees])
        self.whole = np.arange(len(self.image))
        self._leaving = [(np.empty((0, 2), np.int64), np.empty(0))] * len(trees)  # by the source's image
        self._degrees = np.zeros((2, len(self.image)), int)  # links out and in
        self._pinned, self._rejected = (
            {(i, j) for pair, m in matchings.items() for i, j in getattr(m, kind) + self.offsets[list(pair)]}
            for kind in ("pinned", "rejected")
        )
        self._confirmed = np.zeros_like(self._degrees, bool)  # by the user: tracks that end, and that begin
        for pair, found in matchings.items():
            for side, nodes in enumerate(found.pinned_unmatched.T):
                self._confirmed[side, nodes[nodes >= 0] + self.offsets[pair[side]]] = True
        self._lasting = np.zeros_like(self._degrees, bool)  # found again as itself over a gap: later, earlier
        gaps = {}
        for pair in sorted(matchings, key=lambda pair: (pair[1] - pair[0], pair)):
            links, confidence = matchings[pair].links + self.offsets[list(pair)], matchings[pair].confidence
            if pair[1] - pair[0] == 1:
                self._put(pair[0], links, confidence)
                continue
            self._lasting[[0, 1], links[is_one_to_one(links) & (confidence >= SURE)]] = True
            likely = (confidence >= _BRIDGE_CONFIDENCE) & ~self._confirmed[[0, 1], links].any(1)
            gaps[pair] = links[likely], confidence[likely]
        for pair, (bridges, confidence) in gaps.items():
            self._yield_to(*pair, self.whole[bridges[confidence >= SURE]])
            self._mend(*pair, self.whole[bridges], confidence)
        for source, target in sorted(self._pinned):
            if self.image[target] > self.image[source] + 1:
                self._hold_to(self.whole[source], self.whole[target])

    def links(self, first: int = 0, last: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The (K, 2) links that leave the images from `first` up to `last`, and their confidence."""
        links, confidence = map(np.concatenate, zip(*self._leaving[first:last]))
        return links, confidence

    def _put(self, image: int, links: np.ndarray, confidence: np.ndarray) -> None:
        for rows, change in ((self._leaving[image][0], -1), (links, 1)):
            np.add.at(self._degrees, (np.arange(2), rows), change)
        self._leaving[image] = links, confidence

    def _hold_to(self, source: int, target: int) -> None:
        """Make a pinned link over a gap hold, in the place of those at its ends that are not pinned."""
        first, last = self.image[source], self.image[target]
        reached = np.array([source])
        for links, _ in self._leaving[first:last]:
            reached = np.r_[reached, links[np.isin(links[:, 0], reached), 1]]
        if target in reached:
            return
        for image, (links, confidence) in enumerate(self._leaving[:last]):
            sharing = np.flatnonzero((links == (source, target)).any(1))
            if rivals := [row for row in sharing if tuple(links[row]) not in self._pinned]:
                self._put(image, np.delete(links, rivals, 0), np.delete(confidence, rivals))
        links, confidence = self._leaving[first]
        self._put(first, np.r_[links, [[source, target]]], np.r_[confidence, 1])

    def _yield_to(self, first: int, last: int, bridges: np.ndarray) -> None:
        """Drop the doubtful links by which another track took what a sure bridge gives to a loose end."""
        for side, image in enumerate((first, last - 1)):
            links, confidence = self._leaving[image]
            loose = self._degrees[1 - side, bridges[:, 1 - side]] == 0
            claimed = np.isin(links[:, side], bridges[loose & is_one_to_one(bridges), side])
            kept = ~claimed | (confidence >= SURE) | (self._degrees[side, links[:, 1 - side]] == 0)
            self._put(image, links[kept], confidence[kept])

    def _mend(self, first: int, last: int, bridges: np.ndarray, sure: np.ndarray) -> None:
        """Weigh the `bridges` against the links between, in each connected set that has an event."""
        (links, confidence), start, stop = (
            self.links(first, last),
            self.offsets[first],
            self.offsets[last + 1],
        )
        inside = links[:, 1] < stop
        both, images = np.r_[links[inside], bridges] - start, self.image[start:stop]
        graph = sparse.coo_array((np.ones(len(both)), tuple(both.T)), (stop - start,) * 2)
        sets = connected_components(graph, directed=False)[1]
        degrees = self._degrees[:, start:stop] * [images < last, images > first]
        eventful = (degrees != [images < last, images > first]).any(0)
        # Links that reach in from outside have been settled over another gap.
        settled = (degrees != [np.bincount(n - start, minlength=len(sets)) for n in links[inside].T]).any(0)
        wanted = np.setdiff1d(np.intersect1d(sets[eventful], sets[bridges[:, 0] - start]), sets[settled])

        told: defaultdict[int, tuple[Links, Links]] = defaultdict(lambda: ({}, {}))
        for kind, (rows, chances) in enumerate(((links, confidence), (bridges, sure))):
            owners = sets[rows[:, 0] - start]
            for row in np.flatnonzero(np.isin(owners, wanted)):
                told[owners[row]][kind][int(rows[row, 0]), int(rows[row, 1])] = chances[row]
        kept, new = np.ones(len(links), bool), Links()
        for number, (between, over) in told.items():
            nodes = {node for link in between | over for node in link}
            story = self._retold(between, over, nodes, first, last)
            if story and self._cost(story, nodes, first, last) < self._cost(
                _Story(between, {}), nodes, first, last
            ):
                kept &= sets[links[:, 0] - start] != number
                new |= story.links
                self.whole[list(story.pieces)] = list(story.pieces.values())
        links = np.r_[links[kept], np.array(list(new), np.int64).reshape(-1, 2)]
        confidence = np.r_[confidence[kept], list(new.values())]
        for image in range(first, last):
            own = self.image[links[:, 0]] == image
            self._put(image, links[own], confidence[own])

    def _retold(self, between: Links, over: Links, nodes: set[int], first: int, last: int) -> _Story | None:
        """The links if the matches `over` the gap are right. None if anything speaks against them."""
        match_of = {node: k for link, k in zip(over, joined_sets(np.array(list(over)))) for node in link}
        votes = [{node: Counter({k: 1.0}) for node, k in match_of.items()} for _ in range(2)]
        for side, ballots in enumerate(votes):  # forward in time, and backward
            for link in sorted(between, reverse=bool(side)):
                origin, end = link[side], link[1 - side]
                if first < self.image[end] < last:
                    passed = {k: v * between[link] for k, v in ballots.get(origin, {}).items()}
                    ballots.setdefault(end, Counter()).update(passed)
        members = defaultdict(list)
        for node in sorted(nodes):
            if not (heard := sum((ballots.get(node, Counter()) for ballots in votes), Counter())):
                return None
            members[heard.most_common(1)[0][0]].append(node)

        story = _Story({}, {})
        for own in members.values():
            bridges = {link: chance for link, chance in over.items() if link[0] in own}
            if len(bridges) == 1:
                self._add_track(story, own, between, *bridges.values())
            else:
                self._add_family(story, own, between, bridges)
        denied = any(link in self._pinned and link not in story.links for link in between)
        denied |= any(self._confirmed[[0, 1], link].any() for link in story.links)
        denied |= any(self._stands_alone(*pieces, story.links) for pieces in story.pieces.items())
        return None if denied or self._rejected.intersection(story.links) else story

    def _stands_alone(self, piece: int, largest: int, links: Links) -> bool:
        """Whether both come back after a gap, and a neighbour in time has the size of the largest alone."""
        neighbours = [node for link in links if largest in link for node in link if node != largest]
        small = self.pixels[neighbours].min() < self.pixels[largest] + self.pixels[piece] / 2
        return bool(small and self._lasting[:, [piece, largest]].all(1).any())

    def _add_family(self, story: _Story, nodes: list[int], between: Links, bridges: Links) -> None:
        """A split or a merge. Objects that come from one object and go into one are pieces."""
        links, alike = {link: v for link, v in between.items() if set(link) <= set(nodes)}, dict[tuple, int]()
        for node in sorted(nodes, key=lambda node: -self.pixels[node]):
            before, after = ([link[side] for link in links if link[1 - side] == node] for side in (0, 1))
            if len(before) == len(after) == 1 and alike.setdefault((*before, *after), node) != node:
                story.pieces[node] = alike[*before, *after]
        story.links.update({link: v for link, v in links.items() if not story.pieces.keys() & set(link)})
        sources, targets = ({link[side] for link in links} for side in (0, 1))
        story.links.update({k: v for k, v in bridges.items() if k[0] not in sources or k[1] not in targets})

    def _add_track(self, story: _Story, nodes: list[int], between: Links, confidence: float) -> None:
        """One object through these nodes. Several in one image are its pieces."""
        largest = {self.image[node]: node for node in sorted(nodes, key=self.pixels.__getitem__)}
        track = sorted(largest.values())
        story.pieces.update({node: largest[self.image[node]] for node in nodes if node not in track})
        story.links.update({link: max(between.get(link, 0), confidence) for link in pairwise(track)})

    def _cost(self, story: _Story, nodes: Iterable[int], first: int, last: int) -> int:
        cost = _FAULT * (
            len(set(story.pieces.values())) + sum(self.image[j] > self.image[i] + 1 for i, j in story.links)
        )
        for side, border in enumerate((last, first)):
            degrees = Counter(link[side] for link in story.links)
            counted = [
                degrees[node] for node in nodes if node not in story.pieces and self.image[node] != border
            ]
            cost += sum(_BRANCH * (degree - 1) if degree else _END for degree in counted)
        return cost
