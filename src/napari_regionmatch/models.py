"""Open a file of either kind of model: a graph of parts, or the matcher's weights."""

from ._files import FilePath, existing
from .matching.learning.learned_weights import LearnedWeights
from .parts.model import GraphModel
from .parts.storage import read_model_fields

MAX_WEIGHTS_BYTES = 2**20


def load_model(path: FilePath) -> GraphModel | LearnedWeights:
    """Open a model that was saved from `learn_graph`, `learn_regions` or `learn_weights`."""
    file = existing(path)
    if file.is_file() and file.stat().st_size <= MAX_WEIGHTS_BYTES:
        content = file.read_bytes()
        if b"{" in content[:16] and not content.startswith(b"PK"):
            return LearnedWeights.from_json(content, str(path))
    return GraphModel(**read_model_fields(path))


def load_graph_model(path: FilePath) -> GraphModel:
    """`load_model`, where only a model of parts will do."""
    model = load_model(path)
    if not isinstance(model, GraphModel):
        raise ValueError(f"{path} holds weights for matching regions, not a model of parts.")
    return model
