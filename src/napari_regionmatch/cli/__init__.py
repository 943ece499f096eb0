"""The `regionmatch` command. It never imports Qt.

Each command is a module with a docstring (its help), `add_arguments(parser)` and `run(args)`, which may
return an exit status. A module imports numpy and the rest inside `run`, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ..progress import watch
from .status import StatusLine, say
from .wildcards import expanded

COMMANDS = [
    "match",
    "tree",
    "series",
    "batch",
    "cluster",
    "slide",
    "learn_parts",
    "find_parts",
    "learn_weights",
    "export",
    "demo",
]


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("napari-regionmatch"))
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    """The parser of all commands. Each sets `run` to its own function."""
    parser = argparse.ArgumentParser(
        prog="regionmatch", description="Find which region of one image is which region of another."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f".{name}", __name__)
        about = module.__doc__ or ""
        command = commands.add_parser(
            name.replace("_", "-"),
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 when it did its work, 1 on a failure, and 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack the letters of a file's name
        sys.stdout.reconfigure(errors="backslashreplace")
    args = make_parser().parse_args(expanded(sys.argv[1:] if argv is None else argv))
    if argv is None:  # in a process of our own, where collecting garbage while importing and exiting is slow
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    try:
        with StatusLine() as status, watch(status), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(
                f"regionmatch: warning: {message}", sys.stderr
            )
            return args.run(args) or 0
    except (ValueError, TypeError, OSError, MemoryError) as error:
        print(f"regionmatch: error: {str(error) or 'There is not enough memory.'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("regionmatch: stopped.", file=sys.stderr)
        return 130
