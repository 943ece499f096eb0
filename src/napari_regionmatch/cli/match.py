"""Match the regions of two images, masks, or lists of centres, polygons or footprints.

examples:
  regionmatch match --labels-a monday_masks.tif --labels-b friday_masks.tif --out results
  regionmatch match he.tif ki67.tif --out results --export warped report
  regionmatch match he.tif --points-a cells.parquet --out results --export centres
  regionmatch match movie.tif movie.tif --time-a 0 --time-b 8 --channel DAPI --out results
"""

import argparse
from pathlib import Path

from . import options, slide
from .results import add_results, run_pair, sources_from
from .status import say

SLIDE_PIXELS = 2**28


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sides(parser)
    known = options.add_known(parser)
    known.add_argument(
        "--landmarks",
        type=Path,
        metavar="FILE",
        help="places that correspond: a table of pixels with y_a, x_a, y_b and x_b, or BigWarp's, B moving",
    )
    options.add_objects(parser, "ab")
    add_results(parser)
    options.add_axes(parser, "ab")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    a, b = sources_from(args)
    names_regions = (args.pin or args.reject) and not (a.labels and b.labels)
    in_one_piece = names_regions or args.landmarks or options.has_lists(args)
    if in_one_piece or not (a.exceeds(SLIDE_PIXELS) or b.exceeds(SLIDE_PIXELS)):
        run_pair(args)
        return
    if args.object_size is not None or a.evidence or b.evidence:
        raise ValueError("Whole slides take no object size, maps or alternatives. Try a coarser --level.")
    say("These are whole slides: matching tile by tile.")
    slide.run(args)
