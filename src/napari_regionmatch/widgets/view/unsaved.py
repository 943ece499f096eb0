"""Saying so before corrections are lost."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QMainWindow, QMessageBox

from ...layers.wording import counted
from ..common.controls import ask_for_file
from ..common.panels import main_window
from .session import ReviewContext, Session

_BUTTONS = QMessageBox.StandardButton


class CloseGuard(QObject):
    """Asks before the window closes on unsaved corrections. `save` says whether it has saved them."""

    def __init__(
        self, window: QMainWindow, viewer: ViewerModel, count: Callable[[], int], save: Callable[[], bool]
    ) -> None:
        super().__init__(window)
        self._window, self._viewer, self._count, self._save_all = window, viewer, count, save
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # A script's `viewer.close()` removes the layers first, and must not be held up.
        if event.type() != QEvent.Type.Close or not self._viewer.layers or not (count := self._count()):
            return False
        answer = self._box("Save them before closing?", count, _BUTTONS.Cancel).exec()
        if answer == _BUTTONS.Discard or (answer == _BUTTONS.Save and self._save_all()):
            return False
        event.ignore()
        return True

    def write(self, save: Callable[[Path], object], name: str) -> bool:
        """Whether `save` wrote a file that the user named."""
        try:
            if path := ask_for_file("Save the result", f"{name}.regionmatch"):
                save(path)
            return bool(path)
        except (OSError, ValueError) as error:
            QMessageBox.warning(self._window, "Region Match", str(error))
            return False

    def _box(self, question: str, count: int, more: QMessageBox.StandardButton) -> QMessageBox:
        text = f"Your review has {counted(count, 'unsaved correction')}. {question}"
        buttons = _BUTTONS.Save | _BUTTONS.Discard | more
        box = QMessageBox(QMessageBox.Icon.Warning, "Region Match", text, buttons, self._window)
        box.setDefaultButton(_BUTTONS.Save)
        box.finished.connect(box.deleteLater)
        return box


class UnsavedGuard(CloseGuard):
    """That of a pair, which also offers to save the corrections of a closed result."""

    def __init__(self, window: QMainWindow, viewer: ViewerModel, session: Session) -> None:
        super().__init__(window, viewer, lambda: _total(session.unsaved), lambda: self._save(session.unsaved))
        self._session = session
        session.abandoned.connect(self._on_abandoned)

    def _on_abandoned(self, contexts: list[ReviewContext]) -> None:
        """The layers are gone already, perhaps by a script's doing, so this box holds nothing up."""
        if main_window(self._viewer) is None or not self._window.isVisible():
            return
        box = self._box("The result was closed. Save it?", _total(contexts), _BUTTONS.NoButton)
        box.setWindowModality(Qt.WindowModality.NonModal)
        box.finished.connect(partial(self._on_answer, contexts))
        box.show()

    def _on_answer(self, contexts: list[ReviewContext], answer: int) -> None:
        if answer == _BUTTONS.Save and not self._save(contexts):
            self._on_abandoned(contexts)

    def _save(self, contexts: list[ReviewContext]) -> bool:
        """Whether each result was saved to a file that the user named."""
        for context in (context for context in contexts if context.unsaved):
            if not self.write(
                context.latest.save, "objects" if context.twin and context.on_masks else "result"
            ):
                return False
            context.saved = context.latest
            self._session.saved.emit()
        return True


def _total(contexts: list[ReviewContext]) -> int:
    return sum(context.unsaved for context in contexts)
