"""Writes that never leave half a file, and the archive that results and models are saved in."""

import errno
import hashlib
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .progress import report

if TYPE_CHECKING:  # imported on demand, so that the command starts without it
    import numpy as np

FilePath = str | os.PathLike[str]

PARTIAL = ".partial-"
MAX_ARCHIVE_BYTES = 64 * 2**30
_HEADER = "header.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, IndexError, TypeError, ValueError)


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Give a scratch path, with the same suffix, that replaces `path` only if the block succeeds.

    The block may make a file or a folder there. Missing parent folders are made.
    """
    typed, path = path, Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, old = (
        path.with_name(PARTIAL + secrets.token_hex(6) + "".join(path.suffixes[-2:])) for _ in range(2)
    )
    try:
        yield scratch
        if scratch.is_file():
            if path.is_dir():
                raise ValueError(f"{path} is a folder: give the name of a file.")
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        elif scratch.is_dir() and path.is_dir():
            path.rename(old)
        scratch.replace(path)
    except OSError as error:
        if error.filename and scratch.name not in str(error.filename):
            raise
        raise write_error(error, typed) from error
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        remove(scratch)
        remove(old)


def write_error(error: OSError, path: FilePath) -> OSError:
    """A failed write to a scratch file, under the name that the user knows."""
    cause = error.strerror or f"The disk may be full ({error})"  # NumPy only counts the bytes
    return OSError(error.errno or errno.EIO, cause, os.fspath(path))


def files_in(path: Path) -> list[Path]:
    """The file itself, or all files of a store, without those that file browsers leave in folders."""
    every = [path, *path.rglob("*")]
    return sorted(file for file in every if file.is_file() and file.name not in (".DS_Store", "Thumbs.db"))


def checksum(path: Path) -> str:
    """Of the content of a file, or of a store's files and their names."""
    total = hashlib.sha256()
    for file in files_in(path):
        total.update(os.fsencode(file.relative_to(path).as_posix()))
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_archive(
    path: FilePath,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, "np.ndarray"] | Iterable[tuple[str, "np.ndarray"]],
) -> None:
    """Save a JSON header and named arrays as a zip file, which `numpy.load` can also open.

    `kind` says what the file holds, as in "result" or "model", and `version` is that kind's format version.
    """
    import numpy as np

    text = json.dumps({**header, "format": "regionmatch", "kind": kind, "version": version}, indent=1)
    with (
        atomic(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_,
    ):
        zip_.writestr(_HEADER, text)
        for name, values in arrays.items() if isinstance(arrays, Mapping) else arrays:
            report("Saving")
            array = np.asarray(values)
            zip_.compression = zipfile.ZIP_DEFLATED if _compressible(array) else zipfile.ZIP_STORED
            with zip_.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _compressible(array: "np.ndarray") -> bool:
    """Deflating noisy pixels takes long and saves little."""
    sample = array.flat[array.size // 2 : array.size // 2 + 2**13].tobytes()
    return 2 * len(zlib.compress(sample, 1)) < len(sample)


@contextmanager
def read_archive(
    path: FilePath, kind: str, version: int, *, piecemeal: bool = False
) -> Iterator[tuple[dict[str, Any], Mapping[str, "np.ndarray"]]]:
    """Give the header and arrays of an archive of this `kind`, in a format up to `version`.

    A missing, foreign, truncated or newer file raises a ValueError that says which it is. So does a
    KeyError, IndexError, TypeError or ValueError from the block that unpacks it.

    With `piecemeal`, each array is read when the block asks for it, and the limit on the size holds for each.
    """
    path = existing(path)
    try:
        with _open_zip(path, kind) as zip_:
            header = json.loads(zip_.read(_HEADER)) if _HEADER in zip_.namelist() else {}
            _check(header, path, kind, version)
            if (max if piecemeal else sum)(
                member.file_size for member in zip_.infolist()
            ) > MAX_ARCHIVE_BYTES:
                raise _Refused(f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 30} GB.")
            yield header, _Arrays(zip_) if piecemeal else dict(_Arrays(zip_))
    except _Refused as refusal:
        raise ValueError(*refusal.args) from None
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}.") from error
    except _DAMAGE as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error


def with_extension(chosen: Path, extension: str) -> Path:
    """The name from a dialog, with this extension if it has none. Only a full name replaces a file."""
    own = chosen.suffix[1:].isalpha() and extension != ".regionmatch"  # napari opens results by extension
    if own or chosen.suffix.lower() == extension:
        return chosen
    path = chosen.with_name(chosen.name + extension)
    if path.exists():  # the dialog has not asked about this one
        raise ValueError(f"{path} exists. To replace it, choose it by its full name.")
    return path


def existing(path: FilePath) -> Path:
    if not Path(path).exists():
        raise ValueError(f"There is no file {path}.")
    return Path(path)


class _Arrays(Mapping[str, "np.ndarray"]):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}

    def __getitem__(self, name: str) -> "np.ndarray":
        import numpy as np

        return np.lib.format.read_array(self._archive.open(self._members[name]), allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


class _Refused(Exception):
    """The file is whole, but not one that can be opened here."""


def _open_zip(path: Path, kind: str) -> zipfile.ZipFile:
    if path.is_dir():
        raise _Refused(f"{path} is a folder, not a regionmatch {kind} file.")
    with path.open("rb") as file:
        if not b"PK".startswith(file.read(2)):
            raise _Refused(f"{path} is not a regionmatch {kind} file.")
    if not zipfile.is_zipfile(path):
        raise _Refused(f"{path} is truncated: its end is missing. Copy or save it again.")
    return zipfile.ZipFile(path)


def _check(header: Any, path: Path, kind: str, version: int) -> None:
    if not isinstance(header, dict) or header.get("format") != "regionmatch":
        raise _Refused(f"{path} is not a regionmatch {kind} file.")
    if header["kind"] != kind:
        raise _Refused(f"{path} holds a regionmatch {header['kind']}, not a {kind}.")
    if header["version"] > version:
        raise _Refused(
            f"{path} was saved by a newer napari-regionmatch (format {header['version']}; this one reads "
            f"up to {version}). Upgrade the package to open it."
        )
