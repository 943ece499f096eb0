"""Fit the default weights again, on generated pairs, and write them into the package."""

import argparse
import json
from collections.abc import Callable

import numpy as np

from ..._files import write_text
from ..default_weights import DEFAULT_WEIGHTS, PATH
from .fit_defaults import known_objects, refitted
from .image_simulation import known_images, refitted_on_images

KNOWN_PAIRS: dict[str, tuple[Callable, Callable, int]] = {
    "objects": (known_objects, refitted, 630),
    "nodes": (known_images, refitted_on_images, 90),
}


def main(argv: list[str] | None = None) -> None:
    """Each round starts from the candidates that the engine finds with the latest weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=KNOWN_PAIRS, help="fit one of the two sets of weights")
    parser.add_argument("--pairs", type=int, help="how many pairs to generate")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--out", default=PATH)
    args, weights = parser.parse_args(argv), dict(DEFAULT_WEIGHTS)
    for kind in [args.only] if args.only else KNOWN_PAIRS:
        generate, refit, count = KNOWN_PAIRS[kind]
        pairs = list(generate(args.pairs or count, np.random.default_rng(0)))
        for _ in range(args.rounds):
            weights[kind] = refit(weights[kind], pairs)
    write_text(args.out, json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main()
