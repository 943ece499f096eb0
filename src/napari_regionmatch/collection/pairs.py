"""One pair, from its files to a folder of results: what `match` does once and `batch` many times."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from .._kernels import in_threads
from ..dispatch import Weighted, match
from ..io.exports import EXPORTS, export, export_names
from ..io.measurements import measured_table
from ..io.sources import Source
from ..io.tables import write_table
from ..matching.result import Matching
from ..matching.storage import load
from ..settings import Settings

Rows = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Pair:
    """The inputs of one match. `pinned` and `rejected` are rows of `label_a, label_b, level`."""

    a: Source
    b: Source
    table_a: Path | None = None
    table_b: Path | None = None
    pinned: Rows = ()
    rejected: Rows = ()


@dataclass(frozen=True)
class Recipe:
    """How pairs are matched, and what is written beside the result file, the table and the overview."""

    settings: Settings = field(default_factory=Settings)
    model: Weighted | None = None
    exports: tuple[str, ...] = ()
    id_column: str | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        export_names(self.exports)


def match_pair(pair: Pair, recipe: Recipe) -> Matching:
    for side, source in zip("AB", (pair.a, pair.b)):
        if not source.paths:
            raise ValueError(f"There is nothing for {side}: give an image, masks, or both.")
    (a, about_a), (b, about_b) = in_threads(lambda source: source.load(recipe.settings), (pair.a, pair.b))
    if recipe.settings.known_scale and about_a["unit"] != about_b["unit"]:
        raise ValueError("known_scale is on, but only one side states its pixel size. Give --spacing.")
    found = match(
        a, b, settings=recipe.settings, model=recipe.model, pinned=pair.pinned, rejected=pair.rejected
    )
    about = {f"{k}_{side}": v for side, own in zip("ab", (about_a, about_b)) for k, v in own.items()}
    return replace(found, metadata=about)


def write_results(
    matching: Matching,
    folder: Path,
    recipe: Recipe,
    table_a: Path | None = None,
    table_b: Path | None = None,
    *,
    save: bool = True,
) -> dict[str, str]:
    """Write the files, and give the reason for each export that this result cannot give."""
    table = measured_table(matching, table_a=table_a, table_b=table_b, id_column=recipe.id_column)
    if save:
        refuse_to_lose_corrections(folder, matching, recipe)
        matching.save(folder / EXPORTS["result"].file)
    write_table(folder / EXPORTS["table"].file, table)
    names = [name for name in export_names(["overview", *recipe.exports]) if name not in ("result", "table")]
    return export(matching, folder, *names)


def refuse_to_lose_corrections(folder: Path, matching: Matching, recipe: Recipe) -> None:
    """Raise if the result in `folder` has corrections that `matching` lacks."""
    path = folder / EXPORTS["result"].file
    if recipe.overwrite or not path.exists():
        return
    earlier = load(path)
    for old, new in ((earlier.pinned, matching.pinned), (earlier.rejected, matching.rejected)):
        if not set(map(tuple, old.tolist())) <= set(map(tuple, new.tolist())):
            raise ValueError(
                f"{path} has corrections that this run would lose. Choose another --out, or add --overwrite."
            )
