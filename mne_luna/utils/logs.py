"""Warnings and progress bars in MNE's manner."""

import mne.utils


def warn(message: str) -> None:
    """Warn at the user's own line, unless MNE's log level hides warnings."""
    mne.utils.warn(message, module="mne_luna", ignore_namespaces=("mne", "mne_luna"))


def progress_bar(total: int, message: str, unit: str) -> mne.utils.ProgressBar:
    """Return a bar that appears only once the work has lasted a while."""
    return mne.utils.ProgressBar(total, mesg=message, unit=unit, mininterval=0.2, delay=2)
