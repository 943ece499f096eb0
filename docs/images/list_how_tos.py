"""Draw some how-tos' pictures from their own code: `python docs/images/list_how_tos.py`."""

import contextlib
import re
import tempfile
from pathlib import Path

from napari_regionmatch.io.pictures import match_panels, sheet

HERE = Path(__file__).resolve().parent
TITLE = "Partners share a colour. Objects without a partner are grey."

for page in ("calcium-sessions", "spatial-histology", "plane-in-stack", "inside"):
    code = re.findall(r"```python\n(.*?)```", (HERE.parent / f"how-to/{page}.md").read_text("utf-8"), re.S)[0]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(code, names := {})
    sheet(match_panels(names["matching"].objects()), TITLE).quantize(256, 2).save(HERE / f"{page}.png")
