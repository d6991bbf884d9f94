"""A run's output folder."""

import csv
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ..utils.files import check_format_version, remove_leftovers
from ..utils.tables import write_json

FORMAT_VERSION = 1


class RunFolder:
    """The files of a run, which only its first rank touches."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model.safetensors"
        self.state = path / "state.safetensors"
        self.settings = path / "settings.json"
        self.log = path / "log.csv"
        self.figure = path / "loss.png"
        self.recordings = path / "recordings.tsv"
        self.skipped = path / "skipped.tsv"
        # The state goes first, so that a kill while deleting them leaves nothing to resume.
        self._run = [self.state, self.model, self.figure, self.log, self.settings]

    @contextmanager
    def claim(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder against other runs, unless starting would destroy one."""
        if resume and overwrite:
            raise ValueError("Pass resume=True or overwrite=True, not both.")
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"{self.path} is a file. Pass a folder as out=.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise OSError(f"A run is going on in {self.path}. Pass another out=.") from None
        with lock:
            present = [path.name for path in self._run if path.exists()]
            if present and not (resume or overwrite):
                raise FileExistsError(
                    f"{self.path} holds a run ({', '.join(present)}). Pass resume=True to go on "
                    "with it, overwrite=True to replace it, or another out=."
                )
            lost = self.model.exists() and not self.state.exists()
            if resume and present and (lost or not self.settings.exists()):
                raise FileExistsError(
                    f"{self.path} cannot be resumed without {self.state.name} and "
                    f"{self.settings.name}. To go on from its model, pass that as init= with "
                    "another out=."
                )
            for path in self._run:
                remove_leftovers(path)
            yield

    def check_resumable(self, fixed: dict[str, Any]) -> None:
        """Refuse to resume a saved run with other values of these settings."""
        if not self.state.exists():
            return
        stored = json.loads(self.settings.read_bytes())
        check_format_version(self.settings, stored.get("format_version"), FORMAT_VERSION)
        if changes := [
            f"{name} was {stored.get(name)!r:.200} and is now {value!r:.200}"
            for name, value in _plain(fixed).items()
            if stored.get(name) != value
        ]:
            raise ValueError(
                f"Cannot resume {self.path}: {'; '.join(changes)}. Repeat the original options on "
                f"the data in its {self.recordings.name}, or start a new run from its model with "
                "init=."
            )

    def begin(self, settings: dict[str, Any], *, resume: bool) -> None:
        """Record the settings, after clearing away any run that is not being resumed."""
        content = {"format_version": FORMAT_VERSION, **_plain(settings)}
        if not (resume and self.state.exists()):
            for path in self._run:
                path.unlink(missing_ok=True)
        write_json(self.settings, content)

    def append_log(self, columns: list[str], row: Mapping[str, float]) -> None:
        """Add a line to the log."""
        with self.log.open("a", newline="") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            writer.writerow({k: v if isinstance(v, int) else f"{v:.6g}" for k, v in row.items()})

    def rewind_log(self, n_bytes: int) -> None:
        """Drop the lines of steps that a kill undid."""
        if self.log.exists() and self.log.stat().st_size > n_bytes:
            os.truncate(self.log, n_bytes)

    def read_log(self) -> np.ndarray:
        """Return the log's columns by name, with NaN where there is no value."""
        return np.genfromtxt(self.log, delimiter=",", names=True, ndmin=1)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Return settings as they read back from JSON."""
    return json.loads(json.dumps(settings, default=lambda x: np.asarray(x).tolist()))
