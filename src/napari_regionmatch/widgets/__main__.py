"""`python -m napari_regionmatch.widgets`: open napari on the sample, and match it."""

import napari

from .match.panel import MatchWidget


def open_demo(viewer: napari.Viewer) -> MatchWidget:
    """Add the sample and the widget to a viewer, and start the match."""
    viewer.open_sample("napari-regionmatch", "masks")
    widget = viewer.window.add_plugin_dock_widget("napari-regionmatch", "Match regions")[1]
    widget.run()
    return widget


if __name__ == "__main__":
    open_demo(napari.Viewer())
    napari.run()
