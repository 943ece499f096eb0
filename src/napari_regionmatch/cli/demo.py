"""Match a built-in sample: in napari or, without a display, to a table and a picture."""

import argparse
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from .results import announce
from .status import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write the sample's files and results here instead of opening napari; default: regionmatch-demo",
    )


def run(args: argparse.Namespace) -> int:
    if args.out is None:
        display = sys.platform in ("darwin", "win32") or any(map(os.getenv, ["DISPLAY", "WAYLAND_DISPLAY"]))
        if display and any(map(find_spec, ["PyQt6", "PySide6", "PyQt5"])):
            return subprocess.call([sys.executable, "-m", "napari_regionmatch.widgets"])
        say(f"There is no {'Qt binding' if display else 'display'} for napari, so the results go to files.")
        args.out = Path("regionmatch-demo")

    from ..collection.pairs import FilePair, JobOptions, match_pair, write_results
    from ..io.outputs import ResultFolder
    from ..io.sources import FileSource
    from ..io.tiffs import write_labels, write_tiff
    from ..samples import cell_pair

    sample, out = cell_pair(), ResultFolder(args.out)
    a, b = (FileSource(args.out / f"sample_{s}.tif", (args.out / f"sample_{s}_masks.tif",)) for s in "ab")
    out.check(JobOptions().files)
    with out.writing() as scratch:
        for side, source in zip("ab", (a, b)):
            image, mask = (scratch / path.name for path in source.paths)
            write_tiff(image, getattr(sample, f"image_{side}"), (1, 1))
            write_labels(mask, getattr(sample, f"labels_{side}"), (1, 1))
    matching = match_pair(FilePair(a, b), JobOptions())
    announce(matching, out, write_results(matching, out, JobOptions()))
    return 0
