"""Files that release 0.1.0 wrote. They must open in every later one, so never write them again."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mne_luna

from .bids import read_rows
from .helpers import assert_same_rows
from .labelled import NAMES, trials
from .stored.write import FINETUNING, PRETRAINING, write_study

STORED = Path(__file__).with_name("stored") / "v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
MODEL = STORED / "checkpoint.safetensors"


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path)


@pytest.fixture
def restore(tmp_path, study):
    """Copy a stored folder, as if it had been made from the study where that lies now."""

    def copy(name):
        folder = shutil.copytree(STORED / name, tmp_path / name)
        for path in folder.glob("sub-*/eeg/*.json"):
            about = json.loads(path.read_text().replace("/data/study", str(study)))
            for source in about["Stamps"]:
                status = Path(source).stat()
                about["Stamps"][source] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            path.write_text(json.dumps(about))
        for path in [*folder.glob("*.tsv"), *folder.glob("settings.json")]:
            path.write_text(path.read_text().replace("/data/study", str(study)))
        return folder

    return copy


def test_estimators_and_embeddings():
    epochs, y = trials()
    classifier = mne_luna.read_estimator(STORED / "classifier.safetensors")
    assert classifier.classes_.tolist() == ["fast", "slow"]
    expected = [0.9753, 0.9716, 0.0233, 0.0265]
    assert classifier.predict_proba(epochs[:4])[:, 0] == pytest.approx(expected, abs=1e-3)
    emb = mne_luna.read_embeddings(STORED / "embeddings.npz")
    assert emb.channels.ch_names == NAMES and emb.metadata["y"].tolist() == y[:4].tolist()
    assert emb.times[-1, 1] == 0.9375  # that release dropped the rest
    features = mne_luna.LunaTransformer(STORED / "classifier.safetensors", pool=1).fit(epochs)
    features.conditions_ = replace(features.conditions_, trimmed=True)
    assert_same_rows(emb, features.transform(epochs[:4]))
    assert classifier.features == "luna" and classifier.weights_ == {"luna": 1}

    regressor = mne_luna.read_estimator(STORED / "regressor.safetensors")
    assert regressor.predict(epochs[:4]) == pytest.approx(EXPECTED["regressor"], abs=1e-3)
    transformer = mne_luna.read_estimator(STORED / "transformer.safetensors")
    assert_same_rows(transformer.transform(epochs[:1]), np.array([EXPECTED["transformer"]]))


def test_a_folder_of_embeddings_is_read_and_added_to(restore, study):
    folder = restore("embedded")
    stored = mne_luna.read_embeddings(folder)
    times = {path: path.stat().st_mtime_ns for path in folder.rglob("*.npz")}
    grown = mne_luna.read_embeddings(mne_luna.embed_files(study, folder, MODEL))
    assert grown.entities["subject"].tolist() == list("123456")
    assert all(path.stat().st_mtime_ns == time for path, time in times.items())
    fresh = mne_luna.embed_files(study, folder.with_name("fresh"), MODEL, subjects=[1, 2])
    assert_same_rows(stored, mne_luna.read_embeddings(fresh))


def test_a_fitted_model_and_its_folder_of_predictions(restore, study):
    folder, model = restore("predicted"), STORED / "finetuned/model.safetensors"
    (table,) = folder.rglob("*_events.tsv")
    time = table.stat().st_mtime_ns
    assert len(list(mne_luna.predict(model, study, folder).rglob("*_events.tsv"))) == 6
    assert table.stat().st_mtime_ns == time
    fresh = mne_luna.predict(model, study, folder.with_name("fresh"), subjects=1)
    old, new = (
        [float(row["probability_left"]) for row in read_rows(path)]
        for path in (table, next(fresh.rglob("*_events.tsv")))
    )
    assert new == pytest.approx(old, abs=1e-3)


def test_metrics():
    metrics = json.loads((STORED / "finetuned/metrics.json").read_text())
    assert "24 test windows" in repr(mne_luna.Evaluation(metrics, Path(), Path()))


@pytest.mark.filterwarnings("ignore:Training did not help")
def test_paused_pretraining_goes_on_as_that_release_would_have(restore, study):
    folder = restore("paused-pretraining")
    mne_luna.pretrain(study, folder, init=MODEL, resume=True, **PRETRAINING)
    (unbroken := folder.with_name("log.csv")).write_text(EXPECTED["pretraining_log"])
    resumed, expected = read_rows(folder / "log.csv"), read_rows(unbroken)
    assert resumed[:2] == read_rows(STORED / "paused-pretraining/log.csv")
    last = [float(rows[-1]["validation_loss"]) for rows in (resumed, expected)]
    assert len(resumed) == 5 and last[0] == pytest.approx(last[1], rel=1e-4)


def test_paused_fine_tuning_goes_on_in_its_own_folds(restore, study):
    folder, stored = restore("paused-finetuning"), STORED / "paused-finetuning"
    found = mne_luna.finetune(study, folder, model=MODEL, resume=True, **FINETUNING)
    assert found.metrics["n_test"]["windows"] == 24
    old, new = (
        [row | {"recording": ""} for row in read_rows(f / "split.tsv")] for f in (stored, folder)
    )
    assert new == old
    old, new = (read_rows(f / "fits/fold-2/log.csv") for f in (stored, folder))
    assert new[: len(old)] == old and len(new) == len(old) + 1


def test_a_paused_run_does_not_go_on_with_other_labels(restore, study):
    folder, path = restore("paused-finetuning"), next(study.rglob("*_events.tsv"))
    path.write_text(path.read_text().replace("left", "right", 1))
    os.utime(folder / "settings.json", ns=(0, path.stat().st_mtime_ns - 1))  # clocks tick coarsely
    with pytest.raises(ValueError, match="digest_of_data_and_split"):
        mne_luna.finetune(study, folder, model=MODEL, resume=True, **FINETUNING)


def test_a_paused_run_does_not_go_on_with_another_split(restore, study):
    path = restore("paused-pretraining") / "recordings.tsv"
    path.write_text(path.read_text().replace("training", "validation", 1))
    settings = json.loads((path.parent / "settings.json").read_text())
    (path.parent / "settings.json").write_text(
        json.dumps(settings | {"digest_of_data_and_split": ""})
    )
    with pytest.raises(ValueError, match="digest_of_data_and_split"):
        mne_luna.pretrain(study, path.parent, init=MODEL, resume=True, **PRETRAINING)


def test_trimmed_embeddings_are_not_mixed_with_whole_ones(restore, study):
    path = (folder := restore("embedded")) / "dataset_description.json"
    description = json.loads(path.read_text())
    description["mne_luna"] |= {"window": 2.0, "step": 2.0}
    path.write_text(json.dumps(description))
    with pytest.raises(ValueError, match="last_patch"):
        mne_luna.embed_files(study, folder, MODEL, window=2)


def test_a_montage_may_have_the_name_that_mne_gave_it_then():
    info = trials()[0].info
    old, new = (
        mne_luna.resolve_channels(info, montage=f"{x}_1020") for x in ("standard", "colin27")
    )
    assert (old.positions == new.positions).all()
