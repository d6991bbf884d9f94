"""Training the network, and keeping it only if it beats the frozen one."""

import copy

import mne
import numpy as np
import pytest
import torch
from safetensors import safe_open

import mne_luna
from mne_luna import LunaClassifier

from ..helpers import DEVICES
from ..labelled import after_each_step, rhythmic_raw, trials, tune, write_trials

pytestmark = pytest.mark.usefixtures("one_thread")

TRAIN, Y = trials()
TEST, Y_TEST = trials(seed=1)
QUICK = {"features": "luna", "max_passes": 15, "learning_rate": 3e-3, "batch_size": 8}


def changed(before, after):
    old, new = before.state_dict(), after.state_dict()
    return {name for name in old.keys() & new.keys() if not torch.equal(old[name], new[name])}


@pytest.mark.parametrize("device", DEVICES)
def test_the_best_weights_are_kept_and_the_start_is_left_alone(tiny, device):
    before, state = copy.deepcopy(tiny), torch.get_rng_state()
    clf = LunaClassifier(tiny, device=device, **QUICK).fit(TRAIN, Y)
    assert clf.tuned_ and clf.score(TEST, Y_TEST) > 0.9
    assert "channel_attention.queries" in changed(tiny, clf.model_)
    held = clf.validation_
    loss = -np.log(clf.predict_proba(TRAIN)[held, Y[held]]).mean()
    least = np.nanmin(clf.log_["validation_loss"])
    assert loss == pytest.approx(least, rel=0.01, abs=1e-5 if device == "cpu" else 0.02)
    assert not changed(before, tiny) and torch.equal(state, torch.get_rng_state())
    assert not tiny.training and not tiny.history


def test_lora_reaches_the_folded_projections_and_merges_into_a_plain_checkpoint(tiny, tmp_path):
    clf = LunaClassifier(tiny, tune="lora", **QUICK).fit(TRAIN, Y)
    clf.model_.save(tmp_path / "merged.safetensors")
    merged = mne_luna.load_model(tmp_path / "merged.safetensors")
    linear = [n for n, m in tiny.named_modules() if isinstance(m, torch.nn.Linear)]
    expected = {f"{name}.weight" for name in linear if not name.startswith("decoder")}
    assert changed(tiny, merged) == expected | {"norm.weight", "norm.bias"}
    step = merged.channel_attention.qkv.weight - tiny.channel_attention.qkv.weight
    assert all(part.abs().max() > 1e-4 for part in step.chunk(3))  # queries, keys and values
    assert torch.linalg.matrix_rank(step.detach(), rtol=1e-4) == 8
    assert clf.score(TEST, Y_TEST) > 0.9


def test_lora_in_a_run_leaves_plain_files(tiny, tmp_path):
    options = {"frozen": False, "tune": "lora", "max_passes": 1, "target": "trial_type", "tmax": 1}
    tune(write_trials(tmp_path / "root", n=4), out := tmp_path / "out", tiny, **options)
    assert mne_luna.load_model(out / "fits/final/model.safetensors").config.n_classes == 2
    with safe_open(out / "fits/final/state.safetensors", "pt") as state:
        assert any(name.endswith(".up") for name in state.keys())  # noqa: SIM118
    again = tune(tmp_path / "root", out, tiny, resume=True, **options)
    assert again.metrics["settings"]["tune"] == "lora"


@pytest.mark.parametrize("options", [{"tune": 1}, {"layer_decay": 0.2}])
def test_only_the_last_blocks(options):
    torch.manual_seed(0)
    model = mne_luna.Luna(mne_luna.LunaConfig(16, 2, 2))
    fitted = LunaClassifier(model, **options, **QUICK).fit(TRAIN, Y).model_
    stages = {
        ".".join(name.split(".")[: 1 + ("blocks" in name)]) for name in changed(model, fitted)
    }
    assert stages == {"blocks.1", "norm"}


def test_where_it_cannot_help_it_stops_early_and_gives_the_frozen_answer(tiny):
    epochs = mne.make_fixed_length_epochs(rhythmic_raw([-1] * 120), preload=True)
    y, options = np.arange(120) % 2, {"batch_size": 8, "patience": 99, "max_passes": 12}
    clf = LunaClassifier(tiny, **options).fit(epochs, y)
    assert not clf.tuned_ and np.isfinite(clf.log_["validation_loss"]).sum() == 1 + 3
    frozen = LunaClassifier(tiny, frozen=True).fit(epochs, y)
    np.testing.assert_allclose(clf.predict_proba(TEST), frozen.predict_proba(TEST), atol=1e-6)


@pytest.mark.parametrize("features", ["luna", "spectrum"])
def test_refitting_learns_from_the_validation_trials(tiny, features):
    epochs, y = trials(60, 3)
    groups = np.where(np.arange(60) % 2, "b", "c")
    options = {"frozen": True, "features": features}
    plain = LunaClassifier(tiny, refit=False, **options).fit(epochs, y, groups)
    held = plain.validation_
    other = np.where(held, (y + 1) % 3, y)
    for refit in (False, True):
        first, second = (
            LunaClassifier(tiny, refit=refit, **options)
            .fit(epochs, own, groups)
            .predict_proba(TEST)
            for own in (y, other)
        )
        assert (np.abs(first - second).max() > 0.1) == refit


def test_each_block_learns_more_slowly_than_the_next():
    model, rates = mne_luna.Luna(mne_luna.LunaConfig(16, 2, 2)), {}

    def note(optimizer):
        rates.update({g["lr"]: len(g["params"]) for g in optimizer.param_groups})

    with after_each_step(note):
        LunaClassifier(model, max_passes=1, layer_decay=0.5).fit(TRAIN, Y)
    by_share = {round(rate / max(rates), 3): n_tensors for rate, n_tensors in rates.items()}
    assert by_share[0.5] == by_share[0.25] == len(list(model.blocks[0].parameters()))
    assert by_share[0.125] > len(list(model.mixer.parameters()))


def test_the_seed_decides_the_result(tiny):
    def losses(seed):
        clf = LunaClassifier(tiny, max_passes=2, batch_size=8, random_state=seed)
        return clf.fit(TRAIN, Y).log_["loss"][1:]

    assert (losses(1) == losses(1)).all() and (losses(1) != losses(2)).any()


def test_a_label_of_few_subjects_is_fine_tuned_only_on_request(tiny):
    who, options = 2 * (np.arange(len(Y)) * 5 // len(Y)) + Y, {"features": "luna", "max_passes": 1}
    found = mne_luna.evaluate(LunaClassifier(tiny, **options), TRAIN, Y, who, folds=2)
    assert "takes 30 validation subjects" in repr(found)
    assert LunaClassifier(tiny, **options).fit(TRAIN, Y, who).log_ is None
    assert len(LunaClassifier(tiny, tune="all", **options).fit(TRAIN, Y, who).log_) > 1
