"""Match the regions of two images, two sets of masks, or both.

examples:
  regionmatch match --labels-a monday_masks.tif --labels-b friday_masks.tif --out results
  regionmatch match he.tif ki67.tif --out results --export warped report
  regionmatch match movie.tif movie.tif --time-a 0 --time-b 8 --channel DAPI --out results
"""

import argparse
import re
from pathlib import Path

from . import options, slide
from .results import add_results, announce, folder_from, job_from
from .status import say

SLIDE_PIXELS = 2**28


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sides(parser)
    known = parser.add_argument_group("what you already know")
    for name, verb in (("pin", "must"), ("reject", "must not")):
        known.add_argument(
            f"--{name}",
            nargs="+",
            action="extend",
            default=[],
            metavar="A:B",
            help=f"ids that {verb} be linked, such as 3:17; or a table with label_a and label_b",
        )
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
    from ..collection.pairs import FilePair, match_pair, pair_objects, write_results
    from ..io.images import FilePart
    from ..io.sources import FileSource

    a, b = (
        FileSource(image, labels, FilePart.parse(**part), *options.evidence_from(args, side))
        for side, (image, labels, part) in zip("ab", options.sides_from(args))
    )
    if not (args.pin or args.reject or args.landmarks) and (
        a.exceeds(SLIDE_PIXELS) or b.exceeds(SLIDE_PIXELS)
    ):
        if args.object_size is not None or a.evidence or b.evidence:
            raise ValueError("Whole slides take no object size, maps or alternatives. Try a coarser --level.")
        say("These are whole slides: matching tile by tile.")
        slide.run(args)
        return
    job, out = job_from(args), folder_from(args)
    pair = FilePair(a, b, args.table_a, args.table_b, _pairs(args.pin), _pairs(args.reject), args.landmarks)
    out.check([*job.files, *job.object_files(pair)], pair.corrections)
    matching = match_pair(pair, job)
    objects = pair_objects(matching, pair, job)
    skipped = write_results(matching, out, job, args.table_a, args.table_b, objects=objects)
    announce(matching, out, skipped, objects)


def _pairs(words: list[str]) -> tuple[tuple[int, ...], ...]:
    """Rows of `label_a, label_b, level` from words such as 3:17 or 3:17:0, and from tables."""
    from ..io.tables import read_table, whole_numbers

    rows = []
    for word in words:
        if re.fullmatch(r"\d{1,18}([:,=]\d{1,18}){1,2}", word):
            rows.append(tuple(map(int, re.split("[:,=]", word))))
        elif Path(word).is_file():
            table = read_table(word, ["label_a", "label_b", "level"])
            if not {"label_a", "label_b"} <= set(table):
                raise ValueError(f"{word} needs the columns label_a and label_b.")
            table = table[(table["label_a"] != "") & (table["label_b"] != "")]
            if table.empty:
                raise ValueError(f"No row of {word} has both a label_a and a label_b.")
            columns = [
                whole_numbers(table, name) for name in ("label_a", "label_b", "level") if name in table
            ]
            rows += zip(*(column.tolist() for column in columns))
        else:
            raise ValueError(f"{word!r} is neither a pair of ids, such as 3:17, nor a file.")
    return tuple((*row, -1)[:3] for row in rows)
