import os
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
from hypothesis import given, strategies as st

from mne_luna.channels.decoder_rows import ROW_NAMES, decoder_rows
from mne_luna.dataset.augmentation import Augmentation
from mne_luna.dataset.preparation import prepare
from mne_luna.dataset.sampling import Sampler, at_most
from mne_luna.dataset.windowset import WindowSet
from mne_luna.io.selection import Selection
from mne_luna.training.pretraining import half_hidden
from mne_luna.windows.windowing import Windowing

from ..bids import recording, run, snapshot, write_edf, write_root
from ..helpers import (
    TEN_TWENTY,
    golden,
    prepared,
    relative_error,
    simulate,
    template,
    zscore,
)


def entries(data, cache, n_jobs=None, **options):
    selection = Selection(data, [None] * 5, n_jobs=n_jobs)
    plans = dict.fromkeys(selection.recordings, Windowing(**{"window": 2} | options))
    return list(prepare(selection, plans, cache).values())


def everything(entry, size=None, bipolar=0.0, seed=0):
    augmentation, rng = Augmentation(bipolar=bipolar), np.random.default_rng(seed)
    change = size and (lambda window: augmentation.apply(window, size, rng))
    return WindowSet.of([entry], ["1"]).load(np.arange(entry.shape[0]), change)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_cache_holds_what_embed_would_see(tmp_path, n_jobs):
    root = write_root(tmp_path / "root")
    examples = everything(entries(root, tmp_path / "cache", n_jobs)[1])
    expected = prepared(mne.io.read_raw(recording(root, "02")), window=2)[1]
    assert relative_error(examples.signals, expected) < 1e-3
    np.testing.assert_allclose(examples.positions[3], template(TEN_TWENTY[:4]), atol=1e-7)


def test_only_what_changed_is_prepared_again(tmp_path):
    root, cache = write_root(tmp_path / "root", "1234"), tmp_path / "cache"
    first, before = entries(root, cache), snapshot(cache)
    assert entries(root, cache) == first
    assert snapshot(cache) == before

    stamp = recording(root, "1").stat()
    write_edf(recording(root, "1"), seed=9)  # of the same size, and now of the same date
    os.utime(recording(root, "1"), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    recording(root, "2", suffix="events.tsv").write_text("onset\tduration\ttrial_type\n1\t1\tBAD")
    os.truncate(first[2].path, 1000)
    second = entries(root, cache)
    assert [a.digest == b.digest for a, b in zip(first, second, strict=True)] == [
        0,
        0,
        1,
        1,
    ]
    assert len(list(cache.rglob("*.bin"))) == 4
    assert np.isfinite(everything(second[2]).signals).all()
    assert snapshot(cache)[Path(first[3].path)] == before[Path(first[3].path)]
    assert entries(root, cache, reference="average")[3].digest != first[3].digest


def test_a_changed_raw_is_prepared_again(tmp_path):
    raw = simulate()
    first = entries(raw, tmp_path)
    assert entries(raw.copy(), tmp_path) == first
    raw[0, 7000] = 0.0
    assert entries(raw, tmp_path)[0].digest != first[0].digest


def test_free_space_is_checked_first(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OSError, match="needs .* GB.*cache_dir="):
        run(write_root(tmp_path / "root"), tmp_path / "out", cache_dir=tmp_path / "cache")
    assert list((tmp_path / "cache").iterdir()) == []


@given(
    st.lists(st.integers(1, 200), min_size=1, max_size=3),
    st.integers(1, 40),
    st.integers(0, 3),
    st.integers(1, 3),
)
def test_a_pass_has_every_window_once(sizes, batch_size, lap, n_ranks):
    groups = [1000 * i + np.arange(2, size + 2) for i, size in enumerate(sizes)]
    sampler = Sampler(groups, batch_size, 0, n_ranks)
    batches = [sampler[lap * len(sampler) + i] for i in range(len(sampler))]
    assert all(1 <= len(batch) <= batch_size for batch in batches)
    assert all(len(set(batch // 1000)) == 1 for batch in batches)
    assert sorted(np.concatenate(batches)) == list(np.concatenate(groups))


def test_batches_mix_recordings_anew_in_each_pass():
    sampler = Sampler([np.arange(10**6)], 32, seed=0)  # as of 10,000 recordings
    assert len(set(sampler[5] // 100)) >= 31
    assert not set(sampler[5]) & set(sampler[5 + len(sampler)])


@pytest.mark.parametrize(("balanced", "share"), [(False, 0.1), (True, 0.5)])
def test_a_sample_has_the_classes_in_their_shares_or_balanced(balanced, share):
    classes = (np.arange(50_000) % 10 == 0).astype(int)
    rows = at_most(2000, classes, 0, balanced=balanced)
    assert len(set(rows)) == 2000 and classes[rows].mean() == pytest.approx(share, abs=0.04)


def test_each_window_has_its_own_half_hidden(tmp_path):
    examples = everything(entries(simulate(), tmp_path)[0])
    mask = half_hidden(examples, np.random.default_rng(0)).mask.reshape(len(examples), -1)
    assert set(mask.sum(1).tolist()) == {6 * 13 // 2}
    assert len(np.unique(mask, axis=0)) == len(mask)


def test_subsets_and_pairs_keep_signals_with_their_positions(tmp_path):
    raw = simulate(TEN_TWENTY, 10)
    raw._data *= np.arange(1, 20)[:, None]
    (entry,) = entries(raw, tmp_path)
    places, signals = template(TEN_TWENTY), prepared(raw, window=2)[1]
    subsets = everything(entry, (5, 520))
    nearest = np.linalg.norm(subsets.positions[:, :, None] - places, axis=-1).argmin(-1)
    assert len(np.unique(nearest, axis=0)) > 1
    assert (
        relative_error(subsets.signals, np.take_along_axis(signals, nearest[..., None], 1)) < 1e-3
    )

    pairs = everything(entry, (5, 520), bipolar=1.0)
    assert pairs.bipolar.all()
    for signal, position in zip(pairs.signals[2], pairs.positions[2], strict=True):
        distances = np.linalg.norm((places[:, None] + places) / 2 - position, axis=-1)
        a, b = np.unravel_index(distances.argmin(), distances.shape)
        derived = mne.set_bipolar_reference(raw, TEN_TWENTY[a], TEN_TWENTY[b], ch_name=None)
        expected = prepared(derived, window=2, picks=derived.ch_names[-1:])[1][2, 0]
        assert abs(np.corrcoef(signal, expected)[0, 1]) > 0.9999


def test_crops(tmp_path):
    (entry,) = entries(simulate(), tmp_path, window=30)
    augmentation, rng = (
        Augmentation(min_channels=2, min_seconds=1),
        np.random.default_rng(0),
    )
    channels, samples = np.transpose([augmentation.draw_shape(6, 7680, rng) for _ in range(3000)])
    assert set(channels) == {2, 3, 4, 5, 6}
    assert samples.min() == 240 and 6000 < samples.max() <= 7680
    crop = everything(entry, (6, 240)).signals[0, 0]
    spans = np.lib.stride_tricks.sliding_window_view(everything(entry).signals[0, 0], 240)
    assert np.abs(zscore(spans) - crop).max(1).min() < 1e-4


def test_decoder_rows():
    for case in ("tcp", "siena"):
        names, positions = golden(case, "names"), golden(case, "positions")[0]
        rows = decoder_rows(positions, np.full(len(names), case == "tcp"))
        assert [ROW_NAMES[row] for row in rows] == list(names)
    assert len(ROW_NAMES) == 90
    assert [ROW_NAMES.index(n) for n in ("A1-T3", "C3", "CZ", "FP1", "T3", "TP8")] == [
        0,
        5,
        22,
        45,
        76,
        89,
    ]
    assert ROW_NAMES[decoder_rows(template(["T7"]), np.array([False]))[0]] == "T3"
