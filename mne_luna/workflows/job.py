"""What surrounds training on a dataset: its recordings, cache, ranks and output folder."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import mne
import torch

from ..datasets.bids import Filters, dataset_name
from ..datasets.corpus import Corpus, build_corpus
from ..datasets.people import GroupBy, find_people
from ..datasets.sources import Data, PerRoot, Reading, check_outside, find_sources, split_data
from ..datasets.splits import Split, split_by_person
from ..inference.weights import cache_folder
from ..training.folder import RunFolder
from ..training.ranks import Ranks
from ..utils.files import PathLike
from ..utils.logs import versions
from .reports import report_corpus, report_split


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
        self._sources = find_sources(data, filters, reading, per_root)
        self._people = find_people(self._sources, group_by)
        self._n_jobs = n_jobs
        self._options = {
            "roots": list(map(str, roots)),
            "filters": filters._asdict(),
            "group_by": group_by,
            "cache_dir": str(self.cache),
        }

    def holding_folder(self, *, resume: bool, overwrite: bool) -> AbstractContextManager[Any]:
        """Claim the output folder for the first rank, and silence the others."""
        if self.ranks.is_first:
            return self.folder.claim(resume=resume, overwrite=overwrite)
        return mne.use_log_level("error")

    def prepare(self) -> Corpus:
        """Fill the cache, and report what was skipped."""
        start = self.ranks.rank / self.ranks.size
        corpus = build_corpus(self._sources, self.cache, n_jobs=self._n_jobs, start=start)
        report_corpus(self._sources, corpus, self.folder.skipped, write=self.ranks.is_first)
        return corpus

    @contextmanager
    def running(
        self,
        fixed: dict[str, Any],
        free: dict[str, Any],
        seed: int,
        device: torch.device,
        *,
        resume: bool,
        overwrite: bool,
    ) -> Iterator[Split]:
        """Prepare and split the data, connect the ranks and record the settings.

        A resumed run must have the same ``fixed`` settings; the ``free`` ones may change.
        """
        readings = {source.file and source.file.root: source.reading for source in self._sources}
        fixed = {**fixed, "ranks": self.ranks.size}
        fixed["reading"] = [reading.describe() for reading in readings.values()]
        with self.holding_folder(resume=resume, overwrite=overwrite):
            if resume and self.ranks.is_first:
                self.folder.check_resumable(fixed)  # now, as preparing may take hours
            corpus = self.prepare()
            split = split_by_person(corpus, self._people, seed)
            digest = split.digest()
            fixed |= {"usable_recordings": len(corpus.entries), "digest_of_data_and_split": digest}
            with self.ranks.joined(device) as self.ranks:
                if self.ranks.from_first(digest) != digest:
                    raise RuntimeError("The ranks found different data. Give all the same files.")
                if self.ranks.is_first:
                    if resume:
                        self.folder.check_resumable(fixed)
                    settings = fixed | free | self._options | {"versions": versions()}
                    self.folder.begin(settings, resume=resume)
                    report_split(self._sources, self._people, split, self.folder.recordings)
                yield split

    def subjects(self, split: Split) -> dict[str, list[str]]:
        """Return the BIDS subjects on either side, under the names of their datasets."""
        by_root = defaultdict(set)
        for index in (*split.training, *split.validation):
            if file := self._sources[index].file:
                by_root[file.root].add(file.subject)
        by_name: dict[str, set[str]] = defaultdict(set)
        for root, subjects in by_root.items():
            by_name[dataset_name(root)] |= subjects
        return {name: sorted(by_name[name]) for name in sorted(by_name)}
