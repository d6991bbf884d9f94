"""Files that release 0.1.0 wrote. They must open in every later one, so never write them again."""

from pathlib import Path

import pytest

import mne_luna

from .helpers import assert_same_rows
from .labelled import NAMES, trials

STORED = Path(__file__).with_name("stored")


def test_version_1():
    epochs, y = trials()
    classifier = mne_luna.read_estimator(STORED / "classifier-v1.safetensors")
    assert classifier.classes_.tolist() == ["fast", "slow"]
    expected = [0.9753, 0.9716, 0.0233, 0.0265]
    assert classifier.predict_proba(epochs[:4])[:, 0] == pytest.approx(expected, abs=1e-3)
    emb = mne_luna.read_embeddings(STORED / "embeddings-v1.npz")
    assert emb.channels.ch_names == NAMES and emb.metadata["y"].tolist() == y[:4].tolist()
    assert_same_rows(emb, mne_luna.embed(epochs[:4], STORED / "classifier-v1.safetensors"))
