"""A BIDS-style folder with a result for each recording, kept up to date run by run."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import mne
import torch
from mne.utils import logger

from .. import __version__
from ..datasets.bids import dataset_name
from ..datasets.files import Recording
from ..datasets.sources import check_outside
from ..datasets.survey import UnusableError, notes_from, reading_faults, skipping_faults
from ..inputs.recording import Instance
from ..model.cpu import map_on_cores
from ..training.ranks import Ranks
from ..utils.checks import check_flag
from ..utils.files import PathLike, check_format_version, file_stamp, find_derived, remove_leftovers
from ..utils.logs import progress_bar
from ..utils.tables import differences, read_json, write_json
from ..utils.threads import prefetched
from .accounts import report_skipped
from .folder import locked

FORMAT_VERSION = 1
# Recordings under way at once, so that one is read or written while another is computed.
IN_FLIGHT = {"cpu": 2, "cuda": 4}
# With so many, each core takes whole recordings, whose few windows are then not split further.
MANY_PER_CORE = 8

Write = Callable[[Path], dict[str, Any]]  # writes a result, and returns what its sidecar says
Compute = Callable[[], Write]  # runs in any thread
Plan = Callable[[Recording, Instance], Compute]  # reads no more than headers


class Derivative:
    """One folder, for one model and one set of options."""

    def __init__(self, recordings: Sequence[Recording], out: PathLike, suffix: str) -> None:
        self.recordings, self.suffix = recordings, suffix
        self.path, self.ranks = Path(out).expanduser().resolve(), Ranks.from_environment()
        self.description = self.path / "dataset_description.json"
        self.skipped_table, self.report = self.path / "skipped.tsv", self.path / "report.html"
        self.skipped: dict[str, str] = {}
        self.stop = threading.Event()  # set once nobody waits for results any more
        self._roots = sorted({one.bids.root for one in recordings if one.bids})
        check_outside(self.path, self._roots, "out")
        owners: dict[str, Path] = {}
        for one in recordings:
            if (other := owners.setdefault(one.stem.casefold(), one.path)) != one.path:
                raise ValueError(
                    f"{other} and {one.path} would get the same result file. Rename one, or give "
                    "each its own out=."
                )

    def result(self, recording: Recording) -> Path:
        """Return the file of a recording's result."""
        return self.path / f"{recording.stem}{self.suffix}"

    def sidecars(self) -> Iterator[tuple[Recording, dict[str, Any]]]:
        """Yield each recording that has a result, with its sidecar (keys in lower case)."""
        for recording in self.recordings:
            if (path := self.result(recording).with_suffix(".json")).exists():
                yield recording, read_json(path)

    def update(
        self, plan: Plan, settings: dict[str, Any], device: torch.device, *, overwrite: bool
    ) -> None:
        """Make the results that are missing or outdated, sharing them among the ranks."""
        check_flag("overwrite", overwrite)
        with ExitStack() as stack:
            pending: list[Recording] = []
            if self.ranks.is_first:
                stack.enter_context(locked(self.path))
                pending = self._claim(plan, settings, overwrite=overwrite)
            else:
                stack.enter_context(mne.use_log_level("error"))
            ranks = stack.enter_context(self.ranks.joined(torch.device("cpu")))
            own = ranks.from_first(pending)[ranks.rank :: ranks.size]
            outcomes = ranks.gather(dict(self._work_through(own, plan, device)))
            done = {name: outcome for some in outcomes for name, outcome in some.items()}
            self.skipped = {k: v for k, v in sorted(done.items()) if isinstance(v, str)}
            notes = {k: v for k, v in done.items() if isinstance(v, list)}
            table = self.skipped_table
            report_skipped(self.skipped, notes, len(self.recordings), table, write=ranks.is_first)
            n_kept = len(self.recordings) - len(done)
            logger.info(f"Wrote {len(notes)} results to {self.path}; {n_kept} were up to date")

    def _claim(self, plan: Plan, settings: dict[str, Any], *, overwrite: bool) -> list[Recording]:
        """Record the settings, unless results have others, and return what there is to do."""
        results, stored = find_derived(self.path, self.suffix), self._stored_settings()
        if results and overwrite:
            self._check_any_opens(plan)
            for result in results:
                result.with_suffix(".json").unlink(missing_ok=True)
                result.unlink()
        elif results and (changes := differences(stored, settings)):
            raise ValueError(
                f"{self.path} holds results with other settings: {changes}. Repeat those, or pass "
                "another out=, or overwrite=True to replace them all."
            )
        pending = [one for one in self.recordings if not self._is_up_to_date(one)]
        if pending:
            self.report.unlink(missing_ok=True)  # it would be out of date
        generator = {"Name": "mne-luna", "Version": __version__}
        write_json(
            self.description,
            {
                "Name": f"LUNA {settings['job']}",
                "BIDSVersion": "1.10.0",
                "DatasetType": "derivative",
                "GeneratedBy": [generator],
                "SourceDatasets": [
                    {"Name": dataset_name(r), "URL": r.as_uri()} for r in self._roots
                ],
                "mne_luna": {"format_version": FORMAT_VERSION, "suffix": self.suffix, **settings},
            },
        )
        return pending

    def _check_any_opens(self, plan: Plan) -> None:
        """Keep a slip in the options from costing the earlier results."""
        for recording in self.recordings:
            if not isinstance(reason := _open(recording, plan)[1], str):
                return
        raise ValueError(
            f"No recording is usable, so nothing was replaced. {recording.path}: {reason}"
        )

    def _stored_settings(self) -> Mapping[str, Any]:
        """Return the folder's settings, if it is new or is ours."""
        stored = read_json(self.description).get("mne_luna") if self.description.exists() else None
        if isinstance(stored, dict) and stored.get("suffix") == self.suffix:
            check_format_version(self.description, stored.get("format_version"), FORMAT_VERSION)
            return stored
        ours = [self.description, self.skipped_table, self.report]
        if taken := [*filter(Path.exists, ours), *find_derived(self.path, self.suffix)]:
            raise FileExistsError(
                f"{self.path} has a {taken[0].name} from another kind of job. Pass another out=."
            )
        return {}

    def _is_up_to_date(self, recording: Recording) -> bool:
        result, about = self.result(recording), {}
        with suppress(OSError, ValueError):
            about = read_json(result.with_suffix(".json"))
        if not (result.exists() and isinstance(stamps := about.get("stamps"), dict)):
            return False
        if about.get("source") != str(recording.path):
            raise FileExistsError(
                f"{result} was made from {about.get('source')}, not from {recording.path}. Pass "
                "another out=, or overwrite=True to replace all results."
            )
        if about.get("bytes") != result.stat().st_size:
            return False
        now = _stamps([*recording.parts(), *map(Path, stamps)])
        # Content that git-annex has dropped has not changed.
        dropped = {name for name, stamp in now.items() if stamp is None and Path(name).is_symlink()}
        return all(stamps.get(name) == stamp for name, stamp in now.items() if name not in dropped)

    def _work_through(
        self, recordings: Sequence[Recording], plan: Plan, device: torch.device
    ) -> Iterator[tuple[str, list[str] | str]]:
        """Yield each recording's name with its notes, or with the reason for skipping it."""
        bar = progress_bar(len(recordings), "Running the model", "recordings")
        opened = (_open(one, plan) for one in recordings)
        if device.type == "cpu" and len(recordings) >= MANY_PER_CORE * torch.get_num_threads():
            done = map_on_cores(lambda job: self._finish(*job), opened, stop=self.stop)
        else:
            done = prefetched(
                lambda job: self._finish(*job), opened, IN_FLIGHT[device.type], self.stop
            )
        with mne.use_log_level("error"), closing(done):
            for outcome in done:
                bar.update_with_increment_value(1)
                yield outcome

    def _finish(
        self, recording: Recording, compute: Compute | str, about: dict[str, Any]
    ) -> tuple[str, list[str] | str]:
        result = self.result(recording)
        sidecar = result.with_suffix(".json")
        try:
            if isinstance(compute, str):
                raise UnusableError(compute)
            with skipping_faults():
                write = compute()
        except UnusableError as error:
            for outdated in (sidecar, result):  # they are of what the recording used to be
                outdated.unlink(missing_ok=True)
            return str(recording.path), str(error)
        result.parent.mkdir(parents=True, exist_ok=True)
        for path in (result, sidecar):
            remove_leftovers(path)
        about = {
            "format_version": FORMAT_VERSION,
            "Source": str(recording.path),
            **write(result),
            "Bytes": result.stat().st_size,
            **about,
        }
        write_json(sidecar, about)  # last, as it is what marks the result as done
        return str(recording.path), about["Notes"]


def _open(recording: Recording, plan: Plan) -> tuple[Recording, Compute | str, dict[str, Any]]:
    """Return the recording, its work or else why there is none, and facts for its sidecar."""
    stamps = _stamps(recording.parts())
    try:
        with reading_faults() as caught:
            inst = recording.read()
            compute = plan(recording, inst)
    except UnusableError as error:
        return recording, str(error), {}
    stamps = _stamps([name for name in getattr(inst, "filenames", ()) if name]) | stamps
    return recording, compute, {"Notes": notes_from(caught), "Stamps": stamps}


def _stamps(paths: Sequence[Path]) -> dict[str, list[int] | None]:
    return {str(path): file_stamp(path) for path in paths}
