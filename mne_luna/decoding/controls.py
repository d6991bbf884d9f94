"""What a score has to be read against: the set-up alone, and labels that are permuted."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..dataset import Split, WindowSet


def varying_setup(windows: WindowSet) -> dict[str, list[str]]:
    """Return the aspects of the set-up in which the recordings differ, and what only some have."""
    found = {}
    for key in windows.entries[0].setup:
        each = [set(entry.setup[key]) for entry in windows.entries]
        if some := set.union(*each) - set.intersection(*each):
            found[key] = sorted(some)
    return found


def from_setup(windows: WindowSet, split: Split) -> np.ndarray:
    """Predict the test windows from how their recordings were made, without any signal."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import Ridge

    seen, aspects = np.union1d(*split[:2]), varying_setup(windows)
    y, is_classes = windows.label[seen], windows.targets.kind == "classes"
    weight = windows.targets.weights(y, balanced=True).ravel().astype(float)
    table = np.eye(len(windows.targets.names))[y] if is_classes else y
    # Each recording counts as one row, with the mean of its windows' labels.
    shape = len(windows.entries), len(seen)
    members = sparse.csr_array((weight, (windows.recording[seen], np.arange(len(seen)))), shape)
    mass = members.sum(1)
    means = members @ table / np.maximum(mass, 1e-12)[:, None]
    marks = [
        {"": 1.0} | {f"{key}: {value}": 1.0 for key in aspects for value in entry.setup[key]}
        for entry in windows.entries
    ]
    x = DictVectorizer(sparse=False).fit_transform(marks)
    model = Ridge().fit(x, means, mass / mass[mass > 0].mean())
    found = model.predict(x).reshape(means.shape)[windows.recording[split.test]]
    if is_classes:
        found = found.clip(1e-3).round(6)  # so that a set-up that says nothing gives a tie
        found /= found.sum(1, keepdims=True)
    return found


def label_level(windows: WindowSet, recording: np.ndarray) -> str:
    """Return what has a label: "subjects", "recordings" or "windows"."""
    if len(windows.subjects) > 1 and windows.label_is_constant_in(windows.subject).all():
        return "subjects"
    return "recordings" if windows.label_is_constant_in(recording).all() else "windows"


def permuted(windows: WindowSet, recording: np.ndarray, fold: np.ndarray, seed: int) -> WindowSet:
    """Return the windows with their labels permuted, at the label's own level."""
    donors = _donors(windows, recording, fold, seed)
    weight = None if windows.weight is None else windows.weight[donors]  # which are the classes'
    return replace(windows, label=windows.label[donors], weight=weight)


def _donors(windows: WindowSet, recording: np.ndarray, fold: np.ndarray, seed: int) -> np.ndarray:
    """Return the window that each takes its label from."""
    rng, level = np.random.default_rng(seed), label_level(windows, recording)
    own = np.unique([windows.subject, recording], axis=1, return_inverse=True)[1].ravel()
    if level == "windows":
        # A label that lasts, as a stage of sleep does, moves as a whole stretch.
        order = np.argsort(own, kind="stable")
        y = windows.label[order].reshape(len(own), -1)
        is_new = np.r_[True, (y[1:] != y[:-1]).any(1) | (np.diff(own[order]) > 0)]
        stretch = np.arange(len(own)) if windows.conditions.around_events else is_new.cumsum() - 1
        moved = order[np.lexsort([rng.random(len(own))[stretch], own[order]])]
        return moved[np.argsort(order)]
    unit = windows.subject if level == "subjects" else own
    _, first, index = np.unique(unit, return_index=True, return_inverse=True)
    block = windows.subject[first]
    if level == "subjects":  # within folds, which keeps them balanced, unless they are tiny
        block = fold[first] * (len(first) >= 4 * len(set(fold)))
    donors = np.empty_like(first)
    donors[np.argsort(block, kind="stable")] = first[np.lexsort([rng.random(len(first)), block])]
    return donors[index]
