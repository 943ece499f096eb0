"""Weights that were learned from corrections, and their file.

The file holds how the weights differ from the defaults, so that what was learned outlasts a change of those.
"""

import json
import math
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from ..._files import FilePath, write_text
from ..default_weights import DEFAULT_WEIGHTS, kind_of

VERSION = 2
# Format 1 held the weights themselves, for features that had two regimes.
_FORMAT_1_DEFAULTS = Path(__file__).with_name("format_1_weights.json")
_FORMAT_1_REGIMES = {"still": ("tight", "still"), "moving": ("moving", "apart")}


@dataclass(frozen=True)
class LearnedWeights:
    """Weights for `match(..., model=...)`. Make them with `learn_weights` or `load_model`.

    Attributes
    ----------
    weights : dict
        By feature name. It is empty where learning did not help, so that the defaults stay.
    corrections : int
        How many confirmed and rejected matches it was learned from.
    before, after : int
        How many of them the defaults get right, and weights that were learned from the others alone.
    disturbed : float
        The share of sure, unreviewed matches that the learned weights change.
    unreachable : int
        Further confirmed matches that the matcher never considers, whatever its weights.
    """

    weights: dict[str, float]
    corrections: int
    before: int
    after: int
    disturbed: float = 0.0
    unreachable: int = 0

    @property
    def helped(self) -> bool:
        """Whether learning gained anything. If not, the defaults stay."""
        return bool(self.weights)

    def summary(self) -> str:
        """The held-out score before and after learning, and whether that helped."""
        text = (
            f"Held-out corrections that come out right: {self.before} of {self.corrections} before learning, "
            f"{self.after} after. It changes {self.disturbed:.0%} of the sure matches that were not reviewed."
        )
        if not self.helped:
            text += " Learning did not help, so the default weights stay."
        if self.unreachable:
            text += f" {self.unreachable} more confirmed matches are beyond what any weights can bring about."
        return text

    def save(self, path: FilePath) -> None:
        """Write a JSON file that `load_model` opens."""
        header = {"format": "regionmatch", "kind": "weights", "version": VERSION}
        defaults = DEFAULT_WEIGHTS[kind := kind_of(self.weights) or "objects"]
        changes = {name: round(weight - defaults.get(name, 0), 4) for name, weight in self.weights.items()}
        content = header | asdict(self) | {"weights": changes, "for": kind}
        write_text(path, json.dumps(content, indent=1) + "\n")

    @classmethod
    def from_json(cls, content: bytes, path: str) -> "LearnedWeights":
        """From what `save` wrote. Errors name `path`."""
        try:
            saved = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from None
        if not isinstance(saved, dict) or (saved.get("format"), saved.get("kind")) != (
            "regionmatch",
            "weights",
        ):
            raise ValueError(f"{path} is not a regionmatch model file.")
        try:
            if saved["version"] > VERSION:
                raise ValueError(
                    f"{path} was saved by a newer napari-regionmatch. Upgrade the package to open it."
                )
            model = cls(**{field.name: saved[field.name] for field in fields(cls)})
            if bad := [name for name, weight in model.weights.items() if not math.isfinite(weight)]:
                raise ValueError(f"In {path}, the weight of {bad[0]!r} is not a finite number.")
            kind, changes = (
                _from_format_1(model.weights) if saved["version"] == 1 else (saved["for"], model.weights)
            )
            defaults = DEFAULT_WEIGHTS[kind]
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is damaged: {type(error).__name__}, {error}.") from None
        weights = {
            name: round(defaults[name] + change, 4) for name, change in changes.items() if name in defaults
        }
        return replace(model, weights=weights)


def _from_format_1(weights: dict[str, float]) -> tuple[str, dict[str, float]]:
    """What they are for, and how they changed the defaults of their day, by today's names."""
    defaults = json.loads(_FORMAT_1_DEFAULTS.read_text())
    if weights.keys() <= defaults["nodes"].keys() and weights.keys() != {"neighbours"}:
        return "nodes", {name: weight - defaults["nodes"][name] for name, weight in weights.items()}
    changes = {}
    for name, weight in weights.items():
        feature, _, regime = name.replace("neighbours", "contacts_still").rpartition("_")
        for today in [f"{feature}_{one}" for one in _FORMAT_1_REGIMES[regime]] if feature else [name]:
            changes[today] = weight - defaults["objects"][name]
    return "objects", changes
