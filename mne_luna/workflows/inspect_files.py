"""Saying what some recordings hold, without training."""

from dataclasses import dataclass, field

from mne.utils import verbose

from ..channels import Montage, Picks
from ..dataset.preparation import PerRoot, plan_by_root, survey
from ..io import Data
from ..io.selection import Filter, Selection, summarise_notes
from ..model.config import SFREQ
from ..utils.checks import listing
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..windows import DEFAULT_WINDOW, Windowing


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
    """The result of :func:`inspect_files`. Print it for a summary.

    Attributes
    ----------
    recordings : dict
        The hours of EEG that would be used from each usable recording, by its path.
    layouts : list
        An entry for each distinct set of channels, with the attributes ``ch_names``, ``left_out``,
        ``sfreqs``, ``n_recordings`` and ``hours``.
    notes : dict
        The warnings about each recording that has any.
    skipped : dict
        The reason why each unusable recording would be skipped.

    See Also
    --------
    mne_luna.inspect_files

    Examples
    --------
    >>> inventory = mne_luna.inspect_files("recordings")
    >>> inventory.layouts[0].n_recordings, inventory.skipped
    (6, {})
    """

    recordings: dict[str, float]
    layouts: list[LayoutSummary]
    notes: dict[str, list[str]]
    skipped: dict[str, str]

    def __repr__(self) -> str:
        lines = [
            f"{len(self.recordings)} usable recordings, {sum(self.recordings.values()):.2f} "
            f"hours, {len(self.layouts)} layout{'s' * (len(self.layouts) != 1)}; "
            f"{len(self.skipped)} would be skipped"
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


@fill_doc
@verbose
def inspect_files(
    data: Data,
    *,
    labels: PathLike | None = None,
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
    """Summarise a set of recordings: their hours, their channels, and which are unusable.

    It shows what :func:`pretrain` would use. Only the headers, the sidecar files and the last
    second of each recording are read, so the hours include windows that are flat or contain NaN.

    Returns
    -------
    inventory : Inventory
        What was found. Print it for a summary.

    See Also
    --------
    mne_luna.Inventory
    mne_luna.resolve_channels

    Examples
    --------
    >>> print(mne_luna.inspect_files("recordings"))
    6 usable recordings, 0.03 hours, ...
    """
    selection = Selection(data, (subjects, sessions, tasks, acquisitions, runs), labels, n_jobs)
    plans = plan_by_root(selection, Windowing(picks, montage, reference, window), per_root)
    inventory = Inventory({}, [], {}, selection.skipped)
    layouts: dict[tuple[str, ...], LayoutSummary] = {}
    for recording, found in selection.map(survey, plans, "Inspecting").items():
        hours = found.shape[0] * found.shape[2] / SFREQ / 3600
        inventory.recordings[recording.name] = hours
        if found.notes:
            inventory.notes[recording.name] = found.notes
        names = tuple(found.channels.ch_names)
        layout = layouts.setdefault(names, LayoutSummary(names))
        layout.left_out |= found.channels.left_out
        layout.sfreqs.add(found.sfreq)
        layout.n_recordings += 1
        layout.hours += hours
    inventory.layouts = sorted(layouts.values(), key=lambda layout: -layout.hours)
    return inventory
