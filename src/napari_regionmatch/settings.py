"""The one set of options that scripts, widgets and batches share."""

import inspect
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from math import isfinite
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from ._files import FilePath, existing, write_text


@dataclass(frozen=True)
class Settings:
    """Options for building and matching trees. The defaults need no tuning.

    Attributes
    ----------
    method
        "layout" for one specimen seen twice, "appearance" for similar objects.
    segmenter
        How an image without masks is cut into regions.
    max_nodes
        The most nodes in the tree of an image without masks. None chooses by method and image size.
    aligned
        The two are already roughly in place: no other pose is tried.
    mirror
        One may be the mirror image of the other.
    known_scale
        Both trees' `spacing` is right and in one unit: no other magnification is tried.
    mergers
        Allow splits, merges and many-to-many groups.
    hierarchy
        Layout: let the levels of the trees inform and constrain each other.
    preset
        The scores of the appearance method: ours, or the paper's equations 9 to 11 as "published".
    xi
        Appearance: the weight of brightness and colour, from 0 to 1. Geometry has the rest.
    shape
        Published preset: describe a shape by affine "moments", or by a histogram of pie "slices".
    rotation_invariant
        Appearance: similar objects may be turned any way. Otherwise they stand about the same way up.
    solver
        Appearance: choose consistent pairs with our "fast" solvers, or the paper's "replicator" dynamics.
    tracking
        Layout: the two are frames of one recording, so they are related for certain and roughly in place.
    fusions
        Layout: allow several objects of A to become one of B. Without, objects may still divide.
    inside
        Layout: the two share one grid, and each smaller object goes to the larger one that it lies in.
    """

    method: Literal["layout", "appearance"] = "layout"
    segmenter: Literal["watershed", "attraction"] = "watershed"
    max_nodes: int | None = None
    aligned: bool = False
    mirror: bool = True
    known_scale: bool = False
    mergers: bool = True
    hierarchy: bool = True
    preset: Literal["improved", "published"] = "improved"
    xi: float = 0.5
    shape: Literal["moments", "slices"] = "moments"
    rotation_invariant: bool = True
    solver: Literal["fast", "replicator"] = "fast"
    tracking: bool = False
    fusions: bool = True
    inside: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, field.type, getattr(self, field.name)))
        if self.max_nodes is not None and self.max_nodes < 1:
            raise ValueError(f"max_nodes must be at least 1, not {self.max_nodes}.")
        if not 0 <= self.xi <= 1:
            raise ValueError(f"xi must be from 0 to 1, not {self.xi}.")

    def updated(self, options: Mapping[str, Any]) -> "Settings":
        """A copy with some values changed. An unknown name is refused."""
        values = asdict(self)
        for name in options:
            if name not in values:
                raise ValueError(f"There is no setting {name!r}. {suggestion(name, values)}")
        return Settings(**{**values, **options})

    def inapplicable(self) -> list[str]:
        """The names of the settings that mean nothing to the chosen method and preset."""
        if self.method == "layout":
            return ["preset", "xi", "shape", "rotation_invariant", "solver"] + [
                "mergers",
                "hierarchy",
                "tracking",
                "fusions",
            ] * self.inside
        if self.preset == "improved":
            return ["hierarchy", "shape", "tracking", "fusions", "inside"]
        return ["hierarchy", "aligned", "mirror", "known_scale", "tracking", "fusions", "inside"] + [
            "rotation_invariant"
        ] * (self.shape != "slices")

    def warn_of_ignored(self) -> None:
        """Name the settings that were changed from their defaults to no effect."""
        changed = [name for name in self.inapplicable() if getattr(self, name) != getattr(Settings, name)]
        if changed:
            preset = f" with preset={self.preset!r}" * (self.method == "appearance")
            preset = preset or " with inside=True" * self.inside
            warnings.warn(f"method={self.method!r}{preset} ignores {' and '.join(changed)}.", stacklevel=3)

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        """What each setting does, for tooltips and help."""
        entries = re.findall(r"^(\w+)\n((?: {4}.*\n?)+)", inspect.getdoc(cls) or "", re.MULTILINE)
        return {name: " ".join(text.split()) for name, text in entries}

    def save(self, path: FilePath) -> None:
        """Write a YAML file that `load`, the widget and `regionmatch --settings` read."""
        import yaml

        about = self.descriptions()
        lines = [
            f"# {about.get(name, name)}\n{yaml.safe_dump({name: v})}" for name, v in asdict(self).items()
        ]
        write_text(path, "\n".join(lines))

    @classmethod
    def load(cls, path: FilePath, defaults: "Settings | None" = None) -> "Settings":
        """Read lines of `name: value`. A setting that the file leaves out keeps its default."""
        import yaml

        from ._text import read_text

        try:
            text = read_text(existing(path))
            lines, values = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
            if values is None:
                raise ValueError("It holds no settings.")
            if not isinstance(values, dict):
                raise ValueError("Each line must read `name: value`, with a space after the colon.")
            options = {plain_name(name): value for name, value in values.items()}
            if len(options) < len(lines.value):
                names = [plain_name(name.value) for name, _ in lines.value]
                raise ValueError(f"The setting {max(names, key=names.count)} is given twice.")
            unquoted = {name: yaml.safe_load(v) if isinstance(v, str) else v for name, v in options.items()}
            for key, node in lines.value:  # YAML reads 050 as 40, and 2.000 may be two thousand
                whole = int in choices(cls.__annotations__.get(plain_name(key.value)))
                if whole and re.fullmatch(r"0\d+|\d+:\d+|\d{1,3}\.000", str(node.value)):
                    raise ValueError(f"Write {key.value} in plain digits, not as {node.value}.")
            return (defaults or cls()).updated(unquoted)
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise ValueError(f"In the settings file {path}: {' '.join(str(error).split())}") from error


def plain_name(name: object) -> str:
    """A typed name, with its letter case, spaces and hyphens evened out."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that leads from a mistyped name to the right one."""
    close = get_close_matches(name, list(known), 1)
    return f"Did you mean {close[0]!r}?" if close else f"The choices are {', '.join(known)}."


def choices(kind: Any) -> tuple[Any, ...]:
    """What an annotation allows: types, and the values of literals."""
    if get_origin(kind) is None:
        return (kind,)
    return tuple(choice for part in get_args(kind) for choice in choices(part))


def _checked(name: str, kind: Any, value: Any) -> Any:
    """`value` as the plain Python value that the annotation `kind` asks for."""
    allowed = choices(kind)
    value = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(value, str):
        for choice in allowed:
            if choice is not str and plain_name(choice) == plain_name(value):
                return choice
        if type(None) in allowed and value.casefold() in ("none", "auto", ""):
            return None
    if isinstance(value, Real) and not isinstance(value, bool):
        if float in allowed and isfinite(value):
            return float(value)
        if int in allowed and (isinstance(value, Integral) or float(value).is_integer()):
            return int(float(value))
        if bool in allowed and value in (0, 1):
            return bool(value)
    elif type(value) in allowed:
        return value
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "none"}
    wanted = " or ".join(words.get(choice, repr(choice)) for choice in allowed)
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")
