"""A run's output folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..training.records import FileRecords
from ..utils.files import check_format_version, remove_leftovers
from ..utils.tables import differences, write_json

FORMAT_VERSION = 1


class RunFolder:
    """The files of a run, which only its first rank touches."""

    def __init__(self, path: Path) -> None:
        records = FileRecords(path)
        self.path, self.model, self.state = path, records.model, records.state
        self.settings = path / "settings.json"
        self.figure = path / "loss.png"
        self.recordings = path / "recordings.tsv"
        self.skipped = path / "skipped.tsv"
        self.fits = path / "fits"  # fine-tuning has the records of each of its fits there
        self.split = path / "split.tsv"
        self.predictions = path / "predictions.tsv"
        self.by_recording = path / "predictions_by_recording.tsv"
        self.metrics = path / "metrics.json"
        self.report = path / "report.html"
        # The states go first, so that a kill while deleting them leaves nothing to resume.
        self._run = [self.state, self.fits, self.model, self.figure, records.log, self.split]
        self._run += [self.predictions, self.by_recording, self.metrics, self.report, self.settings]

    def owns(self, path: Path) -> bool:
        """Whether a new run would delete this file."""
        return any(path.is_relative_to(own) for own in self._run)

    @property
    def _has_state(self) -> bool:
        return self.state.exists() or self.fits.is_dir()

    @contextmanager
    def claim(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder against other runs, unless starting would destroy one."""
        if resume and overwrite:
            raise ValueError("Pass resume=True or overwrite=True, not both.")
        with locked(self.path):
            present = [path.name for path in self._run if path.exists()]
            if present and not (resume or overwrite):
                raise FileExistsError(
                    f"{self.path} holds a run ({', '.join(present)}). Pass resume=True to go on "
                    "with it, overwrite=True to replace it, or another out=."
                )
            lost = self.model.exists() and not self._has_state
            if resume and present and (lost or not self.settings.exists()):
                raise FileExistsError(
                    f"{self.path} cannot be resumed without its state and {self.settings.name}. "
                    "Start a new run from its model, with another out=."
                )
            if (
                not present
                and (self.path / "dataset_description.json").exists()
                and self.skipped.exists()
            ):
                raise FileExistsError(f"{self.path} holds another kind of job. Pass another out=.")
            for path in self._run:
                remove_leftovers(path)
            yield

    def check_resumable(self, fixed: dict[str, Any]) -> None:
        """Refuse to resume a saved run with other values of these settings."""
        if not self._has_state:
            return
        stored = json.loads(self.settings.read_bytes())
        check_format_version(self.settings, stored.get("format_version"), FORMAT_VERSION)
        if changes := differences(stored, fixed):
            raise ValueError(
                f"Cannot resume {self.path}: {changes}. Repeat the original options on "
                "the same data, or start a new run from its model, with another out=."
            )

    def begin(self, settings: dict[str, Any], *, resume: bool) -> None:
        """Record the settings, after clearing away any run that is not being resumed."""
        content = {"format_version": FORMAT_VERSION, **settings}
        if not (resume and self._has_state):
            for path in self._run:
                if path == self.fits and path.is_dir():
                    shutil.rmtree(path)
                path.unlink(missing_ok=True)
        write_json(self.settings, content)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make an output folder, and hold it against other jobs."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Pass a folder as out=.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise OSError(f"A run is going on in {folder}. Pass another out=.") from None
    with lock:
        yield
