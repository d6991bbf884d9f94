"""Windows that see their neighbours."""

import mne
import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.base import clone

import mne_luna
from mne_luna import LunaClassifier
from mne_luna.dataset.sampling import at_most
from mne_luna.dataset.spans import inside_spans
from mne_luna.windows.timeline import Timeline

from ..labelled import NAMES, score, tune, write_raw, write_table

pytestmark = pytest.mark.usefixtures("one_thread")

STAGES = np.array(["W", "N2"])


def night(seed, n=120, strength=0.11):
    """Return a Raw whose stages last, but hardly show in one second; and those stages."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(n // 10) + seed, 10) % 2
    rhythm = np.sin(2 * np.pi * 10 * np.arange(128 * n) / 128) * y.repeat(128) * strength * 2
    data = 1e-5 * (rng.standard_normal((len(NAMES), 128 * n)) + rhythm)
    return mne.io.RawArray(data, mne.create_info(NAMES, 128, "eeg")), STAGES[y]


def cut(raw):
    return mne.make_fixed_length_epochs(raw, 1, preload=True)


@pytest.fixture(scope="module")
def study():
    raws, y = zip(*map(night, range(4)), strict=True)
    return [*map(cut, raws)], np.concatenate(y), np.arange(4).repeat(120)


@pytest.fixture(scope="module")
def clf(tiny, study):
    return LunaClassifier(tiny, features="spectrum", context=2).fit(*study)


def test_it_helps_where_labels_last_and_is_saved(tiny, study, clf, tmp_path):
    raw, y = night(9, 400)
    alone = LunaClassifier(tiny, features="spectrum").fit(*study).score(cut(raw), y)
    assert 0.6 < alone < clf.score(cut(raw), y) - 0.05
    clf.save(tmp_path / "clf.safetensors")
    again = mne_luna.read_estimator(tmp_path / "clf.safetensors")
    assert again.context == 2
    assert np.allclose(again.predict_proba(cut(raw)), clf.predict_proba(cut(raw)))
    assert np.mean(again.annotate(raw).description == clf.predict(cut(raw))) > 0.95


def test_it_goes_by_time_and_not_by_rows(study, clf):
    epochs, order = cut(night(9)[0]), np.random.default_rng(0).permutation(120)
    expected = clf.predict_proba(epochs)[order]
    assert np.allclose(clf.predict_proba(epochs[order]), expected, atol=1e-5)
    assert np.allclose(clf.predict_proba([epochs[i] for i in order]), expected, atol=1e-5)
    # So few that the features are scaled by all rows, and not by some that are drawn by place
    X, y, who = study[0][:2], study[1][:240], study[2][:240]
    shuffled = [one[order] for one in X], y.reshape(2, -1)[:, order].ravel(), who
    fits = (clone(clf).fit(*some) for some in ((X, y, who), shuffled))
    assert np.allclose(*(one.predict_proba(epochs) for one in fits), atol=1e-3)


@pytest.mark.parametrize("gap", ["list", "joined raws", "joined epochs", "dropped"])
def test_it_never_crosses_recordings_or_gaps(clf, gap):
    first, second = night(8, 20)[0], night(9, 20)[0]
    both = {
        "list": lambda: [cut(first), cut(second)],
        "joined raws": lambda: cut(mne.concatenate_raws([first.copy(), second])),
        "joined epochs": lambda: mne.concatenate_epochs([cut(first), cut(second)]),
        "dropped": lambda: cut(night(8, 40)[0]).drop(20),
    }[gap]()
    apart = both[0] if gap == "list" else both[:20]
    assert np.allclose(clf.predict_proba(both)[:20], clf.predict_proba(apart), atol=1e-5)
    assert np.abs(clf.predict_proba(apart)[:10] - clf.predict_proba(apart[:10])).max() > 1e-3


@pytest.mark.parametrize("step", [None, 0.25])
@pytest.mark.parametrize("gap", ["boundary", "BAD_blip", "NaN"])
def test_nor_does_it_along_a_raw(clf, gap, step):
    def before_the_gap(seed):
        data = np.hstack([night(8, 20)[0].get_data(), night(seed, 20)[0].get_data()])
        data[0, 20 * 128] = np.nan if gap == "NaN" else 0
        raw = mne.io.RawArray(data, night(0, 10)[0].info)
        raw.set_annotations(mne.Annotations(20, 0.01, gap))
        found = clf.annotate(raw, step=step)
        return [own["extras"]["probability_W"] for own in found if own["onset"] <= 19]

    assert before_the_gap(1) == before_the_gap(2)


def test_one_subject_is_tested_on_unbroken_blocks_that_training_does_not_see(tiny):
    (raw, y), options = night(0), {"features": "spectrum", "context": 3, "frozen": True}
    found = mne_luna.evaluate(LunaClassifier(tiny, **options), cut(raw), y, folds=3, permutations=2)
    assert found.fold.tolist() == np.repeat([1, 2, 3], 40).tolist()
    raw[:, 39 * 128 : 40 * 128] = night(1)[0].get_data()[:, :128]  # the first fold's last window
    other = mne_luna.evaluate(LunaClassifier(tiny, **options), cut(raw), y, folds=3)
    change = np.abs(other.predicted["combined"] - found.predicted["combined"])[:40, 0]
    assert change[:36].max() < 1e-3 < change[36:].max()


def test_finetune_and_predict(tiny, tmp_path):
    rows = [["file", "subject", "annotations"]]
    for seed in range(4):
        raw, y = night(seed)
        write_raw(tmp_path / f"data/{seed}.edf", raw)
        stages = [["onset", "duration", "trial_type"], *([t, 10, y[t]] for t in range(0, 120, 10))]
        rows.append([f"{seed}.edf", seed, write_table(tmp_path / f"{seed}.tsv", stages)])
    options = {"labels": write_table(tmp_path / "labels.tsv", rows), "target": "annotations"}
    options |= {"window": 1, "folds": 2, "features": "spectrum"}
    found = tune(tmp_path / "data", tmp_path / "run", tiny, context=2, **options)
    assert score(found) > score(tune(tmp_path / "data", tmp_path / "alone", tiny, **options)) + 0.05
    assert "predicted" in (tmp_path / "run/hypnogram.svg").read_text()
    out = mne_luna.predict(found.model, tmp_path / "data/0.edf", tmp_path / "out")
    expected = mne_luna.read_estimator(found.model).annotate(
        mne.io.read_raw(tmp_path / "data/0.edf")
    )
    lines = (out / "0_desc-luna_events.tsv").read_text().splitlines()[1:]
    assert [line.split("\t")[2] for line in lines] == list(expected.description)


def test_what_has_no_neighbours_is_refused(tiny, clf, tmp_path):
    (raw, y), fresh = night(0), LunaClassifier(tiny, features="spectrum", context=1)
    with pytest.raises(ValueError, match="none of these has a neighbour"):
        fresh.fit(cut(raw)[::3], y[::3])
    with pytest.raises(ValueError, match="not real sample numbers"):
        fresh.fit(mne.EpochsArray(cut(raw).get_data(), raw.info), y)
    with pytest.raises(ValueError, match="an array does not have"):
        fresh.set_params(info=raw.info).fit(cut(raw).get_data(), y)
    with pytest.raises(ValueError, match="at most 50"):
        fresh.set_params(context=51).fit(cut(raw), y)
    with pytest.raises(ValueError, match="step= must be at most"):
        clf.annotate(raw, step=2)
    with pytest.warns(RuntimeWarning, match="none of these windows has a neighbour"):
        clf.predict(cut(raw)[::3])
    with pytest.raises(ValueError, match="context= cannot be exported"):
        mne_luna.export(clf, tmp_path / "clf.onnx", info=raw.info)
    with pytest.raises(ValueError, match="without context="):
        clf.stream(raw.info)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=1, unique=True))
def test_neighbours_are_those_of_an_unbroken_stretch(places):
    stretch, slot = np.array(places).T
    found = Timeline(stretch, 30.0 * slot + 7, 30).neighbours(2)
    for (own, start), rows in zip(places, found, strict=True):
        for direction in (-1, 1):
            reached = start
            for row in rows[2::direction][1:]:
                reached += direction * ((own, reached + direction) in places)
                assert places[row] == (own, reached)


def test_the_hypnogram_has_the_stages_in_their_usual_order():
    true = mne.Annotations([0, 30, 60, 90], 30, [f"Sleep stage {x}" for x in "W2R1"])
    guess = mne.Annotations([0, 30, 60], 30, ["Sleep stage W", "unscored", "Sleep stage 2"])
    (axes,) = mne_luna.viz.plot_hypnogram(true, guess).axes
    assert [text.get_text()[-1] for text in axes.get_yticklabels()] == list("WR12")
    assert axes.lines[0].get_ydata()[::3].tolist() == [0, 3, 1, 2]
    assert np.array_equal(axes.lines[1].get_ydata(), [0, 0, np.nan, 3, 3, np.nan], equal_nan=True)


def test_a_pause_between_windows_is_a_gap_on_any_timeline():
    onsets = np.array([0, 2, 5.5, 7.5])
    assert Timeline(np.zeros(4), onsets, 2).neighbours(1)[1:3].tolist() == [[0, 1, 1], [2, 2, 3]]


def test_a_rare_class_is_kept_when_only_some_runs_are_drawn():
    strata = (np.arange(10**5) % 20_000 < 30).astype(int)
    chosen = at_most(5000, strata, 0, balanced=True, runs=np.arange(10**5) // 200)
    assert strata[chosen].sum() == strata.sum()


def test_short_stages_that_follow_each_other_give_long_windows():
    starts, labels = 5.0 * np.arange(20), np.repeat([1, 2], [13, 7])
    spans = np.column_stack([starts, starts + 5])
    onsets, found = inside_spans(spans, labels, 30, None, np.empty((0, 2)))
    assert onsets.tolist() == [0, 30, 65] and found.tolist() == [1, 1, 2]
