"""How many errors 30 corrections remove from other pairs of the same kind.

python -m benchmarks.corrections [--data DIR] [--tiny]

DIR has a folder for each kind of data, with two or more of the scoreboard's .npz cases in it.
"""

import argparse
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

import napari_regionmatch as rm
from napari_regionmatch.matching.learning import simulation
from napari_regionmatch.matching.learning.simulation import MaskPair, jostled, paint, stretches
from napari_regionmatch.tree.links import linked_groups

from .scoreboard.cases import as_case, load


def _field(rng, count, packing):
    radii = 9 * np.exp(rng.normal(0, 0.1, count))
    side = int(9 * np.sqrt(np.pi * count / packing))
    centres = jostled(rng.uniform(0, side, (count, 2)), radii, 1.3)
    heading = rng.uniform(0, 2 * np.pi, count)
    axes = stretches(count, 2, 0.12, rng) * radii[:, None, None]
    return (side, side), centres, axes, np.c_[np.sin(heading), np.cos(heading)] * radii[:, None]


def _pair(name, rng, shape, before, after, mothers):
    """`mothers` gives the earlier cell that each later one comes from, or -1."""
    links = np.c_[mothers, np.arange(len(mothers))][mothers >= 0] + 1
    return as_case(
        name, MaskPair.of(paint(shape, *before, rng, 0.04), paint(shape, *after, rng, 0.04), links)
    )


def budding(rng, count=150):
    """A third of the cells grow a bud, which the lab counts as a new cell and not as half of a split."""
    shape, centres, axes, reach = _field(rng, count, 0.15)
    buds = np.flatnonzero(rng.random(count) < 0.33)
    later, later_axes = centres + rng.normal(0, 1.5, centres.shape), axes.copy()
    later[buds] -= 0.3 * reach[buds]
    later_axes[buds] *= 0.85
    after = np.r_[later, later[buds] + 1.2 * reach[buds]], np.r_[later_axes, 0.55 * axes[buds]]
    return _pair(
        "budding", rng, shape, (centres, axes), after, np.r_[np.arange(count), np.full(len(buds), -1)]
    )


def parting(rng, count=150):
    """A quarter of the cells divide, and their daughters have already grown and moved apart."""
    shape, centres, axes, reach = _field(rng, count, 0.08)
    dividing = rng.random(count) < 0.25
    mothers = np.r_[np.arange(count), np.flatnonzero(dividing)]
    away = np.r_[dividing, -np.ones(dividing.sum())][:, None] * 2.0 * reach[mothers]
    later_axes = axes[mothers] * np.where(dividing[mothers], 0.9, 1)[:, None, None]
    after = centres[mothers] + away + rng.normal(0, 2, away.shape), later_axes
    return _pair("parting", rng, shape, (centres, axes), after, mothers)


def replaced(rng, count=150):
    """A quarter of the cells die, and a new one of another shape has taken nearly the same place."""
    shape, centres, axes, reach = _field(rng, count, 0.2)
    new = rng.random(count) < 0.25
    later_axes = np.where(new[:, None, None], 8 * stretches(count, 2, 0.25, rng), axes)
    after = centres + rng.normal(0, 1, centres.shape) + 0.4 * reach * new[:, None], later_axes
    return _pair("replaced", rng, shape, (centres, axes), after, np.where(new, -1, np.arange(count)))


def living(rng):
    return as_case("living", simulation.living(rng))


def match(case, model=None):
    a, b = (rm.build_tree(labels=mask, spacing=case.spacing) for mask in (case.labels_a, case.labels_b))
    return rm.match(a, b, model=model)


def mistakes(case, matching):
    """The true links that are missing, and the false ones that were made, as pairs of nodes."""
    a, b = matching.tree_a, matching.tree_b

    def nodes(rows):
        return set() if rows is None else set(zip(a.nodes(rows[:, 0]).tolist(), b.nodes(rows[:, 1]).tolist()))

    true, found = nodes(case.links), set(map(tuple, matching.links.tolist()))
    false = found - true - nodes(case.doubtful)
    if case.partial:
        known_a, known_b = map(set, zip(*true))
        false = {(i, j) for i, j in false if i in known_a or j in known_b}
    return true - found, false


def corrected(cases, count, rng):
    """The cases' matchings with `count` of their wrong matches, drawn at random, put right."""
    matchings, edits = [match(case) for case in cases], []
    for k, (case, matching) in enumerate(zip(cases, matchings)):
        a, b = matching.tree_a, matching.tree_b
        true = np.c_[a.nodes(case.links[:, 0]), b.nodes(case.links[:, 1])]
        groups, (missed, false) = linked_groups(a, b, true)[2], mistakes(case, matching)
        wrong = np.array(sorted(missed | false), int).reshape(-1, 2)
        touched = np.isin(true[:, 0], wrong[:, 0]) | np.isin(true[:, 1], wrong[:, 1])
        edits += [(k, "pinned", true[groups == group]) for group in np.unique(groups[touched])]
        strays = ~np.isin(wrong[:, 0], true[:, 0]) & ~np.isin(wrong[:, 1], true[:, 1])
        edits += [(k, "rejected", pair[None]) for pair in wrong[strays]]
    for edit in rng.permutation(len(edits))[:count]:
        k, field, pairs = edits[edit]
        matchings[k] = replace(matchings[k], **{field: np.r_[getattr(matchings[k], field), pairs]})
    return matchings


def measure(kind, training, others, count):
    row = {"kind": kind, "links": sum(len(case.links) for case in others)}
    try:
        model = rm.learn_weights(corrected(training, count, np.random.default_rng(0)))
    except ValueError:  # the defaults make too few mistakes here
        return row
    before, after = (
        sum(len(set.union(*mistakes(case, match(case, m)))) for case in others) for m in (None, model)
    )
    held_out = f"{model.before} -> {model.after} of {model.corrections}"
    return row | {"errors": before, "after learning": after, "held out": held_out, "helped": model.helped}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    rng, rows = np.random.default_rng(args.seed), []
    for kind in (replaced,) if args.tiny else (budding, parting, replaced, living):
        cases = [kind(rng) for _ in range(2 if args.tiny else 7)]
        rows.append(measure(kind.__name__, cases[: 2 - args.tiny], cases[2 - args.tiny :], 30))
    for kind, group in groupby(load(args.data) if args.data else (), lambda case: case.group):
        cases = list(group)
        rows += [measure(kind, cases[half::2], cases[1 - half :: 2], 30) for half in (0, 1)]
    table = pd.DataFrame(rows)
    print(table.to_string(index=False))
    return table


if __name__ == "__main__":
    main()
