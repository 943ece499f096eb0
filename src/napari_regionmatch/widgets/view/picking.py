"""Which region a click means."""

from collections.abc import Generator
from typing import Any

import numpy as np
from napari.components import ViewerModel

from ...layers.placement import transformed
from .painter import Painter
from .session import Session

_DRAG = 4  # screen pixels that a click may wander


def plain_click(viewer: ViewerModel, event: Any) -> Generator[None, None, str | None]:
    """Follow a press to its release, and say how the held keys ask to link. None for a drag or a tool."""
    active = viewer.layers.selection.active
    if event.button != 1 or (active is not None and active.mode != "pan_zoom"):
        return None
    start = np.array(event.pos)
    yield
    while event.type == "mouse_move":
        if np.abs(event.pos - start).max() > _DRAG:
            return None
        yield
    return linking_by_keys({key.name for key in event.modifiers})


def linking_by_keys(held: set[str]) -> str:
    """How a click links while the keys with these names are held."""
    return "relink" if "Shift" in held else "join" if held & {"Control", "Meta"} else ""


def region_at(
    position: np.ndarray, painters: list[Painter], session: Session, linking: str, *, again: bool = False
) -> tuple[int, int]:
    """A side and its node, or -1. Where both sides are hit, A wins, unless a partner is being sought.

    Clicking `again` on the same spot goes on to the next of the objects that overlap there.
    """
    seeking = (linking or session.linking or not session.matching.reliable) and max(session.picked) >= 0
    first = 1 - session.side if seeking else 0
    for painter in sorted(painters, key=lambda painter: painter.side != first):
        if len(holders := painter.holders(_point_at(position, painter))):
            if again and not (linking or session.linking) and painter.tree.n_masks == 1:
                holders = np.roll(holders, -1 - np.argmax(holders == session.picked[painter.side]))
            return painter.side, int(_meant(holders, painter, session))
    return 0, -1


def first_struck(
    position: np.ndarray, direction: np.ndarray, painters: list[Painter]
) -> tuple[np.ndarray, list[Painter]]:
    """Where a click in 3D first meets a region on show, and its side; failing that, the flat sides."""
    steps = {p: p.first_on_ray(position, direction, p.nodes) for p in painters if p.tree.ndim == 3}
    if np.isinf(nearest := min(steps.values(), default=np.inf)):
        return position, [painter for painter in painters if painter not in steps]
    return position + nearest * direction, [painter for painter in steps if steps[painter] == nearest]


def pixel_at(position: np.ndarray, painter: Painter) -> np.ndarray:
    """The pixel of one side at a world position. It may lie outside the image."""
    return np.floor(_point_at(position, painter) + 0.5).astype(int)


def _point_at(position: np.ndarray, painter: Painter) -> np.ndarray:
    return transformed(np.linalg.inv(painter.matrix), position[-painter.tree.ndim :])


def _meant(holders: np.ndarray, painter: Painter, session: Session) -> int:
    """The smallest region on show. Failing that, the one nearest in size to its partner, or to the others."""
    tree, side = painter.tree, painter.side
    if session.linking and session.row < 0 and session.picked[side] in holders:
        return session.picked[side]  # a look-alike, which is lit but may not be on show
    if len(shown := holders[np.isin(holders, painter.nodes)]) or tree.n_masks:
        return np.r_[shown, holders][0]
    if (partner := session.picked[1 - side]) >= 0:
        other = session.listing.trees[1 - side]
        size = (
            other.moments.pixels[partner]
            * (np.ptp(tree.bounds, axis=0) / np.ptp(other.bounds, axis=0)).prod()
        )
    else:
        size = np.median(tree.moments.pixels[painter.nodes if len(painter.nodes) else holders])
    return holders[np.abs(np.log(tree.moments.pixels[holders] / size)).argmin()]
