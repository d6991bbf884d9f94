import shutil

import mne
import numpy as np
import pytest

from mne_luna import inspect_files, resolve_channels
from mne_luna.io.search import find_recordings

from ..bids import read_rows, recording, run, snapshot, write_edf, write_root
from ..helpers import TEN_TWENTY, simulate, template


def read_only_recording(root):
    (found,) = find_recordings(root)
    return found.read()


def test_only_recordings_count(tmp_path):
    root = write_root(tmp_path / "[a] root*")
    write_root(root / "derivatives" / "clean")
    write_root(root / "sourcedata")
    write_edf(root / "sub-01/ieeg/sub-01_task-rest_ieeg.edf")
    write_edf(root / "sub-04/ses-1/eeg/sub-04_ses-1_run-1_task-x_odd-1_eeg.EDF")
    recording(root, "01", suffix="eeg.json").write_text("{}")
    recording(root, "01").with_name("._sub-01_task-rest_eeg.edf").write_text("macOS")
    inventory = inspect_files([root, root / "."])
    assert (len(inventory.recordings), inventory.skipped) == (4, {})
    assert sum(inventory.recordings.values()) == pytest.approx(80 / 3600)


def test_a_split_file_is_one_recording(tmp_path):
    path = recording(tmp_path, "01", suffix="eeg.fif")
    path.parent.mkdir(parents=True)
    simulate(seconds=400).save(path, split_size="2MB", split_naming="bids")
    assert len(list(path.parent.iterdir())) > 1
    assert list(inspect_files(tmp_path).recordings.values()) == [pytest.approx(400 / 3600)]


def test_filters(tmp_path):
    for subject in ("01", "02"):
        for entities in ("task-a_run-01", "task-a_run-10", "task-b_acq-x"):
            write_edf(recording(tmp_path, subject, entities), seconds=5)
    write_edf(tmp_path / "sub-03/ses-pre/eeg/sub-03_ses-pre_task-a_eeg.edf", seconds=5)
    cases = [
        ({"subjects": ["sub-01", "03"]}, 4),
        ({"tasks": "a", "runs": 1}, 2),
        ({"acquisitions": "x"}, 2),
        ({"sessions": "pre"}, 1),
    ]
    for filters, count in cases:
        assert len(inspect_files(tmp_path, **filters).recordings) == count
    with pytest.raises(ValueError, match="task 'c'.*'a', 'b'"):
        inspect_files(tmp_path, tasks=["a", "c"])
    assert len(inspect_files(tmp_path / "sub-01", tasks="a").recordings) == 2


def test_options_for_one_root(tmp_path):
    cap = mne.channels.make_standard_montage("GSN-HydroCel-32").ch_names
    roots = [
        write_root(tmp_path / "a", ["1"]),
        write_root(tmp_path / "b", ["1"], names=cap),
    ]
    assert "montage=" in str(inspect_files(roots).skipped)
    inventory = inspect_files(roots, per_root={roots[1]: {"montage": "GSN-HydroCel-32"}})
    assert sorted(len(layout.ch_names) for layout in inventory.layouts) == [4, 33]
    with pytest.raises(ValueError, match="not one of MNE's montages"):
        inspect_files(roots, montage="nope")


def test_unusable_recordings_are_skipped_with_reasons(tmp_path):
    root = write_root(tmp_path / "root")
    reasons = {
        "link": "datalad get",
        "junk": "Unreadable",
        "cut": "cut short",
        "short": "less than a window",
    }
    reasons |= {"json": "not valid JSON", "flat": "flat"}
    for subject in reasons:
        recording(root, subject).parent.mkdir(parents=True)
    recording(root, "link").symlink_to("../../.git/annex/objects/absent")
    recording(root, "junk").write_bytes(bytes(range(256)) * 9)
    write_edf(recording(root, "short"), seconds=1)
    write_edf(recording(root, "json")).with_suffix(".json").write_text("{,}")
    simulate().apply_function(lambda x: 0 * x).save(recording(root, "flat", suffix="eeg.fif"))
    cut = recording(root, "cut", suffix="eeg.fif")
    simulate().save(cut)
    cut.write_bytes(cut.read_bytes()[:100_000])

    reasons["moved"] = "folder of sub-01"
    write_edf(recording(root, "01").with_name("sub-moved_task-rest_eeg.edf"))
    recording(root, "02", suffix="events.tsv").touch()

    before = snapshot(root)
    with pytest.warns(RuntimeWarning, match="Skipped 7 of 10"):
        assert run(root, tmp_path / "out").exists()
    skipped = {row["recording"]: row["reason"] for row in read_rows(tmp_path / "out/skipped.tsv")}
    for subject, reason in reasons.items():
        (found,) = (why for name, why in skipped.items() if f"sub-{subject}_" in name)
        assert reason in found
    assert set(inspect_files(root, window=2).skipped) == {n for n in skipped if "sub-flat" not in n}
    assert snapshot(root) == before
    with pytest.raises(ValueError, match="sub-link.*datalad"):
        run(root, tmp_path / "none", subjects="link")


SIDECARS = {
    "channels.tsv": "name\ttype\tunits\tstatus\n"
    + "".join(f"{n}\tEEG\tµV\t{'bad' if n == 'F3' else 'good'}\n" for n in TEN_TWENTY[:-1])
    + "O2\tEOG\tµV\tn/a\n",
    "electrodes.tsv": "name\tx\ty\tz\n"
    + "".join(
        f"{n}\t{1e3 * y:.3f}\t{-1e3 * x:.3f}\t{1e3 * z:.3f}\n"
        for n, (x, y, z) in zip(TEN_TWENTY, template(TEN_TWENTY, "easycap-M1"), strict=True)
    ),
    "events.tsv": "onset\tduration\ttrial_type\n1.0\tn/a\tgo\n6.5\t0.5\tBAD_blink\n",
    "coordsystem.json": '{"EEGCoordinateSystem": "CTF",\n"EEGCoordinateUnits": "mm"}',
    "eeg.json": '{"PowerLineFrequency": 60,\n"Place": "Zürich"}',
}
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "commas": lambda text: text.replace("\t", ",").encode(),
    "semicolons": lambda text: text.replace("\t", ";").replace(".", ",").encode(),
    "headings": lambda text: text.replace("trial_type", "Trial Type").encode(),
    "upper case": lambda text: text.upper().encode(),
    "empty rows and spaces": lambda text: text.replace("\n", " \n\t\t\n").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_sidecars_as_subjects_save_them(tmp_path, form):
    write_root(tmp_path, ["01"], names=TEN_TWENTY)
    (tmp_path / "task-rest_eeg.json").write_text('{"PowerLineFrequency": 50}')
    (tmp_path / "task-other_channels.tsv").write_text("does not apply")
    for suffix, text in SIDECARS.items():
        recording(tmp_path, "01", suffix=suffix).write_bytes(SAVED_AS[form](text))
    raw = read_only_recording(tmp_path)
    channels = resolve_channels(raw.info)
    assert channels.left_out == {"F3": "marked bad", "O2": "type eog"}
    expected = template(channels.ch_names, "easycap-M1")
    np.testing.assert_allclose(channels.positions, expected, atol=1e-6)
    assert raw.info["line_freq"] == 60
    assert np.ravel(raw.get_annotation_spans()).tolist() == [6.5, 7.0]


def test_inherited_sidecar(tmp_path):
    write_root(tmp_path, ["01"])
    (tmp_path / "task-rest_eeg.json").write_text('{"PowerLineFrequency": 50}')
    assert read_only_recording(tmp_path).info["line_freq"] == 50


@pytest.mark.parametrize(
    ("suffix", "text", "reason"),
    [
        ("channels.tsv", "label\ttype\nFp1\tEEG\n", "no column 'name'"),
        ("channels.tsv", "name\ttype\nT7\tEEG\n", "Make the names agree"),
        ("events.tsv", "onset\ttrial_type\n1:05\tBAD\n", "'1:05' in column 'onset'"),
        ("events.tsv", "onset,trial_type\n1,5,BAD\n", "does not fit"),
    ],
)
def test_an_ambiguous_sidecar_is_named(tmp_path, suffix, text, reason):
    write_root(tmp_path, ["01"])
    recording(tmp_path, "01", suffix=suffix).write_text(text)
    (found,) = inspect_files(tmp_path).skipped.values()
    assert suffix in found and reason in found


@pytest.mark.parametrize(
    ("dataset", "n_channels"),
    [
        ("bids-examples_eeg_cbm", 58),
        ("ds002578", 248),
        ("ds002680", 31),
        ("ds003190", 8),
        ("ds003421", None),
        ("ds003478", 64),
        ("ds004015", 18),
        ("ds004362", 64),
        ("ds004504", 19),
        ("ds005555", 6),
        ("nm000110", 23),
    ],
)
def test_public_sidecars(recordings, tmp_path, dataset, n_channels):
    root = shutil.copytree(recordings / "bids_sidecars" / dataset, tmp_path / dataset)
    table = sorted(root.glob("sub-*/**/*_channels.tsv"))[-1]
    names = [next(iter(row.values())) for row in read_rows(table)]
    write_edf(table.with_name(table.name.replace("channels.tsv", "eeg.edf")), names, 60)
    inventory = inspect_files(root)
    if n_channels is None:  # its electrodes.tsv has other names than its channels
        assert "montage='GSN-HydroCel-257'" in str(inventory)
        return
    assert [len(layout.ch_names) for layout in inventory.layouts] == [n_channels]
    assert "turned" not in str(inventory.notes) or dataset == "ds003478"  # its frame is "Other"
