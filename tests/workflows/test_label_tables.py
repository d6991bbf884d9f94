"""Fine-tuning from a plain folder and a spreadsheet."""

import csv
import datetime as dt
from functools import partial
from pathlib import Path

import edfio
import mne
import pytest
from hypothesis import example, given, strategies as st

import mne_luna
from mne_luna.io.tables import read_table

from ..bids import read_rows, run
from ..labelled import rhythmic_raw, score, tune, write_raw, write_table

pytestmark = pytest.mark.usefixtures("blank_figures", "one_thread")

HEADER = ["file", "subject", "diagnosis"]
STAGES = ["wake", "sleep", "sleep", "wake"]


@pytest.fixture
def rows(tmp_path):
    """Two recordings of each of six subjects in edfs/, and their rows."""
    rows = [[f"r{n}.edf", f"p{n // 2}", ["well", "ill"][n // 2 % 2]] for n in range(12)]
    for n, (name, *_) in enumerate(rows):
        write_raw(tmp_path / "edfs" / name, rhythmic_raw([n // 2 % 2], 6, seed=n))
    return rows


@pytest.fixture
def fit(tmp_path, tiny):
    def fit(header, rows, target="diagnosis", **options):
        options |= {"labels": write_table(tmp_path / "labels.tsv", [header, *rows]), "window": 2}
        return tune(tmp_path / "edfs", tmp_path / "out", tiny, target=target, **options)

    return fit


def files_in(out, part):
    return {Path(r["recording"]).name for r in read_rows(out / "split.tsv") if r["split"] == part}


def test_a_subject_is_in_one_set_of_each_fold(rows, fit, tmp_path):
    found = fit(HEADER, rows[::-1], folds=3)
    assert score(found, level="recordings") == 1
    assert found.metrics["n_test"] == {
        "windows": 36,
        "recordings": 12,
        "subjects": 6,
        "resampled": 6,
    }
    split = read_rows(tmp_path / "out/split.tsv")
    assert len({(row["fold"], row["person"], row["split"]) for row in split}) == 3 * 6


def test_files_are_never_taken_for_different_subjects(rows, fit, tmp_path):
    nameless = [row[::2] for row in rows]
    with pytest.raises(ValueError, match="subject of .* is unknown.*'file' and 'subject'"):
        fit(HEADER[::2], nameless)
    with pytest.raises(ValueError, match="must give r3.edf one value of 'subject'"):
        fit(HEADER, [*rows[:3], ["r3.edf", "", "ill"], *rows[4:]])
    assert not (tmp_path / "out").exists()
    assert fit(HEADER[::2], nameless, group_by="file", folds=2).metrics["n_test"]["resampled"] == 12


def test_rows_without_a_file_and_files_without_a_row_are_reported(rows, fit, tmp_path):
    with pytest.warns(RuntimeWarning, match="Skipped 2"):
        found = fit(HEADER, [*rows[1:], ["lost.edf", "p9", "ill"]], folds=3)
    said = (tmp_path / "out/skipped.tsv").read_text()
    assert "r0.edf\tIt has no row" in said and "lost.edf\tlabels.tsv has this row, but no" in said
    assert "lost.edf" in found.report.read_text()
    with pytest.raises(ValueError, match=r"'other.edf'. are not among the recordings"):
        fit(HEADER, [["other.edf", "p1", "ill"]], overwrite=True)


def test_a_file_may_be_named_by_any_end_of_its_path(rows, fit, tmp_path):
    names = ["R0.EDF", "r1", "edfs\\r2.edf", "./edfs/r3.edf", str(tmp_path / "edfs/r4.edf")]
    for row, name in zip(rows, names, strict=False):
        row[0] = name
    assert fit(HEADER, rows, folds=2).metrics["n_test"]["recordings"] == 12


def test_a_name_or_a_label_that_is_ambiguous_is_refused(rows, fit, tmp_path):
    with pytest.raises(ValueError, match="rows for 'r0' that differ"):
        fit(HEADER, [*rows, ["r0", "p0", "ill"]])
    for ward in "ab":
        write_raw(tmp_path / "edfs" / ward / "x.edf", rhythmic_raw([0], 6))
    with pytest.raises(ValueError, match="'x.edf' .* may be any of .* Write more of its path"):
        fit(HEADER, [*rows, ["x.edf", "p7", "ill"]])


def test_the_table_may_give_the_split(rows, fit, tmp_path):
    parts = ["Train"] * 4 + ["val"] * 4 + ["test"] * 4
    rows = [[*row, part] for row, part in zip(rows, parts, strict=True)]
    fit([*HEADER, "split"], rows)
    assert files_in(tmp_path / "out", "test") == {f"r{n}.edf" for n in range(8, 12)}
    assert files_in(tmp_path / "out", "validation") == {f"r{n}.edf" for n in range(4, 8)}

    found = fit([*HEADER, "split"], rows, folds=3, overwrite=True)
    assert "'split' of labels.tsv is not used" in str(found)
    rows[0][-1] = "test"
    with pytest.raises(ValueError, match="p0"):
        fit([*HEADER, "split"], rows, overwrite=True)


def write_hypnogram(path, first_onset, late):
    marks = [edfio.EdfAnnotation(first_onset - late + 4 * i, 4, s) for i, s in enumerate(STAGES)]
    edfio.Edf([], annotations=marks, starttime=dt.time(22, 0, late)).write(path)


@pytest.mark.parametrize("kind", ["edf", "late edf", "tsv", "own"])
def test_labels_from_annotations(fit, tmp_path, kind):
    rows = []
    for n in range(5):
        raw = rhythmic_raw([-1, *(stage == "sleep" for stage in STAGES)], 4, seed=n)
        events = [(4 + 4 * i, 4, stage) for i, stage in enumerate(STAGES)]
        marks = [edfio.EdfAnnotation(*event) for event in events] if kind == "own" else None
        edf = edfio.read_edf(
            write_raw(tmp_path / "edfs" / f"psg{n}.edf", raw), lazy_load_data=False
        )
        edfio.Edf(edf.signals, annotations=marks, starttime=dt.time(22)).write(
            tmp_path / "edfs" / f"psg{n}.edf"
        )
        name = "" if kind == "own" else f"stages{n}.{kind[-3:]}"
        if kind == "tsv":
            write_table(tmp_path / "edfs" / name, [["Onset", "Duration", "Description"], *events])
        elif name:
            write_hypnogram(tmp_path / "edfs" / name, 4, late=3 * (kind == "late edf"))
        rows.append([f"psg{n}.edf", n, name])
    found = fit(["file", "subject", "annotations"], rows, target="annotations", folds=5)
    assert found.metrics["classes"] == ["sleep", "wake"] and score(found) == 1
    first = read_rows(tmp_path / "out/predictions.tsv")[:8]
    assert [float(row["onset"]) for row in first] == list(range(4, 20, 2))
    assert [row["true"] for row in first[::2]] == STAGES


def test_a_changed_file_of_annotations_is_read_again(rows, fit, tmp_path):
    for start in (0, 2):
        events = [["onset", "duration", "value"], [start, 2, "a"], [start + 2, 2, "b"]]
        write_table(tmp_path / "events.tsv", events)
        table = [[*row, "events.tsv"] for row in rows]
        fit([*HEADER, "annotations"], table, target="value", overwrite=True)
        onsets = {float(row["onset"]) for row in read_rows(tmp_path / "out/predictions.tsv")}
        assert onsets == {start, start + 2}


def test_bad_spans_go_with_the_file_that_names_them(rows, fit, tmp_path):
    write_table(tmp_path / "bad.tsv", [["onset", "duration", "description"], [0, 3, "BAD_blink"]])
    for cell, n_windows in (("bad.tsv", 12), ("", 36)):
        found = fit([*HEADER, "annotations"], [[*r, cell] for r in rows], folds=2, overwrite=True)
        assert found.metrics["n_test"]["windows"] == n_windows


@pytest.mark.parametrize("name", ["a-annot.fif", "a.csv", "a.txt"])
@pytest.mark.parametrize("date", [None, dt.datetime(2020, 1, 1, 22, 0, 0, 5, dt.UTC)])
@pytest.mark.parametrize("cropped", [0, 2])
def test_annotations_that_mne_saved_are_aligned_or_refused(tmp_path, tiny, name, date, cropped):
    raw = rhythmic_raw([-1, 0, 1] * 4, 4).set_meas_date(date)
    raw.set_annotations(mne.Annotations([4, 8, 16, 20, 28, 32, 40, 44], 4, [*"ab"] * 4))
    raw.crop(cropped).annotations.save(tmp_path / name)
    labels = write_table(tmp_path / "labels.tsv", [["file", "annotations"], ["Raw 0", name]])
    job = partial(tune, raw.set_annotations(None), tmp_path / "out", tiny, labels=labels, folds=2)
    if cropped and not date:
        with pytest.raises(ValueError, match="cannot be aligned"):
            job(target="annotations")
    else:
        job(target="annotations")
        first = read_rows(tmp_path / "out/predictions.tsv")[0]
        assert (float(first["onset"]), first["true"]) == (4 - cropped, "a")


def test_a_hypnogram_of_another_night_is_refused(rows, fit, tmp_path):
    write_hypnogram(tmp_path / "night.edf", 0, late=0)
    for name, *_ in rows:
        edf = edfio.read_edf(tmp_path / "edfs" / name, lazy_load_data=False)
        edfio.Edf(edf.signals, starttime=dt.time(9)).write(tmp_path / "edfs" / name)
    with pytest.raises(ValueError, match="cannot be aligned with night.edf"):
        fit([*HEADER, "annotations"], [[*row, "night.edf"] for row in rows], target="annotations")


def test_what_is_known_of_subjects_is_not_overruled(rows, fit):
    with pytest.raises(ValueError, match="r0.edf and r1.edf are both of subject 'p0'"):
        fit(HEADER, rows, group_by="file")
    with pytest.raises(ValueError, match="both of subject 'p0', but 'subject'"):
        fit(["file", "participant_id", "diagnosis", "subject"], [[*r, r[0]] for r in rows])
    with pytest.raises(ValueError, match="several columns 'diagnosis'"):
        fit([*HEADER, "Diagnosis"], [[*row, "ill"] for row in rows])
    rows[0][1], rows[2][1] = "P-00", "p 1"
    assert fit(HEADER, rows, folds=2).metrics["n_test"]["resampled"] == 6


def test_pretraining_leaves_out_the_test_set_and_records_whom_it_saw(rows, tmp_path):
    rows = [[*row, ["train", "test"][n >= 8]] for n, row in enumerate(rows)]
    labels = write_table(tmp_path / "labels.tsv", [[*HEADER, "split"], *rows])
    with pytest.warns(RuntimeWarning, match="Skipped 4 of 12.*keeps it for testing"):
        model = run([*tmp_path.glob("edfs/*")], tmp_path / "out", labels=labels)
    assert mne_luna.load_model(model).history[-1]["subjects"] == {"edfs": ["p0", "p1", "p2", "p3"]}


def test_the_default_folder_is_not_overwritten(rows, tmp_path, tiny, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "labels.tsv", [HEADER, *rows])
    options = {"labels": "labels.tsv", "target": "diagnosis", "model": tiny, "frozen": True}
    assert mne_luna.finetune("edfs", **options).model.parent.name == "finetuned"
    with pytest.raises(FileExistsError, match="overwrite"):
        mne_luna.finetune("edfs", **options)


@given(
    cells=st.lists(st.text("abcz019_éüßñÅø€–’", min_size=1, max_size=12), min_size=1, max_size=5),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    separator=st.sampled_from(",;\t"),
)
@example(cells=["Å"], encoding="utf-8", separator=",")  # whose bytes look like "Ã…"
def test_text_survives_each_way_of_saving(tmp_path, cells, encoding, separator):
    cells = [f"x{cell}x" for cell in cells]
    with (tmp_path / "t.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["File", "n"], *([c, 1] for c in cells)])
    assert [row["file"] for row in read_table(tmp_path / "t.csv", ["file"])] == cells
