"""What surrounds training on a dataset: its recordings, cache, ranks and output folder."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import mne
import torch

from ..datasets.bids import Filters, dataset_name
from ..datasets.corpus import Corpus, build_corpus
from ..datasets.people import GroupBy, find_people
from ..datasets.sources import Data, PerRoot, Reading, check_outside, find_sources, split_data
from ..inference.weights import cache_folder, expected_path
from ..model.luna import Luna
from ..training.ranks import Ranks
from ..utils.files import PathLike
from ..utils.logs import versions
from .accounts import report_skipped
from .folder import RunFolder


class Job:
    """Finds the recordings and checks the options; nothing is written until it runs."""

    def __init__(
        self,
        data: Data,
        out: PathLike,
        *,
        filters: Filters,
        reading: Reading,
        per_root: PerRoot | None,
        group_by: GroupBy,
        cache_dir: PathLike | None,
        n_jobs: int | None,
    ) -> None:
        self.ranks = Ranks.from_environment()
        self.folder = RunFolder(Path(out).expanduser().resolve())
        self.cache = Path(cache_dir or cache_folder() / "windows").expanduser().resolve()
        roots = split_data(data)[0]
        check_outside(self.folder.path, roots, "out")
        check_outside(self.cache, roots, "cache_dir")
        self.sources = find_sources(data, filters, reading, per_root)
        self.people = find_people(self.sources, group_by)
        self._n_jobs, self._n_usable = n_jobs, 0
        readings = {source.file and source.file.root: source.reading for source in self.sources}
        self._fixed = {
            "ranks": self.ranks.size,
            "reading": [reading.describe() for reading in readings.values()],
        }
        self._options = {
            "roots": list(map(str, roots)),
            "filters": filters._asdict(),
            "group_by": group_by,
            "cache_dir": str(self.cache),
        }

    def first_rank_speaks(self) -> AbstractContextManager[Any]:
        """Silence the other ranks."""
        return nullcontext() if self.ranks.is_first else mne.use_log_level("error")

    def holding_folder(self, *, resume: bool, overwrite: bool) -> AbstractContextManager[Any]:
        """Claim the output folder for the first rank, and silence the others."""
        if self.ranks.is_first:
            return self.folder.claim(resume=resume, overwrite=overwrite)
        return self.first_rank_speaks()

    def check_start(self, model: PathLike | Luna) -> None:
        """Refuse to start from a file that the run would delete."""
        if not isinstance(model, Luna) and self.folder.owns(expected_path(model).resolve()):
            raise ValueError(
                f"The run would replace its own starting model, {model}. Pass another out=."
            )

    def fill_cache(self, indices: Iterable[int]) -> Corpus:
        """Prepare some of the sources."""
        start = self.ranks.rank / self.ranks.size
        sources = {index: self.sources[index] for index in indices}
        return build_corpus(sources, self.cache, n_jobs=self._n_jobs, start=start)

    def prepare(self) -> Corpus:
        """Prepare all of them, and report what was skipped."""
        return self.report(self.fill_cache(range(len(self.sources))))

    def report(self, corpus: Corpus) -> Corpus:
        """List what was skipped, and refuse to go on if that is everything."""
        skipped = {self.sources[i].name: why for i, why in sorted(corpus.skipped.items())}
        notes = {self.sources[i].name: some for i, some in corpus.notes.items()}
        self._n_usable, table = len(corpus.entries), self.folder.skipped
        total = self._n_usable + len(skipped)
        report_skipped(skipped, notes, total, table, write=self.ranks.is_first)
        return corpus

    @contextmanager
    def running(self, fixed: dict[str, Any], *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder; a run that is resumed must have the same ``fixed`` settings."""
        with self.holding_folder(resume=resume, overwrite=overwrite):
            if resume and self.ranks.is_first:
                self.folder.check_resumable(fixed | self._fixed)  # now: preparing may take hours
            yield

    @contextmanager
    def started(
        self,
        fixed: dict[str, Any],
        free: dict[str, Any],
        digest: str,
        device: torch.device,
        *,
        resume: bool,
    ) -> Iterator[None]:
        """Connect the ranks and record the settings, once the data and the split are known."""
        about_data = {"usable_recordings": self._n_usable, "digest_of_data_and_split": digest}
        fixed = fixed | self._fixed | about_data
        with self.ranks.joined(device) as self.ranks:
            if self.ranks.from_first(digest) != digest:
                raise RuntimeError("The ranks found different data. Give all the same files.")
            if self.ranks.is_first:
                if resume:
                    self.folder.check_resumable(fixed)
                settings = fixed | free | self._options | {"versions": versions()}
                self.folder.begin(settings, resume=resume)
            yield

    def subjects(self, indices: Iterable[int]) -> dict[str, list[str]]:
        """Return the BIDS subjects of some sources, under the names of their datasets."""
        by_root = defaultdict(set)
        for index in indices:
            if file := self.sources[index].file:
                by_root[file.root].add(file.subject)
        by_name: dict[str, set[str]] = defaultdict(set)
        for root, subjects in by_root.items():
            by_name[dataset_name(root)] |= subjects
        return {name: sorted(by_name[name]) for name in sorted(by_name)}
