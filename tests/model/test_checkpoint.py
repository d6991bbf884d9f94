import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import mne_luna


@pytest.mark.parametrize("classifier", [False, True])
def test_saving_keeps_the_released_layout(checkpoint, tmp_path, classifier):
    source = checkpoint("base", classifier)
    mne_luna.load_model(source).save(tmp_path / "saved.safetensors")
    released, saved = load_file(source), load_file(tmp_path / "saved.safetensors")
    assert saved.keys() == released.keys()
    assert all(np.array_equal(saved[name], released[name]) for name in released)
    with safe_open(tmp_path / "saved.safetensors", "np") as file:
        about = json.loads(file.metadata()["mne_luna"])
    assert about["format_version"] == 2
    assert about["config"]["n_classes"] == 3 * classifier


def test_any_size_comes_back(tiny, tmp_path):
    tiny.save(tmp_path / "tiny.safetensors")
    loaded = mne_luna.load_model(tmp_path / "tiny.safetensors")
    (tmp_path / "tiny.safetensors").write_bytes(b"")  # the model must not need its file
    inputs = torch.randn(1, 3, 80), torch.randn(3, 3)
    assert loaded.config == tiny.config
    assert torch.equal(loaded.encode(*inputs), tiny.encode(*inputs))


def test_saving_never_overwrites_unasked(tiny, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        tiny.save(path)
    assert path.read_text() == "precious"
    tiny.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert mne_luna.load_model(path).config == tiny.config


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("mask_token", None, "missing"),
        ("cross_attn.ffn.norm.weight", None, "missing"),
        ("blocks.8.norm1.weight", np.ones(256), "unexpected"),
        ("cross_attn.query_embed", np.ones((1, 6, 96)), "misshapen"),
        ("norm.weight", np.ones(576), "misshapen"),
        ("norm.bias", np.full(256, np.nan), "not finite"),
        ("norm.bias", np.ones(256, int), "not finite"),
    ],
)
def test_a_faulty_tensor_is_named(checkpoint, tmp_path, name, value, fault):
    tensors = load_file(checkpoint()) | {name: value}
    save_file({k: v for k, v in tensors.items() if v is not None}, tmp_path / "faulty")
    with pytest.raises(ValueError, match=f"Tensors {fault}[^']*'{name}"):
        mne_luna.load_model(tmp_path / "faulty")


@pytest.mark.parametrize("part", ["blocks.7.", "decoder_head."])
def test_a_missing_part_is_not_a_smaller_model(checkpoint, tmp_path, part):
    tensors = {k: v for k, v in load_file(checkpoint()).items() if not k.startswith(part)}
    save_file(tensors, tmp_path / "faulty")
    with pytest.raises(ValueError, match=f"missing: '{part}"):
        mne_luna.load_model(tmp_path / "faulty")


def test_other_files_are_refused(checkpoint, tmp_path):
    torch.save({"a": torch.ones(1)}, tmp_path / "pickled")
    (tmp_path / "cut").write_bytes(checkpoint().read_bytes()[:100_000])
    save_file({"a": np.ones(1)}, tmp_path / "other")
    save_file({}, tmp_path / "newer", {"mne_luna": '{"format_version": 99}'})
    save_file({}, tmp_path / "damaged", {"mne_luna": "{"})
    messages = {
        "pickled": "never opened",
        "cut": "cut short",
        "other": "does not hold a LUNA model",
        "newer": "version 99.*Upgrade",
        "damaged": "damaged",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            mne_luna.load_model(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="'base', 'large', 'huge'"):
        mne_luna.load_model("Base")
