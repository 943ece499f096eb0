"""The one way into a folder of results: a run's files arrive together, and replace only our own."""

import json
import os
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from .._files import PARTIAL, FilePath, checksum, remove, write_error, write_text
from ..matching.result import Corrections, corrections, load
from ..matching.storage import RESULT
from .signatures import archive_kind, is_model, recognised

RECORD = ".regionmatch-files.json"
OBJECTS = "objects.regionmatch"  # beside a result on images, that on their objects


class _Written(NamedTuple):
    """`subject` tells what the file was made from: "" for just its run, and None if that is not known."""

    checksum: str
    subject: str | None


class ResultFolder(os.PathLike[str]):
    """A folder that keeps a record of the files that we wrote there.

    Parameters
    ----------
    inputs
        The files that the run reads. They are never replaced or removed.
    overwrite
        Whether the corrections in the folder's result file may be given up.

    Attributes
    ----------
    removed, left : list of str
        After `writing`, the earlier files that it removed, and those that stay though they may be outdated.
    """

    def __init__(self, path: FilePath, inputs: Iterable[FilePath] = (), *, overwrite: bool = False) -> None:
        self.path, self.overwrite = Path(path), overwrite
        self.removed, self.left = list[str](), list[str]()
        self._inputs = {_inode(Path(file)) for file in inputs if Path(file).exists()}

    @classmethod
    def of(cls, folder: FilePath, inputs: Iterable[FilePath] = ()) -> "ResultFolder":
        """`folder` itself if it is one already, which then knows its own inputs."""
        return folder if isinstance(folder, cls) else cls(folder, inputs)

    def __fspath__(self) -> str:
        return str(self.path)

    def check(self, names: Iterable[str], kept: Corrections = frozenset()) -> None:
        """Raise unless these files can be written, by a run that keeps these corrections."""
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise ValueError(f"{nearest} is a file, not a folder.")
        if not os.access(nearest, os.W_OK):
            raise ValueError(f"You have no permission to write in {nearest}.")
        record = self.record()
        for name in names:
            if objection := self._objection(name, record, kept):
                raise ValueError(f"{self.path / name} {objection}")

    def can_replace(self, name: str, kept: Corrections = frozenset()) -> bool:
        """Whether this file is just as a run wrote it, and holds nothing that would be lost."""
        record = self.record()
        from_a_run = name in record and record[name].subject is not None
        return from_a_run and self._unchanged(name, record) and not self._objection(name, record, kept)

    def is_input(self, name: str) -> bool:
        """Whether the run reads this file, under any name."""
        return (self.path / name).exists() and _inode(self.path / name) in self._inputs

    def record(self) -> dict[str, _Written]:
        """What we wrote here. In a folder without a record, our files are told by their content."""
        try:
            entries = json.loads((self.path / RECORD).read_bytes())
            return {name: _Written(*entry) for name, entry in entries.items() if _stays_inside(name)}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            names, whole_run = recognised(self.path)
            return {name: _Written(checksum(self.path / name), "" if whole_run else None) for name in names}

    @contextmanager
    def writing(
        self,
        outdates: Collection[str] = (),
        *,
        subject: Callable[[str], str] = lambda name: "",
        adding: bool = False,
        kept: Corrections = frozenset(),
    ) -> Iterator[Path]:
        """Give an empty scratch folder, whose files move in together if the block succeeds.

        Parameters
        ----------
        outdates
            Patterns of all the files that this kind of run can write. Our earlier ones are removed.
        subject
            What a file of this name is made from, in this run. An earlier one of that subject stays.
        adding
            The result file and earlier files without a subject stay too.
        kept
            The corrections that the new result has.
        """
        self.check([])
        made = [] if self.path.exists() else [self.path]
        scratch = self.path / (PARTIAL + secrets.token_hex(6))
        new, old = scratch / "new", scratch / "old"
        try:
            new.mkdir(parents=True)
            yield new
            written = {name: _Written(checksum(new / name), subject(name)) for name in _names_in(new)}
            record = self.record()
            for name, entry in written.items():
                objection = self._objection(name, record, kept)
                if objection and (self.is_input(name) or checksum(self.path / name) != entry.checksum):
                    raise ValueError(f"{self.path / name} {objection}")
            others = {k: v for k, v in record.items() if k not in written and (self.path / k).exists()}
            earlier = {
                name
                for name, entry in others.items()
                if any(fnmatchcase(name, pattern) for pattern in outdates) and not self.is_input(name)
                if not (entry.subject and entry.subject == subject(name))
            }
            spared = (None, "") if adding else (None,)
            removed = {
                name
                for name in earlier - ({RESULT} if adding else set())
                if record[name].subject not in spared and not self._objection(name, record, kept)
            }
            write_text(new / RECORD, json.dumps({k: others[k] for k in others.keys() - removed} | written))
            self._swap([*removed, *written, RECORD], [RECORD, *written], new, old)
            self.removed, self.left = sorted(removed), sorted(earlier - removed)
        except OSError as error:
            parts = Path(error.filename or scratch).parts
            if scratch.name not in parts:
                raise
            raise write_error(error, self.path.joinpath(*parts[parts.index(scratch.name) + 2 :])) from error
        finally:
            remove(scratch)
            _remove_if_empty([*{(self.path / name).parent for name in self.removed}, *made])

    def _swap(self, leaving: list[str], arriving: list[str], new: Path, old: Path) -> None:
        """All old files leave before any new one arrives, so not even a killed run leaves a mixture."""
        moves = [(self.path / name, old / name) for name in leaving if (self.path / name).exists()]
        moves += [(new / name, self.path / name) for name in arriving]
        for _, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
        done = []
        try:
            for source, target in moves:
                source.rename(target)
                done.append((source, target))
        except BaseException:  # such as a table that Excel holds open
            for source, target in reversed(done):
                target.rename(source)
            raise

    def _objection(self, name: str, record: dict[str, _Written], kept: Corrections) -> str:
        """Why a file must not be replaced, if there is a reason."""
        path, way_out = self.path / name, "Move or rename it, or write elsewhere."
        if not os.path.lexists(path):
            return ""
        if self.is_input(name):
            return "is an input of this run, and would be replaced. Write elsewhere."
        if name in record and path.is_file() and not path.stat().st_size:  # as a power cut leaves it
            return ""
        if name in (RESULT, OBJECTS) and (name in record or archive_kind(path) == "result"):
            return self._objection_to_result(path, kept if name == RESULT else frozenset())
        if name in record:
            return "" if self._unchanged(name, record) else f"has been edited since we wrote it. {way_out}"
        return "" if is_model(path) else f"was not written by regionmatch, and would be replaced. {way_out}"

    def _objection_to_result(self, path: Path, kept: Corrections) -> str:
        if self.overwrite:
            return ""
        way_out = "Write elsewhere, or add --overwrite (in Python, overwrite=True)."
        try:
            lost = corrections(load(path)) - kept
        except ValueError:
            return f"cannot be opened, and may hold corrections. {way_out}"
        return f"has corrections that this run would lose. {way_out}" if lost else ""

    def _unchanged(self, name: str, record: dict[str, _Written]) -> bool:
        return checksum(self.path / name) == record[name].checksum


@contextmanager
def writing_file(path: Path, inputs: Iterable[FilePath]) -> Iterator[Path]:
    """`ResultFolder.writing` for a single file."""
    with ResultFolder(path.parent, inputs).writing() as scratch:
        yield scratch / path.name


def check_file(path: Path, inputs: Iterable[FilePath]) -> None:
    """`ResultFolder.check` for a single file."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder: give the name of a file.")
    ResultFolder(path.parent, inputs).check([path.name])


def without_own_files(paths: Iterable[Path]) -> list[Path]:
    """Without our own pictures and tables, which a folder or a wildcard takes in on a second run."""
    paths = list(paths)
    folders = {path.parent for path in paths if path.suffix in (".png", ".csv")}
    ours = {folder / name for folder in folders if folder.is_dir() for name in ResultFolder(folder).record()}
    return [path for path in paths if path not in ours or path.suffix not in (".png", ".csv")] or paths


def _names_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """The files in and below a folder. A GEFF store counts as one."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and path.suffix != ".geff":
            yield from _names_in(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _inode(path: Path) -> tuple[int, int] | Path:
    """The same for all names of one file. Some network drives have no inode numbers."""
    about = path.stat()
    return (about.st_dev, about.st_ino) if about.st_ino else path.resolve()


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
