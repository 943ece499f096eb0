"""How far a map from a few sloppy clicks is off: python -m benchmarks.landmarks"""

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator

import napari_regionmatch as rm
from napari_regionmatch.io.landmarks import spread_out
from napari_regionmatch.samples import cell_pair

SLOPPINESS = 1.5  # pixels; the standard deviation of a click along each axis


def errors(bend: float, clicks: int, seed: int, side: int = 512) -> dict[str, float]:
    """Each method's mean error in pixels, over the field that two generated images share."""
    sample, rng = cell_pair(shape=(side, side), angle=70, bend=bend, rng=seed), np.random.default_rng(seed)
    in_b = rng.uniform(0, side - 1, (2000, 2))
    in_b = in_b[(np.abs(sample.b_to_a(in_b) / side - 0.5) < 0.48).all(1)]
    in_a, clicked = sample.b_to_a(in_b), spread_out(in_b, clicks)
    a, b = np.array([sample.b_to_a(clicked), clicked]) + rng.normal(0, SLOPPINESS, (2, clicks, 2))
    b = b.clip(0, side - 1)
    found = rm.match(sample.image_a, sample.image_b, landmarks=(a, b))
    landed = {
        "affine": np.c_[in_a, np.ones(len(in_a))] @ np.linalg.lstsq(np.c_[a, np.ones(clicks)], b)[0],
        "thin-plate spline": RBFInterpolator(a, b)(in_a),
        "ours, regions": found.map_points(in_a),
        "ours, objects": found.objects().map_points(in_a),
    }
    return {name: float(np.linalg.norm(places - in_b, axis=1).mean()) for name, places in landed.items()}


if __name__ == "__main__":
    rows = {
        (b, k, seed): errors(b, k, seed) for b, k in ((4, 4), (15, 4), (30, 10)) for seed in range(10, 15)
    }
    table = pd.DataFrame(rows).T.rename_axis(["bend", "clicks", "seed"])
    print(table.round(1).to_string(), table.groupby(["bend", "clicks"]).median().round(1), sep="\n\n")
