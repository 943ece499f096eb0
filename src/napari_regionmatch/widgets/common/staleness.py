"""Noticing that an input changed after it was read."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from napari.layers import Layer
from psygnal import Signal


class EditWatcher:
    """Watches layers for as long as it is kept, without keeping them. `edited` names the first to change."""

    changed = Signal()

    def __init__(self, layers: Iterable[Layer] = ()) -> None:
        self.edited, self.ids = "", set()
        _watching.add(self)
        for layer in layers:
            self.ids.add(layer.unique_id)
            for name in layer.events.emitters.keys() & {"data", "paint", "scale"}:
                layer.events[name].connect(_on_edit)  # one function for all, so that reruns add no callbacks


_watching: WeakSet[EditWatcher] = WeakSet()


def _on_edit(event: Any) -> None:
    for inputs in list(_watching):
        if event.source.unique_id in inputs.ids and not inputs.edited:
            inputs.edited = event.source.name
            inputs.changed.emit()
