"""Controls for the fields of `Settings`."""

from dataclasses import fields
from typing import Any, Literal

from magicgui.widgets import CheckBox, Container, FloatSpinBox, SpinBox, Widget

from ...settings import Settings, choices
from .controls import Choice, tight

_LABELS = {
    "segmenter": "Segmenter",
    "max_nodes": "Most regions (0: auto)",
    "aligned": "Already aligned",
    "mirror": "May be mirrored",
    "known_scale": "Pixel sizes are right",
    "mergers": "Allow splits and merges",
    "fusions": "Objects may fuse",
    "tracking": "Frames of one movie",
    "inside": "One lies inside the other",
    "rotation_invariant": "May be turned",
    "preset": "Scores",
    "xi": "Weight of colour",
    "hierarchy": "Levels inform each other",
    "shape": "Shape descriptor",
    "solver": "Solver",
}


class SettingsForm(Container):
    """Some fields of `Settings`. Those that `method` has no use for are hidden, and keep their defaults."""

    def __init__(self, *names: str, method: str = "layout") -> None:
        kinds, about = {field.name: field.type for field in fields(Settings)}, Settings.descriptions()
        super().__init__(widgets=[_control(name, choices(kinds[name]), about[name]) for name in names])
        tight(self, 2)
        self._names = names
        self.settings = Settings().updated({"method": method})
        for name in names:
            self[name].changed.connect(self._hide_inapplicable)

    @property
    def settings(self) -> Settings:
        values = {name: self[name].value for name in self._names}
        if values.get("max_nodes") == 0:
            values["max_nodes"] = None
        settings = Settings(self._method).updated(values)
        return settings.updated({name: getattr(Settings, name) for name in settings.inapplicable()})

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._method = settings.method
        for name in self._names:
            value = getattr(settings, name)
            self[name].value = 0 if value is None else value
        self._hide_inapplicable()

    def choose_method(self, method: Literal["layout", "appearance"]) -> None:
        """Show the controls that apply to this method."""
        self._method = method
        self._hide_inapplicable()

    def _hide_inapplicable(self) -> None:
        hidden = self.settings.inapplicable()
        for name in self._names:
            self[name].visible = name not in hidden


def _control(name: str, allowed: tuple[Any, ...], tooltip: str) -> Widget:
    options: dict[str, Any] = {"name": name, "label": _LABELS[name]}
    if bool in allowed:
        return CheckBox(tooltip=tooltip, **options)
    if float in allowed:
        return FloatSpinBox(max=1, step=0.1, tooltip=tooltip, **options)
    if int in allowed:
        return SpinBox(max=10**8, tooltip=tooltip.replace("None", "0"), **options)
    return Choice(tooltip, choices=list(allowed), **options)
