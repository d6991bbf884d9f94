import mne
import numpy as np
import pytest

import mne_luna

from ..helpers import epochs_of, prepared, relative_error, simulate, zscore


def by_mne(raw, notches):
    raw = (
        raw.copy()
        .load_data()
        .filter(0.1, 75)
        .notch_filter(notches, notch_widths=np.divide(notches, 200))
    )
    data = raw.resample(256, method="polyphase").get_data()
    data = data[:, : data.shape[1] // 1280 * 1280]
    return zscore(data.reshape(len(data), -1, 1280).swapaxes(0, 1))


@pytest.mark.parametrize("sfreq", [250, 256, 500, 512, 1000])
@pytest.mark.parametrize("line_freq", [50, 60, None])
def test_raw_matches_mne(sfreq, line_freq):
    raw = simulate(["C3", "C4"], 200, sfreq)
    raw.info["line_freq"] = line_freq
    errors = relative_error(prepared(raw)[1], by_mne(raw, line_freq or [50, 60]), axis=-1)
    assert errors[6:-6].max() < 0.01


def test_real_eeg_matches_mne(recordings):
    raw = mne.io.read_raw(recordings / "eegmat/Subject00_1.edf").drop_channels("ECG ECG")
    assert relative_error(prepared(raw)[1], by_mne(raw, [50, 60]), axis=-1)[6:-6].max() < 0.01


@pytest.mark.parametrize("volts_per_second", [0, 1e-5])
def test_windows_at_the_ends_are_like_those_of_a_longer_recording(recordings, volts_per_second):
    raw = mne.io.read_raw(recordings / "eegmat/Subject00_1.edf", preload=True)
    raw.apply_function(lambda x: x + volts_per_second * raw.times)
    errors = relative_error(prepared(raw.copy().crop(40, 65))[1], prepared(raw)[1][8:13], axis=-1)
    assert errors.mean(1).max() < 0.02


def tones(times):
    return np.stack([np.sin(2 * np.pi * f * times + f) for f in (3.1, 11.7, 23.3)])


@pytest.mark.parametrize(
    "sfreq", [64, 100, 120, 128, 160, 256.001, 499.907, 600.615, 1017.25, 5000]
)
@pytest.mark.parametrize("step", [5.0, 7.3])
def test_no_drift_at_any_rate(sfreq, step):
    info = mne.create_info(["C3", "Cz", "C4"], sfreq, "eeg")
    raw = mne.io.RawArray(tones(np.arange(int(700 * sfreq)) / sfreq), info)
    onsets, signals = prepared(raw, step=step)
    np.testing.assert_allclose(onsets, step * np.arange(len(onsets)), atol=0.5 / 256)
    assert 700 - onsets[-1] - 5 <= step
    exact = zscore(tones(onsets[:, None] + np.arange(1280) / 256)).swapaxes(0, 1)
    assert relative_error(signals, exact, axis=-1)[5:-5].max() < 1e-3


@pytest.mark.parametrize("sfreq", [100, 160, 500, 600.615])
@pytest.mark.parametrize("seconds", [0.8, 5, 30])
def test_epochs_lose_hum_and_offset_but_keep_their_time_course(sfreq, seconds):
    times = np.arange(round(seconds * sfreq)) / sfreq
    hum = 10 * np.sin(2 * np.pi * 50 * times + 1) * (sfreq > 100)
    info = mne.create_info(["C3", "Cz", "C4"], sfreq, "eeg")
    signals = prepared(mne.EpochsArray((tones(times) + hum + 1e4)[None], info))[1]
    exact = zscore(tones(np.arange(int(times[-1] * 256) + 1) / 256))  # up to the last sample
    signals = zscore(signals[..., : exact.shape[-1]])
    assert relative_error(signals[0], exact, axis=-1).max() < 0.05


def test_epochs_of_filtered_data_come_close_to_raw(recordings):
    raw = mne.io.read_raw(recordings / "eegmat/Subject00_1.edf", preload=True).filter(1, None)
    errors = relative_error(prepared(epochs_of(raw, 5.0))[1], prepared(raw)[1], axis=-1)
    assert errors[6:-6].max() < 0.02


def test_a_large_offset_costs_no_accuracy():
    raw = simulate(seconds=60)
    shifted = raw.copy().apply_function(lambda x: x + 0.1)
    for cut in (lambda x: x, epochs_of):
        assert relative_error(prepared(cut(shifted))[1], prepared(cut(raw))[1]) < 1e-5


@pytest.mark.parametrize(
    ("sfreq", "lowpass", "notches"),
    [(100, 47.5, []), (120, 57, [50]), (128, 60.8, [50, 60]), (160, 75, [50, 60])],
)
def test_edges_stay_below_nyquist(tiny, sfreq, lowpass, notches):
    provenance = mne_luna.embed(simulate(sfreq=sfreq), tiny).provenance
    assert provenance["lowpass"] == pytest.approx(lowpass)
    assert provenance["notches"] == notches
