"""Give each object one identity across a series of days, rounds or sections.

Masks come as files in order, as one folder, or as one stack. Images and tables come in the same way.
Centres, polygons and footprints take the place of masks. Images without any are cut into objects first.
The time points of one stack are tracked as a movie. For a movie in separate files, add --tracking.

examples:
  regionmatch series day1_masks.tif day2_masks.tif day3_masks.tif --out results
  regionmatch series rounds --images rounds --export aligned --out results
  regionmatch series movie_masks.tif --images movie.tif --export ctc --out results
  regionmatch series --footprints day1.hdf5 day2.hdf5 day3.hdf5 --out results
  regionmatch series --images day1.tif day2.tif day3.tif --out results
"""

import argparse
from pathlib import Path
from typing import Any

from . import options
from .results import ID_COLUMN_HELP, add_model, announce_series, job_from
from .status import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="*", type=Path, metavar="MASK")
    options.add_out(parser)
    parser.add_argument(
        "--images",
        nargs="+",
        default=[],
        type=Path,
        metavar="FILE",
        help="the masks' images, or images alone",
    )
    parser.add_argument(
        "--tables",
        nargs="+",
        default=[],
        type=Path,
        metavar="FILE",
        help="your own measurements of each image",
    )
    parser.add_argument("--id-column", metavar="NAME", help=ID_COLUMN_HELP)
    options.add_as_typed(parser)
    parser.add_argument(
        "--gap",
        type=int,
        default=1,
        metavar="N",
        help="for how many images an object may be missing; default: 1",
    )
    parser.add_argument(
        "--export",
        choices=["aligned", "ctc"],
        action="append",
        default=[],
        dest="extra",
        help="also write everything warped onto the first image, or the Cell Tracking Challenge's files",
    )
    options.add_lists(parser)
    options.add_objects(parser)
    add_model(parser)
    options.add_workers(parser)
    options.add_axes(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from dataclasses import replace

    from ..collection.series.files import series_files, series_inputs, write_series
    from ..collection.series.series import match_series
    from ..collection.series.stored_trees import PixelStore
    from ..collection.workers import parallel_map
    from ..io.images import FilePart
    from ..io.outputs import ResultFolder
    from ..io.sources import FileSource

    part, job = FilePart.parse(**options.axes_from(args)), job_from(args)
    kind, objects = options.objects_from(args)
    sources, tables = series_inputs(
        objects, args.images, args.tables, part, as_typed=args.as_typed, kind=kind
    )
    typed, files = objects or args.images, [(source.labels or source.paths)[0] for source in sources]
    if set(files) == set(typed) and len(typed) > 1 and files != typed:
        say(f"In the order of their names: {', '.join(map(str, files))}. To keep yours, add --as-typed.")
    read = [*(path for source in sources for path in source.paths), *tables, args.model, args.settings]
    out = ResultFolder(args.out, filter(None, read))
    aligned, ctc, store = "aligned" in args.extra, "ctc" in args.extra, PixelStore()
    out.check(series_files(len(sources), aligned, ctc))

    def load(source: FileSource) -> tuple[Any, dict[str, Any]]:
        tree, about = source.load(job.settings)
        return store.keep(tree), about

    loaded = parallel_map(load, sources, stage="Reading", workers=args.workers)
    series = match_series(
        [tree for tree, _ in loaded],
        names=[about["name"] for _, about in loaded],
        gap=args.gap,
        object_size=job.object_size,
        model=job.model,
        settings=job.settings_for(*sources),
        scheduler=args.scheduler,
        workers=args.workers,
    )
    units = {about["unit"] for _, about in loaded}
    if len(units) > 1:
        say("Only some files state their pixel size, so measurements mix pixels and micrometres.")
    channels = [about["channels"] for _, about in loaded]
    series = replace(series, unit=units.pop() if len(units) == 1 else "", channels=channels)
    problems = write_series(series, out, tables=tables, id_column=args.id_column, aligned=aligned, ctc=ctc)
    announce_series(series, out, problems)
