"""`match_points` against pygmtools' RRWM, and on large sets.

python -m benchmarks.points [--tiny]

pygmtools needs several GB for the full size.
"""

import argparse
import time
import tracemalloc
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

import napari_regionmatch as rm


def planted(count, ndim, noise, rng):
    """Uniform points, and a turned, noisy, shuffled copy with 20% outliers. Also each point's partner."""
    a = rng.random((count, ndim))
    b = np.r_[a + rng.normal(0, noise, a.shape), rng.random((count // 5, ndim))]
    order = rng.permutation(len(b))
    return a, b[order] @ special_ortho_group.rvs(ndim, random_state=rng), np.argsort(order)[:count]


def pygmtools_rrwm(a, b):
    """Complete graphs with a Gaussian affinity of edge lengths, as in its own examples."""
    import pygmtools as pygm

    (edges_a, lengths_a), (edges_b, lengths_b) = (
        pygm.utils.dense_to_sparse(cdist(p, p).astype(np.float32), backend="numpy") for p in (a, b)
    )
    likeness = partial(pygm.utils.gaussian_aff_fn, sigma=0.001, backend="numpy")
    affinity = pygm.utils.build_aff_mat(
        None, lengths_a, edges_a, None, lengths_b, edges_b, edge_aff_fn=likeness, backend="numpy"
    )
    return np.argwhere(
        pygm.hungarian(pygm.rrwm(affinity, n1max=len(a), n2max=len(b), backend="numpy"), backend="numpy")
    )


def measure(matcher, cases):
    right, start = [], time.process_time()
    for a, b, partners in cases:
        pairs = matcher(a, b)
        right.append((partners[pairs[:, 0]] == pairs[:, 1]).sum() / len(a))
    seconds = (time.process_time() - start) / len(cases)
    tracemalloc.start()
    matcher(*cases[0][:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"right %": 100 * np.mean(right), "CPU s": seconds, "peak MB": peak / 1e6}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    args, rng, rows = parser.parse_args(argv), np.random.default_rng(0), []
    rm.match_points(*planted(20, 2, 0.01, rng)[:2])  # compile
    matchers = {"match_points": rm.match_points} | (
        {"pygmtools": pygmtools_rrwm} if find_spec("pygmtools") else {}
    )
    sizes = [(100, 2, 0.005), (100, 2, 0.02), (5000, 2, 0.001), (5000, 3, 0.005), (50_000, 2, 0.0003)]
    for count, ndim, noise in [(12, 2, 0.002)] if args.tiny else sizes:
        cases = [planted(count, ndim, noise, rng) for _ in range(3 if count <= 100 else 1)]
        for name in list(matchers)[: 1 + (count <= 100)]:
            rows.append(
                {"points": count, "ndim": ndim, "noise": noise, "by": name} | measure(matchers[name], cases)
            )
    table = pd.DataFrame(rows)
    print(table.round(4).to_string(index=False))
    return table


if __name__ == "__main__":
    main()
