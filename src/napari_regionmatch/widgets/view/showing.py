"""`show`: paint a matching into a viewer, for scripts, notebooks and the file reader."""

from typing import Any

import napari
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication

from ...collection.series.series import Series
from ...collection.series.stacks import SeriesStacks
from ...layers import drawing
from ...layers.colours import PALETTE
from ...layers.coordinates import Polygons
from ...layers.listing import SIDES, Listing
from ...layers.outlines import Tracer
from ...layers.placement import LayerPlacement
from ...layers.tracers import tracer_of
from ...matching.lineage import HEAT_MAPS
from ...matching.result import Matching
from ..common.panels import open_panel
from .arrangement import NAMES
from .painter import MAX_OUTLINES
from .result_view import METADATA, ResultView
from .session import ReviewContext


def show(
    matching: Matching,
    viewer: ViewerModel | None = None,
    *,
    arrangement: str | None = None,
    heat_map: str | None = None,
    lines: bool = False,
    panel: bool = True,
    max_outlines: int = MAX_OUTLINES,
) -> ViewerModel:
    """Paint a matching into napari as two linked layers of shapes or points, ready for review.

    A click on a region lights up its partners. A second call updates the same layers.

    Parameters
    ----------
    matching : Matching
    viewer : napari.Viewer, optional
        By default the current one, or a new one. In a script, call `napari.run()` afterwards.
    arrangement : {"side by side", "in step", "overlaid", "in place"}, optional
    heat_map : {"growth", "daughters"}, optional
        Colour mothers and their daughters by this column of `matching.lineage()`, with a colour bar.
    lines : bool
        Draw a line for each link.
    panel : bool
        Open the *Match regions* widget at its Review tab.
    max_outlines : int
        With more regions than this on a side, all are filled, and only those in view are outlined.

    Returns
    -------
    napari.Viewer
        `viewer.layers["A regions"].metadata["regionmatch"]` is the matching with the corrections so far.

    Examples
    --------
    >>> viewer = show(match(monday, friday), arrangement="overlaid")  # doctest: +SKIP
    """
    if not isinstance(matching, Matching):
        raise TypeError(f"show needs a Matching, from match or load, not a {type(matching).__name__}.")
    if arrangement is not None and str(arrangement).capitalize() not in NAMES:
        raise ValueError(f"arrangement must be one of {', '.join(NAMES).lower()}, not {arrangement!r}.")
    if heat_map is not None:
        if heat_map not in HEAT_MAPS:
            raise ValueError(f"heat_map must be {' or '.join(HEAT_MAPS)}, not {heat_map!r}.")
        matching.lineage()  # which says so if there is none
    if viewer is None:
        viewer = napari.current_viewer() or napari.Viewer()
    view = ResultView.of(viewer)
    context = ReviewContext.of(matching, saved=matching)
    view.show_lines, view.max_outlines, view.heat_map = lines, max_outlines, heat_map or ""
    view.session.open(context, matching)
    view.finish()
    if panel and isinstance(view.viewer, napari.Viewer):
        open_panel(view.viewer, "Match regions")
        QApplication.processEvents()  # the panel narrows the canvas
        view.fit()
    if arrangement is not None:
        view.arrange(arrangement.capitalize())
        view.finish()
    return viewer


def opened_series(series: Series) -> list[tuple[Any, ...]]:
    """What the file reader returns for a series: in a window, its widget adds the layers."""
    if (viewer := napari.current_viewer()) is None:
        return list(SeriesStacks.usual(series).layers())
    open_panel(viewer, "Match a series").open(series)
    return [(None,)]


def opened_layers(matching: Matching) -> list[tuple[Any, ...]]:
    """What the file reader returns: in a window, nothing more to add, since `show` has linked the layers."""
    if (viewer := napari.current_viewer()) is not None:
        show(matching, viewer)
        return [(None,)]
    listing = Listing(matching)
    return [_plain_layer(matching, listing, side) for side in (0, 1)]


def _plain_layer(matching: Matching, listing: Listing, side: int) -> tuple[Any, ...]:
    tracer, kind = tracer_of(listing.trees[side]), "shapes"
    nodes = listing.nodes_in(listing.filtered(listing.fullest_level()), side)
    data: Any
    if isinstance(tracer, Tracer):
        outlines = tracer.outlines(nodes)
        nodes, data = nodes[outlines.owners], drawing.polygons(outlines, tracer.tree.ndim)
    elif isinstance(tracer, Polygons):
        nodes, data = tracer.paths(nodes)
    else:
        kind, data = "points", tracer.centres[nodes]
    numbers = listing.colours[listing.rows_of[side][nodes]]
    if isinstance(tracer, Tracer | Polygons):
        style = {"shape_type": "polygon", **drawing.shape_colours(numbers)}
    else:
        style = {"size": 2 * tracer.radii[nodes, -1], "face_color": PALETTE[numbers]}
    options = {
        "name": f"{SIDES[side]} regions",
        "ndim": tracer.tree.ndim,
        "features": drawing.shape_features(listing, side, nodes),
        "metadata": {METADATA: matching},
        **LayerPlacement.of_side(matching, side).keywords(),
        **(style if len(nodes) else {}),
    }
    return data, options, kind
