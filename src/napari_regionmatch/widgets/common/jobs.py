"""Work in the background, with progress, Cancel, and errors as plain messages."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any, TypeVar

from magicgui.widgets import Container, Label, ProgressBar, PushButton
from numba.core import event as numba_event
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QSizePolicy

from ...progress import Cancelled, watch
from .controls import row

Result = TypeVar("Result")

COMPILING = "Compiling for first use. This happens only once after installing."
_POLL = 25  # milliseconds; a result seems to arrive at once


class Message(Label):
    """Wrapped text that is never read as HTML, since it may hold the names of layers and files."""

    def __init__(self, text: str = "") -> None:
        super().__init__(value=text, label="")
        self.native.setTextFormat(Qt.TextFormat.PlainText)
        self.native.setWordWrap(True)
        self.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)

    def say(self, text: str, *, warning: bool = False) -> None:
        """Show this text, or hide the message if there is none."""
        self.value = text
        self.native.setStyleSheet("color: #e8833a" if warning else "")
        self.visible = bool(text)

    def caution(self, sentences: list[str]) -> None:
        """Show each sentence as a warning on a line of its own."""
        self.say("\n".join(f"⚠ {sentence}." for sentence in sentences), warning=True)


class BackgroundJob(Container):
    """A progress bar, a Cancel button and a message, for one piece of background work at a time.

    An error in the work, in its `done` or inside `guard` becomes the message.
    """

    def __init__(self) -> None:
        self.bar = ProgressBar(max=100, tooltip="How far the current stage has come.")
        self.cancel_button = PushButton(text="Cancel", tooltip="Stop. Earlier results stay as they are.")
        self.stage, self.message = Message(), Message()
        self._controls = row(self.bar, self.cancel_button)
        super().__init__(widgets=[self.stage, self._controls, self.message], labels=False)
        self.margins = (0, 0, 0, 0)
        self._controls.visible = self.stage.visible = self.message.visible = False
        self._run: _Run | None = None
        # The window asks the thread, never the reverse: a closed window then simply stops asking.
        self._timer = QTimer(self.native)
        self._timer.setInterval(_POLL)
        self._timer.timeout.connect(self._poll)
        self.cancel_button.clicked.connect(self.cancel)

    @property
    def running(self) -> bool:
        return self._run is not None

    def start(
        self, work: Callable[[], Result], done: Callable[[Result], object], stage: str = "Working"
    ) -> None:
        """Call `work()` in a thread, then `done(result)` in this one. Any earlier work is cancelled."""
        self._stop()
        self.say("")
        self._run = _Run(work, done, stage)
        self.native.destroyed.connect(self._run.abandon)
        self._controls.visible = True
        self._timer.start()
        self._show_progress(self._run)

    def cancel(self) -> None:
        """Stop the work at its next progress report. Its result is never delivered."""
        if self.running:
            self._stop()
            self.say("Cancelled.")

    def say(self, text: str, *, warning: bool = False) -> None:
        """Show this text, or hide the message if there is none."""
        self.message.say(text, warning=warning)

    def forget(self, *_: object) -> None:
        """Take the message away, since what it spoke of has changed."""
        self.say("")

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Show an error in this block as a message instead of a traceback."""
        try:
            yield
        except (ValueError, TypeError, OSError) as error:
            self.say(str(error), warning=True)
        except MemoryError:
            self.say("There is not enough memory for this. Try a coarser level or a crop.", warning=True)
        except Exception as error:
            logging.getLogger(__name__).exception("Unexpected error")
            self.say(f"Unexpected {type(error).__name__}: {error}", warning=True)

    def _stop(self) -> None:
        if self._run is not None:
            self._run.abandon()
            self.native.destroyed.disconnect(self._run.abandon)
        self._run = None
        self._timer.stop()
        self._controls.visible = self.stage.visible = False

    def _poll(self) -> None:
        if (run := self._run) is None:
            return
        if not run.outcome.done():
            self._show_progress(run)
            return
        self._stop()
        with self.guard():
            run.done(run.outcome.result())

    def _show_progress(self, run: "_Run") -> None:
        stage, fraction = run.progress
        self.bar.native.setRange(0, 0 if fraction is None else 100)
        self.bar.native.setValue(round(100 * (fraction or 0)))
        text = COMPILING if run.compiling else f"{stage}…"
        if text != self.stage.value or not self.stage.visible:
            self.stage.say(text)


class _Run(numba_event.Listener):
    """One call in a thread of its own, and what it last reported."""

    def __init__(self, work: Callable[[], Any], done: Callable[[Any], object], stage: str) -> None:
        self.done = done
        self.progress: tuple[str, float | None] = (stage, None)
        self.compiling = 0
        self.outcome: Future[Any] = Future()
        self._abandoned = Event()
        Thread(target=self._call, args=(work,), name="regionmatch", daemon=True).start()

    def abandon(self, *_: object) -> None:
        self._abandoned.set()

    def on_start(self, event: numba_event.Event) -> None:
        self.compiling += 1

    def on_end(self, event: numba_event.Event) -> None:
        self.compiling = max(self.compiling - 1, 0)

    def _call(self, work: Callable[[], Any]) -> None:
        try:
            with watch(self._listen), numba_event.install_listener("numba:compile", self):
                self.outcome.set_result(work())
        except Exception as error:
            self.outcome.set_exception(error)

    def _listen(self, stage: str, fraction: float | None) -> None:
        if self._abandoned.is_set():
            raise Cancelled
        self.progress = (stage, fraction)
