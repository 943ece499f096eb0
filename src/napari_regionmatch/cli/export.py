"""Write tables, masks and other files from a saved result, with its corrections.

examples:
  regionmatch export reviewed.regionmatch --out results --table-a monday.csv --export rois report
  regionmatch export series.regionmatch --out results --export ctc aligned
"""

import argparse
from pathlib import Path

from .options import add_out
from .results import add_results, announce, announce_series, export_words, folder_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT", help="a .regionmatch file")
    add_out(parser)
    add_results(parser, matches=False)


def run(args: argparse.Namespace) -> None:
    from ..collection.pairs import JobOptions, write_results
    from ..io.signatures import archive_kind
    from ..matching.result import load
    from ..matching.storage import full_name

    if archive_kind(full_name(args.result, reading=True)) == "series":
        _export_series(args)
        return
    job = JobOptions(exports=export_words(args), id_column=args.id_column)
    matching, out = load(args.result), folder_from(args)
    announce(matching, out, write_results(matching, out, job, args.table_a, args.table_b, saved=True))


def _export_series(args: argparse.Namespace) -> None:
    from ..collection.series.files import write_series
    from ..collection.series.series import load_series

    words = set(export_words(args))
    if words - {"aligned", "ctc", "all"} or args.table_a or args.table_b:
        raise ValueError("A series exports aligned, ctc or all, and takes no --table-a or --table-b.")
    series, out = load_series(args.result), folder_from(args)
    problems = write_series(series, out, aligned=bool(words - {"ctc"}), ctc=bool(words - {"aligned"}))
    announce_series(series, out, problems)
