"""Fit the default weights again, on generated pairs, and write them into the package."""

import argparse
import json

import numpy as np

from ..._files import write_text
from ..default_weights import DEFAULT_WEIGHTS, PATH
from .fit_defaults import known_objects, refitted

KNOWN_PAIRS = {"objects": (known_objects, 630)}


def main(argv: list[str] | None = None) -> None:
    """Each round starts from the candidates that the engine finds with the latest weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=KNOWN_PAIRS, help="fit one of the two sets of weights")
    parser.add_argument("--pairs", type=int, help="how many pairs to generate")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--out", default=PATH)
    args, weights = parser.parse_args(argv), dict(DEFAULT_WEIGHTS)
    for kind in [args.only] if args.only else KNOWN_PAIRS:
        generate, count = KNOWN_PAIRS[kind]
        pairs = list(generate(args.pairs or count, np.random.default_rng(0)))
        for _ in range(args.rounds):
            weights[kind] = refitted(weights[kind], pairs)
    write_text(args.out, json.dumps(weights, indent=1) + "\n")


if __name__ == "__main__":
    main()
