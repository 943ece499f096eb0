"""What the engine asks of one round of mapping and scoring."""

from typing import Protocol, Self

import numpy as np

from ..registration.mapping import Mapping
from .candidates import Candidates
from .confidence import Decision


class Pass(Protocol):
    """The candidates under the current map. `ObjectPass` and `NodePass` differ in their features alone."""

    @property
    def candidates(self) -> Candidates: ...

    def following(self, decision: Decision) -> Self | None:
        """The next pass, under a map refitted to this decision; None if there is nothing to refit."""

    def mapping(self, decision: Decision) -> Mapping: ...

    def trust(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        """For each node of A and of B, the chance that the map holds there."""
