"""A network that reads profiles, on weights that make every part of it count."""

import copy
from random import Random

import mne
import numpy as np
import pytest
import torch
from hypothesis import example, given, strategies as st

import mne_luna
from mne_luna.model.profiles import COARSE, FINE, profiles

from ..helpers import TEN_TWENTY, assert_same_rows, relative_error, simulate, template, zscore

PLACES = torch.tensor(template(TEN_TWENTY)).float()


@pytest.fixture(scope="module")
def model(tiny):
    model = tiny.with_profiles().eval().requires_grad_(False)
    for parameter in model.overview.parameters():
        parameter.normal_(std=0.1, generator=torch.Generator().manual_seed(0))
    return model


def windows(n_channels=6, n_patches=8):
    rng = np.random.default_rng(0)
    signals = zscore(rng.standard_normal((3, n_channels, 40 * n_patches)))
    scales = 1e-5 * rng.lognormal(size=(3, n_channels))
    return torch.tensor(signals).float(), PLACES[:n_channels], torch.tensor(scales).float()


def test_new_profiles_change_nothing(checkpoint):
    plain, inputs = mne_luna.load_model(checkpoint()), windows()
    extended = plain.with_profiles().eval()
    assert extended.config.profiles and not plain.config.profiles
    assert relative_error(extended.encode(*inputs), plain.encode(*inputs)) < 1e-6


@given(st.integers(1, 19), st.integers(1, 40), st.integers(-12, 9), st.randoms())
@example(19, 1, 0, Random(0))
def test_unit_order_and_other_windows_do_not_matter(model, n_channels, n_patches, power, random):
    signals, positions, scales = windows(n_channels, n_patches)
    order = random.sample(range(n_channels), n_channels)
    other = model.encode(signals[1:2, order], positions[order], scales[1:2, order] * 10.0**power)
    assert relative_error(other, model.encode(signals, positions, scales)[1:2]) < 1e-4


@pytest.mark.parametrize("has_profiles", [False, True])
def test_the_gradient_of_the_input_is_finite_with_a_flat_channel(tiny, model, has_profiles):
    (signals, positions, scales), network = windows(), model if has_profiles else tiny
    signals[:, 2], scales[:, 2], signals[:, 3, :40] = 0, 0, 1
    expected = network.encode(signals, positions, scales)
    found = network.encode(signals.requires_grad_(), positions, scales.requires_grad_())
    slopes = torch.autograd.grad(found[..., 0].sum(), [signals, scales], allow_unused=True)
    assert relative_error(found, expected) < 1e-6
    assert all(x is None or x.isfinite().all() for x in slopes)
    assert 0 < slopes[0][:, 2:4].abs().max() < 100 * slopes[0][:, :2].abs().max()


def test_relative_sizes_matter_and_reach_the_network_through_embed(model):
    raw = simulate(seconds=10)
    louder = raw.copy().apply_function(lambda x: 5 * x, picks=0)
    first, second = (mne_luna.embed(inst, model) for inst in (raw, louder))
    assert relative_error(first, second) > 0.02
    assert_same_rows(mne_luna.embed(raw.copy().apply_function(lambda x: 1e6 * x), model), first)


def test_short_windows_of_a_thousand_channels_go_through_a_few_at_a_time(model):
    rng, own, sizes = np.random.default_rng(0), copy.deepcopy(model), []
    own.overview.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    places = 0.09 * torch.nn.functional.normalize(torch.tensor(rng.normal(size=(1024, 3))).abs())
    names = [f"E{index}x" for index in range(1024)]
    montage = mne.channels.make_dig_montage(
        dict(zip(names, places.numpy(), strict=True)), coord_frame="head"
    )
    data = 1e-5 * rng.standard_normal((20, 1024, 80))
    epochs = mne.EpochsArray(data, mne.create_info(names, 256, "eeg")).set_montage(montage)
    assert len(mne_luna.embed(epochs, own, device="cpu")) == 20 and max(sizes) <= 4


@pytest.mark.parametrize("frequency", [3, 13, 17, 40])
def test_a_rhythm_shows_in_its_own_band_and_channel(frequency):
    signals, positions, scales = windows(n_patches=20)
    signals[:, 2] += (2 * torch.pi * frequency * torch.arange(800) / 256).sin()
    found = profiles(signals, positions[None], torch.ones_like(scales)).mean(0)[:, : len(FINE)]
    assert divmod(int(found.argmax()), len(FINE)) == (2, FINE.index(frequency))


def test_a_flat_channel_leaves_the_profiles_of_the_others_alone():
    signals, positions, scales = windows()
    signals[:, 0], scales[:, 0] = 0, 0
    found = profiles(signals, positions[None], scales)
    assert not found[:, 0].any()
    expected = profiles(signals[:, 1:], positions[None, 1:], scales[:, 1:])
    assert relative_error(found[:, 1:], expected) < 1e-4
    assert not profiles(0 * signals, positions[None], 0 * scales).any()


@pytest.mark.parametrize("factor", [1e-4, 0.01, 100])
def test_a_dead_or_loose_channel_hardly_moves_the_spectra_of_the_others(factor):
    signals, positions, _ = windows(4, 32)
    scales = torch.ones(3, 4)
    before = profiles(signals, positions[None], scales)
    scales[:, 0] = factor
    change = profiles(signals, positions[None], scales) - before
    assert change[:, 1:, len(FINE) : len(FINE) + len(COARSE)].abs().mean() < 0.15


def test_equal_channels_are_free_of_the_unit_too():
    signals, positions, _ = windows()
    same, scales = signals[:, :1].expand(-1, 6, -1), torch.ones(3, 6)
    first, second = (profiles(same, positions[None], unit * scales) for unit in (1, 3e-5))
    assert (first - second).abs().max() < 0.01


@pytest.mark.parametrize("hidden", [{"channels": "F7"}, {"span": (1, 2)}])
def test_hidden_samples_do_not_reach_the_answer(model, hidden):
    raw = simulate(seconds=5)
    filled, mask = mne_luna.reconstruct(raw, model, return_mask=True, **hidden)
    other = mne.io.RawArray(np.where(mask, 1e-3 * np.sin(raw.times * 60), raw.get_data()), raw.info)
    assert np.array_equal(
        mne_luna.reconstruct(other, model, **hidden).get_data(), filled.get_data()
    )


def test_a_masked_window_reads_no_profiles(model):
    signals, positions, scales = windows()
    mask, blind = torch.zeros(3, 6, 8, dtype=bool), copy.deepcopy(model)
    mask[0, 0, 0] = True
    blind.overview.direct.weight.zero_()
    seen, unseen = (m(signals, positions, mask, scales).latent for m in (model, blind))
    assert torch.equal(seen[0], unseen[0]) and relative_error(seen[1], unseen[1]) > 0.01


def test_it_exports_for_any_shape(model):
    b, c, s = (torch.export.Dim(name, max=4096) for name in "bcs")
    shapes = {0: b, 1: c, 2: 40 * s}, {0: c}, None, {0: b, 1: c}
    signals, positions, scales = windows()
    graph = torch.export.export(model, (signals, positions, None, scales), dynamic_shapes=shapes)
    signals, positions, scales = windows(9, 30)
    assert "fft" in graph.graph_module.code  # a matrix would grow with the square of the length
    found = graph.module()(signals, positions, None, scales).latent
    assert relative_error(found, model.encode(signals, positions, scales)) < 1e-4
