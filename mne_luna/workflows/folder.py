"""A job's output folder, which holds the work of one set of options."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import mne
from filelock import FileLock, Timeout

from ..io.selection import Selection, summarise_notes
from ..io.tables import write_table
from ..runtime.ranks import Ranks
from ..utils.checks import check_flag
from ..utils.files import PathLike, as_json, check_format_version, remove_leftovers, write_json
from ..utils.logs import warn

DESCRIPTION, SETTINGS, REPORT = "dataset_description.json", "settings.json", "report.html"
SKIPPED = "skipped.tsv"


class Contents(NamedTuple):
    """What a kind of job keeps in its folder."""

    settings: str  # the name of their file; a dataset's description has them under "mne_luna"
    version: int
    work: tuple[str, ...]  # patterns of what a later call can go on from
    products: tuple[str, ...]  # and of what is made from that
    suffix: str | None = None  # of each recording's result


class OutputFolder:
    """Only the first rank touches it, but for the results of single recordings."""

    def __init__(
        self, out: PathLike, contents: Contents, selection: Selection, resume: bool, overwrite: bool
    ) -> None:
        check_flag("overwrite", overwrite)
        check_flag("resume", resume)
        if resume and overwrite:
            raise ValueError("Pass resume=True or overwrite=True, not both.")
        self.path, self.ranks = outside(out, selection, "out"), Ranks.from_environment()
        self.contents, self.selection = contents, selection
        self.resume, self.overwrite = resume, overwrite
        self.stored: Mapping[str, Any] = {}  # the settings of the work that is gone on with
        self.unwritten: Mapping[str, Any] = {}  # what held where earlier releases had no setting

    def files(self, *patterns: str) -> list[Path]:
        """Return what matches; by default, all that a new job would delete, the work first."""
        settings, _, work, products, _ = self.contents
        patterns = patterns or (*work, *products, settings)
        return [path for pattern in patterns for path in sorted(self.path.glob(pattern))]

    def first_rank_speaks(self) -> AbstractContextManager[Any]:
        """Silence the other ranks."""
        return nullcontext() if self.ranks.is_first else mne.use_log_level("error")

    @contextmanager
    def claim(self, settings: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder against other jobs, unless starting would destroy or mix up work."""
        with self._locked() if self.ranks.is_first else self.first_rank_speaks():
            if self.ranks.is_first:
                stored, present = self._read_settings(), [path.name for path in self.files()]
                if present and not (self.resume or self.overwrite):
                    raise FileExistsError(
                        f"{self.path} holds a run ({', '.join(present)}). Pass resume=True to go "
                        "on with it, overwrite=True to replace it, or another out=."
                    )
                self.stored = self.earlier_settings() if stored else {}
                self.check(settings)
            yield

    def earlier_settings(self) -> Mapping[str, Any]:
        """Return the settings of a run that is to be resumed, before the folder is claimed."""
        is_resumed = self.resume and self.files(*self.contents.work)
        found = _settings_in(self.path / self.contents.settings) if is_resumed else {}
        return found and {**self.unwritten, **found}

    def check(self, settings: Mapping[str, Any]) -> None:
        """Refuse to go on with work that was done under other values of these settings."""
        new = as_json(settings) if self.stored else {}
        changes = "; ".join(
            _change(name, self.stored.get(name), value)
            for name, value in new.items()
            if self.stored.get(name) != value
        )
        if changes:
            raise ValueError(
                f"{self.path} holds work with other settings: {changes}. Use the earlier settings "
                "and data, pass another out=, or pass overwrite=True to replace it all."
            )

    def begin(self, settings: Mapping[str, Any], description: dict[str, Any] | None = None) -> None:
        """Record the settings, after clearing away any work that is not gone on with."""
        for path in [] if self.stored else self.files():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        for name in (*self.contents.products, self.contents.settings):
            remove_leftovers(self.path / name)
        content = {"format_version": self.contents.version, **settings}
        content = description | {"mne_luna": content} if description else content
        write_json(self.path / self.contents.settings, content)

    def report_skipped(self, n_usable: int) -> None:
        """List the recordings that were skipped, and refuse to go on if none is usable."""
        skipped, table = dict(sorted(self.selection.skipped.items())), self.path / SKIPPED
        if self.ranks.is_first:
            write_table(table, ["recording", "reason"], skipped.items())
        total, unmatched = n_usable + len(skipped), self.selection.unmatched
        if not n_usable:
            if not (faults := [f"{k}: {v}" for k, v in skipped.items() if k not in unmatched]):
                raise ValueError("No recording has one of the classes. Pass other classes=.")
            many = (
                f"None of the {total} recordings is usable; {table} has the reasons. The first is "
            )
            raise ValueError(many * (total > 1) + faults[0])
        if skipped:
            name = next(iter(skipped))
            warn(
                f"Skipped {len(skipped)} of {total} recordings; {table} has the reasons. "
                f"{Path(name).name}: {skipped[name]}"
            )
        summary = summarise_notes(self.selection.notes)
        for note in summary[:5] + ["'mne-luna inspect' lists more notes."] * (len(summary) > 5):
            warn(note)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"{self.path} is a file. Pass a folder as out=.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise OSError(
                f"A run is going on in {self.path}. Wait for it to end, or pass another out=."
            ) from None
        with lock:
            yield

    def _read_settings(self) -> Mapping[str, Any]:
        """Return the folder's settings, if it is new or is that of a job of this kind."""
        found = {name: _settings_in(self.path / name) for name in (DESCRIPTION, SETTINGS)}
        stored, others = found.pop(self.contents.settings), self.files(self.contents.settings)
        if stored and stored.get("suffix") == self.contents.suffix:
            check_format_version(others[0], stored["format_version"], self.contents.version)
            return stored
        others += [self.path / name for name in found if found[name]]
        others += [p for p in self.files(SKIPPED) if not p.read_bytes().startswith(b"recording\t")]
        if others := others or (
            [] if self.overwrite and not self.contents.suffix else self.files()
        ):
            raise FileExistsError(
                f"{self.path} has a {others[0].name} from another kind of job. Pass another out=."
            )
        return {}


def outside(folder: PathLike, selection: Selection, option: str) -> Path:
    """Return a folder's path, unless it is among source data; BIDS sets ``derivatives`` aside."""
    path = Path(folder).expanduser().resolve()
    for root in selection.roots:
        if path.is_relative_to(root) and not path.is_relative_to(root / "derivatives"):
            raise ValueError(
                f"{path} is inside the dataset {root}, which is never written to. Pass another "
                f"{option}=, outside it or under its derivatives/."
            )
    return path


def _change(name: str, old: object, new: object) -> str:
    words = {"model_sha256": "network", "predictor": "fitted decoder"}
    if name in words:
        return f"it was made with another {words[name]}"
    return f"{name} was {old!r:.200} and is now {new!r:.200}"


def _settings_in(path: Path) -> Mapping[str, Any]:
    """Return the settings in a file, if we wrote them."""
    with suppress(OSError, ValueError, AttributeError, TypeError):
        content = json.loads(path.read_bytes())
        content = content.get("mne_luna") if path.name == DESCRIPTION else content
        return content if {"format_version", "precision"} <= content.keys() else {}
    return {}
