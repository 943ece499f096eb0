"""File > Open and File > Save, for results and polygons. napari asks about every file, so imports wait."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

LayerData = tuple[Any, ...]


def get_reader(path: str | Sequence[str]) -> Callable[[str], list[LayerData]] | None:
    """The reader for a result file, or None for any other."""
    return _read if isinstance(path, str) and path.lower().endswith(".regionmatch") else None


def get_polygon_reader(path: str | Sequence[str]) -> Callable[[str], list[LayerData]] | None:
    """The reader for GeoJSON and ImageJ's ROIs, which napari has none for."""
    return _read_polygons if isinstance(path, str) else None


def _read_polygons(path: str) -> list[LayerData]:
    from .common.list_layers import list_layer

    return [list_layer(Path(path))]


def _read(path: str) -> list[LayerData]:
    from ..collection.series.series import load_series
    from ..io.signatures import archive_kind
    from ..matching.result import load
    from .view.showing import opened_layers, opened_series

    if archive_kind(Path(path)) == "series":
        return opened_series(load_series(path))
    return opened_layers(load(path))


def write_result(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Save the result that these layers show, with its links and corrections."""
    import napari

    from .._files import with_extension
    from .view.result_view import METADATA, ResultView

    results = {about.get("metadata", {}).get(METADATA) for _, about, _ in layers} - {None}
    if len(results) != 1:  # napari would hide a ValueError's text
        raise TypeError("A .regionmatch file holds one result. Select a layer that Match regions made.")
    try:
        target = with_extension(Path(path), ".regionmatch")
    except ValueError as error:
        raise FileExistsError(*error.args) from None
    (result := results.pop()).save(target)
    if (viewer := napari.current_viewer()) is not None:
        ResultView.of(viewer).session.mark_saved(result)
    return [str(target)]
