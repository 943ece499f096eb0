"""Find the parts of a learned model in images, in masks, or among points.

It writes parts.csv, and NAME_parts.tif for each file whose parts are regions.

examples:
  regionmatch find-parts larva.parts plate/*.tif --out found
  regionmatch find-parts larva.parts --labels masks/*.tif --out found
  regionmatch find-parts larva.parts --points spots.csv --out found
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import options
from .status import say

if TYPE_CHECKING:
    from ..parts.model import GraphModel
    from ..parts.parts import Parts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from learn-parts")
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE")
    parser.add_argument(
        "--labels",
        nargs="+",
        default=[],
        type=Path,
        metavar="FILE",
        help="masks whose objects are to be named; any images go with them, in the same order",
    )
    parser.add_argument("--points", type=Path, metavar="TABLE", help="points to name: specimen, row, column")
    options.add_out(parser)
    options.add_axes(parser)


def run(args: argparse.Namespace) -> int:
    import sys

    import pandas as pd

    from ..io.tables import write_table
    from ..io.tiffs import write_labels
    from ..models import load_graph_model

    model, tables, failures, stems = load_graph_model(args.model), [], 0, []
    args.out.mkdir(parents=True, exist_ok=True)
    for name, inputs in _specimens(args):
        try:
            parts, unit = _find(model, inputs)
        except (ValueError, TypeError, OSError) as error:
            say(f"regionmatch: error: {name}: {error}", sys.stderr)
            failures += 1
            continue
        table = parts.table()
        table.insert(0, "specimen" if args.points or args.labels else "image", name)
        tables.append(table)
        if parts.tree is not None:
            stems.append(stem := Path(name).stem)
            again = f"_{stems.count(stem)}" * (stems.count(stem) > 1)
            write_labels(args.out / f"{stem}_parts{again}.tif", parts.labels(), parts.tree.spacing, unit)
    if tables:
        write_table(args.out / "parts.csv", table := pd.concat(tables))
        found = table["row"].notna().sum()
        say(f"Found {found} of {len(table)} parts in {len(tables)} specimens. See {args.out / 'parts.csv'}")
    return int(failures > 0)


def _specimens(args: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    """Each specimen's name, and its points or its files."""
    from itertools import zip_longest

    from ..io.images import Part
    from ..io.marks import read_marks
    from ..io.sources import Source

    if bool(args.points) == bool(args.images or args.labels):
        raise ValueError("Give images or --labels, or else --points.")
    if args.images and args.labels and len(args.images) != len(args.labels):
        raise ValueError(f"There are {len(args.labels)} masks but {len(args.images)} images.")
    if args.points:
        for name, rows in read_marks(args.points).groupby("specimen", sort=False):
            yield str(name), rows.iloc[:, 2:].dropna().to_numpy()
    part = Part.parse(**options.axes_from(args))
    for image, mask in zip_longest(args.images, args.labels):
        yield str(mask or image), Source(image, (mask,) if mask else (), part)


def _find(model: "GraphModel", specimen: Any) -> tuple["Parts", str]:
    """The parts, and the unit of the file's pixel size."""
    from ..io.sources import Source

    if not isinstance(specimen, Source):
        return model.find(points=specimen), ""
    image, masks = specimen.read()
    first = image or masks[0]
    parts = model.find(
        image.data if image else None,
        labels=masks[0].data if masks else None,
        spacing=first.spacing,
        channel_axis=image.channel_axis if image else None,
    )
    return parts, first.unit
