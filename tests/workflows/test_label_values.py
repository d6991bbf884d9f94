"""No two values of a label are merged, and none vanishes."""

import mne
import numpy as np
import pytest
from sklearn.metrics import get_scorer

import mne_luna
from mne_luna.io.events import value_key
from mne_luna.io.tables import as_number, column_key, is_missing, plain_label

from ..bids import recording
from ..labelled import rhythmic_raw, tune, write_run, write_table, write_trials

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def classes_of(tmp_path, tiny):
    def classes_of(names, **options):
        root = write_trials(tmp_path / "root", "123", names)
        for subject in "123":  # as they are, without the quoting of a CSV writer
            path = recording(root, subject, suffix="events.tsv")
            path.write_text(
                path.read_text()
                .replace('"""', "\0")
                .replace('""', "\0")
                .replace('"', "")
                .replace("\0", '"')
            )
        found = tune(root, tmp_path / "out", tiny, target="trial_type", tmax=1, folds=3, **options)
        assert found.metrics["n_test"]["windows"] == 36
        return found.metrics["classes"]

    return classes_of


@pytest.mark.parametrize(
    "names",
    [
        ("1.1", "1.10", "1.2"),
        ("ba", "na", "null"),
        ("bad", "fair", "good"),
        ("badminton", "edge", "face"),
        ('"open', 'close"', 'size 5" wide'),
        ("12345678901234567", "12345678901234568"),
    ],
)
def test_each_value_is_a_class(classes_of, names):
    assert sorted(classes_of(names, kind="classification")) == sorted(names)


def test_codes_that_differ_in_zeros_are_kept_apart_or_refused(classes_of):
    with pytest.raises(ValueError, match="spells a value of 'trial_type' as '01', '1'"):
        classes_of(("01", "1", "2"))
    assert classes_of(("01", "1", "2"), classes=["01", "1", "2"]) == ["01", "1", "2"]


def fit_on_subjects(tmp_path, tiny, values, **options):
    for n in range(len(values)):
        write_run(tmp_path / "root", n, [n % 2] * 10)
    rows = [["participant_id", "y"], *([f"sub-{n}", value] for n, value in enumerate(values))]
    write_table(tmp_path / "root/participants.tsv", rows)
    return tune(tmp_path / "root", tmp_path / "out", tiny, target="y", **options)


def test_a_comma_that_may_set_off_thousands_is_refused(tmp_path, tiny):
    values = ["1,250", "2,500", "3,125", "950", "4,000", "1,100"]
    with pytest.raises(ValueError, match="'1,250', which may be 1.250 or 1250"):
        fit_on_subjects(tmp_path, tiny, values)
    values[3] = "0,95"
    assert fit_on_subjects(tmp_path, tiny, values).metrics["windows"]["chance"]["mae"]["value"] < 4


@pytest.mark.parametrize("names", [("control", "Patient"), ("N2", "N10"), ("bad", "BAD_LUCK")])
def test_scikit_learn_scores_a_fine_tuned_model_rightly(tmp_path, tiny, names):
    model = mne_luna.read_estimator(fit_on_subjects(tmp_path, tiny, names * 4, classes=names).model)
    raws = [rhythmic_raw([code], 40, seed=9).filter(0.1, None) for code in (0, 1)]
    raws = [raw.apply_function(lambda x: 1e6 * x) for raw in raws]  # the files name no unit
    X, y = [mne.make_fixed_length_epochs(raw, 5) for raw in raws], np.repeat(names, 8)
    assert model.classes_.tolist() == sorted(names)
    assert [get_scorer(name)(model, X, y) for name in ("accuracy", "roc_auc")] == [1, 1]
    assert get_scorer("neg_log_loss")(model, X, y) > -0.5


def test_full_width_digits_and_letters_are_understood():
    assert as_number("３０．５") == 30.5
    assert (column_key("Ｏｎｓｅｔ"), plain_label("Ｐ１")) == ("onset", "p1")
    assert is_missing("ｎ／ａ") and value_key("Ｌｅｆｔ") == "left" and as_number("10²") is None
