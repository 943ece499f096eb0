"""Weights that were learned from corrections, and their file."""

import json
import math
from dataclasses import asdict, dataclass, fields

from ..._files import FilePath, write_text

VERSION = 1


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
        write_text(path, json.dumps(header | asdict(self), indent=1) + "\n")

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
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is damaged: {type(error).__name__}, {error}.") from None
        return model
