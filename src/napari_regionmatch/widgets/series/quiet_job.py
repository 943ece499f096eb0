"""Background work that is too brief and too frequent for a progress bar."""

from collections.abc import Callable

from ..common.jobs import BackgroundJob


class QuietJob(BackgroundJob):
    """It is never shown. Only its errors are passed on."""

    def __init__(self, on_error: Callable[[str], object]) -> None:
        super().__init__()
        self._on_error = on_error

    def say(self, text: str, *, warning: bool = False) -> None:
        if warning:
            self._on_error(text)
