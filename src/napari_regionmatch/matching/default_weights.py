"""The default weight of each feature. `python -m napari_regionmatch.matching.learning` fits them."""

import json
from pathlib import Path

PATH = Path(__file__).with_suffix(".json")

#: For two sets of "objects", and for the "nodes" of an image without masks.
DEFAULT_WEIGHTS: dict[str, dict[str, float]] = json.loads(PATH.read_text())
