"""Take series-review.png: `xvfb-run -a -s "-screen 0 1600x1000x24" python -m docs.images.series_review`."""

from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest

from benchmarks.series import movie
from napari_regionmatch.widgets.common.panels import open_panel


def wait() -> None:
    QTest.qWait(500)
    while widget.job.running or widget.view.busy:
        QTest.qWait(100)


viewer = napari.Viewer()
viewer.window.resize(1366, 768)
viewer.add_labels(
    np.stack(movie(0, length=16, step=0.6, dividing=0.04, faults=["missed"]).frames), name="movie"
)
widget = open_panel(viewer, "Match a series")
widget.run()
wait()
rows = widget.session.rows
widget.session.go_to(rows[widget.session.listing.table["kind"].to_numpy()[rows] == "split"][0])
wait()
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.save(Path(__file__).with_name("series-review.png"), optimize=True)
viewer.close()
