"""The one way from an MNE object to the model's inputs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeAlias

import mne
import numpy as np

from ..channels import Picks
from ..channels.montages import Montage, plain_montage
from ..channels.referencing import REFERENCES
from ..model.config import SFREQ
from ..utils.checks import check_choice, check_flag, check_positive
from .base import Windows, check_length
from .epochs import EpochWindows
from .passband import Band
from .raw import RawWindows

Instance: TypeAlias = mne.io.BaseRaw | mne.BaseEpochs | mne.Evoked  # noqa: UP040 (for isinstance)

DEFAULT_WINDOW = 5.0


@dataclass(frozen=True, eq=False)
class Windowing:
    """How data are turned into windows. The first six options are those of ``embed``."""

    picks: Picks = None
    montage: Montage | None = None
    reference: str | None = None
    window: float | None = None
    step: float | None = None
    reject_by_annotation: bool = True
    passband: Band | None = None
    onsets: np.ndarray | None = None  # a Raw's windows lie at these ascending times, not on a grid
    tmin: float | None = None  # where a window starts, if it is tied to an event
    bad_targets: Collection[str] = ()  # BAD annotations that are labels, and so reject nothing
    trim: bool = False  # whether to drop what is left after the last whole patch

    def __post_init__(self) -> None:
        # A slip here must stop a job at once, not be a reason to skip every recording.
        check_choice("reference", self.reference, REFERENCES)
        check_flag("reject_by_annotation", self.reject_by_annotation)
        for name in ("window", "step"):
            check_positive(name, getattr(self, name), what="number of seconds", optional=True)
        check_length(round(self.seconds * SFREQ), n_channels=1)
        if self.step and self.step * SFREQ < 1:
            raise ValueError(f"step must be at least 1/{SFREQ} s, one sample, got {self.step!r}.")

    @property
    def seconds(self) -> float:
        """The length of a Raw's windows."""
        return float(self.window or DEFAULT_WINDOW)

    def open(self, inst: Instance) -> Windows:
        """Place the channels and plan the windows."""
        check_instance(inst)
        is_raw = isinstance(inst, mne.io.BaseRaw)
        if not is_raw and self.tmin is None and (self.window or self.step):
            raise ValueError(
                "window= and step= are for Raw. Epochs and Evoked are embedded at their own "
                "length: crop() them to change it."
            )
        windows = RawWindows(inst, self) if is_raw else EpochWindows(inst, self)
        windows.check_units()
        return windows

    def describe(self) -> dict[str, Any]:
        """Return the options that all jobs have, as their settings store them."""
        picks = self.picks
        return {
            "picks": repr(picks) if isinstance(picks, slice) else np.asarray(picks).tolist(),
            "montage": plain_montage(self.montage),
            "reference": self.reference,
            "window": self.seconds,
            "passband": self.passband,
        }


def fingerprint(info: mne.Info) -> tuple[object, ...]:
    """Return all that preprocessing reads of a description."""
    channels = [(c["ch_name"], c["kind"], c["coil_type"], c["loc"].tobytes()) for c in info["chs"]]
    keys = "sfreq", "line_freq", "highpass", "lowpass", "custom_ref_applied"
    return (
        *channels,
        *(info[key] for key in keys),
        *info["bads"],
        *(p["active"] for p in info["projs"]),
    )


def check_instance(inst: object) -> None:
    """Require one Raw, Epochs or Evoked."""
    if isinstance(inst, list | tuple) and inst and isinstance(inst[0], Instance):
        raise TypeError("inst must be one object, not a list. Loop over them, or concatenate them.")
    if not isinstance(inst, Instance):
        raise TypeError(
            f"inst must be one MNE Raw, Epochs or Evoked, got {type(inst).__name__}. The model "
            "needs channel names and a sampling rate: wrap an array in mne.io.RawArray(data, "
            "info) or mne.EpochsArray(data, info), and read a file with mne.io.read_raw()."
        )
