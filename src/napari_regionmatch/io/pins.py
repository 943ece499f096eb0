"""The pairs of ids that a user pins or rejects, as typed words and as tables."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..tree.tree import Tree
from .tables import read_table, whole_numbers

Pin = tuple[str, str, int]  # the id in A, the id in B, and the level of nested masks

_NUMBERS = r"(\d{1,18})[:,=](\d{1,18})(?:[:,=](\d{1,18}))?"


def read_pins(words: Iterable[str], folder: Path = Path(), as_text: str = "") -> tuple[Pin, ...]:
    """From words such as 3:17 or 3:17:0, and from tables in `folder`. The sides in `as_text` take any id."""
    rows: list[Pin] = []
    for word in words:
        if numbers := re.fullmatch(_NUMBERS, word):
            rows.append((numbers[1], numbers[2], int(numbers[3] or -1)))
        elif (folder / word).is_file():
            rows += _of_table(folder / word, as_text)
        elif as_text and (ids := re.fullmatch("([^:]+):([^:]+)", word)):
            rows.append((ids[1], ids[2], -1))
        else:
            raise ValueError(f"{word!r} is neither a pair of ids, such as 3:17, nor a file.")
    return tuple(rows)


def ids_in(pins: Iterable[Pin], a: Tree, b: Tree) -> list[tuple[int | str, int | str, int]]:
    """The rows that `match` takes."""
    return [(_id_in(a, id_a), _id_in(b, id_b), level) for id_a, id_b, level in pins]


def readings(typed: str) -> list[str]:
    """What a typed id may stand for: itself, or else the text that our tables escape so, or the number."""
    number = re.fullmatch(r"(-?\d{1,18})(\.0)?", typed)
    return [typed, str(int(number[1])) if number else re.sub(r"^'(?=[=+\-@])", "", typed)]


def _id_in(tree: Tree, typed: str) -> int | str:
    meant = readings(typed)[1]
    if tree.names is not None and tree.names.dtype.kind == "U":
        return meant if typed.startswith("'") and typed not in tree.names else typed
    if not re.fullmatch(r"-?\d{1,18}", meant):
        raise ValueError(f"There is no region with the label {typed}.")
    return int(meant)


def _of_table(path: Path, as_text: str) -> list[Pin]:
    table = read_table(path, ["label_a", "label_b", "level"])
    if not {"label_a", "label_b"} <= set(table):
        raise ValueError(f"{path} needs the columns label_a and label_b.")
    table = table[(table["label_a"] != "") & (table["label_b"] != "")]
    if table.empty:
        raise ValueError(f"No row of {path} has both a label_a and a label_b.")
    a, b = (table[f"label_{s}"] if s in as_text else whole_numbers(table, f"label_{s}") for s in "ab")
    levels = whole_numbers(table, "level").tolist() if "level" in table else [-1] * len(table)
    return list(zip(map(str, a), map(str, b), levels))
