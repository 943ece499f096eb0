"""The names of the two sides, in the corners of the canvas."""

from napari.components import ViewerModel
from napari.components.overlays import TextOverlay

_LONGEST = 28  # characters, so that two names fit a laptop's canvas


def show_caption(viewer: ViewerModel, side: str, name: str, corner: str | None) -> None:
    """Put a side's letter and name in a corner such as `top_left`, or take them away for None."""
    overlays, key = viewer.canvas.overlays, f"regionmatch_{side}"
    if corner is None:
        if key in overlays:
            overlays[key].visible = False
        return
    if key not in overlays:
        overlays[key] = TextOverlay(font_size=11)
    half = _LONGEST // 2
    name = name if len(name) <= _LONGEST else f"{name[:half]}…{name[-half:]}"
    overlay = overlays[key]
    overlay.text, overlay.position, overlay.visible = f"{side}: {name}" if name else side, corner, True
