"""Match two whole slides, or their masks, tile by tile.

They need not fit in memory. Drop result.regionmatch on napari to review the matches.

examples:
  regionmatch slide --labels-a round1_cells.zarr --labels-b round2_cells.zarr --out results
  regionmatch slide he.svs ki67.svs --roi-a tumour.geojson --out results
  regionmatch slide he.ome.zarr ki67.ome.zarr --out results --scheduler tcp://head:8786
"""

import argparse
from typing import Any

from . import options
from .results import add_results, announce, export_words, folder_from, job_from, pair_from, run_pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sides(parser)
    parser.add_argument(
        "--tile", type=int, metavar="PIXELS", help="a tile's side; default: 2048, or 256 in 3D"
    )
    options.add_known(parser)
    add_results(parser)
    options.add_workers(parser)
    options.add_axes(parser, "ab")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    import napari_regionmatch as rm

    from ..collection.pairs import write_results

    args.export = [*export_words(args), "affine", "landmarks"]
    if options.has_lists(args):  # which need no tiles
        run_pair(args)
        return
    job, out = job_from(args), folder_from(args)
    pair = pair_from(args)
    out.check(job.files, pair.corrections)
    slide_a, slide_b = [
        rm.Slide(image, labels=masks, channel_axis=None, **part)
        for image, masks, part in options.sides_from(args)
    ]
    where = {name: getattr(args, name, None) for name in ("tile", "scheduler", "workers")}
    known: dict[str, Any] = {"roi_a": pair.roi_a, "roi_b": pair.roi_b}
    for name in ("pinned", "rejected"):
        known[name] = [(int(a), int(b), level) for a, b, level in getattr(pair, name)]
    found = rm.match_slides(slide_a, slide_b, model=job.model, settings=job.settings, **known, **where)
    announce(found, out, write_results(found, out, job, args.table_a, args.table_b))
