"""Options that several commands share."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ..settings import Settings, choices

LISTS = {
    "points": "centres: CSV, Excel or Parquet",
    "shapes": "polygons: GeoJSON, ImageJ ROIs, or a table of vertices",
    "footprints": "footprints: NumPy, TIFF, MATLAB or CaImAn's HDF5",
}


def add_out(parser: argparse.ArgumentParser) -> None:
    """Add `--out DIR`."""
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder for the results")


def inputs_from(args: argparse.Namespace) -> list[Path]:
    """Every file and folder that the command line names for reading."""
    given = [value for name, value in vars(args).items() if name not in ("out", "picture")]
    words = [word for value in given for word in (value if isinstance(value, list) else [value])]
    pins = getattr(args, "pin", []) + getattr(args, "reject", [])
    return [word for word in words if isinstance(word, Path)] + list(map(Path, pins))


def add_as_typed(parser: argparse.ArgumentParser) -> None:
    """Add `--as-typed`, for commands that take lists of files."""
    text = "take the files in the order given, and pair lists by position, whatever their names"
    parser.add_argument("--as-typed", action="store_true", help=text)


def add_labels(parser: argparse.ArgumentParser, option: str, what: str, metavar: str = "FILE") -> None:
    """Add an option for one mask or several nested ones."""
    text = f"{what}; or several nested ones"
    parser.add_argument(option, nargs="+", action="extend", default=[], type=Path, metavar=metavar, help=text)


def add_lists(parser: argparse.ArgumentParser, sides: str = "", metavar: str = "FILE") -> None:
    """Add the options for centres, polygons and footprints: for each letter of `sides`, or for a series."""
    each = " For one side alone, use --ids-a or --ids-b, and so on." if sides else ""
    group = parser.add_argument_group("objects that come as a list", f"These take the place of masks.{each}")
    for side in sides or [""]:
        for kind, about in LISTS.items():
            option, text = (f"--{kind}-{side}", f"{side.upper()}'s {about}") if side else (f"--{kind}", about)
            group.add_argument(option, nargs=1 if side else "+", type=Path, metavar=metavar, help=text)
    _add_parts(group.add_argument, _LIST_OPTIONS, sides)


def objects_from(args: argparse.Namespace, side: str = "") -> tuple[str, list[Path]]:
    """The kind of one side's objects, which is a keyword of `build_tree`, and their files."""
    given = {kind: getattr(args, f"{kind}_{side}".rstrip("_")) for kind in ("labels", *LISTS)}
    kinds = [kind for kind in given if given[kind]] or ["labels"]
    if len(kinds) > 1:
        raise ValueError(
            f"Give one kind of objects for {side.upper() or 'a series'}, not {' and '.join(kinds)}."
        )
    return kinds[0], given[kinds[0]]


def has_lists(args: argparse.Namespace) -> bool:
    """Whether A or B is given as centres, polygons or footprints."""
    return any(objects_from(args, side)[0] in LISTS for side in "ab")


def add_sides(parser: argparse.ArgumentParser) -> None:
    """Add the images and objects of A and B, and `--out`."""
    parser.add_argument("a", nargs="?", type=Path, metavar="A", help="the first image")
    parser.add_argument("b", nargs="?", type=Path, metavar="B", help="the second image")
    add_out(parser)
    for side in "ab":
        add_labels(parser, f"--labels-{side}", f"{side.upper()}'s mask")
    add_lists(parser, "ab")


def sides_from(args: argparse.Namespace) -> list[tuple[Path | None, tuple[Path, ...], dict[str, str]]]:
    """The image, objects and `axes_from` of A and of B. A lone image goes to the side without objects."""
    masks = [objects_from(args, side)[1] for side in "ab"]
    if args.a and not args.b and all(masks):
        raise ValueError("Only one image was given. Give A and B, or leave both out to match masks alone.")
    images = (None, args.a) if masks[0] and not args.b else (args.a, args.b)
    return [(image, tuple(own), axes_from(args, side)) for side, image, own in zip("ab", images, masks)]


def add_known(parser: argparse.ArgumentParser) -> Any:
    """Add pins, rejections and regions of interest, and give their group."""
    known = parser.add_argument_group("what you already know")
    for name, verb in (("pin", "must"), ("reject", "must not")):
        text = f"ids that {verb} be linked, such as 3:17; or a table with label_a and label_b"
        known.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="A:B", help=text)
    for side in "ab":
        text = f"match only this part of {side.upper()}: GeoJSON, ImageJ ROIs, or a mask of any resolution"
        known.add_argument(f"--roi-{side}", type=Path, metavar="FILE", help=text)
    return known


def add_objects(parser: argparse.ArgumentParser, sides: str = "", metavar: str = "FILE") -> None:
    """Add `--object-size`, and the options for maps and rival masks for every letter of `sides`."""
    group = parser.add_argument_group("the objects of images without masks")
    text = "their typical diameter in the first image: in micrometres if that is calibrated, else in pixels"
    group.add_argument("--object-size", type=float, metavar="SIZE", help=text)
    for side in sides:
        add, name = partial(group.add_argument, type=Path, metavar=metavar), side.upper()
        add(f"--boundaries-{side}", help=f"a probability map of the outlines in {name}")
        add(f"--foreground-{side}", help=f"a probability map of the objects in {name}")
        text = f"rival masks of {name}, to choose among"
        add(f"--alternatives-{side}", nargs="+", action="extend", default=[], help=text)


def evidence_from(args: argparse.Namespace, side: str) -> tuple[Path | None, Path | None, tuple[Path, ...]]:
    """One side's boundaries, foreground and alternatives."""
    given = vars(args).get
    return given(f"boundaries_{side}"), given(f"foreground_{side}"), tuple(given(f"alternatives_{side}", ()))


def add_settings(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    """Add `--settings FILE` and an option for each field of `Settings`, or for `only` those."""
    group = parser.add_argument_group("settings")
    group.add_argument(
        "--settings", type=Path, metavar="FILE", help="a settings file; the options below override it"
    )
    about = Settings.descriptions()
    for field in fields(Settings):
        if only is not None and field.name not in only:
            continue
        allowed = choices(field.type)
        how: dict[str, Any]
        if bool in allowed:
            how = {"action": argparse.BooleanOptionalAction}
        elif int in allowed or float in allowed:
            how = {"type": float if float in allowed else int, "metavar": "N"}
        else:
            how = {"type": str.lower, "choices": [word for word in allowed if isinstance(word, str)] or None}
        default = {True: "on", False: "off"}[bool(field.default)] if bool in allowed else field.default
        default = "on for time points of one file, else off" if field.name == "tracking" else default
        text = f"{about.get(field.name, '')} Default: {default}.".replace("%", "%%")
        group.add_argument(f"--{field.name.replace('_', '-')}", default=None, help=text, **how)


def settings_from(args: argparse.Namespace, defaults: Settings | None = None) -> Settings:
    """The defaults, overridden by the settings file, and then by the options."""
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    base = Settings.load(args.settings, defaults) if args.settings else defaults or Settings()
    return base.updated({name: value for name, value in given.items() if value is not None})


_AXIS_OPTIONS = {
    "channel": ("C", "the channel, by number or name, or several with commas; default: all"),
    "time": ("T", "the time point"),
    "plane": ("Z", "one plane of a stack; default: the whole volume"),
    "level": ("L", "the pyramid level; default: 0, the finest"),
    "axes": ("AXES", "the file's axes where it does not name them, such as CYX, ZYX or TYX"),
    "spacing": ("SIZE", "the pixel size in micrometres, such as 0.3 or 2,0.3,0.3; default: the file's"),
}
_LIST_OPTIONS = {
    "ids": ("NAME", "the column or property that holds the ids; default: a usual name, or the row numbers"),
    "coordinates": ("X,Y[,Z]", "the columns of the centres, if they have unusual names"),
    "dims": ("HEIGHT,WIDTH", "the image's shape, for a sparse matrix of footprints"),
}


def add_axes(parser: argparse.ArgumentParser, sides: str = "") -> None:
    """Add the options that choose part of a file, and one more of each for every letter of `sides`."""
    each = f" For one side alone, use {' or '.join(f'--time-{side}' for side in sides)}, and so on."
    group = parser.add_argument_group("parts of a file", "Numbers count from 0." + (each if sides else ""))
    _add_parts(group.add_argument, _AXIS_OPTIONS, sides)


def _add_parts(add: Callable[..., object], options: dict[str, tuple[str, str]], sides: str) -> None:
    for name, (metavar, text) in options.items():
        add(f"--{name}", metavar=metavar, help=text)
        for side in sides:
            add(f"--{name}-{side}", metavar=metavar, help=argparse.SUPPRESS)


def axes_from(args: argparse.Namespace, side: str = "") -> dict[str, str]:
    """The keywords for `io.images.FilePart.parse`."""
    typed = vars(args).get
    given = {name: typed(f"{name}_{side}") or typed(name) for name in _AXIS_OPTIONS | _LIST_OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def add_workers(parser: argparse.ArgumentParser) -> None:
    """Add `--scheduler` and `--workers`, for `collection.workers.parallel_map`."""
    group = parser.add_argument_group("where the work runs")
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="a dask.distributed scheduler; default: this machine"
    )
    group.add_argument("--workers", type=int, metavar="N", help="jobs at a time on this machine")
