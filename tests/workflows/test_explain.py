"""Explanations of effects whose place, time and band are known."""

import mne
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mne_luna
from mne_luna import LunaClassifier, explain
from mne_luna.decoding.explaining.swaps import Swaps

from ..labelled import tune, write_trials

pytestmark = pytest.mark.usefixtures("one_thread")

NAMES = ["Fz", "C3", "C4", "Pz", "O1", "O2"]
FEW = {"n_pairs": 40, "n_times": 4}


def planted(seed, n=80, strength=2.0):
    """Return epochs of which every other has 16 Hz at C3, from 0.3 to 0.55 s."""
    rng, y, times = np.random.default_rng(seed), np.arange(n) % 2, np.arange(200) / 200 - 0.2
    data = rng.standard_normal((n, len(NAMES), 200))
    burst = np.sin(2 * np.pi * 16 * times + rng.uniform(0, 7, (n, 1))) * (
        abs(times - 0.425) < 0.125
    )
    data[:, 1] += strength * y[:, None] * burst
    return mne.EpochsArray(1e-5 * data, mne.create_info(NAMES, 200, "eeg"), tmin=-0.2), y


def clear(found):
    return {part for _, part, _, low, _ in found.rows() if low > 0}


PLANTED = {"C3", "0.3 to 0.55 s", "13 to 20 Hz"}


def test_it_finds_a_planted_effect_and_nothing_with_shuffled_labels():
    (X, y), names = planted(0), np.array(["rest", "move"])
    clf, (test, truth) = LunaClassifier("mini", frozen=True).fit(X, names[y]), planted(1)
    found = explain(clf, test, names[truth], **FEW)
    # So short a burst reaches a little into the next band.
    assert clear(found) - {"20 to 30 Hz"} == PLANTED and "0.3 to 0.55 s" in repr(found)
    assert found.bands.values[3] > 5 * found.bands.values[4]
    assert found.channels.intervals.shape == (6, 2) and len(found.to_data_frame()) == 6 + 4 + 7
    assert not clear(explain(clf, test, np.random.default_rng(0).permutation(names[truth]), **FEW))
    head, course, spectrum, _ = found.plot().axes
    assert len(head.collections[-1].get_offsets()) == 1
    assert np.allclose(course.patches[1].get_data().values, found.times.values)
    assert np.allclose(spectrum.patches[1].get_data().edges[3:5], [13, 20])


@pytest.mark.parametrize("kind", ["classifier", "pipeline"])
def test_the_trials_of_training_are_not_explained_by_what_was_learnt_by_heart(kind, tmp_path):
    steps = (
        mne_luna.LunaTransformer("mini", pool=2),
        StandardScaler(),
        LogisticRegression(alpha=100),
    )
    clf = (
        make_pipeline(*steps) if kind == "pipeline" else LunaClassifier("mini", features="spectrum")
    )
    X, y = planted(0, strength=0)
    first = clf.fit(X, y)[0] if kind == "pipeline" else clf.fit(X, y)
    first.save(tmp_path / "saved.safetensors")  # which must remember them too
    first = mne_luna.read_estimator(tmp_path / "saved.safetensors")
    found = explain(make_pipeline(first, *steps[1:]) if kind == "pipeline" else first, X, y, **FEW)
    assert not clear(found) and "5 folds" in found.basis
    X, y = planted(0)
    assert clear(explain(clf.fit(X, y), X, y, **FEW)) >= PLANTED


def test_a_number_that_belongs_to_subjects_with_various_electrodes(tiny):
    def study(seeds):
        ages = 20.0 + 5 * (np.array(seeds) * 3 % 8)
        X = [planted(s, 8, age / 10)[0][1::2] for s, age in zip(seeds, ages, strict=True)]
        return X, ages.repeat(4), np.repeat(seeds, 4)

    model = mne_luna.LunaRegressor(tiny, features="spectrum").fit(*study(range(16)))
    X, y, who = study(range(16, 56))
    X[0].drop_channels("Fz")
    with pytest.warns(RuntimeWarning, match="lack 1 of the 6"):
        found = explain(model, X, y, who, bands=[4, 13, 20], **FEW)
    assert clear(found) == PLANTED and "pairs of subjects" in found.basis
    assert found.unit == "units of y" and 5 < found.channels.values.max() < 25


def test_swaps_keep_the_power_and_the_average_reference():
    x = np.random.default_rng(0).standard_normal((400, 4, 256), np.float32)
    x -= x.mean(1, keepdims=True)
    swaps = Swaps(x, np.linspace(0, 256, 5), np.array([4, 13, 30]))
    pairs = [(a, swaps.differences(a, b)) for a, b in zip(x[::2], x[1::2], strict=True)]
    for number in range(len(swaps)):
        found = np.array([swaps.apply(number, *pair) for pair in pairs])
        assert np.abs(found.sum(1)).max() < 1e-4 < np.abs(found - x[::2]).max()
        assert np.allclose(found.reshape(-1, 32, 8).var((0, 2)), 0.75, rtol=0.1)


def test_closed_eyes_are_told_by_occipital_alpha(recordings):
    X, y = [], []
    for path in sorted(recordings.rglob("S*R0[12].edf")):
        raw = mne.io.read_raw(path).crop(0, 40).load_data().filter(1, 40)
        raw.pick([f"{name}.."[:4] for name in "Fp1 Fp2 F3 F4 C3 Cz C4 P3 P4 O1 Oz O2".split()])  # noqa: SIM905
        X.append(mne.make_fixed_length_epochs(raw, 2, preload=True))
        y += [path.stem[-1]] * 20
    clf = LunaClassifier("mini", features="spectrum", reference="average")
    who = np.arange(len(y)) // 40
    found = explain(clf.fit(X, y, who), X, y, who, n_times=2)
    assert found.bands.parts[found.bands.values.argmax()].tolist() == [8, 13]
    assert found.channels.parts[found.channels.values.argmax()].startswith("O")


def test_finetune_adds_it_to_the_report(tiny, tmp_path):
    root = write_trials(tmp_path / "root", "1234")
    options = {"target": "trial_type", "tmax": 1, "folds": 2, "features": "spectrum"}
    found = tune(root, tmp_path / "run", tiny, explain=True, **options)
    bands = found.explanation.bands
    assert {*bands.parts[np.argsort(-bands.values)[:2], 0]} == {4, 13}  # of 6.4 and 19.2 Hz
    assert "What the decoder relies on" in found.report.read_text()
    assert "band\t4 to 8 Hz" in (tmp_path / "run/explanation.tsv").read_text()
    assert "frequency (Hz)" in (tmp_path / "run/explanation.svg").read_text()


def test_mistakes_are_named(tiny):
    (X, y), (test, truth) = planted(0, 20), planted(1, 20)
    clf = LunaClassifier(tiny, features="spectrum")
    with pytest.raises(ValueError, match="not fitted"):
        explain(clf, X, y)
    with pytest.raises(TypeError, match="begins with a LunaTransformer"):
        explain(LogisticRegression(), X, y)
    with pytest.raises(ValueError, match="y has 2, but the classes are 0, 1"):
        explain(clf.fit(X, y), test, truth + 1)
    with pytest.raises(ValueError, match="ascending edges"):
        explain(clf, test, truth, bands=[13, 8])
    with pytest.raises(ValueError, match="two pairs"):
        explain(clf, test[:3], truth[:3])
