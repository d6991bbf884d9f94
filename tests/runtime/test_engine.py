"""The graphs that stand in for torch on the CPU. Their parity is tested with the model's."""

import os
import subprocess
import sys
from zipfile import ZipFile

import mne
import numpy as np
import onnx
import pytest
import torch

import mne_luna
from mne_luna.model.config import SIZES
from mne_luna.runtime.devices import has_arithmetic
from mne_luna.runtime.engine import INT8_GRAPH, graph_file
from mne_luna.runtime.onnx_runtime import Int8Graph
from mne_luna.runtime.runner import Runner

from ..helpers import TEN_TWENTY, epochs_of, relative_error, simulate
from ..labelled import trials

RAW = simulate(TEN_TWENTY)
BFLOAT16 = pytest.mark.skipif(not has_arithmetic("bfloat16"), reason="needs bfloat16 arithmetic")


@pytest.fixture
def even_if_slow(monkeypatch):
    """int8 gives its values on any processor."""
    monkeypatch.setattr("mne_luna.runtime.devices.has_arithmetic", lambda _: True)


@pytest.fixture
def embed(monkeypatch):
    def embed(engine, inst, model="mini", **options):
        monkeypatch.setenv("MNE_LUNA_ENGINE", engine)
        return mne_luna.embed(inst, model, device="cpu", **options).data

    return embed


@pytest.mark.parametrize(("n_channels", "seconds"), [(1, 0.3), (19, 1), (5, 10)])
def test_one_set_of_graphs_serves_any_shape(embed, n_channels, seconds):
    epochs = epochs_of(RAW.copy().pick(range(n_channels)), seconds)
    found, expected = (embed(engine, epochs, pool=None) for engine in ("openvino", "torch"))
    assert 0 < relative_error(found, expected) < 1e-5


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("whole", [False, True])
def test_each_named_size_has_graphs_without_weights(size, whole):
    with ZipFile(graph_file(SIZES[size])) as archive:
        names = [name for name in archive.namelist() if name.startswith("window") == whole]
        graphs = [onnx.load_from_string(archive.read(name)).graph for name in names]
    tensors = [x for graph in graphs for x in graph.initializer]
    tensors += [one.t for graph in graphs for node in graph.node for one in node.attribute]
    assert 0 < sum(len(x.raw_data) for x in tensors) < 100_000


def test_weights_that_change_in_place_are_noticed(embed):
    model = mne_luna.load_model("mini")
    before = embed("openvino", RAW, model)
    model.blocks[1].mlp.fc2.weight.data *= 2  # which torch's own counter of changes misses
    after = embed("openvino", RAW, model)
    assert relative_error(after, embed("torch", RAW, model)) < 1e-5 < relative_error(after, before)


def test_without_avx512_a_large_job_stays_in_torch(monkeypatch):
    monkeypatch.delenv("MNE_LUNA_ENGINE", raising=False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    runner = Runner("mini", "cpu")
    runner.expect(10**6, 64, 1280)
    assert runner.engine == "torch"


def test_hooks_are_called_however_large_the_job(embed, monkeypatch):
    monkeypatch.setattr("mne_luna.runtime.engine.gain_on", lambda *_: 1)
    model, seen = mne_luna.load_model("mini"), []
    model.norm.register_forward_hook(lambda module, inputs, x: seen.append(len(x)))
    assert len(embed("auto", RAW, model)) == sum(seen)
    with pytest.raises(ValueError, match="have hooks"):
        embed("openvino", RAW, model)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.blocks[0].norm1, "eps", 10),
        lambda model: model.blocks.append(torch.nn.Tanh()),
        lambda model: model.blocks.pop(1),
        lambda model: setattr(model.blocks[0].mlp, "dropout", torch.nn.ReLU()),
    ],
)
def test_a_changed_network_stays_in_torch(embed, monkeypatch, change):
    monkeypatch.setattr("mne_luna.runtime.engine.gain_on", lambda *_: 1)
    embed("auto", RAW, model := mne_luna.load_model("mini"))
    change(model)
    assert (embed("auto", RAW, model) == embed("torch", RAW, model)).all()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.raises(ValueError, match="have been changed"):
        embed("auto", RAW, model, precision="int8")


def test_graphs_that_give_other_values_are_not_used(embed, monkeypatch):
    monkeypatch.setattr("mne_luna.runtime.engine.gain_on", lambda *_: 1)
    embed("auto", RAW, model := mne_luna.load_model("mini"))
    model.channel_attention.scale = 1.0
    with pytest.warns(RuntimeWarning, match="OpenVINO cannot run this model"):
        assert (embed("auto", RAW, model) == embed("torch", RAW, model)).all()
    with pytest.raises(ValueError, match="cannot run this model in float32: its values differ"):
        embed("openvino", RAW, model)


def test_sums_in_int8_do_not_overflow():
    blocks, generator = mne_luna.load_model("mini").blocks, torch.Generator().manual_seed(0)
    for block in blocks:  # equal inputs and equal weights give the largest sums
        block.norm2.weight.data[:], block.norm2.bias.data[:] = 0, 1
        block.mlp.fc1.weight.data[:] = torch.randn(960, 1, generator=generator) / 240
    with ZipFile(graph_file(SIZES["mini"])) as archive:
        graph = Int8Graph(archive.read(INT8_GRAPH), blocks.state_dict())
    x = torch.randn(2, 5, 240, generator=generator)
    with torch.no_grad():
        assert relative_error(graph(x), blocks(x)) < 0.03


def test_what_cannot_be_had_is_named(embed, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.raises(ValueError, match="another size than 'mini', 'base'"):
        embed("auto", RAW, tiny, precision="int8")
    with pytest.raises(ValueError, match="Unset MNE_LUNA_ENGINE"):
        embed("torch", RAW, precision="int8")
    with pytest.raises(ValueError, match="MNE_LUNA_ENGINE must be"):
        embed("onnx", RAW)
    with pytest.raises(ValueError, match="cannot train"):
        mne_luna.pretrain([RAW], tmp_path / "run", size="mini", precision="int8")


@pytest.mark.parametrize("features", [["sse4_2"], ["avx2", "avx512_f"]])
def test_int8_gives_way_to_float32_where_it_would_be_slower(embed, monkeypatch, features):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    with pytest.warns(RuntimeWarning, match="no fast int8 arithmetic"):
        assert (embed("torch", RAW, precision="int8") == embed("torch", RAW)).all()


@pytest.mark.parametrize(
    ("precision", "seeded", "most"),
    [
        ("int8", False, 0.05),
        pytest.param("bfloat16", True, 0.1, marks=BFLOAT16),
    ],
)
@pytest.mark.usefixtures("even_if_slow")
def test_reduced_precision_on_real_eeg(embed, recordings, checkpoint, precision, seeded, most):
    model = checkpoint() if seeded else "mini"
    for pattern in ("**/Subject00_2.edf", "**/Subject03_1.edf", "**/S002R04.edf"):
        raw = mne.io.read_raw(next(recordings.glob(pattern))).crop(0, 59)
        exact, rough = (
            embed("torch", raw, model),
            embed("openvino", raw, model, precision=precision),
        )
        spread = np.linalg.norm(exact - exact.mean(0), axis=1).mean()
        assert 1e-3 < np.linalg.norm(rough - exact, axis=1).max() / spread < most


@pytest.mark.usefixtures("even_if_slow")
def test_a_row_in_int8_does_not_depend_on_the_others(embed):
    epochs = epochs_of(RAW, 1)
    together, alone = (embed("auto", some, precision="int8")[0] for some in (epochs, epochs[0]))
    assert relative_error(alone, together) < relative_error(alone, embed("torch", epochs[0])[0]) / 2


@pytest.mark.usefixtures("even_if_slow")
def test_a_classifier_in_int8_is_fitted_saved_and_close_to_float32(tmp_path):
    epochs, y = trials()
    exact, rough = (
        mne_luna.LunaClassifier("mini", features="luna", max_passes=1, precision=p).fit(epochs, y)
        for p in ("float32", "int8")
    )
    rough.save(path := tmp_path / "model.safetensors")
    found = mne_luna.read_estimator(path).predict_proba(epochs)
    assert 0 < np.abs(found - exact.predict_proba(epochs)).max() < 0.05


SCRIPT = """
import multiprocessing, sys
import mne, numpy as np, openvino_telemetry, torch, mne_luna
torch.set_num_threads(2)
names = mne.channels.make_standard_montage("biosemi64").ch_names
x = np.random.default_rng(0).normal(size=(24, 64, 1280))
epochs = mne.EpochsArray(x, mne.create_info(names, 256, "eeg"))
def embed(): return mne_luna.embed(epochs, "mini", device="cpu").data
torch.cpu.get_capabilities = lambda: {"avx512_f": True}
first, n_calls = embed(), 1
while "openvino" not in sys.modules and n_calls < 100:
    last, n_calls = embed(), n_calls + 1
assert 5 < n_calls < 100 and np.abs(last - first).max() < 1e-4
if sys.platform == "linux":
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.abs(pool.apply(embed) - first).max() < 1e-4
"""


def test_a_loop_of_small_jobs_starts_it_in_time_without_telemetry_and_can_fork(tmp_path):
    (tmp_path / "openvino_telemetry").mkdir()
    (tmp_path / "openvino_telemetry/__init__.py").touch()
    (tmp_path / "openvino_telemetry/backend.py").write_text("raise SystemExit('telemetry')")
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "MNE_LUNA_ENGINE": ""}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=variables, timeout=120)
