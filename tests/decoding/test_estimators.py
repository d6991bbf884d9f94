import copy
import pickle
import signal

import mne
import numpy as np
import pandas as pd
import pytest
from mne.decoding import Scaler, cross_val_multiscore
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import check_is_fitted, validate_data

import mne_luna
from mne_luna import LunaClassifier, LunaRegressor, LunaTransformer, read_estimator

from ..helpers import TEN_TWENTY, assert_same_rows
from ..labelled import NAMES, after_each_step, rhythmic_raw, trials

pytestmark = pytest.mark.usefixtures("one_thread")

TRAIN, Y = trials()
TEST, Y_TEST = trials(seed=1)


def probe(tiny, **options):
    return LunaClassifier(tiny, **{"frozen": True} | options)


def test_the_transformer_gives_embeddings_for_every_form_of_x(tiny):
    expected = mne_luna.embed(TRAIN, tiny, pool=7)
    forms = [TRAIN, [TRAIN[:25], TRAIN[25:]], [TRAIN[i] for i in range(40)], TRAIN.get_data()]
    for X in forms:
        assert_same_rows(LunaTransformer(tiny, info=TRAIN.info).fit_transform(X), expected)


@pytest.mark.filterwarnings("ignore:These data lack")
def test_trials_of_mixed_montages_keep_their_order(tiny):
    other = trials(6, names=TEN_TWENTY[5:12], sfreq=500.0)[0]
    mixed = [TRAIN[0], other[0], other[1:], TRAIN[1]]
    expected = [mne_luna.embed(one, tiny) for one in mixed]
    assert_same_rows(LunaTransformer(tiny, pool="mean").fit_transform(mixed), np.vstack(expected))


def test_remembered_features_follow_the_data_the_options_and_the_weights(tiny):
    model, epochs = copy.deepcopy(tiny), trials(8, seed=5)[0]
    seen = []
    model.norm.register_forward_hook(lambda module, x, out: seen.append(len(out)))

    def check(n_new, **options):
        seen.clear()
        features = LunaTransformer(model, pool=2, **options).fit_transform(epochs)
        assert sum(seen) == n_new
        assert_same_rows(features, mne_luna.embed(epochs, model, pool=2, **options))
        features[:] = 0

    check(8)
    check(0)
    epochs.get_data(copy=False)[3] *= -1
    check(1)
    check(8, reference="average")
    epochs.rename_channels({"F3": "O1"})
    check(8)
    model.norm.bias.data += 1
    check(8)


def test_in_scikit_learn_and_mne_decoding(tiny):
    pipeline = make_pipeline(LunaTransformer(tiny), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, TRAIN, Y, cv=2).mean() > 0.9
    search = GridSearchCV(probe(tiny), {"pool": [1, 2]}, cv=2, scoring="roc_auc").fit(TRAIN, Y)
    assert search.score(TEST, Y_TEST) > 0.9
    on_arrays = make_pipeline(Scaler(scalings="mean"), probe(tiny, info=TRAIN.info))
    assert cross_val_multiscore(on_arrays, TRAIN.get_data(), Y, cv=2).mean() > 0.9
    copied = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(copied.predict_proba(TEST), search.predict_proba(TEST))


@pytest.mark.filterwarnings("ignore:These data lack")
def test_cross_validation_over_mixed_montages_with_groups_from_the_metadata(tiny):
    caps = [trials(12, seed=i, names=TEN_TWENTY[i : i + 4], sfreq=200.0 + 50 * i) for i in range(4)]
    for subject, (epochs, _) in enumerate(caps):
        epochs.metadata = pd.DataFrame({"subject": [f"s{subject}"] * 12})
    X = [epochs[i] for epochs, _ in caps for i in range(12)]
    y, who = np.concatenate([y for _, y in caps]), np.repeat(range(4), 12)
    clf = probe(tiny, groups="subject")
    assert cross_val_score(clf, X, y, groups=who, cv=GroupKFold(2)).mean() > 0.8
    held = clf.fit(X, y).validation_
    assert held.sum() == 12 and len(set(who[held])) == 1
    with pytest.raises(ValueError, match="'person' must be a column.*'subject'"):
        probe(tiny, groups="person").fit(X, y)


def test_without_groups_the_last_block_of_each_class_is_held_out(tiny):
    order = np.argsort(Y, kind="stable")
    held = probe(tiny).fit(TRAIN[order], Y[order]).validation_
    assert np.flatnonzero(held).tolist() == [16, 17, 18, 19, 36, 37, 38, 39]


def test_a_frozen_encoder_runs_once(tiny):
    model, seen = copy.deepcopy(tiny), []
    model.norm.register_forward_hook(lambda module, x, out: seen.append(len(out)))
    clf = probe(model).fit(TRAIN, Y)
    assert sum(seen) == 1 + len(TRAIN) and clf.log_ is None


@pytest.mark.parametrize("frozen", [True, False])
def test_kinds_of_target(tiny, frozen):
    (epochs, y), (unseen, truth) = trials(48, 4), trials(24, 4, seed=1)
    options = {"frozen": frozen, "max_passes": 2}
    words = np.array(["a", "b", "c", "d"], object)
    clf = LunaClassifier(tiny, **options).fit(epochs, words[y])
    assert clf.classes_.tolist() == list("abcd") and clf.score(unseen, words[truth]) > 0.8
    np.testing.assert_allclose(clf.predict_proba(unseen).sum(1), 1)
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert LunaClassifier(tiny, **options).fit(epochs, bits[y]).score(unseen, bits[truth]) > 0.8
    ages = np.array([20.0, 45, 70, 30])
    assert LunaRegressor(tiny, **options).fit(epochs, ages[y]).score(unseen, ages[truth]) > 0.8
    both = np.column_stack([ages, -1e-6 * ages])
    assert LunaRegressor(tiny, **options).fit(epochs, both[y]).score(unseen, both[truth]) > 0.8


def test_a_rare_class_is_not_ignored(tiny):
    def noisy(seed):
        y = (np.arange(600) % 10 == 0).astype(int)
        raw = rhythmic_raw(y, seed=seed)
        noise = 1.2e-4 * np.random.default_rng(seed).standard_normal((4, raw.n_times))
        raw.apply_function(lambda x: x + noise, channel_wise=False)
        return mne.make_fixed_length_epochs(raw, preload=True), y

    (epochs, y), (unseen, truth) = noisy(10), noisy(11)
    balanced, plain = (
        balanced_accuracy_score(truth, probe(tiny, class_weight=w).fit(epochs, y).predict(unseen))
        for w in ("balanced", None)
    )
    assert balanced > plain + 0.05


def test_time_resolution_is_kept_by_default(tiny):
    def early_or_late(seed):
        y = np.arange(60) % 2
        classes = np.column_stack([y - 1, -y]).ravel()  # the same rhythm in either half
        return mne.make_fixed_length_epochs(rhythmic_raw(classes, 0.625, seed=seed), 1.25), y

    assert probe(tiny).fit(*early_or_late(0)).score(*early_or_late(1)) > 0.9


def test_shuffled_labels_teach_nothing_of_the_true_ones(tiny):
    (epochs, y), scores = trials(100), []
    for seed in range(20):
        shuffled = np.random.default_rng(seed).permutation(y)
        scores.append(probe(tiny).fit(epochs, shuffled).score(TEST, Y_TEST))
    assert probe(tiny).fit(epochs, y).score(TEST, Y_TEST) > 0.95
    assert abs(np.mean(scores) - 0.5) < 0.15 and min(scores) < 0.4 and max(scores) > 0.6


def test_a_fitted_transformer_keeps_its_weights(tiny, tmp_path):
    model, path = copy.deepcopy(tiny), tmp_path / "model.safetensors"
    model.save(path)
    fitted = [LunaTransformer(start, pool=1).fit(TRAIN) for start in (model, path)]
    model.norm.bias.data += 1
    model.save(path, overwrite=True)
    for transformer in fitted:
        assert_same_rows(transformer.transform(TEST), mne_luna.embed(TEST, tiny))


@pytest.mark.parametrize("kind", [LunaClassifier, LunaRegressor, LunaTransformer])
def test_a_saved_estimator_predicts_the_same_without_its_starting_model(tiny, tmp_path, kind):
    tiny.save(tmp_path / "start.safetensors")
    options = {} if kind is LunaTransformer else {"max_passes": 1}
    montage = mne.channels.make_standard_montage("colin27_1020")
    estimator = kind(tmp_path / "start.safetensors", picks=slice(3), montage=montage, **options)
    estimator.fit(TRAIN, np.array(["é", "<b>"])[Y] if kind is LunaClassifier else Y)
    method = "transform" if kind is LunaTransformer else "predict"
    expected = getattr(estimator, method)(TEST)
    estimator.save(tmp_path / "fitted.safetensors")
    with pytest.raises(FileExistsError):
        estimator.save(tmp_path / "fitted.safetensors")
    (tmp_path / "start.safetensors").unlink()
    read = read_estimator(tmp_path / "fitted.safetensors")
    assert type(read) is kind and read.conditions_ == estimator.conditions_
    np.testing.assert_array_equal(getattr(read, method)(TEST), expected, strict=True)
    assert mne_luna.embed(TEST, tmp_path / "fitted.safetensors").shape == (40, 64)


def test_a_plain_checkpoint_is_no_estimator(tiny, tmp_path):
    tiny.save(tmp_path / "tiny.safetensors")
    with pytest.raises(ValueError, match="no classes or preprocessing"):
        read_estimator(tmp_path / "tiny.safetensors")


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (TRAIN, Y[1:], {}, "X has 40 trials"),
        (TRAIN, np.zeros(40), {}, "only one class"),
        (TRAIN, np.where(Y, "n/a", "left"), {}, "missing labels .* 'n/a'"),
        (TRAIN, np.where(Y, "NA", "left"), {}, "missing labels .* 'NA'"),
        (TRAIN, np.where(Y, np.nan, 1), {}, "missing labels .* 'nan'"),
        (TRAIN.get_data(), Y, {}, "needs info="),
        (TRAIN.get_data()[:, :2], Y, {"info": TRAIN.info}, "4 channels"),
        ([TRAIN[:20], TRAIN[20:].crop(0, 0.5)], Y, {}, "differ in duration"),
        (TRAIN, Y, {"passband": (30, 8)}, "passband must be"),
        (TRAIN, Y, {"features": ["luna", "bands"]}, "features must be one of.*'bands'"),
        (TRAIN, Y, {"features": []}, "features must be some of"),
        (TRAIN, Y, {"tune": "head"}, "tune must be"),
        (TRAIN, Y, {"patience": 0}, "patience must be"),
    ],
)
def test_bad_input(tiny, X, y, options, message):
    with pytest.raises(ValueError, match=message):
        probe(tiny, **options).fit(X, y)


class OnTables:
    """Turns the tables of scikit-learn's checks into EEG: each feature sets a rhythm's strength."""

    def _as_eeg(self, X, reset=False):
        X = np.tanh(validate_data(self, X, reset=reset, dtype=float) / 2)[:, :5]
        waves = np.sin(2 * np.pi * np.outer(np.arange(1, 7), np.arange(40) / 40))
        noise = np.random.default_rng(0).standard_normal(40)  # or empty bins have random phases
        samples = X @ waves[: X.shape[1]] + 2 * waves[5] + 0.3 * noise
        return mne.EpochsArray(samples[:, None], mne.create_info(NAMES[:1], 256.0, "eeg"))

    def fit(self, X, y=None):
        return super().fit(self._as_eeg(X, reset=True), y)

    def _outputs(self, X, groups):
        check_is_fitted(self)
        return super()._outputs(self._as_eeg(X), groups)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


class TableClassifier(OnTables, LunaClassifier):
    pass


class TableRegressor(OnTables, LunaRegressor):
    pass


class TableTransformer(OnTables, LunaTransformer):
    def transform(self, X):
        check_is_fitted(self)
        return super().transform(self._as_eeg(X))


NOT_APPLICABLE = {
    "check_array_api_input",  # X is EEG, in NumPy
    "check_class_weight_classifiers",  # class_weight takes no dict
}
# These ask for a relative error of 1e-7; test_a_prediction_is_its_trials_own stands in.
BEYOND_FLOAT32 = {
    (kind, f"check_methods_{what}_invariance")
    for kind in (TableClassifier, TableRegressor, TableTransformer)
    for what in ("subset", "sample_order")
}


def test_a_prediction_is_its_trials_own(tiny):
    regressor = LunaRegressor(tiny, max_passes=1).fit(TRAIN, Y)
    together = regressor.predict(TEST)
    np.testing.assert_allclose(regressor.predict(TEST[::-1])[::-1], together, atol=1e-4)
    alone = [regressor.predict(TEST[i])[0] for i in range(5)]
    np.testing.assert_allclose(alone, together[:5], atol=1e-4)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # in scikit-learn
@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor, TableTransformer])
@pytest.mark.filterwarnings("ignore:.* trials share samples")  # their tables repeat rows
def test_scikit_learns_checks(tiny, tmp_path, kind):
    tiny.save(tmp_path / "tiny.safetensors")
    options = {} if kind is TableTransformer else {"frozen": True}
    estimator, failed, n_run = kind(str(tmp_path / "tiny.safetensors"), **options), {}, 0
    for instance, check in estimator_checks_generator(estimator):
        name = check.func.__name__
        if name not in NOT_APPLICABLE and (kind, name) not in BEYOND_FLOAT32:
            n_run += 1
            try:
                check(clone(instance))
            except Exception as error:
                failed[name] = str(error)[:300]
    assert n_run > 30
    assert failed == {}


def test_without_balancing_the_probe_keeps_the_classes_shares(tiny):
    epochs = mne.make_fixed_length_epochs(rhythmic_raw([-1] * 500, 0.2), 0.2)
    clf = probe(tiny, class_weight=None, refit=False).fit(epochs, np.arange(500) % 10 == 0)
    assert clf.predict_proba(epochs)[:, 1].mean() == pytest.approx(0.1, abs=0.03)


def test_a_signal_that_the_program_ignores_does_not_pass_for_the_end_of_training(tiny):
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    hook = after_each_step(lambda _: signal.raise_signal(signal.SIGINT))
    try:
        with hook, pytest.raises(KeyboardInterrupt):
            LunaClassifier(tiny).fit(TRAIN, Y)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_changing_a_transformers_network_changes_no_other():
    before = mne_luna.embed(TRAIN[:2], "mini").data
    mne_luna.LunaTransformer("mini").fit(TRAIN[:2]).model_.train().norm.bias.data += 1
    assert (mne_luna.embed(TRAIN[:2], "mini").data == before).all()


def test_spellings_of_one_subject_stay_in_one_fold(tiny):
    groups = np.repeat(["P01", "P2", "P3", "P-1", "P4"], 8)
    clf = mne_luna.LunaClassifier(tiny, features="luna", frozen=True)
    fold = mne_luna.evaluate(clf, TRAIN, Y, groups, folds=4).fold
    assert fold[0] == fold[24] and len(set(fold)) == 4


def test_subjects_with_a_trial_in_common_stay_in_one_fold(tiny):
    X, groups = TRAIN.get_data(), np.repeat(list("abcde"), 8)
    X[26], X[[8, 16], :3] = X[1], 0  # channels that are flat in both are no sign of a copy
    clf = mne_luna.LunaClassifier(tiny, info=TRAIN.info, features="luna", frozen=True)
    with pytest.warns(RuntimeWarning, match="counts as one: 'a and d'\\. "):
        found = mne_luna.evaluate(clf, X, Y, groups, folds=4)
    assert found.fold[1] == found.fold[26] and "a and d" in repr(found)
