"""Take lists.png: `xvfb-run -a -s "-screen 0 1600x1000x24" python docs/images/lists.py`."""

from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest

viewer = napari.Viewer()
viewer.window.resize(1500, 800)
viewer.open_sample("napari-regionmatch", "lists")
_, widget = viewer.window.add_plugin_dock_widget("napari-regionmatch", "Match regions")
widget.run()
while widget.job.running or widget.view.painting:
    QTest.qWait(100)

splits = np.flatnonzero(widget.session.listing.table["kind"] == "split")
widget.session.go_to(splits[len(splits) // 2])
QTest.qWait(1000)
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.save(Path(__file__).with_suffix(".png"), optimize=True)
viewer.close()
