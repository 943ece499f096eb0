"""Write tables, masks and other files from a saved result, with its corrections.

example:
  regionmatch export reviewed.regionmatch --out results --table-a monday.csv --export rois report
"""

import argparse
from pathlib import Path

from .options import add_out
from .results import add_results, announce, export_words, folder_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT", help="a .regionmatch file")
    add_out(parser)
    add_results(parser, matches=False)


def run(args: argparse.Namespace) -> None:
    from ..collection.pairs import JobOptions, write_results
    from ..matching.result import load

    job = JobOptions(exports=export_words(args), id_column=args.id_column)
    matching, out = load(args.result), folder_from(args)
    announce(matching, out, write_results(matching, out, job, args.table_a, args.table_b, saved=True))
