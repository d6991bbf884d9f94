"""Jobs that write a result for each recording, and keep those up to date run by run."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mne.utils import logger

from .. import __version__
from ..io import Recording
from ..io.bids import dataset_name
from ..io.faults import UnusableError, reading_faults, skipping_faults
from ..io.selection import Selection, attempt
from ..runtime.weights import expected_path
from ..utils.files import (
    RESULT_PLACES,
    PathLike,
    as_json,
    atomic_write,
    checksum,
    file_stamp,
    read_sidecar,
    remove_leftovers,
    write_json,
)
from ..utils.logs import holding_log_level, progress_bar
from ..windows import Instance
from .folder import DESCRIPTION, REPORT, SKIPPED, Contents, OutputFolder

if TYPE_CHECKING:
    from ..runtime.runner import Runner

FORMAT_VERSION = 1

Write = Callable[[Path], dict[str, Any]]  # writes a result, and returns what its sidecar says
Compute = Callable[[], Write]  # runs in any thread
Plan = Callable[[Recording, Instance], Compute]  # reads no more than headers
Opened = tuple[Compute, dict[str, Any]]  # with facts for the sidecar


class Results:
    """The files in an output folder that end in ``suffix``, each with a JSON sidecar."""

    def __init__(self, selection: Selection, out: PathLike, suffix: str, overwrite: bool) -> None:
        ends = f"{suffix.rpartition('.')[0]}.json", suffix
        work = tuple(f"{place}{end}" for end in ends for place in RESULT_PLACES)
        contents = Contents(DESCRIPTION, FORMAT_VERSION, work, (REPORT,), suffix)
        self.selection, self.suffix, owners = selection, suffix, dict[str, Recording]()
        self.folder = OutputFolder(out, contents, selection, not overwrite, overwrite)
        self._request: str | None = None
        self._ready: dict[Recording, Opened | None] = {}
        for one in selection.recordings:
            if (other := owners.setdefault(one.stem.casefold(), one)) is not one:
                raise ValueError(
                    f"{other.name} and {one.name} would get the same result file. Pass the folder "
                    "that holds both, rename one, or give each its own out=."
                )

    def path(self, recording: Recording) -> Path:
        """Return the file of a recording's result."""
        return self.folder.path / f"{recording.stem}{self.suffix}"

    def sidecars(self) -> dict[Recording, Any]:
        """Return those of the recordings that have a result."""
        found = {one: read_sidecar(self.path(one)) for one in self.selection.recordings}
        return {one: about for one, about in found.items() if about}

    def finish_if_repeated(self, model: object, options: dict[str, Any]) -> bool:
        """Note a request. If it was the last one too and nothing has changed, end without torch."""
        if not isinstance(model, str | os.PathLike) or self.folder.ranks.size > 1:
            return False
        path, recordings = expected_path(model), self.selection.recordings
        request = as_json([__version__, str(path.resolve()), file_stamp(path), options])
        self._request = hashlib.sha256(repr(request).encode()).hexdigest()
        if self.folder.earlier_settings().get("request") != self._request:
            return False
        with self.folder.claim({"request": self._request}):
            if is_done := all(map(self._is_up_to_date, recordings)):
                self._report(0, len(recordings))
        return is_done

    def update(self, plan: Plan, settings: dict[str, Any], runner: Runner) -> None:
        """Make the results that are missing or outdated, sharing them among the ranks."""
        import torch

        folder, selection, ranks = self.folder, self.selection, runner.ranks
        settings = {"suffix": self.suffix, **settings, "precision": runner.precision}
        runner.check_engine()
        with folder.claim(settings):
            pending = self._begin(plan, settings) if ranks.is_first else []
            with ranks.joined(torch.device("cpu")):
                own = ranks.on_first(lambda: pending)[ranks.rank :: ranks.size]
                made = dict(self._make([selection.recordings[i] for i in own], plan, runner))
                done = {name: found for some in ranks.gather(made) for name, found in some.items()}
            selection.notes = {k: v for k, v in done.items() if isinstance(v, list)}
            selection.skipped |= {k: str(v) for k, v in done.items() if k not in selection.notes}
            self._report(len(selection.notes), len(selection.recordings) - len(done))

    def _report(self, n_new: int, n_kept: int) -> None:
        self.folder.report_skipped(n_new + n_kept)
        logger.info(f"Wrote {n_new} results to {self.folder.path}; {n_kept} were up to date")

    def _begin(self, plan: Plan, settings: dict[str, Any]) -> list[int]:
        """Record the settings, and return the indices of the recordings to do."""
        folder, recordings = self.folder, self.selection.recordings
        if folder.overwrite and folder.files(*folder.contents.work):
            self._try_one(plan)
        pending = [i for i, one in enumerate(recordings) if not self._is_up_to_date(one)]
        if pending:
            self._refuse_second_results({recordings[i].name: recordings[i] for i in pending})
            (folder.path / REPORT).unlink(missing_ok=True)  # it would be out of date
        sources = [{"Name": dataset_name(r), "URL": r.as_uri()} for r in self.selection.roots]
        description = {
            "Name": f"LUNA {settings['job']}",
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "mne-luna", "Version": __version__}],
            "SourceDatasets": sources,
        }
        folder.begin(settings | {"request": self._request}, description)
        self._hide_from_validator()
        return pending

    def _try_one(self, plan: Plan) -> None:
        """Compute a result before the old ones are deleted, so that a slip does not cost them."""
        for one in self.selection.recordings:
            with holding_log_level("error"):
                found = attempt(_computed, one, plan)
            if not isinstance(found, UnusableError):
                self._ready[one] = found
                return
        raise ValueError(f"No recording is usable, so nothing was replaced. {one.name}: {found}")

    def _hide_from_validator(self) -> None:
        """List the files that BIDS has no names for, after any lines of the user's."""
        path, stem = self.folder.path / ".bidsignore", self.suffix.rpartition(".")[0]
        place = "/" if stem.endswith("_events") else ""  # it knows events, below a subject
        own = path.read_bytes().splitlines() if path.exists() else []
        lines = [name.encode() for name in (REPORT, SKIPPED, f"{place}*{stem}.*")]
        with atomic_write(path, overwrite=True) as scratch:
            scratch.write_bytes(b"\n".join(dict.fromkeys([*own, *lines])) + b"\n")

    def _refuse_second_results(self, pending: dict[str, Recording]) -> None:
        """A file's result is named after the folder that was passed, which may have changed."""
        for path in self.folder.files(*(place + self.suffix for place in RESULT_PLACES)):
            one = pending.get(read_sidecar(path).get("Source", ""))
            if one and self.folder.stored and path != self.path(one):
                raise FileExistsError(
                    f"{one.name} has a result already, {path}. Pass the same input folder as in "
                    "the earlier run, another out=, or overwrite=True to replace all results."
                )

    def _is_up_to_date(self, recording: Recording) -> bool:
        about = read_sidecar(result := self.path(recording))
        if not (self.folder.stored and result.exists() and "Stamps" in about):
            return False
        if about["Source"] != recording.identity:
            raise FileExistsError(
                f"{result} was made from {about['Source']}, not from {recording.identity}. Pass "
                "another out=, or overwrite=True to replace all results."
            )
        is_whole = about["Bytes"] == result.stat().st_size
        is_whole = is_whole and ("Checksum" not in about or about["Checksum"] == checksum(result))
        return is_whole and recording.is_unchanged(about["Stamps"])

    def _make(
        self, recordings: list[Recording], plan: Plan, runner: Runner
    ) -> Iterator[tuple[str, list[str] | UnusableError]]:
        """Yield each recording's name with its notes, or with the reason for skipping it."""
        bar = progress_bar(len(recordings), "Running the model", "recordings")
        opened = (
            (one, self._ready.pop(one, None) or attempt(_open, one, plan)) for one in recordings
        )
        done = runner.each_recording(partial(attempt, self._finish), opened, len(recordings))
        with holding_log_level("error"), closing(done):
            for recording, outcome in zip(recordings, done, strict=True):
                if isinstance(outcome, UnusableError):  # these are of what it used to be
                    self.path(recording).with_suffix(".json").unlink(missing_ok=True)
                    self.path(recording).unlink(missing_ok=True)
                bar.update_with_increment_value(1)
                yield recording.name, outcome

    def _finish(self, job: tuple[Recording, Opened | UnusableError]) -> list[str]:
        recording, opened = job
        if isinstance(opened, UnusableError):
            raise opened
        with skipping_faults():
            write, facts = opened[0](), opened[1]
        result = self.path(recording)
        result.parent.mkdir(parents=True, exist_ok=True)
        for path in (result, sidecar := result.with_suffix(".json")):
            remove_leftovers(path)
        about = {"format_version": FORMAT_VERSION, "Source": recording.identity, **write(result)}
        # Last, as it is what marks the result as done
        write_json(
            sidecar, about | {"Bytes": result.stat().st_size, "Checksum": checksum(result), **facts}
        )
        return facts["Notes"]


def _open(recording: Recording, plan: Plan) -> Opened:
    stamps = recording.stamps()
    with reading_faults() as notes:
        compute = plan(recording, inst := recording.read())
    return compute, {"Notes": notes, "Stamps": recording.stamps(inst) | stamps}


def _computed(recording: Recording, plan: Plan) -> Opened:
    compute, facts = _open(recording, plan)
    with skipping_faults():
        write = compute()
    return lambda: write, facts
