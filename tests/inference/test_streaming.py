"""Live data, replayed from recordings."""

import subprocess
import sys
import tracemalloc
from contextlib import nullcontext, suppress

import mne
import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

import mne_luna
from mne_luna import LunaClassifier
from mne_luna.windows import Windowing
from mne_luna.windows.live import LiveWindows

from ..helpers import TEN_TWENTY, relative_error, simulate
from ..labelled import rhythmic_raw, trials

RAW = simulate(TEN_TWENTY[:3], seconds=8, sfreq=200)
DATA = RAW.get_data()


def replay(live, data, cuts=(), times=None):
    clocks = [None] * (len(cuts) + 1) if times is None else np.split(times, cuts)
    found = [*map(live.push, np.split(data, cuts, axis=1), clocks)]
    return [np.concatenate(column) for column in zip(*found, strict=True)]


@pytest.fixture(scope="module")
def live(tiny):
    return mne_luna.stream(RAW.info, tiny, window=1, step=0.5)


@settings(max_examples=8)
@given(st.lists(st.integers(0, 1600), max_size=30).map(sorted), st.booleans())
def test_neither_the_chunks_nor_later_samples_matter(live, cuts, has_nan):
    data = DATA.copy()
    data[1, 650] = np.nan if has_nan else 0
    live.reset()
    times, values = live.push(data)
    live.reset()
    data[:, 1200:] *= -3
    cut_times, cut_values = replay(live, data, cuts)
    is_early = times <= 6
    assert np.allclose(
        times, [t for t in np.arange(1, 8.1, 0.5) if not has_nan or t not in (3.5, 4)]
    )
    assert (cut_times == times).all() and (cut_values[is_early] == values[is_early]).all()
    assert (cut_values[~is_early] != values[~is_early]).any(1).all()


def test_after_a_gap_it_is_as_new_and_repeated_samples_are_left_out(live):
    clock = 5000 + RAW.times + 3 * (RAW.times >= 4)
    live.reset()
    times, values = replay(live, DATA, [100, 900], clock)
    live.reset()
    fresh = live.push(DATA[:, 800:])
    assert np.allclose(times, 5000 + np.r_[1:4.1:0.5, 8:11.1:0.5])
    assert (values[7:] == fresh.values).all()
    live.reset()
    overlapping = [live.push(DATA[:, i : i + 300], clock[i : i + 300]) for i in range(0, 1600, 100)]
    assert (np.concatenate([found.values for found in overlapping]) == values).all()
    with pytest.warns(RuntimeWarning, match="timestamps jump"):
        assert not len(live.push(DATA, 6000 + RAW.times + np.arange(1600) // 50).times)


def test_the_whole_ring_buffer_of_mne_lsl_can_be_pushed_again_and_again(live):
    # It begins as zeros, with timestamps of 0.
    data, clock = np.pad(DATA, ((0, 0), (500, 0))), np.pad(5000 + RAW.times, (500, 0))
    live.reset()
    ends = [0, 0, 7, 7, *range(50, 1601, 50)]
    found = [live.push(data[:, i : i + 500], clock[i : i + 500]) for i in ends]
    times, values = map(np.concatenate, zip(*found, strict=True))
    assert np.allclose(times, 5000 + np.arange(1, 8.1, 0.5))
    live.reset()
    assert (values == live.push(DATA).values).all()


def test_flat_windows_give_nothing_and_memory_stays_level(tiny):
    live = mne_luna.stream(RAW.info, tiny, window=1, step=400)
    assert live.push(0 * DATA).values.shape == (0, tiny.config.latent_width)
    tracemalloc.start()
    levels = []
    for _ in range(2):
        assert sum(len(live.push(DATA).times) for _ in range(450)) == 9  # in an hour
        levels.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert levels[1] - levels[0] < 1e5


@pytest.mark.parametrize("mains", [50.02, 49.9])
def test_strong_hum_does_not_leak_in_at_the_end_of_the_samples(mains):
    raw = simulate(seconds=60)
    hum = 2e-4 * np.sin(2 * np.pi * mains * raw.times + np.arange(6)[:, None])

    def prepared(data):
        windows = LiveWindows(raw.info, Windowing().open, 5, step=5.003).feed(data, None)
        return np.array([next(window.batches()).signals for _, window in windows])[1:]

    assert relative_error(prepared(raw.get_data() + hum), prepared(raw.get_data())) < 0.05


@pytest.mark.parametrize(("sfreq", "seconds"), [(100, 1), (250, 5), (512, 3), (250, 15)])
def test_slow_waves_are_removed_as_from_a_recording_that_ends_with_the_window(sfreq, seconds):
    raw = simulate(TEN_TWENTY[:3], seconds=45, sfreq=sfreq)
    slow = 1e-4 * np.sin(0.25 * raw.times + np.arange(3)[:, None]) + 1e-5 * raw.times + 1e-2
    raw = mne.io.RawArray(raw.get_data() + slow, raw.info)
    live = LiveWindows(raw.info, Windowing(window=seconds).open, seconds, step=seconds)
    *_, (_, last) = live.feed(raw.get_data()[:, 45 % seconds * sfreq :], None)
    at_end = Windowing(window=seconds, onsets=np.array([45.0 - seconds])).open(raw)
    # In the last moments they differ, as only a stream takes out the hum before it mirrors.
    batches = (next(windows.batches()) for windows in (last, at_end))
    found, expected = ((b.signals * b.scales[..., None])[..., : 128 * seconds] for b in batches)
    assert relative_error(found, expected) < 0.02


def test_it_agrees_with_annotate_on_a_real_recording(recordings):
    def read(subject, task):
        return mne.io.read_raw(recordings / f"eegmat/Subject{subject:02}_{task}.edf").crop(0, 55)

    raws = [read(s, task).load_data().filter(0.5, None) for s in range(5) for task in (1, 2)]
    X = [mne.make_fixed_length_epochs(raw, 5, preload=True) for raw in raws]
    y, who = np.repeat(["rest", "sums"] * 5, 11), np.arange(5).repeat(22)
    clf, agree = LunaClassifier("mini", frozen=True).fit(X, y, who), []
    for raw in (read(12, 1), read(13, 2)):
        offline = [own for own in clf.annotate(raw, step=1) if own["description"] != "unscored"]
        times, found = replay(
            clf.stream(raw.info, step=1), raw.get_data(), range(37, raw.n_times, 997)
        )
        assert np.allclose(times, [own["onset"] + own["duration"] for own in offline])
        agree += [*(clf.classes_[found.argmax(1)] == [own["description"] for own in offline])]
        assert np.ptp(found[:, 0]) > 0.1
    assert np.mean(agree) >= 0.95


def test_projectors_are_applied_and_another_unit_is_no_answer(tiny):
    epochs, y = trials(names=TEN_TWENTY[:6])
    epochs.add_proj(mne.compute_proj_epochs(epochs, n_eeg=1))
    model = mne_luna.LunaRegressor(tiny, features="spectrum").fit(epochs.copy().apply_proj(), 9 * y)
    raw = rhythmic_raw([0, 1] * 4, names=TEN_TWENTY[:6], seed=1).add_proj(epochs.info["projs"])
    expected = [own["extras"]["predicted_value"] for own in model.annotate(raw)]
    live = model.stream(raw.info, step=1)
    assert np.ptp(expected) > 5
    assert np.allclose(live.push(raw.get_data()).values[:, 0], expected, atol=1)
    assert not len(live.push(1e6 * raw.get_data()).times)
    live.reset()
    for fresh in (model.stream(raw.info), live):
        with pytest.raises(ValueError, match="another unit"):
            fresh.push(1e6 * raw.get_data())


@pytest.mark.parametrize("size", [64, 10**5])
@pytest.mark.filterwarnings("ignore:These signals are")
def test_an_artifact_in_the_first_window_costs_no_later_one(tiny, size):
    clf = LunaClassifier(tiny, features="spectrum", around_events=False).fit(*trials())
    raw = rhythmic_raw([0, 1] * 4)
    data, live, times = raw.get_data(), clf.stream(raw.info, step=1), []
    data[:, :20] *= 3000
    for start in range(0, raw.n_times, size):
        with suppress(ValueError):
            times += [*live.push(data[:, start : start + size]).times]
    assert times == pytest.approx(range(2, 9))


@pytest.mark.parametrize(("n_channels", "window"), [(1, 0.15625), (3, 2.1), (3, 13)])
@pytest.mark.filterwarnings("ignore:.*window")
def test_the_graph_of_a_stream_gives_the_values_of_torch(monkeypatch, n_channels, window):
    raw = simulate(TEN_TWENTY[:n_channels], seconds=window + 2)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})  # no OpenVINO

    def rows(engine):
        monkeypatch.setenv("MNE_LUNA_ENGINE", engine)
        live = mne_luna.stream(raw.info, "mini", window=window, step=1, device="cpu")
        return live.push(raw.get_data()).values

    error = relative_error(rows("auto"), rows("torch"))
    assert error < 1e-5 and (error > 0) == (window < 12)


def test_a_stream_of_a_changed_network_gives_its_values(monkeypatch):
    model, rows = mne_luna.load_model("mini"), []
    model.channel_attention.scale = 1.0
    for engine in ("auto", "torch"):
        monkeypatch.setenv("MNE_LUNA_ENGINE", engine)
        with (
            pytest.warns(RuntimeWarning, match="cannot run") if engine == "auto" else nullcontext()
        ):
            live = mne_luna.stream(RAW.info, model, window=2, step=2, device="cpu")
        rows.append(live.push(DATA).values)
    assert (rows[0] == rows[1]).all()


LOOP = """
import threading, mne, numpy as np, mne_luna
x = 1e-5 * np.random.default_rng(0).normal(size=(12, 3, 200))
epochs = mne.EpochsArray(x, mne.create_info(["C3", "Cz", "C4"], 200, "eeg"))
clf = mne_luna.LunaClassifier("mini", frozen=True, around_events=False)
live = clf.fit(epochs, [0, 1] * 6).stream(epochs.info)
def loop():
    threading.main_thread().join()
    print("scored", len(live.push(x[0]).times))
threading.Thread(target=loop).start()
"""


def test_a_loop_in_a_thread_outlives_the_main_thread():
    assert b"scored 1" in subprocess.check_output([sys.executable, "-c", LOOP], timeout=120)


def test_older_samples_are_left_out_with_a_warning(live):
    live.reset()
    live.push(DATA, 100 + RAW.times)
    for clock in (RAW.times, 100 + RAW.times):
        with pytest.warns(RuntimeWarning, match="no later than"):
            assert not len(live.push(-DATA, clock).times)


def test_a_channel_without_numbers_is_named(live):
    live.reset()
    with pytest.warns(RuntimeWarning, match=f"{RAW.ch_names[1]}' has only NaN") as caught:
        assert not len(replay(live, DATA * [[1], [np.nan], [1]], [50, 300, 900])[0])
    assert len(caught) == 1


@pytest.mark.parametrize("pool", ["mean", 2, None])
def test_rows_are_shaped_as_those_of_embed(tiny, pool):
    found = mne_luna.stream(RAW.info, tiny, window=2, step=2, pool=pool).push(DATA).values
    assert found.shape == mne_luna.embed(RAW, tiny, window=2, pool=pool).data.shape


def test_mistakes_are_named(tiny, live):
    with pytest.raises(ValueError, match=r"shape \(3 channels, samples\)"):
        live.push(DATA.T)
    with pytest.raises(ValueError, match="one for each sample"):
        live.push(DATA, [0.0])
    with pytest.raises(ValueError, match="at least one sample"):
        mne_luna.stream(RAW.info, tiny, step=0.001)
    with pytest.raises(TypeError, match="raw.info"):
        mne_luna.stream(RAW, tiny)
    clf = LunaClassifier(tiny, features="spectrum", around_events=True).fit(*trials())
    with pytest.raises(ValueError, match="around_events=False"):
        clf.stream(RAW.info)
    raw = rhythmic_raw([0, 1])
    live = clf.set_params(around_events=False).fit(*trials()).stream(raw.info)
    with pytest.raises(ValueError, match="reference differs"):
        live.push(raw.get_data() - raw.get_data().mean(0))
