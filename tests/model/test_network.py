import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import mne_luna
from mne_luna.model import noise
from mne_luna.model.layers import SelfAttention
from mne_luna.model.tokens import N_BINS
from mne_luna.model.unification import ChannelAttention

from ..helpers import relative_error


def batch(n_windows, n_channels, n_patches, seed=0):
    generator = torch.Generator().manual_seed(seed)
    signals = torch.randn(n_windows, n_channels, 40 * n_patches, generator=generator)
    return signals, 0.1 * torch.randn(n_windows, n_channels, 3, generator=generator)


@given(st.integers(2, 9), st.sampled_from([1, 3, 40, 300]), st.sampled_from([1, 5, 33]))
def test_each_window_has_its_own_positions(tiny, n_windows, n_channels, n_patches):
    signals, positions = batch(n_windows, n_channels, n_patches)
    with torch.no_grad():
        alone = [tiny.encode(x[None], p) for x, p in zip(signals, positions, strict=True)]
        assert relative_error(tiny.encode(signals, positions), torch.cat(alone)) < 1e-4
    assert relative_error(tiny.encode(signals, positions), torch.cat(alone)) < 1e-4


def test_each_window_has_its_own_mask(tiny):
    signals, positions = batch(3, 200, 32)
    mask, rows = torch.rand(3, 200, 32) < 0.5, torch.arange(200) % 90
    together = tiny.reconstruct(signals, positions, mask, rows)[0]
    last = tiny.reconstruct(signals[2:], positions[2], mask[2:], rows)[0]
    assert relative_error(together[2:], last) < 1e-4


@pytest.mark.parametrize("level", [0.0, -0.0, 0.37, -1.9])
def test_a_flat_patch_has_no_phase(level):
    spectrum = mne_luna.Luna(mne_luna.LunaConfig(16, 1, 1)).spectrum
    spectrum.mlp = torch.nn.Identity()
    features = spectrum(torch.full((1, 2, 1, 40), level))[0, 0, 0]  # a lone patch is nudged
    expected = np.zeros(2 * N_BINS)
    expected[0], expected[N_BINS] = 40 * abs(level), np.pi * (level < 0)
    np.testing.assert_allclose(features, expected, rtol=1e-6)


def test_folded_attention_is_plain_attention_under_dropout():
    torch.manual_seed(0)
    layer = ChannelAttention(16, 3)
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.5)
    kept = []
    layer.dropout.register_forward_hook(lambda module, args, out: kept.append(out))
    tokens = torch.randn(20, 7, 16)
    summaries, _ = layer(tokens)
    weights = kept[0].unflatten(1, (3, 2))
    assert (weights == 0).any()
    values = layer.project(layer.values_norm(tokens), "v")
    plain = layer.out(torch.einsum("nqhc,nchd->nqhd", weights, values).flatten(2))
    assert relative_error(summaries, plain) < 1e-5


def test_only_training_is_random():
    model = mne_luna.Luna(mne_luna.LunaConfig(16, 2, 1))
    inputs = batch(2, 4, 3)
    assert not torch.equal(model.encode(*inputs), model.encode(*inputs))
    model.eval()
    assert torch.equal(model.encode(*inputs), model.encode(*inputs))


def test_a_threads_own_dropout():
    ones = torch.ones(1001, 99)
    with noise.seeded(3):
        first, second = noise.dropout(ones, 0.1), noise.dropout(ones, 0.1)
    with noise.seeded(3):
        assert torch.equal(noise.dropout(ones, 0.1), first)
    assert not torch.equal(first, second)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (first == 0).float().mean().item() == pytest.approx(0.1, abs=0.004)


def test_attention_with_dropout_is_the_same_attention():
    layer, x = SelfAttention(16, dropout=1e-9), torch.randn(5, 4, 16)
    assert relative_error(layer.train()(x), layer.eval()(x)) < 1e-5


def test_drop_path_skips_a_block_for_some_windows():
    torch.manual_seed(0)
    block = mne_luna.Luna(mne_luna.LunaConfig(16, 2, 1)).blocks[0]
    block.drop_path = 0.5
    x = torch.randn(400, 3, 32)
    assert 70 < (block(x) == x).flatten(1).all(1).sum() < 130  # both branches, a quarter of them
    assert not (block.eval()(x) == x).flatten(1).all(1).any()


def test_the_encoder_is_exported_for_any_batch_channels_and_length(tiny):
    """Strictly, and with positions for each window; ``test_profiles.py`` has the other ways."""
    windows, channels, patches = (torch.export.Dim(name, max=4096) for name in ("b", "c", "s"))
    shapes = {0: windows, 1: channels, 2: 40 * patches}, {0: windows, 1: channels}
    program = torch.export.export(tiny, tuple(batch(3, 5, 7)), dynamic_shapes=shapes, strict=True)
    graph = program.module(check_guards=False)  # torch guards against sizes of 1 on principle
    for shape in [(1, 1, 1), (2, 64, 32), (9, 3, 50)]:
        for exported, eager in zip(graph(*batch(*shape)), tiny(*batch(*shape)), strict=True):
            assert relative_error(exported, eager) < 1e-5


@pytest.mark.parametrize(
    ("signals", "positions", "message"),
    [
        ((1, 2, 41), (2, 3), "multiple of 40"),
        ((2, 40), (2, 3), "windows, channels, samples"),
        ((4, 2, 40), (3, 3), r"\(2, 3\) or \(4, 2, 3\)"),
    ],
)
def test_wrong_shapes(tiny, signals, positions, message):
    with pytest.raises(ValueError, match=message):
        tiny.encode(torch.zeros(signals), torch.zeros(positions))
