"""Take lineage.png: `xvfb-run -a -s "-screen 0 1600x1000x24" python docs/images/lineage.py`."""

from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

import napari_regionmatch as rm
from napari_regionmatch.samples import growing_tissue

sample, viewer = growing_tissue(), napari.Viewer()
viewer.window.resize(1500, 700)
before = rm.build_tree(sample.image_a, labels=sample.labels_a)
after = rm.build_tree(sample.image_b, labels=sample.labels_b)
rm.show(rm.match(before, after), viewer, heat_map="growth")
QTest.qWait(3000)
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.save(Path(__file__).with_suffix(".png"), optimize=True)
viewer.close()
