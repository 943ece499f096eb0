"""Draw objects.png: `python docs/images/objects.py`."""

from pathlib import Path

import napari_regionmatch as rm
from napari_regionmatch.io.pictures import match_panels, sheet
from napari_regionmatch.samples import cell_pair

pair = cell_pair()
objects = rm.match(pair.image_a, pair.image_b).objects()
title = "Partners share a colour. Objects without a partner are grey."
sheet(match_panels(objects)[:2], title, 2).quantize(256, 2).save(Path(__file__).with_suffix(".png"))
