"""The files of one specimen, an image with its masks, and the tree that they give."""

from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

from ..problem import as_tree
from ..progress import report
from ..settings import Settings
from ..tree.footprints import is_stack_of_footprints
from ..tree.tree import Tree
from .formats import UNNAMED, ImageFile, open_image
from .formats.coarse_masks import with_finer_levels
from .images import FilePart, Pixels, named_axes, select
from .lists import read_list

_UNITS_BY_PREFERENCE = ("µm", "", "px")


@dataclass(frozen=True)
class FileSource:
    """An image file, mask files from the coarsest to the finest, or both.

    An image without masks may come with the maps and the rival masks that `build_tree` takes.
    With the `kind` "points", "shapes" or "footprints", `labels` is one file of such objects instead.
    """

    image: Path | None = None
    labels: tuple[Path, ...] = ()
    part: FilePart = field(default_factory=FilePart)
    boundaries: Path | None = field(default=None, repr=False)  # a batch names folders by the repr
    foreground: Path | None = field(default=None, repr=False)
    alternatives: tuple[Path, ...] = field(default=(), repr=False)
    kind: str = field(default="labels", repr=False)

    def __post_init__(self) -> None:
        if self.is_list and len(self.labels) > 1:
            raise ValueError(f"Give one file of {self.kind} for each side, not {len(self.labels)}.")
        if self.is_list and self.image and self.kind != "footprints":
            raise ValueError(
                f"{self.kind.capitalize()} are matched without an image of their own, "
                f"so leave out {self.image}."
            )
        if self.evidence and (self.labels or not self.image):
            raise ValueError("Boundaries, foreground and alternatives are for an image without masks.")

    @property
    def is_list(self) -> bool:
        """Whether the objects are centres, polygons or footprints."""
        return bool(self.labels) and self.kind != "labels"

    @property
    def evidence(self) -> list[tuple[str, Path]]:
        """Each map and rival mask, with its keyword of `build_tree`."""
        maps = [(name, path) for name in ("boundaries", "foreground") if (path := getattr(self, name))]
        return maps + [("alternatives", path) for path in self.alternatives]

    @property
    def paths(self) -> tuple[Path, ...]:
        return (*filter(None, [self.image]), *self.labels, *(path for _, path in self.evidence))

    @property
    def name(self) -> str:
        """The first file's name, with the time point and plane if they were chosen."""
        chosen = {"t": self.part.time, "z": self.part.plane}
        return " ".join([self.paths[0].name, *(f"{axis}={k}" for axis, k in chosen.items() if k is not None)])

    def read(self, *, lazy: bool = False) -> tuple[Pixels | None, list[Pixels]]:
        """The image and the masks. All carry the calibration of the first file that has one."""
        if not self.paths:
            raise ValueError("Give an image, masks, or both.")
        report(f"Reading {self.name}")
        files = [open_image(path, labels=True) for path in self.labels]
        image = None
        if self.image is None:
            finest = max(files, key=lambda file: file.lengths().get("X", 0))
            files = [with_finer_levels(file, finest) for file in files]
            masks = [select(file, self.part, labels=True, lazy=lazy) for file in files]
        else:
            picture, like = open_image(self.image), None
            files = [with_finer_levels(file, picture) for file in files]
            if files and UNNAMED in picture.axes and not self.part.axes:
                like = self._mask(files[0], None, lazy).shape
            image = select(picture, self.part, lazy=lazy, like=like)
            masks = [self._mask(file, image.shape, lazy) for file in files]

        every = [image, *masks] if image else masks
        for path, pixels in zip(self.paths, every):
            if pixels.shape != every[0].shape:
                raise ValueError(
                    f"{path} has the shape {pixels.shape}, but {self.paths[0]} has {every[0].shape}: "
                    "masks must lie on their image's pixels."
                )
        best = min(every, key=lambda pixels: _UNITS_BY_PREFERENCE.index(pixels.unit))
        every = [replace(one, spacing=best.spacing, unit=best.unit, origin=best.origin) for one in every]
        return (every[0], every[1:]) if image else (None, every)

    def exceeds(self, pixels: int) -> bool:
        """Whether there are more pixels than this, found without loading a large file."""
        if self.is_list:
            return False
        if not self.paths or prod(open_image(self.paths[0], labels=not self.image).levels[0].shape) <= pixels:
            return False
        image, masks = self.read(lazy=True)
        return prod((image or masks[0]).shape) > pixels

    def load(self, settings: Settings) -> tuple[Tree, dict[str, Any]]:
        """The tree, and where it comes from, for `Matching.metadata`."""
        if self.is_list:
            return self._load_list()
        image, masks = self.read()
        first = image or masks[0]
        if masks and not self.part.axes and is_stack_of_footprints(masks[0].data):
            raise ValueError(
                f"Each plane of {self.labels[0]} holds one object of its own, as a stack of footprints does. "
                "Give it with --footprints-a or --footprints-b or, if it is a volume, add --axes ZYX."
            )
        evidence: dict[str, Any] = {}
        for name, path in self.evidence:
            rival = name == "alternatives"
            data = self._mask(open_image(path, labels=rival), first.shape, False, labels=rival).data
            evidence[name] = [*evidence.get(name, []), data] if rival else data
        try:
            tree = as_tree(
                image.data if image else None,
                settings,
                labels=[mask.data for mask in masks] or None,
                spacing=first.spacing,
                channel_axis=first.channel_axis,
                **evidence,
            )
        except ValueError as error:
            raise ValueError(f"In {' and '.join(map(str, self.paths))}: {error}") from error
        return tree, self.about(first)

    def _load_list(self) -> tuple[Tree, dict[str, Any]]:
        report(f"Reading {self.name}")
        if self.image is None:
            listed = read_list(self.labels[0], self.kind, self.part)
            place = {"name": self.name, "unit": listed.unit, "channels": []}
            return listed.tree(), place | {"time": self.part.time, "plane": self.part.plane}
        part = replace(self.part, axes="") if "N" in self.part.axes else self.part
        image = select(open_image(self.image), part)
        own = FilePart(axes=self.part.axes * ("N" in self.part.axes), dims=image.shape)
        listed = read_list(self.labels[0], self.kind, own)
        tree = listed.tree(image=image.data, spacing=image.spacing, channel_axis=image.channel_axis)
        return tree, self.about(image)

    def about(self, first: Pixels) -> dict[str, Any]:
        """Where the pixels come from. `first` is the image that was read or, without one, the first mask."""
        return {
            "name": self.name,
            "unit": first.unit,
            "shrink": list(first.shrink),
            "channels": list(first.channels) if self.image else [],
            "origin": list(first.origin),
            "stack": first.stack,
            "time": self.part.time,
            "plane": self.part.plane,
        }

    def _mask(self, file: ImageFile, like: tuple[int, ...] | None, lazy: bool, labels: bool = True) -> Pixels:
        """The part of a mask or a map that goes with the image's. It may lack some of the image's axes."""
        axes = self.part.axes.replace("C", "").replace("S", "")
        part = replace(self.part, channel=(), level=0, axes=axes if len(axes) == len(file.axes) else "")
        axes = named_axes(file, part, labels, like)
        planes = [tuple(level.shape[axes.index(axis)] for axis in "YX") for level in file.levels]
        part = replace(
            part,
            time=part.time if "T" in axes else None,
            plane=part.plane if "Z" in axes else None,
            level=planes.index(like[-2:]) if like and like[-2:] in planes else 0,
        )
        return select(file, part, labels=labels, lazy=lazy, like=like)


def pair_metadata(about_a: dict[str, Any], about_b: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """`Matching.metadata` from each side's `about`, once their units are known to suit the settings."""
    if settings.known_scale and about_a["unit"] != about_b["unit"]:
        raise ValueError("known_scale is on, but only one side states its pixel size. Give --spacing.")
    return {f"{key}_{side}": v for side, about in zip("ab", (about_a, about_b)) for key, v in about.items()}
