"""What the commands that write a match's results share."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..settings import Settings
from .options import evidence_from, inputs_from, objects_from, settings_from, sides_from
from .status import say

if TYPE_CHECKING:
    from ..collection.pairs import FilePair, JobOptions
    from ..collection.series.series import Series
    from ..io.exports import Objects
    from ..io.outputs import ResultFolder
    from ..io.sources import FileSource
    from ..matching.result import Matching

ID_COLUMN_HELP = "those tables' column of ids; default: label or id"
_NAMED = 5  # files in one message


def add_results(parser: argparse.ArgumentParser, *, matches: bool = True, table: str = "FILE") -> None:
    """Add the options for exports and own tables and, for a command that `matches`, for the model."""
    group = parser.add_argument_group("results")
    group.add_argument(
        "--export",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="more files: report, comparison, masks, warped, centres, affine, landmarks, rois, geojson, "
        "geff, excel, lineage, morphographx, or all",
    )
    for side in "ab":
        text = f"your own measurements of {side.upper()}'s objects, to join on by id"
        group.add_argument(f"--table-{side}", type=Path, metavar=table, help=text)
    group.add_argument("--id-column", metavar="NAME", help=ID_COLUMN_HELP)
    group.add_argument("--overwrite", action="store_true", help="replace a result that has corrections")
    if matches:
        add_model(parser)


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add `--model FILE`."""
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="weights that were learned from corrections"
    )


def job_from(args: argparse.Namespace) -> "JobOptions":
    """How the command line says to match, and what to write."""
    import napari_regionmatch as rm

    from ..collection.pairs import JobOptions

    model = rm.load_model(args.model) if args.model else None
    if isinstance(model, rm.GraphModel):
        raise ValueError(f"{args.model} is a model of parts, not weights that were learned from corrections.")
    return JobOptions(
        settings_from(args),
        model,
        export_words(args),
        getattr(args, "id_column", None),
        getattr(args, "overwrite", False),
        settings_from(args, Settings(tracking=True)).tracking,
        getattr(args, "object_size", None),
    )


def export_words(args: argparse.Namespace) -> tuple[str, ...]:
    """The names after `--export`, which commas may separate too."""
    return tuple(word for typed in getattr(args, "export", []) for word in typed.split(",") if word)


def folder_from(args: argparse.Namespace, more_inputs: Iterable[Path] = ()) -> "ResultFolder":
    """The folder of `--out`, which knows every file that the command reads."""
    from ..io.outputs import ResultFolder

    inputs = [*inputs_from(args), *more_inputs]
    return ResultFolder(args.out, inputs, overwrite=getattr(args, "overwrite", False))


def sources_from(args: argparse.Namespace) -> list["FileSource"]:
    """The files of A and of B."""
    from ..io.images import FilePart
    from ..io.sources import FileSource

    return [
        FileSource(
            image, files, FilePart.parse(**part), *evidence_from(args, side), objects_from(args, side)[0]
        )
        for side, (image, files, part) in zip("ab", sides_from(args))
    ]


def pair_from(args: argparse.Namespace) -> "FilePair":
    """The files of both sides, and what the user knows of them."""
    from ..collection.pairs import FilePair

    (a, b), given = sources_from(args), vars(args)
    pair = FilePair(a, b, args.table_a, args.table_b, landmarks=given.get("landmarks"))
    return replace(pair, roi_a=args.roi_a, roi_b=args.roi_b).with_pins(args.pin, args.reject)


def run_pair(args: argparse.Namespace) -> None:
    """Match A with B in one piece, and write the results."""
    from ..collection.pairs import match_pair, pair_objects, write_results

    job, out, pair = job_from(args), folder_from(args), pair_from(args)
    out.check([*job.files, *job.object_files(pair)], pair.corrections)
    matching = match_pair(pair, job)
    objects = pair_objects(matching, pair, job)
    skipped = write_results(matching, out, job, args.table_a, args.table_b, objects=objects)
    announce(matching, out, skipped, objects)


def announce(
    matching: "Matching", out: "ResultFolder", skipped: dict[str, str], objects: "Objects | None" = None
) -> None:
    """Print the summary line, and what in the folder is not as the user may expect."""
    from ..collection.objects import NO_OBJECTS
    from ..io.exports import EXPORTS, OBJECT_TABLE
    from ..io.report import headline

    if objects and objects.shown:
        matching = objects.matching
    say(f"{headline(matching)} Results are in {out.path}")
    if objects:
        where = (
            f"These are the objects, as in {OBJECT_TABLE}. {EXPORTS['table'].file} has the nested regions."
        )
        say(where if objects.shown else NO_OBJECTS)
    for caution in matching.cautions():
        say(f"Warning: {caution}.")
    for name, why in skipped.items():
        say(f"No {EXPORTS[name].file}. {why}")
    announce_earlier(out)


def announce_series(series: "Series", out: "ResultFolder", problems: list[str]) -> None:
    """`announce` for a series."""
    cautions = [f"Warning: {caution}." for caution in series.cautions()]
    say("\n".join([f"{series.summary(cautions=False)}. Results are in {out.path}", *cautions, *problems]))
    announce_earlier(out)


def announce_earlier(out: "ResultFolder") -> None:
    """Name the earlier files that the run removed, or left."""
    for what, names in (("Removed, as outdated", out.removed), ("Left from an earlier run", out.left)):
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        if names:
            say(f"{what}: {', '.join(names[:_NAMED])}{more}")
