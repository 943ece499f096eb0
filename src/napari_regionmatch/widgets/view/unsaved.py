"""Saying so before corrections are lost."""

from functools import partial

from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QMainWindow, QMessageBox

from ...layers.wording import counted
from ..common.controls import ask_for_file
from ..common.panels import main_window
from .session import ReviewContext, Session

_BUTTONS = QMessageBox.StandardButton


class UnsavedGuard(QObject):
    """Asks before the window closes on unsaved corrections, and offers to save those of a closed result."""

    def __init__(self, window: QMainWindow, viewer: ViewerModel, session: Session) -> None:
        super().__init__(window)
        self._window, self._viewer, self._session = window, viewer, session
        window.installEventFilter(self)
        session.abandoned.connect(self._on_abandoned)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # A script's `viewer.close()` removes the layers first, and must not be held up.
        if event.type() != QEvent.Type.Close or not self._viewer.layers:
            return False
        if not (contexts := self._session.unsaved):
            return False
        answer = self._box("Save them before closing?", contexts, _BUTTONS.Cancel).exec()
        if answer == _BUTTONS.Discard or (answer == _BUTTONS.Save and self._save(contexts)):
            return False
        event.ignore()
        return True

    def _on_abandoned(self, contexts: list[ReviewContext]) -> None:
        """The layers are gone already, perhaps by a script's doing, so this box holds nothing up."""
        if main_window(self._viewer) is None or not self._window.isVisible():
            return
        box = self._box("The result was closed. Save it?", contexts, _BUTTONS.NoButton)
        box.setWindowModality(Qt.WindowModality.NonModal)
        box.finished.connect(partial(self._on_answer, contexts))
        box.show()

    def _on_answer(self, contexts: list[ReviewContext], answer: int) -> None:
        if answer == _BUTTONS.Save and not self._save(contexts):
            self._on_abandoned(contexts)

    def _box(
        self, question: str, contexts: list[ReviewContext], more: QMessageBox.StandardButton
    ) -> QMessageBox:
        count = counted(sum(context.unsaved for context in contexts), "unsaved correction")
        text, buttons = f"Your review has {count}. {question}", _BUTTONS.Save | _BUTTONS.Discard | more
        box = QMessageBox(QMessageBox.Icon.Warning, "Region Match", text, buttons, self._window)
        box.setDefaultButton(_BUTTONS.Save)
        box.finished.connect(box.deleteLater)
        return box

    def _save(self, contexts: list[ReviewContext]) -> bool:
        """Whether each result was saved to a file that the user named."""
        for context in (context for context in contexts if context.unsaved):
            try:
                name = "objects" if context.twin and context.on_masks else "result"
                if not (path := ask_for_file("Save the result", f"{name}.regionmatch")):
                    return False
                context.latest.save(path)
            except (OSError, ValueError) as error:
                QMessageBox.warning(self._window, "Region Match", str(error))
                return False
            context.saved = context.latest
            self._session.saved.emit()
        return True
