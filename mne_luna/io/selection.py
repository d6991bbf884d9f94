"""The recordings of a job, and what became of each: none of them may end the job."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from ..utils.checks import check_count, listing
from ..utils.files import PathLike, file_stamp
from ..utils.helpers import own_cores
from ..utils.logs import progress_bar, warn
from .faults import UnusableError, reading_faults
from .recording import ENTITIES, Recording
from .search import Data, find_recordings
from .spreadsheet import join_table
from .tables import plain_label

Filter = str | int | Sequence[str | int] | None
Tasks = Mapping[Recording, object]  # the second argument of a function, for each recording

# Less work than this is done before worker processes would have started.
PARALLEL_FILES = 100
PARALLEL_BYTES = 2**28


class Selection:
    """Finds the recordings that pass ``filters``, which has the labels to keep of each entity."""

    def __init__(
        self, data: Data, filters: Sequence[Filter], labels: Any = None, n_jobs: int | None = None
    ) -> None:
        if n_jobs != -1:
            check_count("n_jobs", n_jobs, optional=True)
        self.n_jobs, self.filters = n_jobs, dict(zip(ENTITIES, filters, strict=True))
        self.skipped: dict[str, str] = {}  # the reasons, by name
        self.notes: dict[str, list[str]] = {}  # the warnings, by name
        self.recordings = find_recordings(data)
        self.roots = list(dict.fromkeys(one.root for one in self.recordings if one.root))
        if not isinstance(labels, str | os.PathLike | None):
            raise TypeError("labels must be the path of a CSV or TSV file. Save your table first.")
        self.table = None if labels is None else Path(labels).expanduser()
        if self.table:
            self.recordings, self.skipped = join_table(self.recordings, self.table)
        self.unmatched = list(self.skipped)
        listed = {one.root for one in self.recordings}
        for entity, values in self.filters.items():
            if values is not None:
                self._keep(entity, np.atleast_1d(values).tolist())
        if unused := listed - {one.root for one in self.recordings} - {None}:
            warn(f"No recording of {listing(sorted(map(str, unused)))} passes the filters.")

    def map[Result](
        self, function: Callable[..., Result], tasks: Tasks, message: str, *, parallel: bool = True
    ) -> dict[Recording, Result]:
        """Return the result for each recording that has one, and note why the others have none."""
        calls = (joblib.delayed(attempt)(function, *task) for task in tasks.items())
        workers = joblib.Parallel(self._n_workers(tasks) if parallel else 1, return_as="generator")
        results, bar = {}, progress_bar(len(tasks), message, "recordings")
        for recording, result in zip(tasks, workers(calls), strict=True):
            bar.update_with_increment_value(1)
            if isinstance(result, UnusableError):
                self.skipped[recording.name] = str(result)
            else:
                results[recording] = result
        return results

    def _keep(self, entity: str, values: list[object]) -> None:
        if not (wanted := {plain_label(value): value for value in values}):
            raise ValueError(f"{entity}s= is empty. Pass some labels, or None for all.")
        labels = {one: one.entities.get(entity, "") for one in self.recordings}
        if absent := wanted.keys() - set(map(plain_label, labels.values())):
            known = listing(sorted(set(labels.values()) - {""}), 20)
            raise ValueError(
                f"No selected recording has {entity} {listing(wanted[k] for k in sorted(absent))}. "
                + (f"Choose among: {known}." if known else f"None of them names its {entity}.")
            )
        self.recordings = [one for one in labels if plain_label(labels[one]) in wanted]

    def _n_workers(self, recordings: Collection[Recording]) -> int:
        sizes = ((file_stamp(path) or [0])[0] for one in recordings for path in one.files())
        is_small = len(recordings) < PARALLEL_FILES and sum(sizes) < PARALLEL_BYTES
        # A worker would need a copy of each Raw.
        if (is_small and self.n_jobs is None) or any(one.raw for one in recordings):
            return 1
        return self.n_jobs or max(1, min(own_cores(), len(recordings), 16))


def attempt[Result](function: Callable[..., Result], *arguments: object) -> Result | UnusableError:
    """Return a function's result, or else why a recording is unusable."""
    try:
        return function(*arguments)
    except UnusableError as error:
        return UnusableError(str(error))  # without the traceback, which holds the data


def summarise_notes(notes: dict[str, list[str]]) -> list[str]:
    """Return each note once, with the recordings it is about, the most frequent first."""
    names = defaultdict(list)
    for name, some in notes.items():
        for note in some:
            names[note].append(Path(name).name)
    ranked = sorted(names, key=lambda note: -len(names[note]))
    return [f"{listing(names[note], 1)}: {note}" for note in ranked]


def read_first(path: PathLike) -> Any:
    """Return the Raw or Epochs in a file, or the first in a folder."""
    try:
        with reading_faults():
            return Selection(Path(path), [None] * 5).recordings[0].read()
    except UnusableError as error:
        raise ValueError(f"{path} cannot be used. {error}") from None
