"""What ``fit`` does with weights, overlapping trials, torch's global state and a saved model."""

import multiprocessing
import sys

import mne
import numpy as np
import pytest
import torch
from sklearn.base import clone

from mne_luna import LunaClassifier, LunaTransformer, read_estimator

from ..labelled import rhythmic_raw, trials


@pytest.mark.parametrize("form", ["epochs", "resampled", "list", "array"])
def test_validation_shares_no_samples_with_training(tiny, form):
    raw = rhythmic_raw([0, 1] * 5, 10)
    epochs = mne.make_fixed_length_epochs(raw, 2, overlap=1.5, preload=True).apply_baseline((0, 1))
    if form in ("epochs", "resampled"):
        epochs = epochs[np.random.default_rng(0).permutation(len(epochs))]
    starts = epochs.events[:, 0]
    X = {
        "epochs": epochs,
        "resampled": epochs.copy().resample(150),
        "list": [epochs[i] for i in range(len(epochs))],
        "array": epochs.get_data(),
    }[form]
    model = LunaClassifier(tiny, info=epochs.info, frozen=True)
    with pytest.warns(RuntimeWarning, match="share samples"):
        held = model.fit(X, starts // 2000 % 2).validation_
    is_clear = (np.abs(starts[:, None] - starts[held]) >= 400).all(1)
    assert held.sum() > 30 and is_clear.sum() < (~held).sum()
    assert (model.training_ == is_clear).all()


def test_coarse_samples_of_one_channel_are_not_taken_for_shared(tiny):
    X = 1e-6 * np.rint(3 * np.random.default_rng(0).standard_normal((200, 1, 500)))
    model = LunaClassifier(tiny, info=mne.create_info(["Cz"], 100, "eeg"), frozen=True)
    model.fit(X, np.arange(200) % 2)
    assert (model.training_.sum(), model.validation_.sum()) == (160, 40)


def test_subjects_are_taken_from_the_info(tiny):
    each = [trials(10, seed=seed) for seed in range(10)]
    for index, (epochs, _) in enumerate(each):
        epochs.info["subject_info"] = {"his_id": f"s{index % 5}"}
    X, y = zip(*each, strict=True)
    held = LunaClassifier(tiny, frozen=True).fit(list(X), np.concatenate(y)).validation_
    assert sorted(held.reshape(2, 5, 10).mean((0, 2))) == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("frozen", [True, False])
def test_weights_of_trials_and_of_classes(tiny, frozen, tmp_path):
    epochs, y = trials(80)
    model = LunaClassifier(tiny, frozen=frozen, max_passes=2, class_weight=None)
    is_wrong = np.arange(80) % 5 < 3  # most labels are swapped, but those count for nothing
    noisy = np.where(is_wrong, 1 - y, y)
    assert model.fit(epochs, noisy, sample_weight=~is_wrong).score(epochs, y) > 0.95

    by_trial = model.fit(epochs, y, sample_weight=1 + 9 * y).predict_proba(epochs)
    model.set_params(class_weight={1: 10}).fit(epochs, y).save(tmp_path / "model")
    assert model.predict_proba(epochs) == pytest.approx(by_trial, abs=1e-5)
    again = read_estimator(tmp_path / "model").set_params(model=tiny).fit(epochs, y)
    assert again.predict_proba(epochs) == pytest.approx(by_trial, abs=1e-5)
    with pytest.raises(ValueError, match="class_weight has '7'"):
        model.set_params(class_weight={7: 2}).fit(epochs, y)
    with pytest.raises(ValueError, match="non-negative"):
        model.set_params(class_weight=None).fit(epochs, y, sample_weight=y - 1)


@pytest.mark.parametrize("state", ["no_grad", "inference_mode", "float64"])
def test_fitting_ignores_torchs_global_state(state):
    epochs, y = trials(20)
    model = LunaClassifier("mini", max_passes=1)
    expected = model.fit(epochs, y).predict_proba(epochs)
    try:
        torch.set_default_dtype(torch.float64 if state == "float64" else torch.float32)
        with getattr(torch, state.replace("float64", "enable_grad"))():
            found = model.fit(epochs, y).predict_proba(epochs)
    finally:
        torch.set_default_dtype(torch.float32)
    assert found == pytest.approx(expected, abs=1e-4)


def fit_and_score(_):
    epochs, y = trials(40)
    return LunaClassifier("mini", frozen=True).fit(epochs, y).score(epochs, y)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fitting_after_a_fork():
    here = fit_and_score(None)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(fit_and_score, [None]).get(60) == [here]


def test_a_saved_estimator_keeps_its_info_and_can_be_fitted_again(tiny, tmp_path):
    epochs, y = trials(20)
    epochs.set_montage("biosemi64").filter(None, 40, verbose="error")
    epochs.info["subject_info"] = {"last_name": "Private"}
    X, options = epochs.get_data(), {"info": epochs.info, "tmin": -0.1}
    for model in LunaTransformer(tiny, **options), LunaClassifier(tiny, frozen=True, **options):
        use = getattr(type(model), "transform", LunaClassifier.predict_proba)
        model.fit(X, y).save(tmp_path / "model", overwrite=True)
        assert b"Private" not in (tmp_path / "model").read_bytes()
        back = read_estimator(tmp_path / "model")
        assert back.tmin == -0.1
        for other in back, clone(back).fit(X, y):
            assert use(other, X) == pytest.approx(use(model, X), abs=1e-5)

    options = {"max_passes": 30, "batch_size": 4, "learning_rate": 3e-3}
    LunaClassifier(tiny, **options).fit(epochs, y).save(tmp_path / "tuned")
    with pytest.warns(RuntimeWarning, match="weights that have been fine-tuned"):
        read_estimator(tmp_path / "tuned").fit(epochs, y)
