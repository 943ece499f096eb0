"""The default weight of each feature. `python -m napari_regionmatch.matching.learning` fits them."""

import json
from pathlib import Path

PATH = Path(__file__).with_suffix(".json")

#: For two sets of "objects", and for the "nodes" of an image without masks.
DEFAULT_WEIGHTS: dict[str, dict[str, float]] = json.loads(PATH.read_text())


def kind_of(weights: dict[str, float]) -> str | None:
    """Which of the two these weights are for, by their names."""
    return next((kind for kind, own in DEFAULT_WEIGHTS.items() if weights.keys() <= own.keys()), None)
