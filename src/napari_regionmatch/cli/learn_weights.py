"""Adapt the matcher to your data, from results that you have corrected.

example:
  regionmatch learn-weights day1.regionmatch day2.regionmatch --out weights.json
  regionmatch match --labels-a a.tif --labels-b b.tif --model weights.json --out results
"""

import argparse
from pathlib import Path

from .options import inputs_from
from .status import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULT", help="saved, corrected results")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the weights to write")


def run(args: argparse.Namespace) -> None:
    from ..io.outputs import check_file, writing_file
    from ..matching.learning.weights import learn_weights
    from ..matching.result import load

    check_file(args.out, inputs := inputs_from(args))
    model = learn_weights(map(load, args.results))
    with writing_file(args.out, inputs) as scratch:
        model.save(scratch)
    say(f"{model.summary()} The weights are in {args.out}")
