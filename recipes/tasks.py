"""The benchmark's tasks, as the Epochs that a researcher would cut from each converted set."""

from collections.abc import Callable
from typing import NamedTuple

import corpus
import mne
import numpy as np

import mne_luna

CENTRAL = [f"{row}{n}".ljust(4, ".") for row in ("Fc", "C", "Cp") for n in "531z246"]


class Task(NamedTuple):
    """How to cut a set. ``cut`` gives a recording's Epochs and their classes, or None."""

    source: str
    kind: str  # which decides the usual pipelines: "rest", "motor", "ssvep" or "erp"
    cut: Callable
    group: str = "subject"

    def load(self, downloads, work):
        """Return an Epochs for each recording, with each trial's class and group."""
        X, y, groups = [], [], []
        with mne.use_log_level("error"):
            for row, raw in corpus.recordings(corpus.convert(downloads, work, self.source)):
                if found := self.cut(row, raw):
                    X.append(found[0])
                    y += list(found[1])
                    groups += [row[self.group]] * len(found[0])
        return X, np.array(y), np.array(groups)


def at_rest(column, n_windows, classes=None):
    """Cut so many windows of 5 s, spread evenly over each recording."""

    def cut(row, raw):
        if classes and row[column] not in classes:
            return None
        placed = mne_luna.resolve_channels(raw.info)
        pairs = zip(placed.ch_names, placed.sources, strict=True)
        raw.pick([name for name, source in pairs if "midpoint" not in source])
        epochs = mne.make_fixed_length_epochs(raw.load_data().filter(0.5, None), 5, preload=True)
        epochs = epochs[np.unique(np.linspace(0, len(epochs) - 1, n_windows).astype(int))]
        return epochs, [row[column]] * len(epochs)

    return cut


def at_events(names, tmin, tmax, band=None, picks=None, **wanted):
    """Cut an epoch at each event, in the recordings whose columns have the ``wanted`` values."""

    def cut(row, raw):
        if any(row[column] not in values for column, values in wanted.items()):
            return None
        raw.pick(picks).load_data()
        events, _ = mne.events_from_annotations(raw, {name: i for i, name in enumerate(names)})
        raw = raw.filter(*band) if band else raw
        epochs = mne.Epochs(raw, events, tmin=tmin, tmax=tmax, baseline=None, preload=True)
        return epochs, np.take(names, epochs.events[:, 2])

    return cut


def as_one_channel(raw):
    """Bring a night to the band that the slowest recording has. C3 stands in for Cz too."""
    return raw.load_data().rename_channels(lambda _: "C3").filter(0.3, 20).resample(100)


def sleep_stages(row, raw):
    """Cut every window."""
    return at_events(["W", "N1", "N2", "N3"], 0, 4.99)(row, as_one_channel(raw))


IMAGINED = {"picks": CENTRAL, "run": ["4", "8", "12"]}
ONE_SUBJECT = {"band": (1, 30), "subject": ["subject1"]}
NINE = {
    "epilepsy": Task("epilepsy", "rest", at_rest("diagnosis", 24)),
    "Alzheimer": Task("dementia", "rest", at_rest("diagnosis", 24, ["A", "C"])),
    "eyes": Task("depression", "rest", at_rest("eyes", 12)),
    "arithmetic": Task("eegmat", "rest", at_rest("task", 24)),
    "sleep": Task("sleep", "rest", sleep_stages),
    "imagery": Task("eegmmidb", "erp motor", at_events(["T1", "T2"], 0, 3.9, **IMAGINED)),
    "SSVEP": Task("ssvep", "ssvep", at_events(["13 Hz", "17 Hz", "21 Hz"], 2, 5, (1, 45))),
    "P300": Task(
        "muse", "erp", at_events(["1", "2"], 0, 0.8, task=["visualP300"], **ONE_SUBJECT), "run"
    ),
    "N170": Task(
        "muse", "erp", at_events(["1", "2"], 0, 0.63, task=["visualN170"], **ONE_SUBJECT), "run"
    ),
}
TASKS = NINE | {
    "motor": Task("eegmmidb", "motor", at_events(["T1", "T2"], 0, 3.9, (8, 30), **IMAGINED)),
}
