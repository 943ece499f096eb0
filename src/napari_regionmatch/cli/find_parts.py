"""Find the parts of a learned model in images, in masks, or among points.

It writes parts.csv, and NAME_parts.tif for each file whose parts are regions.

examples:
  regionmatch find-parts larva.parts plate/*.tif --out found
  regionmatch find-parts larva.parts --labels masks/*.tif --out found
  regionmatch find-parts larva.parts --points spots.csv --out found
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import options
from .results import announce_earlier, folder_from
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
    options.add_as_typed(parser)
    options.add_out(parser)
    options.add_axes(parser)


def run(args: argparse.Namespace) -> int:
    import sys

    import pandas as pd

    from ..io.tables import write_table
    from ..io.tiffs import write_labels
    from ..models import load_graph_model

    args.images, args.labels = (_without_own_results(paths, args.out) for paths in (args.images, args.labels))
    model, specimens, out = load_graph_model(args.model), list(_specimens(args)), folder_from(args)
    files, tables = _file_names([name for name, _ in specimens]), []
    out.check(["parts.csv"])
    with out.writing(["*_parts.tif", "*_parts_*.tif"]) as scratch:
        for (name, inputs), file in zip(specimens, files):
            try:
                parts, unit = _find(model, inputs)
            except (ValueError, TypeError, OSError) as error:
                say(f"regionmatch: error: {name}: {error}", sys.stderr)
                continue
            table = parts.table()
            table.insert(0, "specimen" if args.points or args.labels else "image", name)
            tables.append(table)
            if parts.tree is not None:
                if len(tables) == 1:  # only now is it known that the parts are regions
                    out.check(files)
                write_labels(scratch / file, parts.labels(), parts.tree.spacing, unit)
        if not tables:
            raise ValueError("No specimen could be searched, so nothing was written.")
        write_table(scratch / "parts.csv", table := pd.concat(tables))
    found = table["row"].notna().sum()
    say(f"Found {found} of {len(table)} parts in {len(tables)} specimens. See {args.out / 'parts.csv'}")
    announce_earlier(out)
    return int(len(tables) < len(specimens))


def _file_names(specimens: list[str]) -> list[str]:
    """NAME_parts.tif, with a number for a name that came before, in any letter case."""
    seen, files = Counter[str](), []
    for stem in (Path(name).stem for name in specimens):
        seen[stem.casefold()] += 1
        count = seen[stem.casefold()]
        files.append(f"{stem}_parts{f'_{count}' * (count > 1)}.tif")
    return files


def _without_own_results(paths: list[Path], out: Path) -> list[Path]:
    """On a second run, a wildcard also takes in what the first wrote for the other files."""
    from ..io.outputs import ResultFolder

    files = ResultFolder(out).record().keys() & _file_names(list(map(str, paths))) if out.is_dir() else ()
    results = {(out / file).resolve() for file in files}
    return [path for path in paths if path.resolve() not in results]


def _specimens(args: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    """Each specimen's name, and its points or its files."""
    from itertools import zip_longest

    from ..collection.ordering import partners
    from ..io.images import FilePart
    from ..io.marks import read_marks
    from ..io.sources import FileSource

    if bool(args.points) == bool(args.images or args.labels):
        raise ValueError("Give images or --labels, or else --points.")
    if args.images and args.labels and len(args.images) != len(args.labels):
        raise ValueError(f"There are {len(args.labels)} masks but {len(args.images)} images.")
    if args.points:
        for name, rows in read_marks(args.points).groupby("specimen", sort=False):
            yield str(name), rows.iloc[:, 2:].dropna().to_numpy()
    part = FilePart.parse(**options.axes_from(args))
    images = args.images if args.as_typed or not args.labels else partners(args.labels, args.images)
    for image, mask in zip_longest(images, args.labels):
        yield str(mask or image), FileSource(image, (mask,) if mask else (), part)


def _find(model: "GraphModel", specimen: Any) -> tuple["Parts", str]:
    """The parts, and the unit of the file's pixel size."""
    from ..io.sources import FileSource

    if not isinstance(specimen, FileSource):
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
