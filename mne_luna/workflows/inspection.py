"""Saying what BIDS roots hold, without training."""

from dataclasses import dataclass, field

from mne.utils import verbose

from ..datasets.bids import Filter, Filters
from ..datasets.sources import Data, PerRoot, Reading, find_sources
from ..datasets.survey import UnusableError, map_sources, survey
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import DEFAULT_WINDOW
from ..utils.checks import listing
from .accounts import summarise_notes


@dataclass
class LayoutSummary:
    """The recordings that share a set of channels."""

    ch_names: tuple[str, ...]
    left_out: dict[str, str] = field(default_factory=dict)
    sfreqs: set[float] = field(default_factory=set)
    n_recordings: int = 0
    hours: float = 0.0


@dataclass(repr=False)
class Inventory:
    """What :func:`inspect_files` found. Print it for a report.

    Attributes
    ----------
    recordings : dict
        The hours of windows in each usable recording, by its path.
    layouts : list
        For each set of channels: ``ch_names``, the channels ``left_out`` with reasons,
        ``sfreqs``, ``n_recordings`` and ``hours``.
    notes : dict
        The warnings about each recording that has any.
    skipped : dict
        Why each other recording would be skipped.
    """

    recordings: dict[str, float]
    layouts: list[LayoutSummary]
    notes: dict[str, list[str]]
    skipped: dict[str, str]

    def __repr__(self) -> str:
        lines = [
            f"{len(self.recordings)} usable recordings, {sum(self.recordings.values()):.2f} "
            f"hours, {len(self.layouts)} layouts; {len(self.skipped)} would be skipped"
        ]
        for layout in self.layouts:
            rates = ", ".join(f"{sfreq:g}" for sfreq in sorted(layout.sfreqs))
            lines += [
                "",
                f"{len(layout.ch_names)} channels: {layout.n_recordings} recordings, "
                f"{layout.hours:.2f} hours, at {rates} Hz",
                f"  placed: {listing(layout.ch_names, 10)}",
            ]
            for reason in dict.fromkeys(layout.left_out.values()):
                names = [name for name, why in layout.left_out.items() if why == reason]
                lines.append(f"  left out ({reason}): {listing(names, 20)}")
        if self.notes:
            lines += ["", "Notes:", *(f"  {note}" for note in summarise_notes(self.notes))]
        if self.skipped:
            lines += ["", "Would be skipped:"]
            lines += [f"  {name}: {reason}" for name, reason in self.skipped.items()]
        return "\n".join(lines)


@verbose
def inspect_files(
    data: Data,
    *,
    subjects: Filter = None,
    sessions: Filter = None,
    tasks: Filter = None,
    acquisitions: Filter = None,
    runs: Filter = None,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    per_root: PerRoot | None = None,
    window: float = DEFAULT_WINDOW,
    n_jobs: int | None = None,
    verbose: bool | str | int | None = None,
) -> Inventory:
    """List the recordings, hours and layouts that :func:`pretrain` would use, and the rest.

    Only headers, sidecars and each file's last second are read, so windows that hold NaN or
    are flat still count. The parameters are those of :func:`pretrain`.

    Returns
    -------
    inventory : Inventory
    """
    filters = Filters(subjects, sessions, tasks, acquisitions, runs)
    sources = find_sources(data, filters, Reading(picks, montage, reference, window), per_root)
    inventory, layouts = Inventory({}, [], {}, {}), dict[tuple[str, ...], LayoutSummary]()
    surveys = map_sources(survey, sources, n_jobs=n_jobs, message="Inspecting")
    for source, found in zip(sources, surveys, strict=True):
        if isinstance(found, UnusableError):
            inventory.skipped[source.name] = str(found)
            continue
        inventory.recordings[source.name] = found.hours
        if found.notes:
            inventory.notes[source.name] = found.notes
        names = tuple(found.channels.ch_names)
        layout = layouts.setdefault(names, LayoutSummary(names))
        layout.left_out |= found.channels.left_out
        layout.sfreqs.add(found.sfreq)
        layout.n_recordings += 1
        layout.hours += found.hours
    inventory.layouts = sorted(layouts.values(), key=lambda layout: -layout.hours)
    return inventory
