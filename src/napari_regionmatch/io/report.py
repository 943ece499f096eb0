"""A result as one self-contained page."""

from base64 import b64encode
from dataclasses import asdict
from html import escape
from importlib.metadata import version

import numpy as np
import pandas as pd

from .._files import FilePath, write_text
from ..matching.result import Matching
from ..settings import Settings
from .comparison import OUTCOMES, compare
from .pictures import Views, as_image, match_panels, png, projections, side_panels

_DOUBTS = 10  # rows in each list of the least sure
_RANGES = {"under 0.5": 0, "0.5 to 0.8": 0.5, "0.8 to 0.95": 0.8, "0.95 and over": 0.95}
_KIND_COLOURS = ("555555", "f0e442", "56b4e9", "cc79a7", "d55e00", "009e73")
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 80em; padding: 0 1em; color: #222 }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin: 1.2em 0 .4em }
section { display: inline-block; vertical-align: top; margin-right: 2em }
figure { display: inline-block; vertical-align: top; margin: 0 1% 0 0; width: 32%; overflow-wrap: anywhere }
img { width: 100% }
table { border-collapse: collapse } th, td { padding: .15em .7em; text-align: right; border: 0 }
th { border-bottom: 1px solid #999 } tbody tr:nth-child(even) { background: #f2f2f2 }
.caution { padding: .5em .8em; border-left: 4px solid #d55e00; background: #fdf0e6 }
footer { margin-top: 2em; color: #666 }
"""


def pose(matching: Matching) -> str:
    """How B lies relative to A, in words."""
    if (mapping := matching.mapping) is None:
        return ""
    mirrored = "mirrored, " if mapping.mirrored else ""
    return f"B is {mirrored}turned {round(mapping.rotation, 1) + 0:g} degrees and scaled {mapping.scale:.2f}x"


def headline(matching: Matching) -> str:
    """The summary without its cautions, and the pose."""
    return ". ".join(filter(None, [matching.summary(cautions=False).rstrip("."), pose(matching)])) + "."


def write_report(matching: Matching, path: FilePath) -> None:
    """Write the summary, pictures, counts and least sure rows as one HTML file."""
    cautions = "".join(f'<p class="caution">{escape(caution)}.</p>' for caution in matching.cautions())
    title = escape(" against ".join(matching.metadata.get(f"name_{side}", side.upper()) for side in "ab"))
    sections = "".join(
        f"<section><h2>{heading}</h2>{table.to_html(index=False, na_rep='', float_format='{:.2f}'.format)}"
        "</section>"
        for heading, table in _tables(matching).items()
    )
    views, has_objects = projections(matching), matching.tree_a.n_masks and matching.tree_b.n_masks
    defaults = asdict(Settings())
    changed = [f"{name}: {v}" for name, v in asdict(matching.settings).items() if v != defaults[name]]
    write_text(
        path,
        f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style></head><body>
<h1>{title}</h1>
{cautions}
<p>{escape(headline(matching))}
Each match has one colour on both sides; unmatched objects are grey.</p>
{_figures(match_panels(matching, views))}
{_changes(matching, views) if matching.reliable and has_objects else ""}
{sections}
<footer>napari-regionmatch {version("napari-regionmatch")}.
Settings: {escape(", ".join(changed) or "defaults")}.
Corrections: {len(matching.pinned)} pinned, {len(matching.rejected)} rejected.</footer>
</body></html>
""",
    )


def _figures(panels: list[tuple[str, np.ndarray]]) -> str:
    figures = "".join(
        f'<figure><img alt="{escape(caption)}" src="data:image/png;base64,'
        f'{b64encode(png(as_image(picture))).decode()}"><figcaption>{escape(caption)}</figcaption></figure>'
        for caption, picture in panels
    )
    return f"<div>{figures}</div>"


def _changes(matching: Matching, views: Views) -> str:
    """Both sides again, coloured so that whatever is not the same stands out."""
    rgba = np.array([[*bytes.fromhex(code), 255] for code in _KIND_COLOURS]) / 255
    colours = rgba[pd.Index(list(OUTCOMES)).get_indexer(matching.table()["kind"])]
    legend = " ".join(
        f'<span style="color: #{code}">■</span> {name}'
        for name, code in zip(OUTCOMES.values(), _KIND_COLOURS)
    )
    return f"<h2>Where they differ</h2><p>{legend}</p>{_figures(side_panels(matching, colours, views))}"


def _tables(matching: Matching) -> dict[str, pd.DataFrame]:
    tables = {}
    if matching.tree_a.n_masks and matching.tree_b.n_masks:
        tables["What became of A's objects"] = compare(matching)
    if len(matching.links):
        counts = np.histogram(matching.confidence, [*_RANGES.values(), np.inf])[0]
        tables["Confidence"] = pd.DataFrame({"confidence": list(_RANGES), "links": counts})[::-1]
    rows = matching.table().dropna(subset="confidence")[["level", "label_a", "label_b", "kind", "confidence"]]
    alone = rows["label_a"].isna() | rows["label_b"].isna()
    for heading, own in (("Least sure links", rows[~alone]), ("Least sure to have no partner", rows[alone])):
        if len(own):
            labels = {name: own[name].astype("string").fillna("") for name in ("label_a", "label_b")}
            tables[heading] = own.assign(**labels).nsmallest(_DOUBTS, "confidence")
    nested = matching.tree_a.n_masks > 1
    return {name: t if nested else t.drop(columns="level", errors="ignore") for name, t in tables.items()}
