import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn import metrics

from mne_luna.decoding.metrics import Bootstrap


def evaluate(y, predicted, units):
    bootstrap = Bootstrap(y, units)
    return bootstrap.scores(bootstrap.draws(predicted))


def values(found):
    return {name: score["value"] for name, score in found.items()}


@given(n_classes=st.integers(2, 5), seed=st.integers(0, 999))
def test_class_metrics_are_scikit_learns(n_classes, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=50)]
    rows = rng.dirichlet(np.ones(n_classes), 12)
    p = rows[rng.integers(12, size=len(y))]  # with ties between windows
    guess, hot = p.argmax(1), np.eye(n_classes)[y]
    ranked = slice(1, 2) if n_classes == 2 else slice(None)
    assert values(evaluate(y, p, np.arange(len(y)) % 3)) == pytest.approx(
        {
            "balanced_accuracy": metrics.balanced_accuracy_score(y, guess),
            "auroc": metrics.roc_auc_score(hot[:, ranked], p[:, ranked]),
            "auc_pr": metrics.average_precision_score(hot[:, ranked], p[:, ranked]),
            "kappa": metrics.cohen_kappa_score(y, guess),
            "f1": metrics.f1_score(y, guess, average="binary" if n_classes == 2 else "macro"),
        }
    )


def test_value_metrics():
    y, guess = np.random.default_rng(0).normal(50, 9, (2, 30, 1))
    expected = {"mae": np.abs(y - guess).mean(), "r": np.corrcoef(y.T, guess.T)[0, 1]}
    assert values(evaluate(y, guess, np.arange(30))) == pytest.approx(expected)
    assert evaluate(y, np.full_like(y, 50.1), np.arange(30))["r"]["value"] == 0


@pytest.mark.parametrize(("windows_in_a_row", "variance"), [(1, 1.5), (10, 2)])
def test_folds_widen_an_interval_most_for_a_label_of_subjects(windows_in_a_row, variance):
    y, subject = np.arange(600) // windows_in_a_row % 2, np.arange(600) // 10
    p, widths = np.random.default_rng(0).dirichlet([1, 1], 600), []
    for bootstrap in (Bootstrap(y, subject), Bootstrap(y, subject, in_folds=True)):
        widths.append(np.ptp(bootstrap.scores(bootstrap.draws(p))["balanced_accuracy"]["interval"]))
    assert (widths[1] / widths[0]) ** 2 == pytest.approx(variance)


def test_intervals_come_from_subjects_not_from_windows():
    y, people = np.arange(6000) % 2, np.arange(6000) // 1000
    p = np.eye(2)[np.where(people < 3, y, 1 - y)]  # always right for half of them
    low, high = evaluate(y, p, people)["balanced_accuracy"]["interval"]
    assert low < 0.2 and high > 0.8
    assert evaluate(y, p, np.zeros(6000))["balanced_accuracy"] == {"value": 0.5, "interval": None}


def test_chance_and_a_test_set_of_one_class():
    y = np.array([0, 0, 0, 0, 1, 2])
    found = values(evaluate(y, np.full((6, 3), 1 / 3), np.arange(6)))
    assert (found["balanced_accuracy"], found["auroc"]) == pytest.approx((1 / 3, 0.5))
    assert found["kappa"] == pytest.approx(0)
    assert set(values(evaluate(y[:4], np.eye(3)[y[:4]], np.arange(4))).values()) == {None}


def test_a_perfect_score_of_a_few_subjects_is_not_certain():
    y = np.arange(8) % 2
    assert evaluate(y, np.eye(2)[y], np.arange(8))["balanced_accuracy"]["interval"][0] < 0.7


def test_an_area_that_subjects_offsets_lower_has_room_below_it():
    people, y = np.arange(5).repeat(40), np.tile([0, 1], 100)
    score = 1 / (1 + np.exp(-(0.5 * y + people - 2)))  # perfect within each subject
    found = evaluate(y, np.column_stack([1 - score, score]), people)["auroc"]
    assert found["interval"][0] < found["value"] - 0.03
