"""Many pairs at once, carrying on past failures, and resuming where an earlier run stopped."""

import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._files import PARTIAL, FilePath, atomic, checksum, files_in, remove, write_text
from ..io.exports import EXPORTS, OBJECT_TABLE, Objects
from ..io.outputs import OBJECTS, ResultFolder
from ..io.tables import inert, write_table
from ..matching.result import Matching, corrections, fingerprints, load
from ..matching.storage import RESULT
from ..progress import report
from .batch_inputs import BatchEntry
from .pairs import FilePair, JobOptions, match_pair, pair_objects, write_results
from .workers import parallel_map

RECORD = "done.json"  # written last, so a folder that has it is complete
SUMMARY, LINKS = "summary.csv", EXPORTS["table"].file
_DEVICE = re.compile(r"^(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(?= *(\.|$))", re.IGNORECASE)  # on Windows
_LONGEST_NAME = 100  # Windows allows 260 characters in the whole path
_SAMPLE = 2**16  # bytes that are read of each input, even if it seems unchanged

Task = tuple[BatchEntry, Path]
Row = dict[str, Any]


def run_batch(
    entries: Sequence[BatchEntry],
    out: FilePath,
    job: JobOptions | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    on_pair: Callable[[str, Row], object] = lambda name, row: None,
) -> pd.DataFrame:
    """Match each pair into `out/pairs/NAME`, then write `summary.csv` and all links as `matches.csv`.

    The objects of images without masks are gathered as `object_matches.csv`.
    A finished pair is redone only if its files or the options have changed.
    `on_pair` hears each pair's name and row of the summary as it is finished, from any thread.

    Returns
    -------
    DataFrame
        The summary. Each pair's `status` is "matched", "unreliable" or "failed", with a `message`.
        A matched pair may have a `warning`.
    """
    if not entries:
        raise ValueError("There are no pairs to match.")
    out = ResultFolder.of(out, [path for entry in entries if entry.pair for path in entry.pair.paths])
    job = job or JobOptions()
    has_objects = any(job.object_files(entry.pair) for entry in entries if entry.pair)
    out.check([SUMMARY, LINKS, *[OBJECT_TABLE] * has_objects])
    tasks = [
        (entry, out.path.absolute() / "pairs" / name) for entry, name in zip(entries, folder_names(entries))
    ]
    run = partial(_run, job=job)
    rows = parallel_map(
        run,
        tasks,
        stage="Matching pairs",
        scheduler=scheduler,
        workers=workers,
        on_error=_failed,
        on_result=lambda task, row: on_pair(task[1].name, row),
    )

    summary = pd.DataFrame(
        {
            "pair": folder.name,
            **row,
            **{k + "_note" * (k in {"pair", *row}): v for k, v in entry.notes.items()},
        }
        for (entry, folder), row in zip(tasks, rows)
    ).convert_dtypes()
    finished = [folder for (_, folder), row in zip(tasks, rows) if row["status"] != "failed"]
    with out.writing([OBJECT_TABLE]) as scratch:
        write_table(scratch / SUMMARY, summary)
        _gather(finished, scratch / LINKS)
        if has_objects:
            _gather([f for f in finished if (f / OBJECT_TABLE).exists()], scratch / OBJECT_TABLE)
    earlier = {record.parent.name for record in out.path.glob(f"pairs/*/{RECORD}")}
    out.left += [f"pairs/{name}" for name in sorted(earlier - {folder.name for folder in finished})]
    return summary


def finished_pairs(out: Path) -> dict[str, Row]:
    """The summary's row for each pair that was finished in this folder, by a whole run or a stopped one."""
    folders = sorted(path.parent for path in out.glob(f"pairs/*/{RECORD}"))
    return {folder.name: record["row"] for folder in folders if (record := _read_record(folder))}


def folder_names(entries: Sequence[BatchEntry]) -> list[str]:
    """Names that are safe on any system. Those that would clash are told apart by their files."""
    names = [
        re.sub(r"[^\w.,+() -]", "_", entry.name)[:_LONGEST_NAME].strip(". ") or "pair" for entry in entries
    ]
    names = [_DEVICE.sub(r"\1_", name) for name in names]
    counts = Counter(name.casefold() for name in names)
    names = [
        f"{name}-{_digest(entry.pair or entry)[:6]}" if counts[name.casefold()] > 1 else name
        for name, entry in zip(names, entries)
    ]
    if len(set(names)) < len(names):
        raise ValueError(
            f"The pair {entries[names.index(Counter(names).most_common()[0][0])].name} is listed twice."
        )
    return names


def _run(task: Task, job: JobOptions) -> Row:
    entry, folder = task
    if (pair := entry.pair) is None:
        raise ValueError(entry.problem)
    for leftover in folder.glob(PARTIAL + "*"):
        remove(leftover)
    result, earlier = folder / RESULT, _read_record(folder)
    results = [result, *[folder / OBJECTS] * bool(job.object_files(pair))]
    checksums = _checksums([*pair.paths, *results], earlier.get("checksums", {}))
    inputs, outputs = _fingerprints(pair, job, checksums)
    untouched = earlier.get("result") == "".join(checksums[path][1] for path in results)
    matched = earlier.get("inputs") == inputs and (untouched or not job.overwrite)
    whole = all((folder / file).exists() for file in earlier.get("files", []))
    if matched and untouched and whole and earlier["outputs"] == outputs:
        # Files that were moved or touched have new stamps, which spare the next run the reading.
        if earlier["checksums"] != dict(checksums.values()):
            write_text(folder / RECORD, json.dumps(earlier | {"checksums": dict(checksums.values())}))
        return earlier["row"] | {"resumed": True}

    started, out = time.monotonic(), ResultFolder(folder, pair.paths, overwrite=job.overwrite)
    saved = saved_objects = None
    with suppress(ValueError):  # a missing result is made again, and `out` objects to a damaged one
        saved = None if job.overwrite and not matched else load(result)
    # With the same inputs, the saved result stands, and with it any corrections that were made since.
    if saved and matched and fingerprints(saved)[0] == earlier["trees"]:
        matching = saved
    else:
        out.check(job.object_files(pair) if earlier else ())
        out.check(job.files, corrections(saved) if saved and not earlier else pair.corrections)
        matching = match_pair(pair, job)
        if saved and not earlier and corrections(saved) and _same_problem(saved, matching):
            matching = saved
    if matching is saved:
        with suppress(ValueError):
            saved_objects = load(results[1]) if results[1:] else None
        out = ResultFolder(folder, [*pair.paths, *(results if saved_objects else [result])])
    objects = pair_objects(matching, pair, job, saved_objects)
    tables = pair.table_a, pair.table_b
    skipped = write_results(matching, out, job, *tables, saved=matching is saved, objects=objects)

    row = _row(matching, skipped) | _object_row(objects) | {"seconds": round(time.monotonic() - started, 2)}
    checksums = _checksums(results, {}) | {path: checksums[path] for path in pair.paths}
    record = {
        "inputs": inputs,
        "outputs": outputs,
        "result": "".join(checksums[path][1] for path in results),
        "trees": fingerprints(matching)[0],
        "checksums": dict(checksums.values()),
        "files": [
            *(EXPORTS[name].file for name in job.names if name not in skipped),
            *job.object_files(pair),
        ],
        "row": row,
    }
    write_text(folder / RECORD, json.dumps(record))
    return row | {"resumed": matching is saved}


def _read_record(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged, or does not say what its inputs held."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads((folder / RECORD).read_bytes())
        keys = ("inputs", "outputs", "result", "trees", "checksums", "files", "row")
        return {key: record[key] for key in keys}
    return {}


def _same_problem(first: Matching, second: Matching) -> bool:
    return first.settings == second.settings and fingerprints(first)[0] == fingerprints(second)[0]


def _row(matching: Matching, skipped: dict[str, str]) -> Row:
    row = {
        "status": "matched" if matching.reliable else "unreliable",
        "message": matching.reason or " ".join(f"No {name}. {why}" for name, why in skipped.items()),
        **matching.counts,
        "mean_confidence": float(matching.confidence.mean()) if len(matching.links) else None,
    }
    pose = {name: getattr(matching.mapping, name, None) for name in ("rotation", "scale", "mirrored")}
    doubts = {"expected_wrong": matching.expected_wrong, "warning": ". ".join(matching.cautions())}
    return row | pose | doubts | {side: matching.metadata.get(f"name_{side}") for side in "ab"}


def _object_row(objects: Objects | None) -> Row:
    if objects is None:
        return {}
    counts = {f"objects_{side}": objects.table[f"label_{side}"].nunique() for side in "ab"}
    return counts | {"object_links": len(objects.matching.links), "clear_objects": objects.shown}


def _failed(task: Task, error: Exception) -> Row:
    plain = isinstance(error, ValueError | TypeError | OSError)
    return {"status": "failed", "message": str(error) if plain else f"{type(error).__name__}: {error}"}


def _fingerprints(pair: FilePair, job: JobOptions, checksums: dict[Path, tuple[str, str]]) -> tuple[str, str]:
    """Of all that decides the match, and of all else that decides the files."""
    files = [[(path.name, checksums[path][1]) for path in source.paths] for source in (pair.a, pair.b)]
    parts = [(bool(source.image), source.part) for source in (pair.a, pair.b)]
    weights = job.model and sorted(job.model.weights.items())
    tables = [path and checksums[path][1] for path in (pair.table_a, pair.table_b)]
    settings = asdict(job.settings_for(pair.a, pair.b))
    hints: list[object] = [
        job.object_size,
        *(name for source in (pair.a, pair.b) for name, _ in source.evidence),
    ]
    hints += [(x.kind, x.part.ids, x.part.coordinates, x.part.dims) for x in (pair.a, pair.b) if x.is_list]
    hints += [checksums[pair.landmarks][1]] if pair.landmarks else []
    return (
        _digest([files, parts, pair.pinned, pair.rejected, settings, weights, *filter(None, hints)]),
        _digest([tables, job.id_column, sorted(job.names)]),
    )


def _checksums(paths: list[Path], known: dict[str, str]) -> dict[Path, tuple[str, str]]:
    """Each file's stamp and checksum. Only a file whose stamp is not `known` is read."""
    found = {}
    for path in paths:
        file = path.parent if path.parent.is_file() else path  # an array in an .npz
        stamp = _stamp(file)
        found[path] = stamp, known.get(stamp) or checksum(file)
    return found


def _stamp(path: Path) -> str:
    """Changes when a file, or any file of a Zarr store, is written, replaced or moved."""
    states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in map(Path.stat, files_in(path))]
    sample = b""
    if path.is_file():  # on Windows, a copy over a file can keep all of the above
        with path.open("rb") as file:
            file.seek(max(states[0][0] - _SAMPLE, 0) // 2)
            sample = file.read(_SAMPLE)
    return _digest([str(path.resolve()), states, sample])


def _digest(value: object) -> str:
    return hashlib.sha1(repr(value).encode()).hexdigest()


def _gather(folders: list[Path], path: Path) -> None:
    """Stack the pairs' tables under one header, one at a time."""
    read = partial(pd.read_csv, dtype=str, na_filter=False, encoding="utf-8-sig")
    columns = list(
        dict.fromkeys(["pair", *(c for folder in folders for c in read(folder / path.name, nrows=0))])
    )
    plain = all(folder.name.isascii() and (folder / path.name).read_bytes().isascii() for folder in folders)
    encoding = "ascii" if plain else "utf-8-sig"  # as `write_table` does it
    with atomic(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        pd.DataFrame(columns=columns).to_csv(file, index=False, lineterminator="\n")
        for k, folder in enumerate(folders):
            report("Gathering the tables", k / len(folders))
            table = read(folder / path.name).assign(pair=inert(folder.name)).reindex(columns=columns)
            table.to_csv(file, header=False, index=False, lineterminator="\n")
