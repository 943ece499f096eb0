"""The order that file names imply, and which files of several lists go together."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

Key = list[str | float]

_SECONDS = {
    "s|sec": 1,
    "min": 60,
    "h|hrs?|hours?|hp[fi]": 3600,
    "d|days?|dp[fi]": 86400,
    "wks?|weeks?": 604800,
}
_UNIT = rf"(?:{'|'.join(_SECONDS)})(?![a-zA-Z\d])"
_DECIMAL = r"(?<!\d[.,])\d+[.,]\d+(?![.,]?\d)"  # not part of 1.2.3
_MONTHS = [
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?", "aug(?:ust)?"),
    *("sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
]
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})(?![a-z])"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_NAMED_DATES = [
    rf"(?<!\d){_YEAR}[-_. ]?{_MONTH}[-_. ]?(?P<day>\d\d?)(?!\d)",
    rf"(?<![a-z\d])(?P<day>\d\d?)[-_. ]?{_MONTH}[-_. ]?{_YEAR}(?!\d)",
    rf"{_MONTH}[-_. ]?(?P<day>\d\d?)(?:,?[-_. ]{_YEAR})?(?!\d)",
    rf"(?<![a-z\d])(?P<day>\d\d?)[-_. ]?{_MONTH}{_YEAR}?",
]
_NUMERIC_DATE = rf"(?<!\d)(?=\d\d?[-_.]|\d{{8}})(\d\d?)([-_.]?)(\d\d?)\2{_YEAR}(?!\d)"
_WAY_OUT = "List the files in order, and add --as-typed."


def by_name(names: Sequence[str]) -> list[list[int]]:
    """The order of names by their numbers, times and dates; two orders if days and months can be swapped."""
    orders = [sorted(range(len(names)), key=keys.__getitem__) for keys in _keys(names)]
    return orders[: 1 if orders[0] == orders[-1] else 2]


def in_name_order(names: Sequence[str]) -> list[int]:
    """`by_name`, or a ValueError if the dates can be read in two ways."""
    first, *others = by_name(names)
    if others:
        raise ValueError(f"Do the dates in names like {names[0]} begin with the day or the month? {_WAY_OUT}")
    return first


def intended_order(paths: Sequence[Path]) -> list[int]:
    """As typed; but where a shell expanded `day*.tif`, day2 comes before day10."""
    names = list(map(str, paths))
    return in_name_order(names) if _alphabetical(names) and _numbered(names) else list(range(len(names)))


def partners(masks: Sequence[Path], others: Sequence[Path]) -> list[Path]:
    """`others`, each at its mask's position. A wildcard's order means nothing, so there the names decide."""
    if len(others) != len(masks):
        return list(others)
    named, positions = _paired_by_name(masks, others), list(range(len(masks)))
    if named is None:
        if not (_expanded(masks) and _expanded(others)) or intended_order(masks) == intended_order(others):
            return list(others)
    elif named == positions or _expanded(others):
        return [others[k] for k in named]
    elif not _expanded(masks):
        return list(others)
    first = next((k for k in positions if named and named[k] != k), 0)
    raise ValueError(
        f"Does {others[first]} go with {masks[first]}? Their names suggest otherwise. {_WAY_OUT}"
    )


def _alphabetical(names: list[str]) -> bool:
    """Whether they are sorted as a shell does it: by code, or without punctuation as most locales do."""
    plain = [re.sub(r"[\W_]", "", name).casefold() for name in names]
    return names == sorted(names) or plain == sorted(plain)


def _expanded(paths: Sequence[Path]) -> bool:
    names = list(map(str, paths))
    return _alphabetical(names) or list(range(len(names))) in by_name(names)


def _numbered(names: list[str]) -> bool:
    """Whether the names differ only in numbers, or first in a counter, as day2_drug and day10_wash do."""
    keys = _keys(names)[0]
    if len({tuple(key[::2]) for key in keys}) <= 1:
        return True
    first = next((k for k, parts in enumerate(zip(*keys)) if len(set(parts)) > 1), 0)
    return first % 2 == 1 and not any(str(key[first + 1])[:1].isalpha() for key in keys)


def _paired_by_name(masks: Sequence[Path], others: Sequence[Path]) -> list[int] | None:
    """For each mask, the other file whose name differs from its fellows' in the same way."""
    views: list[Callable[[list[str]], list[str]]] = [
        lambda words: words,
        lambda words: [word for word in words if word.isdigit()],
        lambda words: words[:1],
    ]
    for view in views:
        own, theirs = ([tuple(view(words)) for words in _own_words(paths)] for paths in (masks, others))
        places = {key: k for k, key in enumerate(theirs)}
        if len(places) == len(theirs) and set(own) == set(places):
            return [places[key] for key in own]
    return None


def _own_words(paths: Sequence[Path]) -> list[list[str]]:
    """Each path's words and numbers, without those that all begin or end with."""
    names = [str(path.with_suffix("") if path.name else path).casefold() for path in paths]
    words = [[re.sub(r"^0+(?=\d)", "", w) for w in re.findall(r"\d+|[^\W\d_]+", name)] for name in names]
    for _ in ("beginnings", "ends"):
        shared = next((k for k, column in enumerate(zip(*words)) if len(set(column)) > 1), None)
        words = [own[min(map(len, words)) if shared is None else shared :][::-1] for own in words]
    return words


def _keys(names: Sequence[str]) -> list[list[Key]]:
    """For each way to read the dates, each name as alternating text and numbers."""
    readings = []
    for dated in _with_iso_dates(names):
        keys = _split(dated, rf"{_DECIMAL}|\d+")
        distinct = len(set(map(tuple, keys))) == len(set(dated))  # if not, 1.10 is the tenth part of 1
        readings.append(keys if distinct else _split(dated, r"\d+"))
    return readings


def _split(names: list[str], digits: str) -> list[Key]:
    number = re.compile(rf"([-+−]?)({digits})({_UNIT})?")
    unsigned = {name[: found.start()] for name in names for found in number.finditer(name) if found[1] in "+"}
    keys = []
    for name in names:
        key, start = Key(), 0
        for found in number.finditer(name):
            before = name[: found.start()]
            # A hyphen is a minus in t-5 beside t0, and in z_-5, but not in img-1 beside img-2.
            negative = found[1] not in "+" and (before in unsigned or before[-1:] in "_=/\\")
            scale = next((n for units, n in _SECONDS.items() if re.fullmatch(units, found[3] or "")), 1)
            size = int(found[2]) if found[2].isdigit() else float(found[2].replace(",", "."))
            key += [name[start : found.start()].casefold(), (-size if negative else size) * scale]
            start = found.end()
        keys.append([*key, name[start:].casefold()])
    return keys


def _with_iso_dates(names: Sequence[str]) -> list[list[str]]:
    """The names with their dates as year, month and day: once for each reading that fits them all."""

    def from_words(date: re.Match[str]) -> str:
        month = next(k for k, word in enumerate(_MONTHS, 1) if re.fullmatch(word, date["month"], re.I))
        return f"{date['year'] or 0}~{month}~{date['day']}"

    for pattern in _NAMED_DATES:
        names = [re.sub(pattern, from_words, name, flags=re.I) for name in names]
    dates = [date for name in names for date in re.finditer(_NUMERIC_DATE, name)]
    fitting = [
        (day, month)
        for day, month in ((1, 3), (3, 1))
        if all(1 <= int(date[day]) <= 31 and 1 <= int(date[month]) <= 12 for date in dates)
    ]
    if all(date[2] == "." for date in dates):  # where dates have dots, the day comes first
        fitting = fitting[:1]
    readings = [[re.sub(_NUMERIC_DATE, rf"\4~\{m}~\{d}", name) for name in names] for d, m in fitting]
    return readings or [list(names)]
