"""Match many pairs, from a table or from two folders. Run it again to resume.

A table has one row for each pair, with the columns image_a, image_b, labels_a and labels_b, or some of them.
Columns such as points_a, shapes_a and footprints_a take the place of labels_a.
In folders, files pair up by name, and NAME_cp_masks.png or NAME_masks.tif is the mask of NAME.tif.

examples:
  regionmatch batch monday friday --out results
  regionmatch batch --labels-a masks/monday --labels-b masks/friday --out results
  regionmatch batch pairs.csv --settings settings.yaml --scheduler tcp://head-node:8786 --out results
"""

import argparse
from pathlib import Path

from . import options
from .results import add_results, announce_earlier, folder_from, job_from
from .status import say

_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", nargs="?", type=Path, metavar="A", help="a table of pairs, or A's folder")
    parser.add_argument("b", nargs="?", type=Path, metavar="B", help="B's folder")
    options.add_out(parser)
    for side in "ab":
        options.add_labels(parser, f"--labels-{side}", f"the folder of {side.upper()}'s masks", "DIR")
    options.add_lists(parser, "ab", "DIR")
    options.add_objects(parser, "ab", "DIR")
    add_results(parser, table="DIR")
    options.add_workers(parser)
    options.add_axes(parser, "ab")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    from ..collection.batch import run_batch
    from ..collection.batch_inputs import Folders, pairs_in_folders, pairs_in_table
    from ..io.images import FilePart

    part_a, part_b = (options.axes_from(args, side) for side in "ab")
    evidence_a, evidence_b = (options.evidence_from(args, side) for side in "ab")
    (kind_a, objects_a), (kind_b, objects_b) = (options.objects_from(args, side) for side in "ab")
    if args.a and not args.b and not args.a.is_dir():
        if objects_a or objects_b or args.table_a or args.table_b or any(evidence_a + evidence_b):
            raise ValueError(
                "With a table of pairs, masks, maps and own tables go in its columns, not in options."
            )
        entries = pairs_in_table(args.a, part_a, part_b)
    elif (args.a or objects_a) and (args.b or objects_b or (args.a and objects_a)):
        images = (None, args.a) if objects_a and not (args.b or objects_b) else (args.a, args.b)
        entries = pairs_in_folders(
            Folders(images[0], objects_a, args.table_a, FilePart.parse(**part_a), *evidence_a, kind_a),
            Folders(images[1], objects_b, args.table_b, FilePart.parse(**part_b), *evidence_b, kind_b),
        )
    else:
        raise ValueError("Give a table of pairs, or a folder for each of A and B.")
    out = folder_from(args, [path for entry in entries if entry.pair for path in entry.pair.paths])
    summary = run_batch(entries, out, job_from(args), scheduler=args.scheduler, workers=args.workers)

    counts = summary["status"].value_counts()
    for status in ("unreliable", "failed"):
        for row in summary[summary["status"] == status].head(_LISTED).itertuples():
            say(f"{status}: {row.pair}: {row.message}")
    warned = [
        row for row in summary.reindex(columns=["pair", "warning"]).dropna().itertuples() if row.warning
    ]
    for row in warned[:_LISTED]:
        say(f"warning: {row.pair}: {row.warning}")
    resumed = int(summary["resumed"].sum()) if "resumed" in summary else 0
    say(
        f"{len(summary)} pairs: "
        + ", ".join(f"{counts.get(status, 0)} {status}" for status in ("matched", "unreliable", "failed"))
        + (f", {len(warned)} with a warning" if warned else "")
        + (f" ({resumed} kept from an earlier run)" if resumed else "")
        + f". See {args.out / 'summary.csv'}"
    )
    announce_earlier(out)
    return int("failed" in counts)
