"""The bundled model, against what its card promises."""

import importlib
from pathlib import Path

import mne
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mne_luna
from mne_luna.model.config import SIZES
from mne_luna.runtime.weights import MINI

from .helpers import simulate


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "recipes")
    return importlib.import_module


def test_it_is_small_and_never_saw_the_held_out_subjects(recipe):
    model = mne_luna.load_model("mini")
    assert MINI.stat().st_size <= 1e7
    assert model.config == SIZES["mini"]
    assert model.history[0]["init"] is None
    held_out = recipe("train_mini").HELD_OUT
    for job in model.history:
        assert job["subjects"].keys() == set(recipe("train_mini").SETS)
        assert not {"ssvep", "sleep"} & job["subjects"].keys()
        assert not any(set(job["subjects"][name]) & set(some) for name, some in held_out.items())
    assert "S012" in model.history[0]["subjects"]["eegmmidb"] and "S013" in held_out["eegmmidb"]


@pytest.mark.parametrize("name", ["imagery", "arithmetic"])
def test_it_fills_in_held_out_subjects(recipe, recordings, name):
    sets = recipe("physionet")
    files = getattr(sets, f"{name}_files")
    raws = [sets.read(p) for s in sets.HELD_OUT[name] for p in files(recordings, s).values()]
    assert recipe("score_mini").masked_ratio(mne_luna.load_model("mini"), raws) < 0.45


def test_it_tells_left_from_right_in_held_out_subjects(recipe, recordings):
    sets, rows, labels = recipe("physionet"), [], []
    for subject in range(1, 19):
        runs = [sets.read(sets.imagery_files(recordings, subject)[run]) for run in (4, 8, 12)]
        events = mne.events_from_annotations(raw := mne.concatenate_raws(runs), {"T1": 0, "T2": 1})
        epochs = mne.Epochs(raw, events[0], tmin=0, tmax=3.9, baseline=None, preload=True)
        rows.append(mne_luna.embed(epochs, "mini", pool=4))
        labels.append(epochs.events[:, 2])
    probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, max_iter=500))
    probe.fit(np.vstack(rows[:12]), np.concatenate(labels[:12]))
    assert probe.score(np.vstack(rows[12:]), np.concatenate(labels[12:])) >= 0.75


def test_it_tells_rhythms_apart_that_are_one_hertz_apart():
    raw, y = simulate(seconds=480, sfreq=128), np.arange(160) % 2
    raw._data[3:] += 4e-6 * np.sin(2 * np.pi * (16 + y.repeat(384)) * raw.times)
    rows = mne_luna.embed(raw, "mini", window=3).data
    probe = make_pipeline(StandardScaler(), LogisticRegression(alpha=10, max_iter=500))
    assert probe.fit(rows[:100], y[:100]).score(rows[100:], y[100:]) >= 0.9
