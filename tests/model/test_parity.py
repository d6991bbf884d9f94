"""The model against the outputs of its authors' code, on seeded weights."""

import os

import numpy as np
import pytest
import torch

import mne_luna
from mne_luna.model.checkpoint import released_name
from mne_luna.model.losses import pretraining_loss
from mne_luna.model.tokens import cut_patches
from mne_luna.runtime.runner import Runner
from mne_luna.windows.batch import Batch

from ..helpers import CUDA, golden, relative_error

TOLERANCE = 1e-4
HUGE = pytest.mark.skipif("MNE_LUNA_TEST_HUGE" not in os.environ, reason="1.2 GB; opt-in")


@pytest.fixture(params=["torch", "onednn", pytest.param("cuda", marks=CUDA)])
def load(request, checkpoint):
    """Load seeded models that run on each of the kernels, whatever this processor is."""
    device, kernel = ("cuda", "torch") if request.param == "cuda" else ("cpu", request.param)
    with Runner("mini", device, kernel=kernel).computing():
        yield lambda *args: mne_luna.load_model(checkpoint(*args)).to(device)


def inputs(case, model, fields=("signals", "positions")):
    return [torch.from_numpy(golden(case, f)).to(model.mask_token.device) for f in fields]


@pytest.mark.parametrize(
    ("case", "size"),
    [
        *((case, "base") for case in ("stages", "tcp", "single", "dense")),
        ("large", "large"),
        pytest.param("huge", "huge", marks=HUGE),
    ],
)
def test_latent(load, case, size):
    model = load(size)
    with torch.no_grad():
        signals, positions = inputs(case, model)
        batch = Batch(None, signals, None, positions, None)
        in_pieces = Runner(model, signals.device).encode(batch).latent
        for latent in (model.encode(signals, positions), in_pieces):
            assert relative_error(latent, golden(case, "latent")) < TOLERANCE


@pytest.mark.parametrize(
    ("size", "cases"),
    [
        ("base", ["stages", "tcp", "single", "dense"]),
        ("large", ["large"]),
        pytest.param("huge", ["huge"], marks=HUGE),
    ],
)
def test_latent_of_the_graphs(checkpoint, monkeypatch, size, cases):
    monkeypatch.setenv("MNE_LUNA_ENGINE", "openvino")
    runner = Runner(checkpoint(size), "cpu")
    runner.expect(1, 1, 40)
    assert not list(runner.encoder.blocks.parameters())
    for case in cases:
        signals, positions = inputs(case, runner.network)
        with torch.inference_mode():
            latent = runner.encode(Batch(None, signals, None, positions, None)).latent
        assert relative_error(latent, golden(case, "latent")) < TOLERANCE


@pytest.mark.parametrize(("size", "case"), [("base", "tcp"), ("large", "large")])
def test_latent_of_the_graph_of_a_stream(checkpoint, monkeypatch, size, case):
    monkeypatch.setenv("MNE_LUNA_ENGINE", "auto")
    runner = Runner(checkpoint(size), "cpu")
    signals, positions = (x[:1] for x in inputs(case, runner.network))
    runner.settle(*signals.shape[1:])
    latent = runner.encode(Batch(None, signals, signals.std(-1), positions, None)).latent
    assert runner.engine == "onnxruntime" and not latent.requires_grad  # as torch's would
    assert relative_error(latent, golden(case, "latent")[:1]) < TOLERANCE


def test_long_window(load):
    model = load("base")
    latent = model.encode(*inputs("long", model))
    assert relative_error(latent[:, -4:], golden("long", "latent_last4")) < TOLERANCE


def test_stages(load):
    model = load("base")
    signals, positions = inputs("stages", model)
    unified = []
    model.mixer.register_forward_hook(lambda module, args, out: unified.append(out))
    encoding = model(signals, positions)
    stages = {
        "temporal": model.waveform(cut_patches(signals)).transpose(1, 2),
        "spectral": model.spectrum(cut_patches(signals)).transpose(1, 2),
        "location": encoding.location,
        "attention": encoding.attention,
        "unified": unified[0].unflatten(0, (2, -1)),
    }
    for name, value in stages.items():
        assert relative_error(value, golden("stages", name)) < TOLERANCE, name


def test_logits(load):
    model = load("base", True)
    logits = model.classify(*inputs("stages", model))
    assert relative_error(logits, golden("stages", "logits")) < TOLERANCE


def test_reconstruction_losses_and_gradients(load):
    model = load("base")
    fields = ("signals", "positions", "mask", "name_rows")
    signals, positions, mask, rows = inputs("stages", model, fields)
    reconstruction, attention = model.reconstruct(signals, positions, mask, rows)
    assert relative_error(reconstruction, golden("stages", "reconstruction")) < TOLERANCE

    total, *terms, _ = pretraining_loss(reconstruction, attention, signals, mask)
    losses = [term.item() for term in (*terms, total)]
    np.testing.assert_allclose(losses, golden("stages", "losses"), rtol=TOLERANCE)

    total.backward()
    norms = {released_name(k): p.grad.norm().item() for k, p in model.named_parameters()}
    names = golden("stages", "grad_names")
    assert set(norms) == set(names)
    np.testing.assert_allclose(
        [norms[name] for name in names],
        golden("stages", "grad_norms"),
        rtol=1e-3,
        atol=1e-6,
    )
