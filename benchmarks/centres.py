"""The time and the process's peak memory for a million centres a side, turned, bent and partly lost."""

import resource
import time

import numpy as np

import napari_regionmatch as rm


def main(side=1026):
    rng = np.random.default_rng(0)
    a = 12 * (np.indices((side, side)).reshape(2, -1).T + rng.uniform(-0.42, 0.42, (side**2, 2)))
    b = (a + 20 * np.sin(a[:, ::-1] / 900)) @ [[0.8, -0.6], [0.6, 0.8]] + rng.normal(0, 0.6, a.shape)
    seen = rng.random((2, len(a))) < 0.95
    rm.match(rm.build_tree(points=a[:3000]), rm.build_tree(points=b[:3000]))  # compile
    start = time.perf_counter()
    trees = (rm.build_tree(points=x[kept], ids=np.flatnonzero(kept) + 1) for x, kept in zip((a, b), seen))
    links = rm.match(*trees).table().dropna(subset=["label_a", "label_b"])
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    f1 = 2 * (links.label_a == links.label_b).sum() / (len(links) + seen.all(0).sum())
    print(f"{seen[0].sum():,} centres: {seconds:.0f} s, {peak:.1f} GB, F1 {f1:.4f}")


if __name__ == "__main__":
    main()
