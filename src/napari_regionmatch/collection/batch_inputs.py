"""Which files make up each pair of a batch: from a table, or from folders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path

from ..io.formats import is_image
from ..io.images import FilePart
from ..io.lists import SUFFIXES, list_suffix
from ..io.outputs import without_own_files
from ..io.sources import FileSource
from ..io.tables import read_table
from ..settings import plain_name
from .ordering import by_name
from .pairs import FilePair

_PART = [field.name for field in fields(FilePart)]
_FILES = {"image": "image", "labels": "labels", "label": "labels", "masks": "labels", "mask": "labels"}
_COLUMNS = {  # as they may be typed, and what they mean
    **{f"{typed}_{side}": f"{meant}_{side}" for typed, meant in _FILES.items() for side in "ab"},
    **{side: f"image_{side}" for side in "ab"},
    **{name: name for name in ("name", "table_a", "table_b", "landmarks", "pin", "reject")},
    **{f"{kind}_{side}": f"{kind}_{side}" for kind in SUFFIXES for side in "ab"},
    **{name + s: name + s for name in ("boundaries", "foreground", "alternatives") for s in ("_a", "_b")},
    **{name + side: name + side for name in _PART for side in ("", "_a", "_b")},
}
_MASK_ENDING = re.compile(r"[_.\- ](cp_masks|masks?|labels?)$", re.IGNORECASE)
_MISSPELT = 0.85  # difflib's ratio for about one wrong letter in a column's name
_TABLES = (".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class BatchEntry:
    """A named pair, or the `problem` that keeps it from being one. `notes` go to the summary."""

    name: str
    pair: FilePair | None = None
    problem: str = ""
    notes: dict[str, str] = field(default_factory=dict)


def pairs_in_table(path: Path, part_a: dict[str, str], part_b: dict[str, str]) -> list[BatchEntry]:
    """One pair for each row. Paths count from the table's folder, and its cells override the parts given."""
    table = read_table(path, list(_COLUMNS)).rename(columns=_COLUMNS)
    if table.columns.has_duplicates:
        raise ValueError(f"{path} has two columns for {table.columns[table.columns.duplicated()][0]}.")
    others = [name for name in table if name not in _COLUMNS]
    for name in others:
        if close := get_close_matches(plain_name(name), _COLUMNS, 1, _MISSPELT):
            raise ValueError(f"{path} has a column {name!r}. Did you mean {close[0]!r}? If not, rename it.")
    for side in "ab":
        if not any(f"{kind}_{side}" in table for kind in ("image", "labels", *SUFFIXES)):
            raise ValueError(
                f"{path} needs a column named image_{side} or labels_{side}, "
                f"or else points_{side}, shapes_{side} or footprints_{side}."
            )

    def files(cell: str) -> tuple[Path, ...]:
        words = (word.replace("\\", "/") for word in _words(cell))
        return tuple((path.parent / Path(word).expanduser()).absolute() for word in words)

    def one(row: dict[str, str], column: str) -> Path | None:
        if len(paths := files(row.get(column, ""))) > 1:
            raise ValueError(f"{column} names several files.")
        return paths[0] if paths else None

    def source(row: dict[str, str], side: str, given: dict[str, str]) -> FileSource:
        typed = {name: row.get(f"{name}_{side}") or row.get(name) or given.get(name) for name in _PART}
        if cell := row.get(f"spacing_{side}") or row.get("spacing"):
            typed["spacing"] = _with_decimal_points(cell, table.attrs["separator"])
        kind, *more = [kind for kind in ("labels", *SUFFIXES) if row.get(f"{kind}_{side}")] or ["labels"]
        if more:
            raise ValueError(f"Give one kind of objects, not {kind}_{side} and {more[0]}_{side}.")
        return FileSource(
            one(row, f"image_{side}"),
            files(row.get(f"{kind}_{side}", "")),
            FilePart.parse(**typed),
            one(row, f"boundaries_{side}"),
            one(row, f"foreground_{side}"),
            files(row.get(f"alternatives_{side}", "")),
            kind,
        )

    entries = []
    for line, row in table.to_dict("index").items():
        notes = {name: row[name] for name in others}
        try:
            a, b = source(row, "a", part_a), source(row, "b", part_b)
            pair = FilePair(a, b, one(row, "table_a"), one(row, "table_b"), landmarks=one(row, "landmarks"))
            pair = pair.with_pins(_words(row.get("pin", "")), _words(row.get("reject", "")), path.parent)
            entries.append(BatchEntry(row.get("name") or f"{_title(a)}--{_title(b)}", pair, "", notes))
        except ValueError as error:
            entries.append(
                BatchEntry(row.get("name") or f"line {line}", None, f"Line {line}: {error}", notes)
            )
    return entries


def _words(cell: str) -> list[str]:
    return [word.strip() for word in cell.split("|") if word.strip()]


def _with_decimal_points(spacing: str, separator: str) -> str:
    if not re.fullmatch(r"(\d+(,\d+)?([x\s]+|$))+", spacing) or "," not in spacing:
        return spacing
    if separator != ";":
        raise ValueError(f"Is the spacing {spacing} one number or two? Write it like 1.5, or like 1 x 5.")
    return spacing.replace(",", ".")


def _title(source: FileSource) -> str:
    chosen = {"t": source.part.time, "z": source.part.plane}
    ending = "".join(f"_{axis}{k}" for axis, k in chosen.items() if k is not None)
    return "".join(_stem(path) for path in source.paths[:1]) + ending


@dataclass(frozen=True)
class Folders:
    """Where one side's images, masks (coarsest first), own tables, maps and rival masks are.

    `kind` is as for `FileSource`.
    """

    images: Path | None = None
    labels: Sequence[Path] = ()
    tables: Path | None = None
    part: FilePart = field(default_factory=FilePart)
    boundaries: Path | None = None
    foreground: Path | None = None
    alternatives: Sequence[Path] = ()
    kind: str = "labels"

    def sources(self) -> dict[str, FileSource]:
        """The specimens by name. A file named like `NAME_cp_masks.png` is the mask of `NAME`."""
        images, levels = dict[str, Path](), []
        if self.images:
            found = [path for path in _listed(self.images) if is_image(path)]
            images = _by_name([path for path in found if not _is_mask(path)])
            if not self.labels and (masks := _by_name([path for path in found if _is_mask(path)])):
                levels.append(masks)
        for folder in self.labels:
            found = [path for path in _listed(folder) if self._holds_objects(path)]
            levels.append(_by_name([path for path in found if _is_mask(path)] or found))
        if not (images or any(levels)):
            wanted = "images or masks" if self.kind == "labels" else f"files of {self.kind}"
            raise ValueError(f"There are no {wanted} in {self.images or self.labels[0]}.")
        # A specimen that lacks a file gets the path that it should have had, and fails on its own.
        homes = self.labels or [self.images or Path()]
        names = sorted(set(images).union(*levels))
        boundaries, foreground = (
            _files_of(names, x) if x else {} for x in (self.boundaries, self.foreground)
        )
        alternatives = [_files_of(names, folder) for folder in self.alternatives]
        return {
            name: FileSource(
                images.get(name, homes[0] / f"(the image of {name})") if images else None,
                tuple(level.get(name, home / f"(the mask of {name})") for level, home in zip(levels, homes)),
                self.part,
                boundaries.get(name),
                foreground.get(name),
                tuple(files[name] for files in alternatives),
                self.kind,
            )
            for name in (names[k] for k in by_name(names)[0])
        }

    def _holds_objects(self, path: Path) -> bool:
        if self.kind == "labels":
            return is_image(path)
        return bool(list_suffix(path, self.kind)) and not path.name.startswith((".", "~$"))  # Excel's lock

    def table(self, name: str) -> Path | None:
        """A specimen's own table, or the path that it should have had."""
        if self.tables is None:
            return None
        candidates = (self.tables / f"{name}{suffix}" for suffix in _TABLES)
        return next(filter(Path.exists, candidates), self.tables / f"{name}.csv").absolute()


def pairs_in_folders(a: Folders, b: Folders) -> list[BatchEntry]:
    """Pair the specimens that have one name, apart from words such as "day1" that a whole folder shares."""
    sources_a, sources_b = a.sources(), b.sources()
    keys_a, keys_b = ({name.casefold(): name for name in names} for names in (sources_a, sources_b))
    if not keys_a.keys() & keys_b.keys():
        keys_a, keys_b = _without_common_words(list(sources_a), list(sources_b))
    if not keys_a.keys() & keys_b.keys():
        raise ValueError(
            f"No names pair up, such as {next(iter(sources_a))!r} in A and {next(iter(sources_b))!r} in B. "
            "List the pairs in a table instead."
        )
    entries = []
    for key in keys_a | keys_b:
        if key in keys_a and key in keys_b:
            name_a, name_b = keys_a[key], keys_b[key]
            pair = FilePair(sources_a[name_a], sources_b[name_b], a.table(name_a), b.table(name_b))
            entries.append(BatchEntry(name_a, pair))
        else:
            lacking = "B" if key in keys_a else "A"
            entries.append(
                BatchEntry((keys_a | keys_b)[key], None, f"It has no partner among {lacking}'s files.")
            )
    return entries


def _without_common_words(names_a: list[str], names_b: list[str]) -> list[dict[str, str]]:
    """Each side's names, keyed without the words that are on all of them and not on all the other's."""
    words = [[re.split(r"[_.\- ]+", name.casefold()) for name in names] for names in (names_a, names_b)]
    common = [set.intersection(*map(set, side)) for side in words]
    keyed = [
        {
            " ".join(word for word in split if word not in own - other): name
            for split, name in zip(side, names)
        }
        for side, names, own, other in zip(words, (names_a, names_b), common, common[::-1])
    ]
    distinct = len(keyed[0]) == len(names_a) and len(keyed[1]) == len(names_b)
    return keyed if distinct else [{}, {}]


def _files_of(names: list[str], folder: Path) -> dict[str, Path]:
    """Each specimen's file in a folder, or the path that it should have had."""
    found = _by_name([path for path in _listed(folder) if is_image(path)])
    return {name: found.get(name, folder / f"(the file of {name})") for name in names}


def _listed(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}.")
    return without_own_files(sorted(folder.absolute().iterdir()))


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem.removesuffix(".ome")


def _is_mask(path: Path) -> bool:
    return bool(_MASK_ENDING.search(_stem(path)))


def _by_name(paths: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        if re.search(r"_(seg|flows|dP|cellprob|outlines|cp_output|outlines_cp)$", path.stem):  # by Cellpose
            continue
        name = _MASK_ENDING.sub("", _stem(path))
        if named.setdefault(name, path) != path:
            raise ValueError(
                f"{named[name]} and {path.name} have one name. Move one, or list pairs in a table."
            )
    return named
