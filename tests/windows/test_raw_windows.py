import tracemalloc

import edfio
import mne
import numpy as np
import pytest
from hypothesis import given, strategies as st

import mne_luna

from ..helpers import (
    TEN_TWENTY,
    assert_same_rows,
    epochs_of,
    prepared,
    relative_error,
    simulate,
)


def annotate(raw, onset, duration, description="BAD_x"):
    return raw.set_annotations(mne.Annotations(onset, duration, description))


@given(
    st.lists(st.tuples(st.integers(0, 55), st.sampled_from([0, 0.1, 1, 5])), max_size=4),
    st.sampled_from([0, 12345]),
    st.sampled_from([None, 1e9]),
    st.sampled_from([0, 7.5]),
)
def test_skips_what_mne_rejects(tiny, bads, first_samp, meas_date, crop):
    raw = simulate(["Cz"], 60, 200, first_samp=first_samp).set_meas_date(meas_date)
    annotate(raw, [b[0] + 0.0 for b in bads], [b[1] for b in bads], "bad blink").crop(crop)
    # A microsecond keeps rounding from deciding whether an annotation touches an epoch.
    reference = raw.copy()
    reference.annotations.onset[reference.annotations.duration > 0] += 1e-6
    reference.annotations.duration[reference.annotations.duration > 0] -= 2e-6
    events = epochs_of(reference, 2.0).events
    emb = mne_luna.embed(raw, tiny, window=2)
    np.testing.assert_array_equal(emb.events[:, 0], events[:, 0])
    np.testing.assert_allclose(emb.onsets, (events[:, 0] - raw.first_samp) / 200)


def test_annotations_can_be_ignored_but_missing_data_cannot(tiny):
    raw = annotate(simulate(), [6, 16, 21], [1, 1, 1], ["BAD_x", "BAD_ACQ_SKIP", "blink"])
    assert list(mne_luna.embed(raw, tiny).onsets) == [0, 10, 20, 25]
    emb = mne_luna.embed(raw, tiny, reject_by_annotation=False)
    assert list(emb.onsets) == [0, 5, 10, 20, 25]


@pytest.mark.parametrize("damage", [np.nan, np.inf, -np.inf, 3e38, "annotated"])
@pytest.mark.parametrize("at", [20, 130])  # inside a block, and where two meet
def test_a_gap_does_not_spread(damage, at):
    raw = simulate(seconds=260)
    before, after = raw.copy().crop(0, at, include_tmax=False), raw.copy().crop(at + 5)
    raw[1, at * 250 : (at + 5) * 250] = 1.0 if damage == "annotated" else damage
    if damage == "annotated":
        annotate(raw, [at], [5])
    onsets, signals = prepared(raw)
    assert list(onsets) == [t for t in range(0, 260, 5) if t != at]
    apart = np.concatenate([prepared(before)[1], prepared(after)[1]])
    assert relative_error(signals, apart, axis=-1).max() < 1e-4


def test_windows_after_a_gap_stay_on_the_grid():
    raw = simulate(seconds=90, sfreq=600.615)
    clean = prepared(raw)[1]
    raw[0, 7001] = np.nan
    onsets, signals = prepared(raw)
    np.testing.assert_allclose(onsets[:4], [0, 5, 15, 20])
    assert relative_error(signals[-8:], clean[-8:], axis=-1).max() < 1e-4


@pytest.mark.parametrize("reject", [True, False])
def test_concatenated_recordings_stay_apart(tiny, reject):
    parts = [simulate(seconds=12), simulate(seconds=16.5, seed=1), simulate(seconds=1)]
    parts[1].apply_function(lambda x: x + 0.05)
    joined = mne.concatenate_raws([part.copy() for part in parts])
    emb = mne_luna.embed(joined, tiny, reject_by_annotation=reject)
    assert list(emb.onsets) == [0, 5, 12, 17, 22]
    assert_same_rows(emb, np.vstack([mne_luna.embed(part, tiny) for part in parts[:2]]))


@pytest.mark.parametrize("marker", ["boundary", "New Segment/"])
def test_vendors_joins(tiny, marker):
    emb = mne_luna.embed(annotate(simulate(seconds=20), [8], [0], marker), tiny)
    assert list(emb.onsets) == [0, 8, 13]


@pytest.mark.parametrize("level", [0.0, 0.003])
def test_flat_channels_enter_as_zeros(level):
    raw = simulate()
    raw[2, 2500:3750] = level
    raw[:, 5000:6250] = level
    onsets, signals = prepared(raw)
    assert list(onsets) == [0, 5, 10, 15, 25]
    assert np.argwhere(~signals.any(-1)).tolist() == [[2, 2]]
    epochs = prepared(epochs_of(raw, 5.0))[1]
    assert np.argwhere(~epochs.any(-1)).tolist() == [[2, 2], *([4, i] for i in range(6))]


def test_a_dead_channel_is_still_flat_after_the_users_filter():
    raw = simulate(seconds=60)
    raw[0] = 0.003
    assert not prepared(raw.filter(1, 40))[1][:, 0].any()


def test_nothing_usable_names_the_cause(tiny):
    raw = simulate()
    with pytest.raises(ValueError, match="reject_by_annotation=False"):
        mne_luna.embed(annotate(raw.copy(), [0], [30]), tiny)
    with pytest.raises(ValueError, match="flat"):
        mne_luna.embed(raw.copy().apply_function(lambda x: 0 * x), tiny)
    raw[2] = np.nan
    with pytest.raises(ValueError, match="NaN.*'F7'.*bads"):
        mne_luna.embed(raw, tiny)
    raw.info["bads"] = ["F7"]
    assert len(mne_luna.embed(raw, tiny)) == 6


def test_streaming_equals_preloading(tiny, tmp_path):
    raw = annotate(simulate(seconds=400), [100], [3])
    raw[0, 60000] = np.nan
    raw.save(tmp_path / "raw.fif")
    lazy = mne.io.read_raw(tmp_path / "raw.fif")
    streamed = mne_luna.embed(lazy, tiny)
    assert not lazy.preload
    np.testing.assert_array_equal(streamed, mne_luna.embed(lazy.load_data(), tiny))


def test_memory_does_not_grow_with_length(tiny, tmp_path):
    peaks = []
    for minutes in (16, 160):
        simulate(TEN_TWENTY[:4], 60 * minutes).save(tmp_path / "raw.fif", overwrite=True)
        lazy = mne.io.read_raw(tmp_path / "raw.fif")
        tracemalloc.start()
        mne_luna.embed(lazy, tiny, batch_size=8)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


@pytest.fixture
def sleep_edf(tmp_path):
    rates = {"EEG Fpz-Cz": 100, "EEG Pz-Oz": 128, "C3-M2": 256, "ECG": 256, "Resp": 1}
    rng = np.random.default_rng(0)
    signals = [
        edfio.EdfSignal(20 * rng.standard_normal(600 * rate), rate, label=name)
        for name, rate in rates.items()
    ]
    edfio.Edf(signals, data_record_duration=30).write(tmp_path / "sleep.edf")
    return tmp_path / "sleep.edf"


@pytest.mark.parametrize(
    "change",
    [
        lambda raw: raw,
        lambda raw: raw.crop(33.3, 500).pick([2, 1]),
        lambda raw: mne.concatenate_raws([raw.copy().crop(100), raw.crop(7, 300)]),
    ],
)
def test_streaming_an_edf_with_mixed_rates(sleep_edf, change):
    lazy, loaded = (change(mne.io.read_raw(sleep_edf, preload=p)) for p in (False, True))
    np.testing.assert_array_equal(prepared(lazy, window=30)[1], prepared(loaded, window=30)[1])


def test_lazy_epochs_of_such_an_edf_are_refused(tiny, sleep_edf):
    epochs = epochs_of(mne.io.read_raw(sleep_edf), 30.0, preload=False)
    with pytest.raises(ValueError, match="preload=True"):
        mne_luna.embed(epochs, tiny)


def test_events_that_only_sound_like_joins(tiny):
    raw = annotate(simulate(seconds=20), [3, 8], [0, 0], ["edge_stimulus", "boundary/left"])
    assert list(mne_luna.embed(raw, tiny).onsets) == [0, 5, 10, 15]


def test_the_average_reference_revives_nothing():
    raw = simulate(seconds=15)
    raw[2, :1250] = 0.0
    raw[:, 1250:2500] = raw.get_data(0, 1250, 2500)  # all bridged
    onsets, signals = prepared(raw, reference="average")
    assert list(onsets) == [0, 10]
    assert np.argwhere(~signals.any(-1)).tolist() == [[0, 2]]
