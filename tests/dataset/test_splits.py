from types import SimpleNamespace

import numpy as np
from hypothesis import given, strategies as st

from mne_luna.dataset import splits
from mne_luna.dataset.windowset import WindowSet


@given(
    onsets=st.lists(st.integers(0, 60), min_size=2, max_size=30),
    length=st.integers(1, 9),
    seed=st.integers(0, 99),
)
def test_overlap_is_found_exactly(onsets, length, seed):
    times, rng = np.array(onsets, float), np.random.default_rng(seed)
    owners, held = rng.integers(2, size=len(times)), rng.random(len(times)) < 0.3
    touch = (np.abs(times[:, None] - times) < length) & (owners[:, None] == owners)
    assert (
        splits.overlapping(owners, times, length, held) == (touch[:, held].any(1) & ~held)
    ).all()


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), min_size=1), st.integers(0, 99))
def test_holding_out_keeps_groups_whole_and_every_class_in_training(pairs, seed):
    groups, classes = np.array(pairs).T
    for held in (
        splits.hold_out_blocks(classes, 0.2),
        splits.hold_out_groups(groups, classes, 0.2, seed),
    ):
        assert set(classes[~held]) == set(classes)
    assert not set(groups[held]) & set(groups[~held])


@given(st.lists(st.integers(5, 12), min_size=1, max_size=4), st.integers(2, 5), st.integers(0, 99))
def test_folds_keep_subjects_whole_and_spread_each_class_evenly(per_class, n_folds, seed):
    classes = np.repeat(range(len(per_class)), per_class)
    subject = np.repeat(
        range(len(classes)), np.random.default_rng(seed).integers(1, 30, len(classes))
    )
    entries = [SimpleNamespace(signals=str(i)) for i in range(len(classes))]
    windows = WindowSet(entries, entries, subject, subject, subject, subject, classes[subject])
    folds, other = (splits.Splitter(windows, seed + i).deal(n_folds) for i in (0, 1))
    own = np.unique([subject, folds], axis=1)[1]
    assert len(own) == len(classes)
    for code in set(classes):
        assert np.ptp(np.bincount(own[classes == code], minlength=n_folds)) <= 1
    assert len(classes) < 15 or (folds != other).any()


def test_no_fold_is_empty():
    subject, classes = np.array([(0, 2), (0, 0), (1, 1), (1, 2), (2, 0), (3, 0), (3, 1), (3, 2)]).T
    entries = [SimpleNamespace(signals=str(i)) for i in range(4)]
    windows = WindowSet(entries, entries, subject, subject, subject, subject, classes)
    for seed in range(30):
        assert set(splits.Splitter(windows, seed).deal(4)) == {0, 1, 2, 3}
