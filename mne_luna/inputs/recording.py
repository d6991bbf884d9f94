"""The one way from an MNE object to the model's inputs."""

from collections.abc import Collection
from typing import TypeAlias

import mne
import numpy as np

from .channels import Channels
from .epoch_windows import EpochWindows
from .montages import Montage
from .passband import Band
from .picking import Picks
from .placement import plan_channels
from .raw_windows import RawWindows
from .windows import Windows

Instance: TypeAlias = mne.io.BaseRaw | mne.BaseEpochs | mne.Evoked

DEFAULT_WINDOW = 5.0


def open_windows(
    inst: Instance,
    *,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    window: float | None = None,
    step: float | None = None,
    reject_by_annotation: bool = True,
    passband: Band | None = None,
    onsets: np.ndarray | None = None,
    span: tuple[float, float] | None = None,
    spared: Collection[str] = (),
) -> tuple[Channels, Windows]:
    """Check the options, place the channels and plan the windows.

    ``span`` is a start and a length in seconds: the part to take of each epoch, or the window
    at each of a Raw's ``onsets``.
    """
    check_instance(inst)
    if not isinstance(inst, mne.io.BaseRaw) and (window is not None or step is not None):
        raise ValueError(
            "window= and step= are for Raw. Epochs and Evoked are embedded at their own "
            "length: crop() them to change it."
        )
    channels, derivation = plan_channels(inst.info, picks, montage, reference)
    tmin, window = span or (None, window)
    if not isinstance(inst, mne.io.BaseRaw):
        return channels, EpochWindows(inst, derivation, passband, tmin=tmin, seconds=window)
    window = DEFAULT_WINDOW if window is None else window
    return channels, RawWindows(
        inst,
        derivation,
        window=window,
        step=window if step is None else step,
        reject_by_annotation=reject_by_annotation,
        passband=passband,
        onsets=onsets,
        tmin=tmin or 0.0,
        spared=spared,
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
