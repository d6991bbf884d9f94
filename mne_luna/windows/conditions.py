"""What a model's training windows were like, so that new data can be made to match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF

from ..channels import Picks, plan_channels
from ..channels.montages import SYNONYMS, Montage, template
from ..channels.referencing import TCP
from ..model.config import PATCH_SECONDS, SFREQ, count_patches, remainder
from ..utils.checks import listing
from ..utils.logs import warn
from .base import Windows
from .passband import HIGHPASS, Band
from .windowing import Instance, Windowing

# Two rates round one time to samples that may lie this far apart.
SLACK_SECONDS = 0.011

_TCP_PAIRS = {"-".join(SYNONYMS.get(e, e) for e in pair.split("-")) for pair in TCP}
_REFERENCES = {
    "recorded": "the reference they were recorded with",
    "custom": "a reference that was set afterwards",
    "average": "the average reference",
    "tcp": "the bipolar TCP montage",
    "bipolar": "bipolar channels",
    "csd": "the current source density",
}
# What can stand in for each. Whoever sets a reference may be matching the training data's.
_FITTING = {
    "recorded": {"recorded", "custom"},
    "custom": {"custom", "average"},
    "bipolar": {"bipolar", "tcp"},
    "mixed": set(_REFERENCES),
}


@dataclass(frozen=True)
class Conditions:
    """The passband, reference, timing and electrodes of an estimator's training data.

    A fitted estimator holds these as ``conditions_``, and preprocesses new data to match.

    Attributes
    ----------
    passband : tuple of float
        The lower and upper edge in Hz.
    reference : str
        "recorded", "custom", "average", "tcp", "bipolar" or "csd"; or "mixed" if the recordings
        could not be brought to one reference.
    duration : float
        The length of a window in seconds.
    tmin : float | None
        The start of a window in seconds, relative to its event. None if that is unknown, or if the
        windows were not time-locked.
    around_events : bool
        Whether the windows are taken to be time-locked to events.
    electrodes : tuple of str
        Every electrode or bipolar pair that occurred in any recording.
    projected : bool | None
        Whether projectors other than the average reference had been applied. None if that is
        unknown, or differed between recordings.
    trimmed : bool
        Whether the samples after a window's last whole patch are dropped. By default they are kept,
        and the last patch is padded.

    See Also
    --------
    mne_luna.LunaClassifier
    mne_luna.LunaTransformer

    Examples
    --------
    >>> conditions = mne_luna.LunaTransformer("mini").fit(epochs).conditions_
    >>> conditions.duration, conditions.reference
    (2.0, 'recorded')
    """

    passband: Band
    reference: str
    duration: float
    tmin: float | None
    around_events: bool
    electrodes: tuple[str, ...]
    projected: bool | None = None
    trimmed: bool = False

    @classmethod
    def of(cls, windows: Windows, *, around_events: bool) -> "Conditions":
        """Describe one recording's windows."""
        tmin = windows.tmin if around_events else None
        reference, electrodes = _reference_of(windows), tuple(windows.derivation.electrodes)
        times = windows.seconds, tmin, around_events
        projected = any(_projectors(windows.info, windows.derivation.inputs))
        trimmed = windows.n_recorded < round(windows.seconds * SFREQ)
        return cls(windows.passband, reference, *times, electrodes, projected, trimmed)

    @classmethod
    def common(cls, each: Sequence["Conditions"]) -> "Conditions":
        """Return what all can be brought to, so that no filter or reference tells the label."""
        lows, highs = zip(*(one.passband for one in each), strict=True)
        band = Band(min(lows) if max(lows) <= HIGHPASS else max(lows), min(highs))
        if band.low >= band.high:
            bands = listing(dict.fromkeys(str(one.passband) for one in each))
            raise ValueError(f"The data share no passband: they have {bands}. Filter them alike.")
        durations = [one.duration for one in each]
        starts = [one.tmin for one in each if one.tmin is not None]
        for name, values in (("duration", durations), ("tmin", starts)):
            if values and np.ptp(values) > SLACK_SECONDS:
                raise ValueError(
                    f"The epochs differ in {name}, from {min(values):.4g} to {max(values):.4g} s. "
                    "Crop them to the same times."
                )
        electrodes = tuple(dict.fromkeys(name for one in each for name in one.electrodes))
        reference = _common_reference({one.reference for one in each})
        tmin, around_events = max(starts, default=None), any(one.around_events for one in each)
        projected = each[0].projected if len({one.projected for one in each}) == 1 else None
        times, trimmed = (min(durations), tmin, around_events), any(one.trimmed for one in each)
        return cls(band, reference, *times, electrodes, projected, trimmed)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Conditions":
        """Undo :meth:`to_dict`."""
        times = stored["duration"], stored["tmin"], stored["around_events"]
        band, electrodes = Band(*stored["passband"]), tuple(stored["electrodes"])
        newer = stored.get("projected"), stored.get("trimmed", True)
        return cls(band, stored["reference"], *times, electrodes, *newer)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store."""
        names = "passband", "reference", "duration", "tmin", "around_events", "electrodes"
        known = {} if self.projected is None else {"projected": self.projected}
        known |= {} if self.trimmed else {"trimmed": False}
        return {name: getattr(self, name) for name in names} | known

    @property
    def n_patches(self) -> int:
        """The number of patches in a window."""
        return count_patches(self.n_recorded / SFREQ)

    @property
    def n_recorded(self) -> int:
        """The number of samples in a window at 256 Hz, without padding."""
        n_samples = round(self.duration * SFREQ)
        return n_samples - self.trimmed * remainder(self.duration)

    def open(self, inst: Instance, options: Windowing) -> Windows:
        """Plan windows like the training ones, or raise and name the difference."""
        picks, derived = options.picks, self.reference in ("average", "tcp")
        if picks is None and self.reference != "tcp":
            picks = self._own_channels(inst.info, options.montage)
        if self.projected and not all(_projectors(inst.info, inst.ch_names)):
            inst = inst.copy().apply_proj()
        windows = replace(
            options,
            picks=picks,
            reference=self.reference if derived else None,
            passband=self.passband,
            window=self.duration,
            trim=self.trimmed,
            tmin=self.tmin if isinstance(inst, mne.io.BaseRaw) else self._start_in(inst),
        ).open(inst)
        found = _reference_of(windows)
        if (self.reference, found) == ("recorded", "custom"):
            # MNE averages all channels of type EEG, of which the model may use only some.
            averaged = np.union1d(mne.pick_types(inst.info, eeg=True), windows.picks)
            found = "average" if _add_up_to_zero(windows.excerpt(averaged)) else found
        if found not in _FITTING.get(self.reference, {self.reference}):
            windows.close()
            remedy = {
                "custom": "Call set_eeg_reference() as you did on the training data. If these "
                "data have that reference already, set_eeg_reference([]) records it.",
                "recorded": "Use the data as recorded, or train with reference='average' or 'tcp'.",
            }.get(
                self.reference if found in ("recorded", "average") else "",
                "Use data with the same kind of channels, or train on data like these.",
            )
            raise ValueError(
                f"The reference differs: the training data had {_REFERENCES[self.reference]}, but "
                f"these have {_REFERENCES[found]}. {remedy}"
            )
        self._check_projectors(windows)
        self._check_picks(windows, picks)
        return windows

    def missing_from(self, windows: Windows) -> list[str]:
        """Return the training electrodes that some windows lack."""
        own = set(windows.derivation.electrodes)
        return [name for name in self.electrodes if name not in own]

    def check_electrodes(self, windows: Windows, *, allow_others: bool) -> Windows:
        """Name the training electrodes that new windows lack, and refuse those that have none."""
        missing = self.missing_from(windows)
        if len(missing) == len(self.electrodes) and not allow_others:
            windows.close()
            raise ValueError(
                f"These data have none of the training electrodes ({listing(missing, 4)}). If you "
                "have checked that the model works on them, pass allow_other_electrodes=True."
            )
        if missing:
            warn(
                f"These data lack {len(missing)} of the {len(self.electrodes)} training "
                f"electrodes: {listing(missing, 20)}."
            )
        return windows

    def _check_projectors(self, windows: Windows) -> None:
        if self.projected not in (None, any(_projectors(windows.info, windows.derivation.inputs))):
            raise ValueError(
                "The training data had projectors applied, but these have none. Compute and add "
                "them in the same way, or train on Epochs made with proj=False."
                if self.projected
                else "These data have projectors applied, but the training data had none. Make "
                "the Epochs with proj=False, or train on data like these."
            )

    def _check_picks(self, windows: Windows, picks: Picks) -> None:
        new = [name for name in windows.derivation.electrodes if name not in self.electrodes]
        by_place = isinstance(picks, slice) or np.asarray(picks).dtype.kind in "iu"
        if new and by_place:
            raise ValueError(
                f"picks={picks!r} gives {listing(new)} here, but the model was trained on "
                f"{listing(self.electrodes)}. Set picks= to names, or to None."
            )

    def _own_channels(self, info: mne.Info, montage: Montage | None) -> Picks:
        """Return just the training electrodes, if the recording has at least half of them."""
        own = set(self.electrodes)
        n_standard = sum(name.partition("-")[0] in template() for name in own)
        if n_standard < 0.9 * len(own):  # E7 of one montage is not E7 of another
            return None
        with mne.use_log_level("error"):
            derivation = plan_channels(info, None, montage, None)[1]
        names = zip(derivation.inputs, derivation.electrodes, strict=True)
        shared = [name for name, electrode in names if electrode in own]
        return shared if len(own) / 2 <= len(shared) < len(derivation.inputs) else None

    def _start_in(self, epochs: Instance) -> float:
        """Return where in these epochs the windows begin, if they cover them."""
        first, period = float(epochs.times[0]), 1 / epochs.info["sfreq"]
        length, needed = len(epochs.times) * period, self.n_recorded / SFREQ
        slack = max(SLACK_SECONDS, 1.5 * period)
        if self.tmin is None:
            if not needed - slack <= length < needed + self.trimmed * PATCH_SECONDS + slack:
                raise ValueError(
                    f"The model was trained on windows with a duration of {self.duration:.4g} s, "
                    f"but these last {length:.4g} s. Cut epochs of that length."
                )
            return first
        if first > self.tmin + slack or first + length < self.tmin + needed - slack:
            raise ValueError(
                f"The model was trained on epochs with tmin={self.tmin:.4g} and a duration of "
                f"{self.duration:.4g} s, but these have tmin={first:.4g} and last {length:.4g} s. "
                "Cut epochs that cover the same times."
            )
        return self.tmin


def _projectors(info: mne.Info, names: Sequence[str]) -> list[bool]:
    """Tell of each projector of some EEG channels, but the average reference, if it is applied."""
    eeg = {ch["ch_name"] for ch in info["chs"] if ch["kind"] == FIFF.FIFFV_EEG_CH} & {*names}
    own = (proj for proj in info["projs"] if proj["kind"] != FIFF.FIFFV_PROJ_ITEM_EEG_AVREF)
    return [bool(proj["active"]) for proj in own if eeg.intersection(proj["data"]["col_names"])]


def _reference_of(windows: Windows) -> str:
    """Tell the reference, as far as the channels and the signals give it away."""
    derivation, info = windows.derivation, windows.info
    if "csd" in info.get_channel_types(windows.picks):
        return "csd"
    if derivation.bipolar.mean() > 0.5:
        pairs = set(derivation.electrodes)
        is_tcp = derivation.sums or (pairs <= _TCP_PAIRS and len(pairs) >= len(TCP) - 2)
        return "tcp" if is_tcp else "bipolar"
    if derivation.averaged is not None:
        return "average"
    if _add_up_to_zero(windows.excerpt(windows.picks[~derivation.bipolar])):
        return "average"
    return "custom" if info["custom_ref_applied"] else "recorded"


def _add_up_to_zero(signals: np.ndarray) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(signals.sum(0).var() < 4e-4 * signals.var(1).sum())


def _common_reference(kinds: set[str]) -> str:
    if len(kinds) == 1:
        return kinds.pop()
    if kinds == {"tcp", "bipolar"}:
        return "bipolar"
    if kinds == {"recorded", "custom"}:
        return "recorded"
    return "average" if kinds <= {"recorded", "custom", "average"} else "mixed"
