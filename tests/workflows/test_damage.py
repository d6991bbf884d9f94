"""Damage that keeps a file's size, and sources that change their names."""

import os
import shutil
from pathlib import Path

import mne
import pytest

import mne_luna

from ..bids import read_rows, recording, run, write_root
from ..helpers import epochs_of, simulate
from ..labelled import tune, write_run, write_table

pytestmark = pytest.mark.usefixtures("blank_figures")


def wipe(path, share=0.6, size=4096):
    content, status = bytearray(path.read_bytes()), path.stat()
    start = int(share * len(content))
    content[start : start + size] = bytes(len(content[start : start + size]))
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_damaged_checkpoint_is_refused(tmp_path, tiny):
    tiny.save(tmp_path / "new")
    wipe(tmp_path / "new", size=64)
    with pytest.raises(ValueError, match="checksum"):
        mne_luna.load_model(tmp_path / "new")
    # A file without a checksum
    old = shutil.copy(
        Path(__file__).parents[1] / "stored/v1/checkpoint.safetensors", tmp_path / "old"
    )
    wipe(Path(old), size=2**15)
    with pytest.raises(ValueError, match="wiped"):
        mne_luna.load_model(old)


def test_damaged_results_and_cached_windows_are_made_again(tmp_path, tiny):
    root, options = write_root(tmp_path / "root"), {"cache_dir": tmp_path / "cache"}
    before = mne_luna.read_embeddings(mne_luna.embed_files(root, tmp_path / "out", tiny))
    wipe(next((tmp_path / "out").rglob("*.npz")), 0.1, 64)
    after = mne_luna.read_embeddings(mne_luna.embed_files(root, tmp_path / "out", tiny))
    assert (after.data == before.data).all()

    run(root, tmp_path / "run", prepare_only=True, **options)
    content = (path := next((tmp_path / "cache").rglob("*.bin"))).read_bytes()
    wipe(path)
    run(root, tmp_path / "run", prepare_only=True, **options)
    assert path.read_bytes() == content


@pytest.mark.filterwarnings("ignore:Training did not help")
def test_a_run_whose_model_is_gone_does_not_name_it(tmp_path):
    root = write_root(tmp_path / "root")
    run(root, tmp_path / "run").unlink()
    with pytest.raises(FileNotFoundError, match="best weights.*are gone"):
        run(root, tmp_path / "run", resume=True)


def test_a_renamed_subject_is_read_once(tmp_path, tiny):
    root = write_root(tmp_path / "root")
    mne_luna.embed_files(root, tmp_path / "out", tiny)
    recording(root, "00").parent.mkdir(parents=True)
    recording(root, "02").rename(recording(root, "00"))
    recording(root, "03").unlink()
    found = mne_luna.read_embeddings(mne_luna.embed_files(root, tmp_path / "out", tiny))
    assert found.entities["subject"].tolist() == ["00"] * 4 + ["01"] * 4 + ["03"] * 4


def test_rows_of_other_times_are_not_joined(tmp_path, tiny):
    for name, tmin in ("a", 0), ("b", -0.5):
        epochs = epochs_of(simulate(), tmin=tmin, tmax=tmin + 1)
        epochs.save(tmp_path / f"{name}-epo.fif")
    out = mne_luna.embed_files([*tmp_path.glob("*.fif")], tmp_path / "out", tiny)
    with pytest.raises(ValueError, match="differ in 'tmin'"):
        mne_luna.read_embeddings(out)


def test_the_same_signals_are_one_subject_whatever_the_sidecars_say(tmp_path, tiny):
    root = tmp_path / "root"
    paths = [write_run(root, n, [n % 2] * 10, entities=f"task-{'ab'[n % 2]}") for n in range(7)]
    shutil.copy(paths[0], paths[6])
    rows = [
        ["name", "type", "status"],
        *([name, "EEG", "good"] for name in mne.io.read_raw(paths[0]).ch_names),
    ]
    rows[1][2] = "bad"
    write_table(recording(root, 6, "task-a", "channels.tsv"), rows)
    with pytest.warns(RuntimeWarning, match="counts as one: '0 and 6'"):
        tune(root, tmp_path / "out", tiny, target="task", folds=2)
    subjects = {r["participant_id"]: r["person"] for r in read_rows(tmp_path / "out/split.tsv")}
    assert subjects["sub-0"] == subjects["sub-6"] and len(set(subjects.values())) == 6


def test_absurd_sizes_are_refused():
    with pytest.raises(ValueError, match="depth must be at most"):
        mne_luna.LunaConfig(64, 4, 10**7)
