"""Sort images into groups that show similar objects.

It writes clusters.csv, distances.csv and a picture, clusters.png.
In a folder, NAME_cp_masks.png or NAME_masks.tif is the mask of NAME.tif, and says where its objects are.

examples:
  regionmatch cluster embryos --clusters 3 --out results
  regionmatch cluster a.png b.png c.png d.png --preset published --out results
"""

import argparse
from pathlib import Path

from . import options
from .status import say

_SETTINGS = (
    "segmenter",
    "max_nodes",
    "mirror",
    "mergers",
    "preset",
    "xi",
    "shape",
    "rotation_invariant",
    "solver",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGE", help="image files, or folders of them"
    )
    parser.add_argument("--clusters", type=int, metavar="N", help="how many groups; default: a guess")
    options.add_out(parser)
    options.add_workers(parser)
    options.add_axes(parser)
    options.add_settings(parser, _SETTINGS)


def run(args: argparse.Namespace) -> int:
    from ..collection.clustering import FILES, cluster_images, sources_in
    from ..io.images import FilePart
    from ..io.outputs import ResultFolder

    sources = sources_in(args.images, FilePart.parse(**options.axes_from(args)))
    settings = options.settings_from(args)
    read = [args.settings, *(path for source in sources for path in source.paths)]
    out = ResultFolder(args.out, filter(None, read))
    out.check(FILES)
    clustering = cluster_images(
        sources, args.clusters, settings=settings, scheduler=args.scheduler, workers=args.workers
    )
    clustering.save(out)
    say(f"{clustering.summary()}. See {args.out / 'clusters.csv'}")
    return 0
