"""Scores that do not flatter: by subject, beside the standard features, and against controls."""

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import mne_luna
from mne_luna import LunaClassifier, LunaRegressor, evaluate

from ..bids import read_rows
from ..helpers import TEN_TWENTY
from ..labelled import rhythmic_raw, score, trials, tune, write_run, write_table

pytestmark = pytest.mark.usefixtures("one_thread")

METHODS = ["combined", "LUNA", "standard", "spectrum", "covariance", "waveform", "set-up", "chance"]


def within_subjects(n_subjects=4):
    each, y = zip(*(trials(16, seed=seed) for seed in range(n_subjects)), strict=True)
    return list(each), np.concatenate(y), np.repeat(range(n_subjects), 16)


def between_subjects(classes, names=lambda subject: TEN_TWENTY[:4]):
    raws = (rhythmic_raw([c] * 4, seed=s, names=names(s)) for s, c in enumerate(classes))
    each = [mne.make_fixed_length_epochs(raw, preload=True) for raw in raws]
    return each, np.repeat(range(len(classes)), 4)


@pytest.mark.filterwarnings("ignore:These data lack")
def test_the_folds_are_what_fitting_the_estimator_on_them_gives(tiny, tmp_path):
    (X, y, who), clf = within_subjects(), LunaClassifier(tiny, frozen=True)
    noisy = np.where(np.arange(64) % 5, y, 1 - y)
    X[0].drop_channels("F3")  # which takes the weights for a smaller montage
    found = evaluate(clf, X, noisy, who, folds=2, report=tmp_path / "report.html")
    assert list(found.metrics["windows"]) == METHODS and not hasattr(clf, "predictor_")
    assert all(len(set(found.fold[who == subject])) == 1 for subject in range(4))
    guess = found.predicted["combined"].argmax(1)
    assert score(found) == pytest.approx(balanced_accuracy_score(noisy, guess))
    test, fold = found.fold == found.fold[0], 1 + (found.fold[::16] != found.fold[0])
    clf.fit([X[s] for s in np.flatnonzero(fold != 1)], noisy[~test], who[~test])
    again = clf.predict_proba([X[s] for s in np.flatnonzero(fold == 1)])
    np.testing.assert_allclose(again, found.predicted["combined"][test], atol=0.01)
    added = found.metrics["luna_added"]
    assert added["value"] == pytest.approx(score(found) - score(found, method="standard"))
    assert "LUNA added" in repr(found) and "over 4 subjects" in repr(found)
    page = found.report.read_text()
    assert "<svg" in page and "model_sha256" in page and "LUNA added" in page
    with pytest.raises(FileExistsError):
        evaluate(clf, X, y, who, report=found.report)


def test_what_luna_added_is_told_whatever_the_features(tiny):
    found = evaluate(
        LunaClassifier(tiny, frozen=True, features="luna"), *within_subjects(), folds=2
    )
    assert score(found) == score(found, method="LUNA")
    together = score(found, method="LUNA + standard") - score(found, method="standard")
    assert found.metrics["luna_added"]["value"] == pytest.approx(together)


def test_a_subjects_label_is_scored_by_subject_everywhere(tiny, tmp_path):
    root, rows = tmp_path / "root", [["participant_id", "group"]]
    for subject in range(8):  # the long recordings are the ones that fit their label
        write_run(root, subject, [subject % 2] * (3 if subject < 2 else 12))
        rows.append([subject, "ab"[(subject + (subject < 2)) % 2]])
    write_table(root / "participants.tsv", rows)
    found = tune(root, out := tmp_path / "out", tiny, target="group", window=1, folds=4)
    assert score(found, level="subjects") == 0.75 and score(found) > 0.85
    assert repr(found).startswith("Scores of 8 test subjects")
    axes = found.plot(show=False).axes[0]
    assert "8 test subjects" in axes.get_xlabel() and axes.lines[2].get_xdata()[0] == 0.75
    assert len(read_rows(out / "predictions_by_subject.tsv")) == 8
    assert "8 test subjects" in (out / "scores.svg").read_text()
    assert found.report.read_text().count("From 8 test subjects.") == 3


def test_permutations_are_at_the_labels_own_level(tiny):
    clf = LunaClassifier(tiny, frozen=True, features="covariance")
    test = evaluate(clf, *within_subjects(), folds=2, permutations=19).metrics["permutations"]
    assert (test["level"], test["p"]) == ("windows", 0.05) and 0.4 < np.mean(test["scores"]) < 0.6
    # Six subjects can be labelled in so few ways that even a perfect score is no surprise.
    X, who = between_subjects([0, 1] * 3)
    found = evaluate(clf, X, who % 2, who, folds=3, permutations=59)
    test = found.metrics["permutations"]
    assert (test["level"], test["score"]) == ("subjects", 1) and 0.04 < test["p"] < 0.3
    assert "59 permutations of the labels of subjects" in repr(found)


def test_a_set_up_that_gives_the_label_away_is_warned_of(tiny):
    X, who = between_subjects([-1] * 12, lambda s: [*TEN_TWENTY[:4], *["ECG"] * (s % 2)])
    clf = LunaClassifier(tiny, frozen=True)
    with pytest.warns(RuntimeWarning, match=r"set-up alone \(channels\) predicts the label"):
        assert evaluate(clf, X, who % 2, who, folds=3).metrics["confounded"]
    assert not evaluate(clf, X, who // 6, who, folds=3).metrics["confounded"]


def test_regression_with_groups_from_the_metadata(tiny):
    X, y, who = within_subjects()
    epochs = mne.concatenate_epochs(X)
    epochs.metadata = pd.DataFrame({"who": who, "dose": 10.0 * y})
    regressor = LunaRegressor(tiny, frozen=True)
    found = evaluate(regressor, epochs, epochs.metadata["dose"], "who", folds=2, permutations=4)
    assert found.metrics["target"] == "dose" and score(found, "mae") < 1
    assert found.metrics["permutations"]["p"] == 0.2 and "mean absolute error" in repr(found)


def test_mistakes(tiny):
    (X, y, who), clf = within_subjects(), LunaClassifier(tiny, frozen=True)
    with pytest.raises(ValueError, match="subject of each trial"):
        evaluate(clf, X, y)
    with pytest.raises(ValueError, match="more than the 4 subjects"):
        evaluate(clf, X, y, who)
    with pytest.raises(ValueError, match="Evaluate one at a time"):
        evaluate(clf, X, np.column_stack([y, y]), who)
    with pytest.raises(TypeError, match="must be a LunaClassifier"):
        evaluate(mne_luna.LunaTransformer(tiny), X, y, who)


def test_overlapping_trials_of_one_subject_do_not_leak(tiny):
    raw, rng = rhythmic_raw([-1] * 100), np.random.default_rng(0)
    epochs = mne.make_fixed_length_epochs(raw, 2, overlap=1.75, preload=True)
    y = rng.integers(2, size=50).repeat(8)[: len(epochs)]
    found = evaluate(LunaClassifier(tiny, frozen=True), epochs, y, folds=3)
    assert score(found) < 0.62 and "one subject" in repr(found)


def test_a_subject_with_another_electrode_harms_no_one_else(tiny):
    names = [["Cz"], ["Cz"], ["Cz"], ["C3"]]
    X, y = zip(*(trials(24, 3, seed, names=own) for seed, own in enumerate(names)), strict=True)
    y, who = np.concatenate(y), np.repeat(range(4), 24)
    found = evaluate(LunaClassifier(tiny, frozen=True), list(X), y, who, folds=4)
    assert (found.predicted["combined"].argmax(1) == y).mean() > 0.95
    assert (found.predicted["combined"][who == 3] == found.predicted["LUNA"][who == 3]).all()
    assert "1 test recordings have none of the electrodes" in repr(found)
