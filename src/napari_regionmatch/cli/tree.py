"""Cut an image into nested regions, and write each level as a label image.

example:
  regionmatch tree section.tif --out tree
"""

import argparse
from pathlib import Path

from . import options
from .results import announce_earlier, folder_from
from .status import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", nargs="?", type=Path, metavar="IMAGE")
    options.add_out(parser)
    options.add_labels(parser, "--labels", "a mask to build the tree around")
    options.add_axes(parser)
    options.add_settings(parser, only=["segmenter", "max_nodes"])


def run(args: argparse.Namespace) -> None:
    from ..io.images import FilePart
    from ..io.levels import FILES, write_levels
    from ..io.sources import FileSource

    source = FileSource(args.image, tuple(args.labels), FilePart.parse(**options.axes_from(args)))
    out = folder_from(args)
    out.check(FILES)
    tree, about = source.load(options.settings_from(args))
    counts = write_levels(tree, out, about["name"], about["unit"], about["channels"])
    say(
        f"{len(tree):,} nodes on {' x '.join(map(str, tree.shape))} pixels; regions at each level: "
        f"{', '.join(map(str, counts))}. Results are in {args.out}"
    )
    announce_earlier(out)
