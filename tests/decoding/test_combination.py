"""LUNA together with the standard features."""

import mne
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from sklearn.linear_model import Ridge as Reference

import mne_luna
from mne_luna import LunaClassifier, LunaRegressor
from mne_luna.decoding.ridge import POWERS, Ridge
from mne_luna.decoding.stacking import Stack, Truth

from ..helpers import CUDA, TEN_TWENTY
from ..labelled import trials

pytestmark = pytest.mark.usefixtures("one_thread")

TIMES = np.arange(200) / 200


def planted(kind, n=120, seed=0, names=TEN_TWENTY[:6], n_classes=2):
    """Return noise in which the class sets something that one kind of features sees best."""
    rng, y = np.random.default_rng(seed), np.arange(n) % n_classes
    x, size = rng.standard_normal((n, len(names), 200)), y[:, None]
    if kind == "spectrum":  # 21 against 23 Hz, within one band
        x[:, 0] += np.sin(2 * np.pi * (21 + 2 * size) * TIMES + rng.uniform(0, 7, (n, 1)))
    if kind == "covariance":
        x[:, 1] = 0.8 * x[:, 1] + 0.6 * (2 * size - 1) * x[:, 0]
    if kind == "waveform":
        x[:, :2] += ((2 * size - 1) * np.exp(-(((TIMES - 0.4) / 0.05) ** 2)))[:, None]
    if kind == "amplitude":
        x *= 1.5 ** size[..., None]
    return mne.EpochsArray(1e-5 * x, mne.create_info(names, 200, "eeg"), tmin=-0.1), y


def frozen(model, **options):
    return LunaClassifier(model, frozen=True, **options)


@pytest.mark.parametrize("kind", ["spectrum", "covariance", "waveform"])
def test_each_kind_finds_its_effect_and_the_combination_loses_nothing(tiny, kind):
    alone = frozen(tiny, features=kind).fit(*planted(kind))
    assert alone.weights_ == {kind: 1} and alone.score(*planted(kind, seed=1)) > 0.95
    clf = frozen(tiny).fit(*planted(kind))
    assert clf.score(*planted(kind, seed=1)) > 0.95
    assert sum(clf.weights_.values()) == pytest.approx(1)
    assert clf.weights_[kind] > max(0.3, clf.weights_["luna"])


@CUDA
def test_the_standard_features_on_a_gpu(tiny):
    training, (epochs, _) = planted("covariance"), planted("covariance", seed=1)
    epochs.apply_function(lambda x: 0 * x, picks=4)
    on_cpu, on_gpu = (
        frozen(tiny, device=device, precision="float32").fit(*training).predict_proba(epochs)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


def test_many_windows_of_few_subjects_do_not_pick_a_winner_among_equal_views():
    subject, shares = np.arange(12).repeat(200), []
    y = torch.from_numpy(subject % 2)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        offsets = rng.standard_normal((3, 12))[:, subject] + 0.3 * rng.standard_normal((3, 2400))
        views = torch.tensor(offsets).float() + torch.tensor([[1], [1], [0]]) * (2 * y - 1)
        outputs = {name: torch.stack([-x, x], 1) for name, x in zip("abn", views, strict=True)}
        weights = Stack.fit(outputs, Truth("classes", y, torch.ones(2400), 2, subject)).weights
        shares.append(np.array([*weights.values()]) / sum(weights.values()))
    a, b, noise = np.transpose(shares)
    assert np.median(np.abs(a - b)) < 0.2 and noise.mean() < 0.1


def test_a_class_between_two_others_is_found(tiny):
    clf = frozen(tiny, features="spectrum").fit(*planted("amplitude", n_classes=4))
    assert clf.score(*planted("amplitude", seed=1, n_classes=4)) > 0.95


@pytest.mark.parametrize("factor", [1e-3, 1e3, 1e6])
@pytest.mark.filterwarnings("ignore:2 of 40 windows are over")
def test_another_unit_is_refused_unless_it_cannot_matter(tiny, factor):
    epochs, y = planted("amplitude", 40)
    epochs.get_data(copy=False)[[10, 20]] *= np.array([500, 1e-4])[:, None, None]  # odd windows
    scaled = epochs.copy().apply_function(lambda x: factor * x)
    with pytest.raises(ValueError, match="probably in another unit"):
        frozen(tiny).fit(epochs, y).predict(scaled)
    luna = frozen(tiny, features="luna").fit(epochs, y)
    assert np.abs(luna.predict_proba(scaled) - luna.predict_proba(epochs)).mean() < 1e-3
    same = frozen(tiny, features="spectrum").fit(scaled, y).predict_proba(scaled)
    expected = frozen(tiny, features="spectrum").fit(epochs, y).predict_proba(epochs)
    np.testing.assert_allclose(same, expected, atol=1e-3)


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_one_channel_in_another_unit_is_named_and_left_out(tiny, factor):
    clf, (epochs, y) = frozen(tiny).fit(*planted("amplitude")), planted("amplitude", seed=1)
    with pytest.warns(RuntimeWarning, match="leave out 'F7'"):
        assert clf.score(epochs.apply_function(lambda x: factor * x, picks="F7"), y) > 0.95


def test_a_training_recording_in_another_unit_is_named_and_does_no_harm(tiny):
    each, y = zip(*(planted("amplitude", 20, seed) for seed in range(4)), strict=True)
    each[0].apply_function(lambda x: 1e6 * x)
    with pytest.warns(RuntimeWarning, match="1 recordings have channels that are over 100 times"):
        clf = frozen(tiny).fit(each, np.concatenate(y), np.repeat(range(4), 20))
    assert clf.score(*planted("amplitude", seed=9)) > 0.95


def test_the_order_of_channels_does_not_matter_and_flat_ones_do_no_harm(tiny):
    clf, (epochs, y) = frozen(tiny).fit(*planted("covariance")), planted("covariance", seed=1)
    turned = epochs.copy().reorder_channels(epochs.ch_names[::-1])
    np.testing.assert_allclose(clf.predict_proba(turned), clf.predict_proba(epochs), atol=1e-3)
    assert clf.score(epochs.apply_function(lambda x: 0 * x, picks=4), y) > 0.9


def test_other_montages_get_the_features_that_carry_over(tiny, tmp_path):
    frozen(tiny).fit(*planted("spectrum", names=TEN_TWENTY)).save(tmp_path / "all.safetensors")
    clf = mne_luna.read_estimator(tmp_path / "all.safetensors")
    epochs, y = planted("spectrum", seed=1, names=TEN_TWENTY)
    with pytest.warns(RuntimeWarning, match="lack 1 of the 19 training electrodes: 'CZ'"):
        moved = clf.predict_proba(epochs.copy().drop_channels("Cz")) - clf.predict_proba(epochs)
    assert np.abs(moved).mean() < 0.05
    with pytest.warns(RuntimeWarning, match="lack 16 of"):
        assert clf.score(epochs.copy().pick(range(3)), y) > 0.9
    others = planted("spectrum", 8, names=["CP1", "CP2"])[0]
    with pytest.raises(ValueError, match="none of the training electrodes"):
        clf.predict(others)
    with pytest.warns(RuntimeWarning, match="lack 19 of"):
        assert len(clf.set_params(allow_other_electrodes=True).predict(others)) == 8
        alone = frozen(tiny, features="covariance", allow_other_electrodes=True).fit(epochs, y)
        with pytest.raises(ValueError, match="the standard features need them"):
            alone.predict(others)


def test_a_dense_montage_keeps_the_number_of_features_bounded(tiny, tmp_path):
    montage = mne.channels.make_standard_montage("biosemi256")
    clf = frozen(tiny, montage=montage).fit(*planted("amplitude", 24, names=montage.ch_names))
    assert clf.score(*planted("amplitude", 8, 1, montage.ch_names)) == 1
    clf.save(tmp_path / "dense.safetensors")
    assert (tmp_path / "dense.safetensors").stat().st_size < 2e6


def subjects_with_their_own_gain(seeds):
    each, y = zip(*(planted("amplitude", 20, seed) for seed in seeds), strict=True)
    each = [
        e.apply_function(lambda x, s=s: x * 2.0 ** (s % 4))
        for e, s in zip(each, seeds, strict=True)
    ]
    return each, np.concatenate(y), np.repeat(seeds, 20)


@pytest.mark.parametrize("features", ["spectrum", "covariance", ("luna", "spectrum")])
def test_alignment_takes_out_each_subjects_own_level(tiny, features, tmp_path):
    training, (X, y, who) = (subjects_with_their_own_gain(s) for s in (range(6), range(6, 10)))
    assert frozen(tiny, features=features).fit(*training).score(X, y) < 0.8
    frozen(tiny, features=features, align=True).fit(*training).save(tmp_path / "a.safetensors")
    clf = mne_luna.read_estimator(tmp_path / "a.safetensors")
    assert (clf.predict(X, who) == y).mean() > 0.95 and clf.score(X[0], y[:20]) > 0.9
    with pytest.raises(ValueError, match="subject of each trial"):
        clf.predict(X)
    pooled = frozen(tiny, features=features, align=True)
    X[0].info["subject_info"] = {"his_id": "the first of those that were joined"}
    with pytest.raises(ValueError, match="subject of each trial"):
        pooled.fit(mne.concatenate_epochs(training[0]), *training[1:]).score(X[0], y[:20])
    with pytest.raises(ValueError, match="at least 8 windows of each, but one has 3"):
        clf.predict(X[0][:3])


def test_alignment_is_refused_where_it_would_erase_the_label(tiny):
    X, y, who = subjects_with_their_own_gain(range(4))
    for estimator in (frozen(tiny, align=True), LunaRegressor(tiny, align=True)):
        with pytest.raises(ValueError, match="would erase this label"):
            estimator.fit(X, who % 2, who)
    epochs, y = trials()
    clf = frozen(tiny, align=True).fit([epochs[y == 0], epochs[y == 1]], np.sort(y), [1] * 40)
    raw = mne.io.RawArray(np.hstack(epochs.get_data()), epochs.info)
    with pytest.raises(ValueError, match="aligning a single recording would erase"):
        clf.annotate(raw)


@given(st.integers(3, 60), st.integers(0, 99))
def test_ridge_is_scikit_learns_and_its_held_outputs_see_no_labels_of_their_own(width, seed):
    rng = np.random.default_rng(seed)
    x, weight = rng.standard_normal((30, width)) + 3, rng.uniform(0.5, 2, 30)
    y = x[:, :2] + rng.standard_normal((30, 2))
    masks = [np.arange(30) % 3 == fold for fold in range(3)]
    ridge = Ridge(*(torch.tensor(a).float() for a in (x, y, weight)))
    coefficients, outputs = ridge.fit([(~held, held) for held in masks])
    centred = x - np.average(x, 0, weight)
    unit, kept = (weight @ centred**2).sum() / 30, ~masks[0]
    fits = {p: Reference(4.0**p * unit).fit(x, y, weight).coef_.T for p in POWERS}
    power = min(fits, key=lambda p: np.abs(fits[p] - coefficients.numpy()).max())
    np.testing.assert_allclose(coefficients, fits[power], atol=1e-3)
    own = Reference(4.0**power * unit * 2 / 3).fit(x[kept], y[kept], weight[kept])
    np.testing.assert_allclose(outputs[masks[0]], centred[masks[0]] @ own.coef_.T, atol=3e-3)


def test_losing_one_of_twenty_real_electrodes_moves_the_probabilities_little(recordings):
    def read(subject, task):
        raw = mne.io.read_raw(recordings / f"eegmat/Subject{subject:02}_{task}.edf").crop(0, 40)
        return mne.make_fixed_length_epochs(raw.load_data().filter(0.5, 45), 5, preload=True)

    each = [read(subject, task) for subject in range(12) for task in (1, 2)]
    clf = frozen("mini").fit(each[:16], np.tile([0] * 8 + [1] * 8, 8), np.repeat(range(8), 16))
    unseen = mne.concatenate_epochs([epochs[::4] for epochs in each[16:]])
    whole = clf.predict_proba(unseen)
    with pytest.warns(RuntimeWarning, match="lack 1 of the 20"):
        each = [clf.predict_proba(unseen.copy().drop_channels(n)) for n in unseen.ch_names[:20]]
    assert np.abs(each - whole).mean() < 0.05 < whole[:, 0].std()


def test_another_gain_is_warned_of(tiny):
    X, y, who = subjects_with_their_own_gain(range(4))
    clf = frozen(tiny, features="spectrum").fit(X, y, who)
    for gain in (1 / 30, 60):  # training has 1 to 8
        with pytest.warns(RuntimeWarning, match="times as large as those of training"):
            clf.predict(X[0].copy().apply_function(lambda x, gain=gain: gain * x))
