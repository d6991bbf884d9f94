"""Bringing the recordings of a job into the cache, each of them once."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mne.utils import logger

from ..channels import Channels
from ..io import Recording, Selection
from ..io.faults import reading_faults
from ..utils.checks import check_choice, listing
from ..utils.files import PathLike
from ..utils.logs import warn
from ..windows import Conditions, Windowing
from ..windows.passband import lacks, usual_band
from .cache import Entry, entry_bytes, find_entry, make_entry

PerRoot = Mapping[PathLike, Mapping[str, Any]]
Plans = dict[Recording, Windowing]


class Survey(NamedTuple):
    """What a recording's header promises."""

    channels: Channels
    sfreq: float
    shape: tuple[int, int, int]  # windows, channels, samples
    conditions: Conditions
    notes: list[str]


def plan_by_root(selection: Selection, options: Windowing, per_root: PerRoot | None) -> Plans:
    """Return the options of each recording, which a folder above it may have its own of."""
    options.describe()  # a faulty montage stops the job now
    plans = dict.fromkeys(selection.recordings, options)
    for root, changes in (per_root or {}).items():
        for option in changes:
            check_choice("A root's option", option, ["picks", "montage", "reference"])
        path, own = Path(root).expanduser().resolve(), replace(options, **changes)
        below = [one for one in plans if one.path.is_relative_to(path)]
        if not below and path not in selection.roots:
            roots = listing(map(str, selection.roots)) or "the data"
            raise ValueError(
                f"{root} has options but is not among {roots}. Give channel options only for "
                "folders that you pass as data."
            )
        own.describe()
        plans |= dict.fromkeys(below, own)
    return plans


def survey(recording: Recording, options: Windowing) -> Survey:
    """Plan a recording's windows, and try its last samples, which a cut file lacks."""
    with reading_faults() as notes:
        windows = options.open(raw := recording.read_raw())
        windows.close()
        last = max(0, raw.n_times - round(windows.sfreq))
        raw.get_data(windows.picks, start=last, verbose="error")
        conditions = Conditions.of(windows, around_events=options.tmin is not None)
    shape = windows.n_planned, len(windows.channels), windows.n_samples
    return Survey(windows.channels, windows.sfreq, shape, conditions, notes)


def prepare(
    selection: Selection, plans: Plans, folder: Path, *, alike: bool = False, start: float = 0.0
) -> dict[Recording, Entry]:
    """Return the entry of each usable recording; if ``alike``, all in one band and reference.

    Ranks that ``start`` at different shares of the list divide the work through the entries'
    locks, and all end at about the same time, with no need to talk to each other.
    """
    look_up = partial(selection.map, partial(find_entry, folder), parallel=False)
    cached = look_up(plans, "Looking up")
    surveys = selection.map(survey, {r: plans[r] for r in cached if not cached[r]}, "Checking")
    known = {one: found for one in cached if (found := cached[one] or surveys.get(one))}
    if alike and known:
        changed = _conformed(plans, {one: found.conditions for one, found in known.items()})
        plans, cached = plans | changed, cached | look_up(changed, "Looking up")
    if missing := [one for one in known if not cached[one]]:
        sizes = {one: entry_bytes(known[one].shape) for one in missing}
        _check_space(folder, plans, sizes)
        logger.info(
            f"Preparing {len(sizes)} recordings ({sum(sizes.values()) / 1e9:.2f} GB) in {folder}; "
            f"{len(known) - len(sizes)} are there already"
        )
        first = int(start * len(missing))
        tasks = {one: plans[one] for one in missing[first:] + missing[:first]}
        cached |= selection.map(partial(make_entry, folder), tasks, "Preparing")
    entries = {one: entry for one, entry in cached.items() if entry}
    selection.notes |= {one.name: entry.notes for one, entry in entries.items()}
    return entries


def _conformed(plans: Plans, own: dict[Recording, Conditions]) -> Plans:
    """Return other options for those recordings that need them to have what all share."""
    # A few odd recordings must not narrow the band of all: they are skipped for lacking it.
    usual = usual_band([conditions.passband for conditions in own.values()])
    each = [replace(c, passband=usual) if lacks(c.passband, usual) else c for c in own.values()]
    common, changed = Conditions.common(each), {}
    for recording, conditions in own.items():
        options = plans[recording]
        if not np.allclose(conditions.passband, common.passband, rtol=0.01):
            options = replace(options, passband=common.passband)
        if common.reference == "average" != conditions.reference:
            options = replace(options, reference="average")
        if options is not plans[recording]:
            changed[recording] = options
    if fitting := [one for one in changed if not lacks(own[one].passband, common.passband)]:
        warn(
            "The recordings differ in passband or reference, which a decoder could use to guess "
            f"their labels, so {len(fitting)} are brought to {common.passband} and the "
            f"{common.reference} reference. To use another band, and skip the recordings that "
            "lack it, pass passband=."
        )
    return changed


def _check_space(folder: Path, plans: Plans, sizes: dict[Recording, int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    needed, free = sum(sizes.values()), shutil.disk_usage(folder).free
    if needed > free:  # unless other ranks have used the space for these very entries
        needed = sum(n for one, n in sizes.items() if not find_entry(folder, one, plans[one]))
    if needed > free:
        raise OSError(
            f"The cache needs {needed / 1e9:.3g} GB, but {folder} has {free / 1e9:.3g} GB "
            "free. Pass another cache_dir=, or select fewer recordings."
        )
