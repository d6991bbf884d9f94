"""Exported files, run where there is nothing but ONNX Runtime and NumPy."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import mne
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, strategies as st

import mne_luna
from mne_luna.commands.export import export as command
from mne_luna.exporting.preparation import Preparation
from mne_luna.model.config import RELEASED_SIZES
from mne_luna.runtime.networks import stems_from_release
from mne_luna.windows import Batch, Windowing

from ..helpers import TEN_TWENTY, epochs_of, relative_error, simulate
from ..labelled import rhythmic_raw, trials

pytestmark = pytest.mark.usefixtures("one_thread")

SCRIPT = """
import json, sys
from importlib.util import find_spec
sys.path.append(sys.argv[1])
import numpy as np, onnxruntime
assert not any(map(find_spec, ["torch", "mne", "scipy", "onnx"]))
session, results = onnxruntime.InferenceSession(sys.argv[2]), []
for samples in np.load(sys.argv[3]).values():
    try:
        results.append(session.run(None, {"samples": samples.astype("float32")})[0].tolist())
    except Exception as error:
        results.append(str(error))
print(json.dumps([session.get_modelmeta().custom_metadata_map, *results]))
"""


@pytest.fixture
def run(tmp_path):
    """Return a function that gives a file's metadata, and its output or error for each input."""
    (packages := tmp_path / "packages").mkdir()
    for name in ("numpy", "onnxruntime"):
        for folder in Path(find_spec(name).origin).parents[1].glob(f"{name}*"):
            (packages / folder.name).symlink_to(folder)

    def run(path, *inputs):
        np.savez(tmp_path / "inputs.npz", *inputs)
        line = [sys.executable, "-IS", "-c", SCRIPT, packages, path, tmp_path / "inputs.npz"]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        assert "[W:" not in done.stderr
        metadata, *results = json.loads(done.stdout)
        return {k: json.loads(v) for k, v in metadata.items()}, *map(np.array, results)

    return run


def test_the_default_classifier_on_real_epochs(recordings, run, tmp_path):
    def read(subject, task):
        raw = mne.io.read_raw(recordings / f"eegmat/Subject{subject:02}_{task}.edf").crop(0, 30)
        raw.load_data().filter(0.5, 45)
        events = mne.make_fixed_length_events(raw, duration=2.6)
        return mne.Epochs(raw, events, tmin=0, tmax=2.5, baseline=None, preload=True)

    training = [read(subject, task) for subject in range(4) for task in (1, 2)]
    epochs = mne.concatenate_epochs([read(5, task).set_annotations(None) for task in (1, 2)])
    sizes = [len(some) for some in training]
    y, groups = np.repeat(["rest", "sums"] * 4, sizes), np.repeat(np.arange(8) // 2, sizes)
    clf = mne_luna.LunaClassifier("mini", frozen=True, reference="average").fit(training, y, groups)
    path = mne_luna.export(clf, tmp_path / "clf.onnx", info=epochs.info)

    samples = epochs.get_data(copy=False)
    samples[:4, 5] = 1e-4  # an electrode that is flat for a while
    odd = samples[:5].copy()
    odd[0] *= 1e6
    odd[1, 3, 7], odd[2], odd[3, epochs.ch_names.index("ECG ECG")] = np.nan, 0, np.nan
    about, found, unclosed, some, error = run(
        path, samples, samples[..., :-1], odd, samples[..., 2:]
    )
    expected = clf.predict_proba(epochs)
    assert np.ptp(expected[:, 0]) > 0.1 and np.abs(found - expected).max() < 0.01
    assert (unclosed == found).all() and "must have 1250 or 1251 samples" in str(error)
    assert np.isnan(some[:3]).all() and np.abs(some[3:] - expected[3:5]).max() < 0.01
    assert about["classes"] == ["rest", "sums"] and about["channels"] == epochs.ch_names
    assert about["done_before"] == {"highpass": 0.5, "lowpass": 45} and "licence" not in about
    assert str(Path(mne_luna.__file__).parent).encode() not in path.read_bytes()


def test_a_saved_regressor_with_projectors_and_a_lost_electrode(tiny, run, tmp_path):
    epochs, y = trials(names=TEN_TWENTY[:8])
    epochs.add_proj(mne.compute_proj_epochs(epochs, n_eeg=1))
    model = mne_luna.LunaRegressor(tiny, features="spectrum")
    model.fit(epochs.copy().apply_proj(), 50 + 10.0 * y).save(tmp_path / "age.safetensors")
    epochs.info["bads"] = ["F3"]
    with pytest.warns(RuntimeWarning, match="lack 1 of the 8|Projection vector"):
        mne_luna.export(tmp_path / "age.safetensors", tmp_path / "age.onnx", info=epochs.info)
        expected = model.predict(epochs)
    _, found = run(tmp_path / "age.onnx", epochs.get_data())
    assert np.ptp(expected) > 5 and np.abs(found[:, 0] - expected).max() < 0.05


def test_several_labels_with_a_channel_that_is_always_in_another_unit(tiny, run, tmp_path):
    epochs, y = trials(names=TEN_TWENTY[:8])
    epochs.apply_function(lambda x: 1e6 * x, picks=[7])
    clf = mne_luna.LunaClassifier(tiny, features="waveform")
    with pytest.warns(RuntimeWarning, match="heck their unit"):
        expected = clf.fit(epochs, np.c_[y, y[::-1]]).predict_proba(epochs)
    path = mne_luna.export(clf, tmp_path / "labels.onnx", info=epochs.info)
    _, found = run(path, epochs.get_data())
    assert np.abs(found - expected).max() < 0.01


def test_a_warning_comes_once(tiny, tmp_path):
    epochs, y = trials(names=[*TEN_TWENTY[:4], "odd"])
    with pytest.warns(RuntimeWarning, match="Left out 'odd'"):
        clf = mne_luna.LunaClassifier(tiny, features="waveform", align=True).fit(epochs, y)
    with pytest.warns(RuntimeWarning) as caught, pytest.raises(ValueError, match="align=True"):
        mne_luna.export(clf.set_params(picks="eeg"), tmp_path / "clf.onnx", info=epochs)
    assert sum("Left out 'odd'" in str(one.message) for one in caught) == 1


def test_a_model_from_finetune_has_sorted_classes_and_its_own_times(tiny, run, tmp_path):
    raws = [rhythmic_raw([0, 1] * 10, seed=seed, sfreq=250) for seed in range(3)]
    for number, raw in enumerate(raws):
        raw.set_annotations(mne.Annotations(range(1, 19), 0, ["left", "right"] * 9))
        raw.info["subject_info"] = {"his_id": str(number)}
    options = {"target": "annotations", "classes": ["right", "left"], "tmin": -0.25, "tmax": 0.85}
    options |= {"model": tiny, "frozen": True, "features": "waveform"}
    mne_luna.finetune(raws, tmp_path / "run", **options)
    clf = mne_luna.read_estimator(tmp_path / "run/model.safetensors")
    mne_luna.export(clf, tmp_path / "cued.onnx", info=raws[0], highpass=0.1)
    raw = raws[0].filter(0.1, None, method="iir")
    epochs = mne.Epochs(raw, tmin=-0.25, tmax=0.85, baseline=None, preload=True)
    about, found, one = run(tmp_path / "cued.onnx", epochs.get_data(), epochs.get_data()[:1])
    expected = clf.predict_proba(epochs)
    assert np.abs(found - expected).max() < 0.01 < np.abs(found[:, ::-1] - expected).max()
    assert about["classes"] == list(clf.classes_) and np.allclose(one, found[:1], atol=1e-4)


def test_the_command_exports_an_encoder_and_states_its_licence(tiny, run, tmp_path, monkeypatch):
    monkeypatch.setitem(RELEASED_SIZES, "base", tiny.config)  # the real size takes longer
    tiny.save(tmp_path / "tiny.safetensors")
    raw = simulate(TEN_TWENTY)
    raw.save(tmp_path / "one_raw.fif")
    line = [
        tmp_path / "tiny.safetensors",
        tmp_path / "base.onnx",
        "--info",
        tmp_path / "one_raw.fif",
    ]
    line += ["--window", "1", "--reference", "tcp", "--pool", "none"]
    done = CliRunner().invoke(command, map(str, line), catch_exceptions=False)
    epochs = epochs_of(raw, 1)
    about, found = run(tmp_path / "base.onnx", epochs.get_data())
    expected = mne_luna.embed(epochs, tiny, reference="tcp", pool=None).data
    assert np.median(relative_error(found, expected, axis=(1, 2))) < 1e-3
    assert "CC BY-ND" in about["licence"] and "CC BY-ND" in done.output


def test_only_what_may_stem_from_the_released_weights_has_their_licence(checkpoint):
    base = mne_luna.load_model(checkpoint())
    assert stems_from_release(base.with_classifier(2, 1))
    assert not stems_from_release(mne_luna.load_model("mini"))
    base.history = [{"job": "pretrain", "init": None}, {"job": "finetune", "init": "own"}]
    assert not stems_from_release(base)


@given(
    st.sampled_from([100, 128, 160, 250, 256, 500, 600.615, 1000]),
    st.sampled_from([0.2, 0.8, 5, 12]),
    st.sampled_from([None, "average", "tcp"]),
)
def test_the_graph_prepares_epochs_as_we_do(sfreq, seconds, reference):
    raw = simulate(TEN_TWENTY[:8], 2 * seconds + 0.1, sfreq)
    raw.apply_function(lambda x: x + 0.01 + 1e-4 * np.sin(2 * np.pi * 50 * raw.times))
    epochs = epochs_of(raw, seconds)
    windows = Windowing(reference=reference).open(epochs)
    module = Preparation(windows, np.eye(8)[windows.picks], len(epochs.times))
    found, expected = (
        module(torch.tensor(epochs.get_data()).float()),
        Batch.joined([*windows.batches()]),
    )
    assert relative_error(found.signals, expected.signals) < 2e-3
    assert relative_error(found.scales, expected.scales) < 2e-3


def test_what_cannot_be_exported_is_named_and_nothing_is_written(tiny, tmp_path):
    (epochs, y), path = trials(), tmp_path / "model.onnx"
    clf = mne_luna.LunaClassifier(tiny, frozen=True, features="luna", align=True).fit(epochs, y)
    with pytest.raises(ValueError, match="align=True cannot be exported"):
        mne_luna.export(clf, path, info=epochs.info)
    clf.set_params(align=False).fit(epochs.copy().filter(0.5, None, method="iir"), y)
    with pytest.raises(ValueError, match="longer than a window.*highpass=0.5"):
        mne_luna.export(clf, path, info=epochs.info)
    with pytest.raises(ValueError, match="duration of 1 s"):
        mne_luna.export(clf, path, info=epochs.info, highpass=0.5, window=0.5)
    with pytest.raises(ValueError, match="its own reference="):
        mne_luna.export(clf, path, info=epochs.info, reference="tcp")
    with pytest.raises(ValueError, match="reference differs"):
        mne_luna.export(
            clf, path, info=epochs.copy().filter(0.5, None, method="iir").set_eeg_reference()
        )
    with pytest.raises(TypeError, match="info=epochs.info"):
        mne_luna.export(clf, path)
    assert not path.exists()
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        mne_luna.export(tiny, path, info=epochs.info)
