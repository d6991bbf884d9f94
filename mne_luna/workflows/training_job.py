"""What pretraining and fine-tuning share: their cache, subjects and folder, and resuming."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..dataset import Targets, WindowSet
from ..dataset.labels import Labels
from ..dataset.preparation import Plans, plan_by_root, prepare
from ..dataset.subjects import find_subjects
from ..io import Recording, Selection
from ..io.bids import dataset_name
from ..io.recording import ENTITIES
from ..io.tables import write_table
from ..model.luna import Luna
from ..runtime.weights import cache_folder, expected_path
from ..training.records import LOG, MODEL, STATE
from ..utils.files import PathLike
from ..utils.logs import versions
from ..windows import Windowing
from . import first_release
from .folder import REPORT, SETTINGS, Contents, OutputFolder, outside

FITS = "fits"  # fine-tuning has the records of each of its fits there
PREDICTIONS = {
    "windows": "predictions.tsv",
    "recordings": "predictions_by_recording.tsv",
    "subjects": "predictions_by_subject.tsv",
}
EXPLANATION = "explanation.tsv"
_DRAWN = "scores", "confusion", "roc", "values", "permutations", "hypnogram", "explanation"
FIGURES = tuple(f"{name}.svg" for name in _DRAWN)
_PRODUCTS = MODEL, LOG, "loss.png", "recordings.tsv", "split.tsv", "metrics.json", REPORT
# Another FFT rounds windows differently, and an edited header changes a file, so either will do.
DIGESTS = "digest_of_data_and_split", "digest_of_sources_and_split"
RUN = Contents(
    SETTINGS, 1, (STATE, FITS), (*_PRODUCTS, *PREDICTIONS.values(), EXPLANATION, *FIGURES)
)


class TrainingJob:
    """Takes the arguments that both jobs have; nothing is written until the folder is claimed."""

    def __init__(self, given: Mapping[str, Any], options: Windowing) -> None:
        filters, resume = [given[f"{entity}s"] for entity in ENTITIES], given["resume"]
        selection = Selection(given["data"], filters, given["labels"], given["n_jobs"])
        cache = given["cache_dir"] or cache_folder() / "windows"
        self.folder = OutputFolder(given["out"], RUN, selection, resume, given["overwrite"])
        self.selection, self.path, self.ranks = selection, self.folder.path, self.folder.ranks
        self.cache = outside(cache, selection, "cache_dir")
        self.plans = plan_by_root(selection, options, given["per_root"])
        self._group_by = given["group_by"]
        self.subjects = find_subjects(selection.recordings, self._group_by)
        self.recordings: list[Recording] = []  # the usable ones, once they are prepared
        by_root = {one.root: own for one, own in self.plans.items()}
        reading = [own.describe() for own in by_root.values()]
        self.fixed = {"ranks": self.ranks.size, "reading": reading}  # what resuming must repeat
        if resume and self.folder.files(MODEL) and not self.folder.files(*RUN.work):
            raise FileExistsError(
                f"{self.path} cannot be resumed without its state file, which is missing. Start a "
                "new run from its model, with another out=."
            )

    def check_start(self, model: PathLike | Luna) -> None:
        """Refuse to start from a file that the run would delete."""
        path = None if isinstance(model, Luna) else expected_path(model).resolve()
        if path and any(map(path.is_relative_to, self.folder.files())):
            raise ValueError("The run would replace its own starting model. Pass another out=.")

    def prepare(self, plans: Plans, *, alike: bool = False, report: bool = True) -> WindowSet:
        """Fill the cache, report what was skipped, and return all windows."""
        start = self.ranks.rank / self.ranks.size
        entries = prepare(self.selection, plans, self.cache, alike=alike, start=start)
        if report or not entries:
            self.folder.report_skipped(len(entries))
        self.recordings = list(entries)
        rooted = [replace(e, setup=e.setup | {"root": [str(r.root)]}) for r, e in entries.items()]
        return WindowSet.of(rooted, [self.subjects[r] or "unknown" for r in entries])

    def labelled(
        self, labels: Labels, chosen: list[Recording], *, trim: bool = False, report: bool = True
    ) -> WindowSet:
        """Do the same for the labelled windows of some recordings, in one band and reference."""
        plans = {one: labels.windowing(one, replace(self.plans[one], trim=trim)) for one in chosen}
        windows = self.prepare(plans, alike=True, report=report)
        rows = zip(self.recordings, windows.entries, strict=True)
        y = np.concatenate([labels.of(one, entry.places()["row"]) for one, entry in rows])
        targets = Targets("classes" if labels.classes else "values", labels.classes or ["value"])
        return replace(windows, label=y, targets=targets)

    def begin(
        self, digests: tuple[str, str], name: str, split: list[list[Any]], **free: Any
    ) -> None:
        """Record the settings and the table of the split. A resumed run needs the same data."""
        mine = dict(zip(DIGESTS, digests, strict=True))
        if not _share_any(self.ranks.on_first(lambda: mine), mine):
            raise RuntimeError(
                "The processes found different data. Give all of them the same files."
            )
        if not self.ranks.is_first:
            return
        selection, table = self.selection, self.selection.table
        chosen: dict[str, Any] = {
            "roots": [*map(str, selection.roots)],
            "labels": table and str(table),
        }
        chosen |= {"filters": selection.filters, "group_by": self._group_by}
        data = {"usable_recordings": len(self.recordings)}
        self.folder.check(data)
        stored = self.folder.stored
        if stored and not _share_any(stored, mine):
            is_old = DIGESTS[1] not in stored
            if not (is_old and first_release.is_untouched(self.folder, chosen, name, split)):
                self.folder.check({DIGESTS[0]: digests[0]})
        free |= chosen | mine
        free |= {"cache_dir": str(self.cache), "versions": versions()}
        self.folder.begin(self.fixed | data | free)
        write_table(self.path / name, split[0], split[1:])

    def subjects_by_dataset(self, recordings: Iterable[Recording]) -> dict[str, list[str]]:
        """Return the subjects of some recordings, under the names of their datasets."""
        by_root, by_name = defaultdict(set), defaultdict[str, set[str]](set)
        for one in recordings:
            if not one.raw and "subject" in one.entities:
                by_root[one.root or one.path.parent].add(one.entities["subject"])
        for root, subjects in by_root.items():
            by_name[dataset_name(root)] |= subjects
        return {name: sorted(by_name[name]) for name in sorted(by_name)}


def _share_any(theirs: Mapping[str, Any], ours: Mapping[str, str]) -> bool:
    return any(theirs.get(name) == value for name, value in ours.items())
