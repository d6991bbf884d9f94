"""Files as amplifiers and converters really write them."""

import json
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import mne
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import mne_luna
from mne_luna.io.triggers import find_triggers

from .. import edf
from ..bids import read_rows, recording, write_root
from ..edf import NAMES, SFREQ, microvolts
from ..helpers import assert_same_rows, relative_error
from ..labelled import tune, write_table

DATA = microvolts()


@pytest.fixture
def embedded(tmp_path_factory, tiny):
    def embedded(path, **options):
        out = mne_luna.embed_files(path, tmp_path_factory.mktemp("out"), tiny, **options)
        return mne_luna.read_embeddings(out)

    return embedded


def as_raw(data=DATA, **lines):
    info = mne.create_info([*NAMES, *lines], SFREQ, ["eeg"] * 8 + ["stim"] * len(lines))
    return mne.io.RawArray(np.vstack([data * 1e-6, *lines.values()]), info)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.EDF", {}),
        ("a.rec", {}),
        ("a.bdf", {}),
        ("a.edf", {"bits": 24}),
        ("a.bdf", {"bits": 24, "version": b"0       "}),
        ("a.edf", {"notes": [(1, 9, "geöffnet")], "encoding": "latin-1"}),
    ],
)
def test_the_content_decides_how_a_file_is_read(tmp_path, embedded, tiny, name, how):
    found = embedded(edf.write(tmp_path / name, DATA, **how).parent)
    assert_same_rows(found, mne_luna.embed(as_raw(), tiny))
    assert found.annotations[0] == ("geöffnet" if "notes" in how else "")


@pytest.mark.parametrize("given", ["a.vhdr", "a.VHDR", "a.eeg"])
def test_brainvision_by_any_of_its_files(tmp_path, embedded, tiny, given):
    (tmp_path / "a.eeg").write_bytes(DATA.T.astype("<f4").tobytes())
    header = tmp_path / ("a.VHDR" if given == "a.VHDR" else "a.vhdr")
    lines = ["Brain Vision Data Exchange Header File Version 1.0", "[Common Infos]"]
    lines += ["DataFile=a.eeg", "MarkerFile=a.vmrk", "DataFormat=BINARY", "NumberOfChannels=8"]
    lines += ["DataOrientation=MULTIPLEXED", f"SamplingInterval={1e6 / SFREQ}", "[Binary Infos]"]
    lines += ["BinaryFormat=IEEE_FLOAT_32", "[Channel Infos]"]
    header.write_text("\n".join(lines + [f"Ch{i}={n},,1,uV" for i, n in enumerate(NAMES, 1)]))
    marks = "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
    (tmp_path / "a.vmrk").write_text(marks)
    assert_same_rows(embedded(tmp_path / given), mne_luna.embed(as_raw(), tiny))
    header.write_text(header.read_text().replace("a.eeg", "old.eeg"))
    with pytest.raises(ValueError, match=r"old\.eeg"):
        embedded(header)


@pytest.mark.parametrize("kind", ["<i2", "<i4"])
def test_neuroscan_without_a_length_in_its_header(tmp_path, embedded, tiny, kind):
    header, samples = bytearray(900 + 75 * 8), DATA.T.astype(kind).tobytes()
    header[225:243] = b"03/02/21\0\0" + b"22:00:00"
    struct.pack_into("<H4xH", header, 370, 8, SFREQ)
    struct.pack_into("<ifi", header, 886, len(header) + len(samples), 0, 1)
    for i, name in enumerate(NAMES):
        struct.pack_into("<10s9xff32xf8xf", header, 900 + 75 * i, name.encode(), i, i * i, 204.8, 1)
    (tmp_path / "a.cnt").write_bytes(header + samples + struct.pack("<Bii", 2, 0, 0))
    found = embedded(tmp_path / "a.cnt", montage="colin27_1005")
    assert_same_rows(found, mne_luna.embed(as_raw(), tiny))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.edf", b"/annex/objects/SHA256E-s9--0.edf\n", "datalad get"),
        ("a.txt", b"0, 1.5, 2.5\n", "not a format of EEG"),
        ("a.eeg", bytes(range(256)), ".vhdr is missing"),
        ("a.cnt", b"RIFF" + bytes(2000), "read_raw_ant failed"),
        ("a.edf", bytes(range(256)) * 9, "perhaps damaged"),
    ],
)
def test_a_file_that_is_no_recording_costs_only_itself(tmp_path, tiny, name, content, cause):
    (tmp_path / name).write_bytes(content)
    files = [tmp_path / name, edf.write(tmp_path / "b.edf", DATA)]
    with pytest.warns(RuntimeWarning, match="Skipped 1 of 2"):
        out = mne_luna.embed_files(files, tmp_path / "out", tiny)
    (row,) = read_rows(out / "skipped.tsv")
    assert cause in row["reason"] and ("damaged" in row["reason"]) == ("damaged" in cause)


@pytest.mark.parametrize("error", [RuntimeError("CUDA error"), KeyError("bug"), TypeError("bug")])
def test_a_failure_of_the_model_is_not_blamed_on_the_file(tmp_path, error):
    def fail(*arguments):
        raise error

    model = mne_luna.Luna(mne_luna.LunaConfig(16, 2, 1)).eval()
    model.norm.register_forward_hook(fail)
    with torch.no_grad(), pytest.raises(type(error)):
        mne_luna.embed_files(edf.write(tmp_path / "a.edf", DATA), tmp_path / "out", model)


def test_jobs_in_threads_leave_warnings_and_logging_alone(tmp_path, tiny):
    root = write_root(tmp_path / "root", range(12), seconds=6)
    before = list(warnings.filters), warnings.showwarning, mne.utils.logger.level
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda i: mne_luna.embed_files(root, tmp_path / str(i), tiny), range(6)))
    assert (warnings.filters, warnings.showwarning, mne.utils.logger.level) == before


@pytest.fixture
def paused(tmp_path):
    """12 s, a pause of 100 s, and 8 s more."""
    notes = [(3, 0, "cue"), (115, 0, "cue"), (118, 1, "BAD_move")]
    return edf.write(tmp_path / "a.edf", DATA, starts=[*range(12), *range(112, 120)], notes=notes)


def test_a_pause_keeps_its_time_in_the_jobs(paused, embedded, tiny):
    assert embedded(paused, window=3).onsets.tolist() == [0, 3, 6, 9, 112, 115]
    cued = embedded(paused, events="cue", tmax=3)
    assert cued.onsets.tolist() == [3, 115]
    after = mne_luna.embed(as_raw(DATA[:, 12 * SFREQ : 18 * SFREQ]), tiny, window=3)
    assert relative_error(cued[1], after[1]) < 1e-2 < relative_error(cued[1], after[0])


@pytest.mark.parametrize("cropped", [0, 2])
def test_a_pause_is_a_join_in_the_users_raw(paused, tiny, cropped):
    raw = mne.io.read_raw(paused, verbose="error").crop(cropped)
    raw.annotations.append(6.5, 1, "BAD_mine")
    onsets = mne_luna.embed(raw, tiny, window=2.5).onsets + cropped
    assert onsets.tolist() == ([2, 9.5] if cropped else [0, 2.5, 7.5]) + [12, 14.5]


@pytest.mark.parametrize("text", ["boundary", "-99", "BAD boundary"])
def test_a_boundary_covers_none_of_the_remaining_data(tiny, text):
    found = mne_luna.embed(as_raw().set_annotations(mne.Annotations(7, 9, text)), tiny)
    assert (found.onsets.tolist(), set(found.annotations)) == ([0, 7, 12], {""})


def test_the_band_is_that_of_the_eeg(tmp_path, tiny):
    filters = ["HP:0.3Hz LP:70Hz"] * 8 + ["HP:10Hz LP:100Hz", "HP:DC LP:15Hz"]
    path = edf.write(
        tmp_path / "a.edf", microvolts(20, 10), [*NAMES, "EMG", "Resp"], filters=filters
    )

    def band(raw):
        epochs = mne.make_fixed_length_epochs(raw, 2)
        return tuple(mne_luna.LunaTransformer(tiny).fit(epochs[:]).conditions_.passband)

    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw = mne.concatenate_raws([raw, raw.copy()])
    assert band(raw) == (0.3, 70)
    assert band(raw.filter(12, 14)) == (12, 14)


def test_one_odd_file_does_not_narrow_a_study(tmp_path, tiny):
    for n in range(7):
        filters = ["HP:10Hz LP:35Hz" if n == 6 else "HP:0.1Hz LP:70Hz"] * 8
        path = recording(tmp_path / "root", n, f"task-{'ab'[n % 2]}")
        edf.write(path, microvolts(10, seed=n), filters=filters)
    with pytest.warns(RuntimeWarning, match="Skipped 1 of 7.*hold only 10–35 Hz"):
        found = tune(tmp_path / "root", tmp_path / "out", tiny, target="task")
    assert mne_luna.read_estimator(found.model).conditions_.passband == (0.1, 70)


def test_a_channel_in_another_unit_is_mended_or_refused(tmp_path, embedded, tiny):
    path = edf.write(recording(tmp_path, "1"), DATA, units=["uV"] * 7 + [""])
    with pytest.raises(ValueError, match=r"'O2' is 1e\+06 times as large"):
        embedded(path, reference="average")
    rows = [["name", "type", "units"], *([name, "EEG", "µV"] for name in NAMES)]
    write_table(recording(tmp_path, "1", suffix="channels.tsv"), rows)
    right = mne_luna.embed(as_raw(), tiny, reference="average")
    assert_same_rows(embedded(path, reference="average"), right)


@pytest.mark.parametrize("listed", ["Pz P3 P4 T7 T8 F7 F8 Cz", "1 2 3 4 5 6 7 8"])
def test_channels_of_other_names_are_not_matched_by_row(tmp_path, embedded, listed):
    rows = [["name", "type"], *([name, "EEG"] for name in listed.split())]
    write_table(recording(tmp_path, "1", suffix="channels.tsv"), rows)
    with pytest.raises(ValueError, match="channels.tsv lists .* Make the names agree"):
        embedded(edf.write(recording(tmp_path, "1"), DATA))


def test_epoched_recordings_in_a_root(tmp_path, embedded, tiny):
    root = tmp_path / "root"
    path = edf.write(recording(root, "1"), DATA)
    (root / "eeg.json").write_text(json.dumps({"RecordingType": "epoched", "EpochLength": 4}))
    assert embedded(path, window=3).onsets.tolist() == [0, 4, 8, 12, 16]

    for n in range(4):
        events = np.array([[SFREQ * (2 * i + 1), 0, 1 + i % 2] for i in range(8)])
        raw = as_raw(microvolts(seed=n))
        mne.Epochs(raw, events, {"a": 1, "b": 2}, -0.25, 1).save(tmp_path / f"s{n}-epo.fif")
    options = {"target": "annotations", "tmin": -0.25, "tmax": 1, "group_by": "file", "folds": 4}
    found = tune([*tmp_path.glob("*.fif")], tmp_path / "out", tiny, **options)
    assert (found.metrics["classes"], found.metrics["n_test"]["windows"]) == (["a", "b"], 32)


@given(
    codes=st.lists(st.integers(1, 255), min_size=1, max_size=12, unique=True),
    gap=st.sampled_from([0, 1, 30]),
    status=st.sampled_from([0, 0xFF00, 0x1D0000]),
    bits_apart=st.booleans(),
)
def test_every_trigger_counts_once(codes, gap, status, bits_apart):
    line, onsets = np.zeros(DATA.shape[1], int), 100 + (20 + gap) * np.arange(len(codes))
    for onset, code in zip(onsets, codes, strict=True):
        line[onset : onset + 20] = code
        if bits_apart and gap != 1:
            line[onset] = (code & 0xF0) | (line[onset - 1] & 0x0F)
    line[: 150 if status > 0xFFFF else None] |= status
    times, found = zip(*find_triggers(as_raw(Status=line)), strict=True)
    assert found == tuple(map(str, codes))
    assert np.abs(np.multiply(times, SFREQ) - onsets).max() <= 1


def test_a_trigger_that_is_an_annotation_too_counts_once(embedded):
    line = np.zeros(DATA.shape[1])
    line[[777, 1500]] = 4
    raw = as_raw(STI=line).set_annotations(mne.Annotations(round(777 / SFREQ, 3), 0, "4"))
    assert embedded(raw, events="4", tmax=1).onsets == pytest.approx([3.035, 5.859], abs=1e-3)


def test_events_in_another_column_or_without_an_onset(tmp_path, embedded):
    rows = [["onset", "trial_type", "side"], [2, "cue", "left"], ["n/a", "cue", "left"]]
    write_table(recording(tmp_path, "1", suffix="events.tsv"), [*rows, [8, "cue", "right"]])
    path = edf.write(recording(tmp_path, "1"), DATA)
    with pytest.warns(RuntimeWarning, match="no onset"):
        assert embedded(path, events="cue", tmax=1).onsets.tolist() == [2, 8]
    with pytest.raises(ValueError, match="pass event_column='side'"):
        embedded(path, events="right", tmax=1)
