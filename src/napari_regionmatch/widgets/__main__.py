"""`python -m napari_regionmatch.widgets`: open napari on the sample, and match it."""

import napari

from .common.panels import open_panel
from .match.panel import MatchWidget


def open_demo(viewer: napari.Viewer) -> MatchWidget:
    """Add the sample and the widget to a viewer, and start the match."""
    viewer.open_sample("napari-regionmatch", "masks")
    widget = open_panel(viewer, "Match regions")
    widget.run()
    return widget


if __name__ == "__main__":
    open_demo(napari.Viewer())
    napari.run()
