"""Which pairs a batch has, and how they are matched."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, Container, LineEdit, RadioButtons, SpinBox
from psygnal import Signal

import napari_regionmatch as rm

from ..._kernels import CORES
from ...collection.batch_inputs import BatchEntry, Folders, pairs_in_folders, pairs_in_table
from ...collection.pairs import JobOptions
from ...io.images import FilePart
from ...layers.listing import SIDES
from ...settings import Settings
from ..common.controls import FileChoice, column, folded, tight

_PARTS = {
    "channel": ("all", "The channel to match, by number from 0 or by name. Several go with commas."),
    "axes": ("the file's", "The files' axes, where they do not name them: CYX, ZYX or TYX, say."),
    "spacing": ("the file's", "The pixel size in micrometres: 0.3, or 2,0.3,0.3 for a volume."),
    "level": ("0", "The level of a pyramid. 0 is the finest."),
}
_EXPORTS = {
    "report": "A report with pictures",
    "warped": "B warped onto A",
    "masks": "B's masks with A's ids",
    "rois": "ImageJ ROIs",
    "geojson": "QuPath objects",
}


class FolderChoice(FileChoice):
    """A folder that may be left out."""

    def __init__(self, label: str, tooltip: str) -> None:
        super().__init__(label, tooltip, "")
        self.mode = "d"
        self.choose_btn.text = "…"


class BatchForm(Container):
    """Folders or a sheet, a folder for the results, and options. `edited`: the pairs may have changed."""

    edited = Signal()

    def __init__(self) -> None:
        self.source = RadioButtons(
            choices=["Folders", "A sheet"],
            orientation="horizontal",
            label="Pairs from",
            tooltip="Folders: files of A and of B pair up by name.\nA sheet: one row for each pair.",
        )
        self.source.value = "Folders"
        about = "The folder of {}'s images. NAME_masks.tif or NAME_cp_masks.png there is the mask of NAME."
        self.images = [FolderChoice(f"Images {side}", about.format(side)) for side in SIDES]
        about = "The folder of {}'s masks, if they are not beside the images. Masks alone will do."
        self.masks = [FolderChoice(f"Masks {side}", about.format(side)) for side in SIDES]
        self.sheet = FileChoice(
            "Sheet",
            "A table with the columns image_a, image_b, labels_a and labels_b, or some of them.",
            "*.csv *.tsv *.txt *.xlsx",
        )
        self.out = FolderChoice(
            "Results", "Where the results go. Choose an earlier batch's to see its pairs."
        )
        self._folders = [self.images[0], self.masks[0], self.images[1], self.masks[1]]
        self.parts = {name: _typed(name.capitalize(), *about) for name, about in _PARTS.items()}
        self.object_size = _typed("Object size", "automatic", "For images alone: the objects' diameter in A.")
        self.settings = FileChoice("Settings", "A file from Save settings, in Match regions.", "*.yaml *.yml")
        self.weights = FileChoice("Weights", "A file of weights learned from corrections.", "*.json")
        self.exports = {
            name: CheckBox(text=text, tooltip="Write this too, in each pair's folder.")
            for name, text in _EXPORTS.items()
        }
        self.overwrite = CheckBox(
            text="Give up corrections", tooltip="Match a changed pair again even if you had corrected it."
        )
        self.workers = SpinBox(
            value=CORES, min=1, max=256, label="At a time", tooltip="Fewer pairs at a time need less memory."
        )
        self.scheduler = _typed("Cluster", "this machine", "A Dask scheduler, such as tcp://head-node:8786.")
        options = [
            *self.parts.values(),
            self.object_size,
            self.settings,
            self.weights,
            *self.exports.values(),
        ]
        advanced = column(*options, self.overwrite, self.workers, self.scheduler, labels=True)
        super().__init__(
            labels=False,
            widgets=[
                column(self.source, *self._folders, self.sheet, self.out, labels=True),
                folded("Advanced", "Parts of files, settings, further exports, and where to run.", advanced),
            ],
        )
        tight(self)
        for control in (self.source, *self._folders, self.sheet, self.out, *self.parts.values()):
            control.changed.connect(self._on_edit)
        self._on_edit()

    @property
    def is_filled(self) -> bool:
        """Whether enough has been chosen to list the pairs."""
        if self.source.value != "Folders":
            return self.sheet.path is not None
        return all(images.path or masks.path for images, masks in zip(self.images, self.masks))

    def listing(self) -> Callable[[], list[BatchEntry]]:
        """What lists the pairs. It reads folders, and so belongs in the background."""
        if not self.is_filled:
            raise ValueError("Choose a folder of images or masks for each of A and B, or a sheet.")
        typed = {name: part.value for name, part in self.parts.items() if part.value.strip()}
        if self.source.value != "Folders":
            assert self.sheet.path
            return partial(pairs_in_table, self.sheet.path, typed, typed)
        a, b = (
            Folders(images.path, [masks.path] if masks.path else [], part=FilePart.parse(**typed))
            for images, masks in zip(self.images, self.masks)
        )
        return partial(pairs_in_folders, a, b)

    def inputs(self) -> list[Path]:
        """The files that are read beside the pairs' own."""
        return list(filter(None, (self.sheet.path, self.settings.path, self.weights.path)))

    def job_options(self) -> JobOptions:
        """What `regionmatch batch` makes of the same choices."""
        model: Any = self.weights.path and rm.load_model(self.weights.path)
        exports = tuple(name for name, box in self.exports.items() if box.value)
        typed = self.object_size.value.strip()
        try:
            size = float(typed.replace(",", ".")) if typed else None
        except ValueError:
            raise ValueError(f"Object size must be a positive number, or empty, not {typed!r}.") from None
        job = JobOptions(Settings(), model, exports, None, self.overwrite.value, True, size)
        if (path := self.settings.path) is None:
            return job
        tracked = Settings.load(path, Settings(tracking=True)).tracking
        return replace(job, settings=Settings.load(path), track_frames=tracked)

    def _on_edit(self) -> None:
        for choice in (*self._folders, self.sheet):
            choice.visible = (choice is self.sheet) != (self.source.value == "Folders")
        self.edited.emit()


def _typed(label: str, default: str, tooltip: str) -> LineEdit:
    line = LineEdit(label=label, tooltip=tooltip)
    line.native.setPlaceholderText(default)
    return line
