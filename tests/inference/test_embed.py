import copy

import mne
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st

import mne_luna
from mne_luna import embed

from ..helpers import (
    CUDA,
    TEN_TWENTY,
    assert_same_rows,
    epochs_of,
    prepared,
    simulate,
    template,
)

RAW = simulate(TEN_TWENTY[:8], 40)
EPOCHS = epochs_of(RAW)
both = st.sampled_from([RAW, EPOCHS])


@pytest.fixture(scope="module")
def base(checkpoint):
    return mne_luna.load_model(checkpoint())


def test_a_row_is_the_mean_latent_of_its_window(base):
    emb = embed(RAW, base, step=2.5)
    assert (emb.shape, emb.dtype) == ((15, 256), np.float32)
    np.testing.assert_array_equal(emb.onsets, 2.5 * np.arange(15))
    latent = base.encode(prepared(RAW, step=2.5)[1], template(RAW.ch_names))
    assert_same_rows(emb, latent.mean(1))


@given(both, st.integers(1, 25))
def test_batch_size_does_not_matter(base, inst, size):
    assert_same_rows(embed(inst, base, batch_size=size), embed(inst, base))


@given(st.lists(st.integers(0, 19), min_size=3, unique=True))
def test_other_epochs_do_not_matter(base, chosen):
    assert_same_rows(embed(EPOCHS[chosen], base), embed(EPOCHS, base)[chosen])


@given(both, st.permutations(RAW.ch_names))
def test_channel_order_does_not_matter(base, inst, order):
    assert_same_rows(embed(inst.copy().reorder_channels(order), base), embed(inst, base))


@given(both, st.floats(-6, 9))
def test_unit_does_not_matter(base, inst, exponent):
    scaled = inst.copy().apply_function(lambda x: x * 10**exponent)
    assert_same_rows(embed(scaled, base), embed(inst, base))


@pytest.mark.parametrize("inst", [RAW, EPOCHS, EPOCHS.average()])
@pytest.mark.parametrize("reference", [None, "average", "tcp"])
def test_two_calls_agree_exactly_and_change_nothing(base, inst, reference):
    before = inst.copy()
    first = embed(inst, base, reference=reference)
    np.testing.assert_array_equal(first, embed(inst, base, reference=reference))
    np.testing.assert_array_equal(inst.get_data(), before.get_data())
    assert not mne.utils.object_diff(inst.info, before.info)


def test_pooling(tiny):
    epochs = epochs_of(RAW, tmin=-0.2, tmax=1.0, reject_by_annotation=False)
    patches = embed(epochs, tiny, pool=None)
    assert patches.shape == (len(epochs), 8, 64)
    thirds = embed(epochs, tiny, pool=3)
    spans = [(0, 2), (2, 5), (5, 8)]
    assert_same_rows(thirds, np.hstack([patches[:, a:b].mean(1) for a, b in spans]))
    np.testing.assert_allclose(thirds.times, -0.2 + np.minimum(np.array(spans) * 40, 308) / 256)


def test_lazy_epochs_stay_aligned_when_rejected(tiny):
    raw = RAW.copy().set_annotations(mne.Annotations([21], [0.5], "BAD_x"))
    raw[0, 1600] = 1e-2
    options = {"metadata": pd.DataFrame({"trial": range(20)}), "reject": {"eeg": 1e-3}}
    lazy, loaded = (epochs_of(raw, preload=p, **options) for p in (False, True))
    emb = embed(lazy, tiny)
    assert len(lazy.events) == 20
    assert list(emb.metadata["trial"]) == [i for i in range(20) if i not in (3, 10)]
    np.testing.assert_array_equal(emb.events, loaded.events)
    np.testing.assert_array_equal(emb, embed(loaded, tiny))


def test_onsets_of_resampled_and_stored_epochs(tiny, tmp_path):
    EPOCHS.copy().resample(100).save(tmp_path / "x-epo.fif")
    emb = embed(mne.read_epochs(tmp_path / "x-epo.fif", preload=False), tiny)
    np.testing.assert_allclose(emb.onsets, 2.0 * np.arange(20))


def test_non_finite_epochs_are_named(tiny):
    data = EPOCHS.get_data(copy=True)
    data[13, 2, 5] = np.inf
    with pytest.raises(ValueError, match="Epoch 13 .* 'F7'"):
        embed(mne.EpochsArray(data, EPOCHS.info), tiny)


@pytest.mark.parametrize("n_channels", [1, 1024])
def test_any_number_of_channels(base, n_channels):
    raw = simulate([f"ch{i}" for i in range(n_channels)], 10)
    points = np.random.default_rng(0).standard_normal((n_channels, 3))
    points *= 0.09 / np.linalg.norm(points, axis=1, keepdims=True)
    emb = embed(raw, base, montage=dict(zip(raw.ch_names, points, strict=True)))
    assert (len(emb), len(emb.channels)) == (2, n_channels)
    assert np.isfinite(emb).all()


def test_a_file_is_loaded_once_until_it_changes(tiny, tmp_path):
    path, networks = tmp_path / "model.safetensors", []
    tiny.save(path)
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: networks.append(m)):
        first = [embed(EPOCHS[i], path) for i in range(3)]
    assert len(set(networks)) <= len(list(tiny.modules())) < len(networks)
    mne_luna.Luna(tiny.config).save(path, overwrite=True)
    assert not np.allclose(embed(EPOCHS[0], path), first[0])


def test_a_model_in_training_is_run_in_eval_mode_and_left_training(tiny):
    model = copy.deepcopy(tiny).train()
    np.testing.assert_array_equal(embed(RAW, model), embed(RAW, tiny))
    assert all(module.training for module in model.modules())


@pytest.mark.parametrize("pattern", ["**/Subject00_2.edf", "**/Subject03_1.edf", "**/S002R04.edf"])
def test_bfloat16_on_real_eeg(base, recordings, monkeypatch, pattern):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})  # or emulated
    raw = mne.io.read_raw(next(recordings.glob(pattern))).crop(0, 59)
    exact, rough = embed(raw, base).data, embed(raw, base, precision="bfloat16").data
    spread = np.linalg.norm(exact - exact.mean(0), axis=1).mean()
    errors = np.linalg.norm(rough - exact, axis=1) / spread
    assert 1e-3 < errors.max() < 0.1


def test_bfloat16_without_the_hardware(tiny, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.warns(RuntimeWarning, match="Computing in float32"):
        emb = embed(RAW, tiny, device="cpu", precision="bfloat16")
    assert emb.provenance["precision"] == "float32"


@CUDA
def test_auto_takes_the_gpu_and_agrees_with_the_cpu(base):
    emb = embed(RAW, base)
    assert emb.provenance["device"] == "cuda"
    assert base.mask_token.is_cpu
    assert_same_rows(emb, embed(RAW, base, device="cpu"))


@pytest.mark.parametrize(
    ("inst", "options", "message"),
    [
        (RAW.get_data(), {}, "RawArray"),
        (EPOCHS[[]], {}, "empty"),
        (EPOCHS, {"window": 1}, "for Raw"),
        (EPOCHS.copy().crop(0, 0.1), {}, "longer epoch"),
        (RAW.copy().apply_hilbert(), {}, "complex"),
        (simulate(sfreq=10), {}, "too low"),
        (simulate([f"E{i}" for i in range(2049)], 1), {}, "limit of 2048"),
        (RAW, {"window": 50}, "window=40"),
        (RAW, {"window": 601}, "limit is 600 s"),
        (RAW, {"window": "5"}, "number of seconds"),
        (RAW, {"step": 0}, "positive"),
        (RAW, {"step": np.nan}, "positive"),
        (RAW, {"step": 1e-9}, "one sample"),
        (RAW, {"pool": "max"}, "'mean'"),
        (RAW, {"pool": 33}, "at most 32"),
        (RAW, {"pool": 0}, "at least 1"),
        (RAW, {"reference": "Cz"}, "'average', 'tcp'"),
        (RAW, {"precision": "float16"}, "'bfloat16'"),
        (RAW, {"device": "gpu"}, "'cuda'"),
        (RAW, {"device": "cuda:99"}, "CUDA devices"),
        (RAW, {"batch_size": 0}, "batch_size"),
        (RAW, {"reject_by_annotation": "omit"}, "True or False"),
    ],
)
def test_mistakes_get_a_remedy(tiny, inst, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        embed(inst, tiny, **options)
