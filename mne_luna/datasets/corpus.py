"""Bringing all the recordings of a job into the cache."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from mne.utils import logger

from ..inputs.conditions import Conditions
from ..utils.logs import warn
from .cache import Entry, entry_bytes, find_entry, make_entry
from .sources import Source
from .survey import UnusableError, map_sources, survey


@dataclass
class Corpus:
    """What became of each source, by its index."""

    entries: dict[int, Entry] = field(default_factory=dict)
    notes: dict[int, list[str]] = field(default_factory=dict)
    skipped: dict[int, str] = field(default_factory=dict)

    def record(self, index: int, outcome: tuple[Entry, list[str]] | UnusableError) -> None:
        """Note a source's entry, or why it has none."""
        if isinstance(outcome, UnusableError):
            self.skipped[index] = str(outcome)
        else:
            self.entries[index], self.notes[index] = outcome

    def update(self, other: "Corpus") -> None:
        """Take over what became of the sources of another corpus."""
        self.skipped |= other.skipped
        self.entries = {
            i: e for i, e in (self.entries | other.entries).items() if i not in self.skipped
        }
        self.notes |= other.notes


def build_corpus(
    sources: Mapping[int, Source], folder: Path, *, n_jobs: int | None, start: float = 0.0
) -> Corpus:
    """Prepare what the cache lacks, beginning ``start`` of the way through the list.

    Processes that begin at different places share the work through the entries' locks, and
    all end at about the same time, with no need to talk to each other.
    """
    corpus, missing = Corpus(), []
    lookups = map_sources(
        partial(find_entry, folder), [*sources.values()], n_jobs=1, message="Looking up"
    )
    for index, found in zip(sources, lookups, strict=True):
        if found is None:
            missing.append(index)
        else:
            corpus.record(index, found)

    sizes = {}
    some = [sources[index] for index in missing]
    outcomes = map_sources(_entry_size, some, n_jobs=n_jobs, message="Checking")
    for index, outcome in zip(missing, outcomes, strict=True):
        if isinstance(outcome, UnusableError):
            corpus.record(index, outcome)
        else:
            sizes[index] = outcome
    if not sizes:
        return corpus

    _check_space(folder, sources, sizes)
    logger.info(
        f"Preparing {len(sizes)} recordings ({sum(sizes.values()) / 1e9:.2f} GB) in {folder}; "
        f"{len(corpus.entries)} are there already"
    )
    order = np.roll(list(sizes), -int(start * len(sizes))).tolist()
    some = [sources[index] for index in order]
    made = map_sources(partial(make_entry, folder), some, n_jobs=n_jobs, message="Preparing")
    for index, entry in zip(order, made, strict=True):
        corpus.record(index, entry)
    return corpus


def conformed(sources: Mapping[int, Source], corpus: Corpus) -> dict[int, Source]:
    """Return those sources that need other options to have what all have in common."""
    own = {index: entry.conditions() for index, entry in corpus.entries.items()}
    common, changed = Conditions.common(list(own.values())), {}
    for index, conditions in own.items():
        reading = sources[index].reading
        if not np.allclose(conditions.passband, common.passband, rtol=0.01):
            reading = replace(reading, passband=common.passband)
        if common.reference == "average" != conditions.reference:
            reading = replace(reading, reference="average")
        if reading is not sources[index].reading:
            changed[index] = replace(sources[index], reading=reading)
    if changed:
        narrowest = min(own, key=lambda index: np.diff(np.log1p(own[index].passband))[0])
        warn(
            "The recordings differ in passband or reference, which could give their labels away, "
            f"so {len(changed)} are brought to {common.passband} and the {common.reference} "
            f"reference. The narrowest is {Path(sources[narrowest].name).name}; passband= skips "
            "those that lack a band."
        )
    return changed


def _entry_size(source: Source) -> int:
    found = survey(source)
    return entry_bytes(found.n_windows, len(found.channels), found.n_samples)


def _check_space(folder: Path, sources: Mapping[int, Source], sizes: dict[int, int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    needed, free = sum(sizes.values()), shutil.disk_usage(folder).free
    if needed > free:  # unless other ranks have used the space for these very entries
        needed = sum(n for i, n in sizes.items() if not find_entry(folder, sources[i]))
    if needed > free:
        raise OSError(
            f"The cache needs {needed / 1e9:.3g} GB, but {folder} has {free / 1e9:.3g} GB "
            "free. Pass another cache_dir=, or select fewer recordings."
        )
