"""Every job takes the same inputs, and gives the same results for them."""

import json

import mne
import numpy as np
import pytest
from mne_bids import BIDSPath

import mne_luna

from ..bids import read_rows, recording, run, snapshot
from ..labelled import rhythmic_raw, score, tune, write_run, write_table

pytestmark = pytest.mark.usefixtures("blank_figures")

SUBJECTS = "123456"
KINDS = ["root", "two roots", "bids paths", "files", "folder", "raws"]


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """The same six recordings in each form, and a table with their labels."""
    top = tmp_path_factory.mktemp("forms")
    files, raws, rows = [], [], [["file", "subject", "group"]]
    for index, subject in enumerate(SUBJECTS):
        for root in ("root", f"half{index // 3}"):
            path = write_run(top / root, subject, [index % 2] * 6)
        files.append(top / "folder" / f"ward {index // 2}" / path.name.replace("sub-", "p"))
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        files[-1].write_bytes(path.read_bytes())
        raws.append(mne.io.read_raw(files[-1], verbose="error"))
        raws[-1].info["subject_info"] = {"his_id": subject}
        rows.append([path.name, subject, "ab"[index % 2]])
    plain = [rows[0]] + [[file.name, *row[1:]] for file, row in zip(files, rows[1:], strict=True)]
    in_bids, plain = write_table(top / "bids.tsv", rows), write_table(top / "plain.tsv", plain)
    return {
        "root": (top / "root", in_bids),
        "two roots": ([top / "half0", top / "half1"], in_bids),
        "bids paths": ([BIDSPath(subject=s, root=top / "root") for s in SUBJECTS], in_bids),
        "files": (files, plain),
        "folder": (top / "folder", plain),
        "raws": (raws, plain),
    }


@pytest.fixture(scope="module")
def expected(forms, tiny, tmp_path_factory):
    """What the jobs give for the BIDS root."""
    out, (root, labels) = tmp_path_factory.mktemp("expected"), forms["root"]
    options = {"cache_dir": out / "cache", "window": 2, "verbose": "warning"}
    run(root, out / "pretrained", **options)
    tune(root, out / "tuned", tiny, labels=labels, target="group", folds=3, **options)
    return out


@pytest.mark.parametrize("kind", KINDS)
def test_every_job_takes_every_input(forms, expected, kind, tiny, tmp_path):
    data, labels = forms[kind]
    before = snapshot(labels.parent)
    assert "6 recordings" in str(mne_luna.inspect_files(data))

    mne_luna.embed_files(data, tmp_path / "embedded", model=tiny, window=2)
    raws = forms["raws"][0]
    direct = np.concatenate([mne_luna.embed(raw, model=tiny, window=2).data for raw in raws])
    assert mne_luna.read_embeddings(tmp_path / "embedded").data == pytest.approx(direct, abs=1e-5)

    run(data, tmp_path / "pretrained", labels=labels)
    losses = [read_rows(out / "pretrained/log.csv")[-1] for out in (tmp_path, expected)]
    assert float(losses[0]["validation_loss"]) == pytest.approx(float(losses[1]["validation_loss"]))

    found = tune(data, tmp_path / "tuned", tiny, labels=labels, target="group", folds=3, window=2)
    wanted = json.loads((expected / "tuned/metrics.json").read_text())
    own, others = (m["windows"] | {"set-up": None} for m in (found.metrics, wanted))  # roots differ
    assert own == others and score(found) == 1

    tables = sorted(mne_luna.predict(found.model, data, tmp_path / "new").rglob("*_events.tsv"))
    said = [{row["trial_type"] for row in read_rows(table)} for table in tables]
    assert said == [{"a"}, {"b"}] * 3
    assert snapshot(labels.parent) == before


def test_a_bids_path_selects_by_the_entities_that_it_has(tmp_path):
    for subject in "12":
        for task in ("rest", "oddball"):
            write_run(tmp_path, subject, [0] * 6, entities=f"task-{task}")
    assert "2 recordings" in str(mne_luna.inspect_files(BIDSPath(task="rest", root=tmp_path)))
    both = [BIDSPath(subject="1", root=tmp_path), recording(tmp_path, "1"), tmp_path / "sub-2"]
    assert "4 recordings" in str(mne_luna.inspect_files(both))
    with pytest.raises(FileNotFoundError, match="fits the BIDSPath"):
        mne_luna.inspect_files(BIDSPath(subject="1", task="sleep", root=tmp_path))


def test_equal_names_in_different_folders_keep_their_own_results(forms, tiny, tmp_path):
    for ward, file in zip("ab", forms["files"][0], strict=False):
        (tmp_path / "data" / ward).mkdir(parents=True)
        (tmp_path / "data" / ward / "rest.edf").write_bytes(file.read_bytes())
    (tmp_path / "data/notes.txt").write_text("not a recording")
    out = mne_luna.embed_files(tmp_path / "data", tmp_path / "out", model=tiny)
    first, second = (mne_luna.read_embeddings(*out.glob(f"{ward}_rest*.npz")) for ward in "ab")
    assert not np.allclose(first.data, second.data)


def test_pretraining_says_when_it_cannot_validate_on_other_subjects(forms, tmp_path):
    with pytest.warns(RuntimeWarning, match="The subjects of 6 recordings are unknown"):
        run(forms["folder"][0], tmp_path / "out")
    assert {row["person"] for row in read_rows(tmp_path / "out/recordings.tsv")} == {"unknown"}


def test_no_recording_in_a_folder_is_passed_over_unsaid(forms, tmp_path):
    raw = forms["raws"][0][0]
    raw.export(tmp_path / "p1_ica.edf")
    for name in ("rest_raw.fif", "rest_raw-1.fif"):
        raw.save(tmp_path / name, verbose="error")
    raw.annotations.save(tmp_path / "rest-annot.fif")
    rhythmic_raw([0], 900).save(tmp_path / "long_raw.fif", split_size="2MB")
    assert (tmp_path / "long_raw-1.fif").exists()
    assert "4 recordings" in str(mne_luna.inspect_files(tmp_path))
    write_run(tmp_path, "1", [0] * 6)
    with pytest.warns(RuntimeWarning, match="read as a BIDS root, so 'long_raw-1.fif'.* left out"):
        mne_luna.inspect_files(tmp_path)


def test_a_file_gets_one_result_in_a_folder(forms, tiny, tmp_path):
    folder = forms["folder"][0]
    mne_luna.embed_files(folder, tmp_path, tiny)
    with pytest.raises(FileExistsError, match="has a result already"):
        mne_luna.embed_files(folder / "ward 0", tmp_path, tiny)


@pytest.mark.parametrize("name", ["report.html", "skipped.tsv"])
def test_files_of_other_programs_are_not_replaced(forms, tiny, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        mne_luna.embed_files(forms["folder"][0], tmp_path, tiny, overwrite=True)
    assert (tmp_path / name).read_text() == "mine"
