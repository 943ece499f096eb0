"""Progress on standard error: one line that updates on a terminal, and a line now and then in a log."""

import shutil
import sys
from time import monotonic
from typing import TextIO

_ON_A_TERMINAL, _IN_A_LOG = 0.1, 5.0  # seconds between lines
_ERASE = "\r\x1b[K"


class StatusLine:
    """A progress listener. Leaving its block takes the line away."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._pause = _ON_A_TERMINAL if self._live else _IN_A_LOG
        self._started = self._shown = monotonic()

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *_: object) -> None:
        _erase()

    def __call__(self, stage: str, fraction: float | None) -> None:
        now = monotonic()
        if now - self._shown < self._pause:
            return
        self._shown = now
        line = f"[{now - self._started:.0f} s] {stage}" + ("" if fraction is None else f" {fraction:.0%}")
        sys.stderr.write(
            _ERASE + line[: shutil.get_terminal_size().columns - 1] if self._live else line + "\n"
        )
        sys.stderr.flush()


def say(text: str, stream: TextIO | None = None) -> None:
    """Print a line of results, clear of the progress line."""
    _erase()
    print(text, file=stream, flush=True)


def _erase() -> None:
    if sys.stderr.isatty():
        print(_ERASE, end="", file=sys.stderr, flush=True)
