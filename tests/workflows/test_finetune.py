import copy
import json
import signal

import mne
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

import mne_luna

from ..bids import read_rows, recording, run, snapshot
from ..helpers import TEN_TWENTY
from ..labelled import (
    after_each_step,
    rhythmic_raw,
    score,
    tune,
    write_raw,
    write_run,
    write_table,
    write_trials,
)

pytestmark = pytest.mark.usefixtures("one_thread")

CUES = {"target": "trial_type", "tmax": 1}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def sets_by_subject(out):
    sets = {}
    for row in read_rows(out / "split.tsv"):
        sets.setdefault((row["fold"], row["person"]), set()).add(row["split"])
    return sets


def test_short_trials_on_62_channels(root, out, tiny):
    names = mne.channels.make_standard_montage("biosemi64").ch_names[:62]
    for subject in "12345":
        y = np.random.default_rng(int(subject)).permutation(np.arange(12) % 3)
        events = [(i, 1, ["sad", "glad", "calm"][code]) for i, code in enumerate(y)]
        write_run(root, subject, y, events, names=names)
    before = snapshot(root)
    found = tune(root, out, tiny, target="trial_type", frozen=False, max_passes=2)
    assert snapshot(root) == before
    assert found.metrics == json.loads((out / "metrics.json").read_text())
    assert score(found) > 0.9 and score(found, method="spectrum") > 0.9
    assert score(found, method="chance") == pytest.approx(1 / 3)
    assert sorted(s for sets in sets_by_subject(out).values() for s in sets) == [
        "test", "training", "training", "training", "validation",
    ]  # fmt: skip
    assert "spectrum" in repr(found) and "covariance" in found.report.read_text()

    rows = read_rows(out / "predictions.tsv")
    tables = mne_luna.predict(found.model, root, out / "new", subjects=rows[0]["participant_id"])
    again = read_rows(next(tables.rglob("*_events.tsv")))
    assert [row["trial_type"] for row in again] == [row["predicted"] for row in rows]
    for column in ("onset", "duration", "probability_sad"):
        expected = [float(row[column]) for row in rows]
        assert [float(row[column]) for row in again] == pytest.approx(expected, abs=0.01)


def test_a_label_for_each_subject_in_folds(root, out, tiny):
    rows = [["participant_id", "group", "pid"]]
    for subject in range(13):
        write_run(root, subject, [subject % 2] * 6)
        rows.append([f"sub-{subject}", ["control", "patient"][subject % 2], subject % 6])
    rows[-1][1] = "n/a"
    write_table(root / "participants.tsv", rows)
    with pytest.warns(RuntimeWarning, match="Skipped 1 of 13"):
        found = tune(root, out, tiny, target="group", window=2, folds=3, group_by="pid")
    assert found.metrics["classes"] == ["control", "patient"]
    assert found.metrics["n_test"] == {
        "windows": 36,
        "recordings": 12,
        "subjects": 6,
        "resampled": 6,
    }
    assert score(found, level="recordings") == 1
    sets = sets_by_subject(out)
    assert all(len(some) == 1 for some in sets.values())
    assert sorted(person for (_, person), some in sets.items() if some == {"test"}) == list(
        "012345"
    )
    history = mne_luna.load_model(found.model).history
    assert len(history[-1]["subjects"]["root"]) == 12


def test_where_only_identity_tells_the_label_the_score_is_chance(root, out, tiny):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(60) % 2)
    for subject in range(60):
        raw = rhythmic_raw([-1], 8, seed=subject)
        own = 5e-5 * np.sin(2 * np.pi * rng.uniform(3, 40, (4, 1)) * raw.times)
        write_raw(
            recording(root, subject),
            raw.apply_function(lambda x, own=own: x + own, channel_wise=False),
        )
    write_table(root / "participants.tsv", [["participant_id", "y"], *enumerate(labels)])
    found = tune(root, out, tiny, target="y", window=1, folds=3)
    for method in ("combined", "LUNA", "spectrum"):
        assert abs(score(found, method=method) - 0.5) < 0.15
    # The trap is real: with people on both sets, the same features seem to work.
    epochs = [
        mne.make_fixed_length_epochs(mne.io.read_raw(recording(root, s)), preload=True)
        for s in range(20)
    ]
    clf = mne_luna.LunaClassifier(tiny, frozen=True, pool="mean")
    clf.fit([e[:6] for e in epochs], labels[:20].repeat(6), np.arange(120) % 6)
    assert clf.score([e[6:] for e in epochs], labels[:20].repeat(2)) > 0.8


def test_artifact_spans_with_a_background(root, out, tiny):
    classes = [-1] * 4 + [0] * 4 + [-1] * 3 + [1] * 2 + [-1] * 5
    events = [(4, 4, "BAD_eye"), (11, 2, "BAD_muscle"), (16, 1, "BAD_unplugged")]
    for subject in "12345":
        write_run(root, subject, classes, events)
    options = {"classes": {"artifact": ["BAD_eye", "BAD_muscle"]}, "background": "clean"}
    found = tune(root, out, tiny, target="trial_type", window=1, **options)
    truth = {float(row["onset"]): row["true"] for row in read_rows(out / "predictions.tsv")}
    assert truth == {t: "clean" if c < 0 else "artifact" for t, c in enumerate(classes) if t != 16}
    assert score(found) > 0.9
    path = recording(root, "1")
    rows = read_rows(next(mne_luna.predict(found.model, path, out / "new").rglob("*_events.tsv")))
    assert [row["trial_type"] for row in rows] == [truth.get(t, "unscored") for t in range(18)]


def test_sleep_stages_on_two_channels(root, out, tiny):
    stages = ["W", "N1", "N3", "N4", "?", "W"]
    for subject in "123":
        events = [(30 * i, 30, stage) for i, stage in enumerate(stages)]
        write_run(
            root,
            subject,
            [0, 1, 2, 2, 3, 0],
            events,
            seconds=30,
            names=["Fpz-Cz", "Pz-Oz"],
            sfreq=100,
        )
    classes = {"wake": "w", "light": "N1", "deep": ["N3", "N4"]}
    found = tune(root, out, tiny, target="trial_type", classes=classes, window=30)
    rows = read_rows(out / "predictions.tsv")
    assert [(row["onset"], row["true"]) for row in rows] == [
        ("0.0", "wake"), ("30.0", "light"), ("60.0", "deep"), ("90.0", "deep"), ("150.0", "wake"),
    ]  # fmt: skip
    assert score(found) == 1
    marks = mne_luna.read_estimator(found.model).annotate(mne.io.read_raw(recording(root, "1")))
    assert list(marks.description[:3]) == ["wake", "light", "deep"] and marks.duration[0] == 30


def test_a_continuous_target(root, out, tiny):
    ages = np.linspace(20, 70, 15).round()
    for subject, age in enumerate(ages):
        raw = rhythmic_raw([-1], 8, seed=subject)
        rhythm = 5e-7 * (age - 15) * np.sin(2 * np.pi * 19.2 * raw.times)
        write_raw(recording(root, subject), raw.apply_function(lambda x, r=rhythm: x + r))
    write_table(root / "participants.tsv", [["participant_id", "Age"], *enumerate(ages)])
    found = tune(root, out, tiny, target="age", window=2, frozen=False, max_passes=1, folds=3)
    assert score(found, "r", level="recordings") > 0.8
    assert score(found, "mae") < 0.6 * score(found, "mae", "chance")
    assert isinstance(mne_luna.read_estimator(found.model), mne_luna.LunaRegressor)


def test_a_label_that_only_the_sampling_rate_tells_scores_at_chance(root, out, tiny, tmp_path):
    """EEG below 40 Hz, with a rhythm at 70 Hz that only the faster amplifier can record."""
    for subject in range(20):
        task, sfreq = [("a", 100), ("b", 400)][subject % 2]
        raw = rhythmic_raw([-1], 20, sfreq=400, seed=subject).filter(None, 30)
        raw.apply_function(lambda x, t=raw.times: x + 3e-5 * np.sin(2 * np.pi * 70 * t))
        write_raw(recording(root, subject, f"task-{task}"), raw.resample(sfreq))
    with (
        pytest.warns(RuntimeWarning, match=r"set-up alone \(sampling rate"),
        pytest.warns(RuntimeWarning, match="10 are brought to 0.1–47.5 Hz"),
    ):
        found = tune(root, out, tiny, target="task", window=1, folds=4, cache_dir=tmp_path / "c")
    assert abs(score(found) - 0.5) < 0.1
    assert mne_luna.read_estimator(found.model).conditions_.passband == (0.1, 47.5)
    assert len(list((tmp_path / "c").rglob("*.bin"))) == 20  # each was prepared once
    # The trap is real: each at its own passband, the windows are told apart.
    rows = [mne_luna.embed(mne.io.read_raw(p), tiny, window=1) for p in root.rglob("*.edf")]
    y = np.repeat([emb.provenance["sfreq"] for emb in rows], 20)
    assert cross_val_score(LinearDiscriminantAnalysis(), np.vstack(rows), y).mean() > 0.9


@pytest.mark.parametrize(("n_runs", "how"), [(1, "in time"), (4, "by run")])
def test_one_subject_alone(root, out, tiny, n_runs, how):
    for number in range(n_runs):
        write_trials(root, "1", n=30, entities=f"task-a_run-{number}")
    found = tune(root, out, tiny, target="trial_type", tmin=-1, tmax=2)  # neighbours overlap
    assert f"one subject, so they are split {how}," in repr(found)
    rows = read_rows(out / "split.tsv")
    assert {row["split"] for row in rows} == {"training", "validation", "test"}
    n_used = sum(int(row["windows"]) for row in rows)
    assert (n_used < 30 and len(rows) == 3) if n_runs == 1 else (n_used == 120 and len(rows) == 4)


def test_a_published_split_and_weights_that_saw_the_test_subject(root, out, tmp_path):
    write_trials(root)
    start = run(root, tmp_path / "pretrained", subjects=[1, 2, 4])
    table = tmp_path / "split.csv"
    table.write_text("Participant ID;Split\n001;Train\nsub-2;train\n\n3;val\n4;TEST\n", "utf-8-sig")
    with pytest.warns(RuntimeWarning, match="pretrained on the test subjects '4'"):
        found = tune(root, out, start, splits=table, **CUES)
    assert "pretrained on the test subjects" in found.report.read_text()
    expected = {"1": {"training"}, "2": {"training"}, "3": {"validation"}, "4": {"test"}}
    assert {person: sets for (_, person), sets in sets_by_subject(out).items()} == expected
    write_table(
        root / "participants.tsv", [["participant_id", "pid"], *zip("12345", "abcae", strict=True)]
    )
    with pytest.raises(ValueError, match="subject 'a' in both"):
        tune(root, tmp_path / "other", start, splits=out / "split.tsv", group_by="pid", **CUES)


def test_tables_as_spreadsheets_save_them_give_the_same_labels(root, tmp_path, tiny):
    write_trials(root, names=("1", "2", "None", "n/a"))
    clean = tune(root, tmp_path / "clean", tiny, **CUES)
    assert clean.metrics["classes"] == ["1", "2", "None"]
    for subject in "13":
        path = recording(root, subject, suffix="events.tsv")
        rows = [row.split("\t") for row in path.read_text().splitlines()[1:]]
        spelled = {"1": "1,0", "2": " 02", "None": "NONE.", "n/a": "#N/A"}
        lines = [f"{onset},0;;{spelled[value]}" for onset, _, value in rows[::-1]]
        path.write_text("\r\n".join(["Onset;Duration;Trial Type", ";;", *lines]), "utf-8-sig")
    assert tune(root, tmp_path / "untidy", tiny, **CUES).metrics == clean.metrics


def test_bad_marks_are_no_class_but_reject(root, out, tiny):
    write_trials(root, "123")
    for subject in "123":
        with recording(root, subject, suffix="events.tsv").open("a") as file:
            file.write("1.2\t0.1\tBAD_blink\n")
    found = tune(root, out, tiny, **CUES)
    assert (
        found.metrics["classes"] == ["left", "right"] and found.metrics["n_test"]["windows"] == 11
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "stage"}, "No table has a column 'stage'.*'trial_type'.*'sex'"),
        ({"target": "trial_type"}, "have no duration. Pass tmin= and tmax="),
        (CUES | {"classes": ["left", "up"]}, "'up'.*Its values are 'left', 'rare', 'right'"),
        (CUES | {"classes": ["left"]}, "gives 1 classes"),
        (CUES | {"classes": {"a": "left", "b": ["left", "right"]}}, "puts 'left' into 'a', 'b'"),
        (CUES | {"folds": 3}, "training set in fold . has no window of 'rare'"),
        (CUES | {"folds": 9}, "more than the 3 subjects"),
        (CUES | {"window": 2}, "one kind or the other"),
        ({"target": "sex", "tmax": 1}, "labels whole recordings"),
        ({"target": "sex"}, "spells a value of 'sex' as 'M', 'm'"),
        ({"target": "age", "kind": "regression"}, "looks numeric, but has '89\\+'"),
        ({"target": "duration"}, "target='events:duration' or target='participants:duration'"),
    ],
)
def test_mistakes(root, out, tiny, options, message):
    write_trials(root, "12", n=4)
    write_trials(root, "3", ("left", "right", "rare"), n=4)
    rows = [[1, "F", 20, 1], [2, "M", 31, 1], [3, "m", "89+", 2]]
    write_table(root / "participants.tsv", [["participant_id", "sex", "age", "duration"], *rows])
    with pytest.raises(ValueError, match=message):
        tune(root, out, tiny, **options)
    assert not (out / "model.safetensors").exists()


def test_an_interrupted_job_resumes_to_the_same_model(root, out, tmp_path, tiny):
    write_trials(root, names=("<script>", "$x_"), n=8)
    options = CUES | {
        "frozen": False,
        "max_passes": 3,
        "batch_size": 8,
        "folds": 2,
        "learning_rate": 1e-3,
    }
    whole = tune(root, tmp_path / "whole", tiny, **options)
    page = whole.report.read_text()
    assert "&lt;script&gt;" in page and "<td><script>" not in page and "<th><script>" not in page
    steps = []

    def interrupt(*_):
        steps.append(1)
        if len(steps) == 5:
            signal.raise_signal(signal.SIGINT)

    with after_each_step(interrupt), pytest.raises(KeyboardInterrupt):
        tune(root, out, tiny, **options)
    with pytest.raises(FileExistsError, match="resume=True"):
        tune(root, out, tiny, **options)
    with pytest.raises(ValueError, match="seed was 0 and is now 1"):
        tune(root, out, tiny, resume=True, seed=1, **options)
    resumed = tune(root, out, tiny, resume=True, **options)
    assert resumed.metrics == whole.metrics
    assert resumed.model.read_bytes() == whole.model.read_bytes()
    with pytest.raises(ValueError, match="its own starting model"):
        tune(root, out, resumed.model, overwrite=True, **options)


def test_baselines_line_up_the_electrodes_of_different_montages(root, out, tiny):
    for subject in range(6):
        names = np.roll(TEN_TWENTY[: 4 + subject % 2], subject).tolist()
        raw = rhythmic_raw([0, 1] * 8, names=names, seed=subject)
        noise = rhythmic_raw([-1] * 16, names=names, seed=subject + 9).get_data()
        only = np.array(names)[:, None] == "F3"
        raw.apply_function(lambda x, o=only, n=noise: np.where(o, x, n), channel_wise=False)
        write_raw(recording(root, subject), raw)
        events = [["onset", "value"], *((i, i % 2) for i in range(16))]
        write_table(recording(root, subject, suffix="events.tsv"), events)
    assert score(tune(root, out, tiny, target="value", tmax=1), method="spectrum") == 1


def test_knowing_nothing_gives_no_correlation_across_folds_and_the_encoder_runs_once(
    root, out, tiny
):
    ages = [18, 19, 20] * 3
    for subject in range(9):
        write_run(root, subject, [-1] * 4)
    write_table(root / "participants.tsv", [["participant_id", "age"], *enumerate(ages)])
    model, seen = copy.deepcopy(tiny), []
    model.norm.register_forward_hook(lambda module, x, latent: seen.append(len(latent)))
    found = tune(root, out, model, target="age", window=2, folds=9)
    assert found.metrics["classes"] is None and sum(seen) == 18 + 1  # one tells the features' size
    assert score(found, "r", "chance") == score(found, "r", "chance", "recordings") == 0


def test_other_events_are_no_background(root, out, tiny):
    for subject in "123":
        write_run(
            root, subject, [-1, 0, 1, 2, -1], [(1, 1, "eye"), (2, 1, "muscle"), (3, 1, "n/a")]
        )
    tune(root, out, tiny, target="trial_type", classes="eye", background="clean")
    truth = [(row["onset"], row["true"]) for row in read_rows(out / "predictions.tsv")]
    assert truth == [("0.0", "clean"), ("1.0", "eye"), ("4.0", "clean")]


def test_stage_markers_give_a_model_that_needs_no_events(root, out, tiny, tmp_path):
    for subject in "123":
        events = [(2 * i, "n/a", "WR"[i % 2]) for i in range(8)]  # two lie beyond the end
        write_run(root, subject, [0, 1] * 3, events, seconds=2)
    with pytest.warns(RuntimeWarning, match="events lie beyond the end"):
        found = tune(root, out, tiny, target="trial_type", tmax=2)
    assert "6 of 24 labelled windows were left out" in repr(found)
    night = write_raw(tmp_path / "night.edf", rhythmic_raw([1, 1, 0], 2))
    tables = mne_luna.predict(mne_luna.read_estimator(found.model), night, out / "new")
    assert [row["trial_type"] for row in read_rows(next(tables.glob("*_events.tsv")))] == list(
        "RRW"
    )


def test_chance_is_for_the_classes_that_are_tested(root, out, tiny, tmp_path):
    write_trials(root, "1", ("a", "b", "stray"))
    write_trials(root, "2", ("a", "b"))
    rows = [["participant_id", "split"], [1, "train"], [2, "test"], ["sub-O3", "test"]]
    table = write_table(tmp_path / "split.tsv", rows)
    found = tune(root, out, tiny, splits=table, frozen=False, **CUES)
    assert score(found, method="chance") == 0.5
    assert all(
        text in repr(found) for text in ("no window of 'stray'", "'sub-O3'", "not fine-tuned")
    )


def test_missing_electrodes_are_named_in_the_sidecar(root, out, tiny, tmp_path):
    model = tune(write_trials(root, "123"), out, tiny, **CUES).model
    write_trials(fewer := tmp_path / "fewer", "4", names=("left", "right"))
    raw = mne.io.read_raw(path := recording(fewer, "4"), preload=True)
    write_raw(path, raw.drop_channels("F7").apply_function(lambda x: 1e-6 * x))
    with pytest.warns(RuntimeWarning, match="lack 1 of the 4 training electrodes: 'F7'"):
        folder = mne_luna.predict(model, fewer, tmp_path / "new")
    about = json.loads(next(folder.rglob("*_events.json")).read_text())
    assert about["MissingElectrodes"] == ["F7"]
    assert "skipped.tsv" in (folder / ".bidsignore").read_text().split()
