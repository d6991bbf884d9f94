import copy
import json
import shutil
import subprocess
import sys

import mne
import numpy as np
import pytest
import torch

import mne_luna
from mne_luna import embed_files, read_embeddings

from ..bids import read_rows, recording, snapshot, write_edf, write_root
from ..helpers import TEN_TWENTY, assert_same_rows, epochs_of, simulate
from ..labelled import rhythmic_raw, trials, write_table


@pytest.fixture
def root(tmp_path):
    return write_root(tmp_path / "root")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def results(out):
    return {path.name: path.stat().st_mtime_ns for path in out.rglob("*.npz")}


def test_a_root_gives_a_derivative(root, out, tiny):
    other = write_edf(root / "sub-04/ses-b/eeg/sub-04_ses-b_task-go_run-2_eeg.edf", TEN_TWENTY, 11)
    recording(root, "03").write_bytes(b"damaged")
    before = snapshot(root)
    with pytest.warns(RuntimeWarning, match="Skipped 1 of 4"):
        embed_files(root, out, tiny, pool=2)
    assert snapshot(root) == before
    assert [row["recording"] for row in read_rows(out / "skipped.tsv")] == [
        str(recording(root, "03"))
    ]
    description = json.loads((out / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative" and description["mne_luna"]["pool"] == 2

    path = out / "sub-04/ses-b/eeg/sub-04_ses-b_task-go_run-2_desc-luna_embeddings.npz"
    expected = mne_luna.embed(mne.io.read_raw(other), tiny, pool=2)
    with np.load(path) as plain:
        assert_same_rows(plain["data"], expected)
    sidecar = json.loads(path.with_suffix(".json").read_text())
    assert sidecar["Provenance"]["sha256"] == description["mne_luna"]["model_sha256"]
    assert (
        sidecar["Channels"]["ch_names"] == TEN_TWENTY and sidecar["Provenance"]["highpass"] == 0.1
    )

    everything = read_embeddings(out)
    everything.save(out / "all.npz")
    for emb in (everything, read_embeddings(out / "all.npz")):
        frame = emb.to_data_frame()[["subject", "session", "task", "run", "onset"]]
        assert len(frame) == 10 and frame.iloc[-1].tolist() == ["04", "b", "go", "2", 5.0]
        assert_same_rows(emb[emb.entities["subject"] == "04"], expected)


def test_a_second_run_does_only_what_is_new_or_changed(root, out, tiny):
    first = results(embed_files(root, out, tiny))
    assert results(embed_files(root, out, tiny, window=5, step=5.0)) == first
    write_edf(recording(root, "01"), seed=9)
    write_table(
        recording(root, "02", suffix="events.tsv"), [["onset", "duration", "value"], [1, 1, "BAD"]]
    )
    write_root(root, ["04"])
    second = results(embed_files(root, out, tiny))
    assert [name[4:6] for name in sorted(second) if second[name] != first.get(name)] == [
        "01",
        "02",
        "04",
    ]
    assert len(read_embeddings(out)) == 15

    recording(root, "04").write_bytes(b"damaged")
    next(out.rglob("sub-01*.json")).unlink()  # as after a kill between the two files
    with pytest.warns(RuntimeWarning, match="Skipped 1"):
        embed_files(root, out, tiny)
    assert set(read_embeddings(out).entities["subject"]) == {"01", "02", "03"}
    assert len(list(out.rglob("*_embeddings.json"))) == 3


def test_content_that_git_annex_dropped_keeps_its_result(root, out, tiny, tmp_path):
    path = recording(root, "01")
    path.symlink_to(path.rename(tmp_path / "content.edf"))
    first = results(embed_files(root, out, tiny))
    (tmp_path / "content.edf").unlink()
    assert results(embed_files(root, out, tiny)) == first


def test_one_folder_never_mixes_models_settings_or_sources(root, out, tiny, tmp_path):
    first = results(embed_files(root, out, tiny))
    nested = results(embed_files(root, out / "nested", tiny, subjects=1, pool=3))
    for options, message in [
        ({"model": "mini"}, "another network"),
        ({"window": 2}, "window was 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            embed_files(root, out, **{"model": tiny} | options)
    with pytest.raises(FileExistsError, match="was made from"):
        embed_files(shutil.copytree(root, tmp_path / "copy"), out, tiny)
    assert len(results(out / "sub-02")) == 1 and results(out / "sub-02").items() <= first.items()
    embed_files(root, out, tiny, subjects=2, window=2, overwrite=True)
    assert read_embeddings(out).shape == (10, 64) and results(out / "nested") == nested
    shutil.copy(next((out / "nested").rglob("*.npz")), out)
    with pytest.raises(ValueError, match="differ in 'pool', 'duration'"):
        read_embeddings(out)


def test_foreign_folders_and_source_data_are_not_written_to(root, tmp_path, tiny):
    with pytest.raises(ValueError, match="inside the dataset"):
        embed_files(recording(root, "01"), root / "sub-01", tiny)
    (tmp_path / "dataset_description.json").write_text('{"Name": "mine"}')
    with pytest.raises(FileExistsError, match="from another kind of job"):
        embed_files(root, tmp_path, tiny)
    assert results(embed_files(root, root / "derivatives/luna", tiny))


def test_a_first_attempt_that_gave_nothing_can_be_mended(tmp_path, out, tiny):
    path = write_edf(tmp_path / "cap.edf", [f"E{i}" for i in range(1, 33)])
    with pytest.raises(ValueError, match="cap.edf: The names.*montage="):
        embed_files(path, out, tiny)
    assert len(read_embeddings(embed_files(path, out, tiny, montage="GSN-HydroCel-32"))) == 4


def test_epochs_around_events(root, out, tiny):
    events = [
        ["onset", "duration", "trial_type"],
        [12.5, 2, "go"],
        [3, 1, "Stop"],
        [6, 1, "other"],
        [19.9, 0, "go"],
    ]
    write_table(recording(root, "01", suffix="events.tsv"), events)
    options = {"events": ["go", "stop"], "tmin": -0.25, "tmax": 1.0, "pool": 2}
    emb = read_embeddings(embed_files(recording(root, "01"), out, tiny, **options))
    assert emb.onsets.tolist() == [3, 12.5] and emb.conditions.tolist() == ["stop", "go"]
    assert emb.times[0, 0] == -0.25 and emb.annotations.tolist() == ["Stop", "go"]
    sliding = mne_luna.embed(
        mne.io.read_raw(recording(root, "01")), tiny, window=1.25, step=0.25, pool=2
    )
    assert_same_rows(emb, sliding[np.isin(sliding.onsets, [2.75, 12.25])])


def test_any_file_that_mne_reads(tmp_path, tiny):
    raw = simulate(first_samp=500)
    stim = np.zeros((1, raw.n_times))
    stim[0, [1000, 3000]] = 7
    raw.add_channels(
        [mne.io.RawArray(stim, mne.create_info(["STI"], 250, "stim"), first_samp=500)], True
    )
    raw.save(tmp_path / "a_raw.fif.gz")
    emb = read_embeddings(
        embed_files(tmp_path / "a_raw.fif.gz", tmp_path / "a", tiny, events=7, tmax=1)
    )
    assert emb.onsets.tolist() == [4, 12] and emb.events[:, 0].tolist() == [1500, 3500]

    epochs = epochs_of(simulate())
    epochs.save(tmp_path / "b-epo.fif")
    evokeds = epochs.average(by_event_type=True)
    mne.write_evokeds(tmp_path / "c-ave.fif", evokeds)
    emb = read_embeddings(
        embed_files([tmp_path / "b-epo.fif", tmp_path / "c-ave.fif"], tmp_path / "b", tiny)
    )
    assert_same_rows(emb, np.vstack([mne_luna.embed(one, tiny) for one in (epochs, *evokeds)]))
    assert emb.conditions[-3:].tolist() == ["even", "odd", "even"]


def test_the_report_keeps_users_text_as_text(tmp_path, out, tiny):
    raw = simulate(["C3", "C4", "Cz", "<script>"])
    raw.set_channel_types({"<script>": "misc"}, on_unit_change="ignore")
    raw.set_annotations(mne.Annotations([0, 10], [10, 10], ["$x_", "$y_^$ <b>"]))
    raw.save(tmp_path / "<img src=x>_raw.fif")
    page = (
        embed_files(tmp_path / "<img src=x>_raw.fif", out, tiny, report=True) / "report.html"
    ).read_text()
    assert "<td>&lt;script&gt;</td>" in page and "<img src=x>" not in page
    assert all(
        title in page for title in ("Map by annotation", "Along time", ": queries", ": channels")
    )


def test_predicting_on_a_file(tmp_path, out, tiny):
    epochs, y = trials()
    mne_luna.LunaClassifier(tiny, frozen=True).fit(epochs, np.array(["=a", "-1"])[y]).save(
        tmp_path / "m"
    )
    rhythmic_raw([1, 0, 1], first_samp=999, sfreq=300).crop(0, 2.5).save(tmp_path / "new_raw.fif")
    mne_luna.predict(tmp_path / "m", tmp_path / "new_raw.fif", out)
    rows = read_rows(out / "new_raw_desc-luna_events.tsv")
    assert [(r["onset"], r["trial_type"]) for r in rows] == [
        ("0.0", "-1"),
        ("1.0", "'=a"),
        ("2.0", "unscored"),
    ]
    assert float(rows[0]["probability_-1"]) > 0.5 and rows[2]["probability_-1"] == "n/a"
    with pytest.raises(FileExistsError, match="another kind of job"):
        embed_files(tmp_path / "new_raw.fif", out, tiny)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": "go"}, "together with tmax="),
        ({"tmin": 1, "tmax": 0.5, "events": "go"}, "tmax must be later"),
        ({"events": "go", "tmax": 1}, "no event named 'go'"),
        ({"pool": 99}, "more segments than"),
        ({"step": -1}, "step must be"),
    ],
)
def test_mistakes(root, out, tiny, options, message):
    with pytest.raises(ValueError, match=message):
        embed_files(root, out, tiny, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "max"}, "^pool must be"),
        ({"pool": 99}, "nothing was replaced.*more segments"),
        ({"precision": "int8"}, "^The engine.*another size"),
    ],
)
def test_a_slip_that_shows_only_in_computing_costs_no_results(
    tmp_path, out, tiny, monkeypatch, options, message
):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx2": True})
    simulate(["C3", "C4"]).save(path := tmp_path / "a_raw.fif")
    first = read_embeddings(embed_files(path, out, tiny))
    with pytest.raises(ValueError, match=message):
        embed_files(path, out, tiny, overwrite=True, **options)
    assert (read_embeddings(out).data == first.data).all()


def test_a_slip_costs_no_results_and_a_damaged_one_is_made_again(root, out, tiny):
    first = results(embed_files(root, out, tiny))
    with pytest.raises(ValueError, match="nothing was replaced.*'Czz'"):
        embed_files(root, out, tiny, picks="Czz", overwrite=True)
    assert results(out) == first
    next(out.rglob("*.npz")).write_bytes(b"cut short")
    assert len(read_embeddings(embed_files(root, out, tiny))) == 12


def test_faults_in_events_are_told_but_cost_no_recording(root, out, tiny):
    path = recording(root, "01")
    table = write_table(recording(root, "01", suffix="events.tsv"), [["onset", "value"], [2, "go"]])
    with pytest.warns(RuntimeWarning, match="usable event named 'stpo'"):
        embed_files(path, out, tiny, events=["go", "stpo"], tmax=1)
    write_table(table, [["onset", "value"], ["soon", "go"]])
    with pytest.warns(RuntimeWarning, match="no annotations"):
        assert len(read_embeddings(embed_files(path, out, tiny, overwrite=True))) == 4


def test_the_machines_fault_is_not_taken_for_the_recordings(root, out, tiny):
    model = copy.deepcopy(tiny)
    model.norm.register_forward_pre_hook(lambda _, x: torch.zeros(1))  # torch then raises
    with pytest.raises(RuntimeError, match="normalized_shape"):
        embed_files(root, out, model)


def test_runs_that_find_everything_up_to_date_need_no_torch(root, out, tiny, tmp_path):
    epochs, y = trials(names=TEN_TWENTY[:4])
    clf = mne_luna.LunaClassifier(
        tiny, features="luna", frozen=True, around_events=False, passband=(None, 40)
    )
    clf.fit(epochs, y).save(path := tmp_path / "model.safetensors")
    embed_files(root, out, path)
    mne_luna.predict(path, root, tmp_path / "scores")
    script = (
        "import sys, mne_luna; root, out, model, scores = sys.argv[1:];"
        "mne_luna.embed_files(root, out, model); mne_luna.predict(model, root, scores);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, root, out, path, tmp_path / "scores"], check=True)

    with pytest.raises(ValueError, match="step was None and is now 2"):
        mne_luna.predict(path, root, tmp_path / "scores", step=2)
    clf.fit(epochs, 1 - y).save(path, overwrite=True)
    for job in (
        lambda: embed_files(root, out, path),
        lambda: mne_luna.predict(path, root, tmp_path / "scores"),
    ):
        with pytest.raises(ValueError, match="another network"):
            job()
