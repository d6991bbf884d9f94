import copy
import json

import mne
import numpy as np
import pytest
import scipy.fft
import torch

import mne_luna
from mne_luna.dataset.augmentation import Augmentation
from mne_luna.dataset.splits import Split
from mne_luna.dataset.windowset import WindowSet
from mne_luna.runtime.runner import Runner
from mne_luna.training.options import TrainingOptions
from mne_luna.training.pretraining import Pretraining
from mne_luna.training.step import Stepper

from ..bids import read_rows, run, snapshot, write_root
from ..dataset.test_cache import entries
from ..helpers import CUDA, DEVICES, TEN_TWENTY, relative_error, simulate

pytestmark = pytest.mark.usefixtures("blank_figures")

BRIEF = pytest.mark.filterwarnings("ignore:Training did not help")


@pytest.fixture
def root(tmp_path):
    return write_root(tmp_path / "root")


def sides(out):
    found = {"training": set(), "validation": set()}
    for row in read_rows(out / "recordings.tsv"):
        found[row["side"]].add(row["recording"].rpartition("sub-")[2][:2])
    return found["training"], found["validation"]


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_on_mixed_montages(tmp_path, device):
    raws = [simulate(TEN_TWENTY[: 4 + i % 2 * 3], 60, 200 + 50 * i, seed=i) for i in range(4)]
    for raw in raws:  # one slow source that all channels share
        raw._data += 100 * simulate(["Cz"], 60, raw.info["sfreq"]).filter(1, 3).get_data()
    options = {
        "objective": "paper",
        "max_steps": 150,
        "learning_rate": 3e-3,
        "batch_size": 8,
        "validate_every": 50,
    }
    path = run(raws, tmp_path, group_by=list("abcd"), device=device, **options)
    log = read_rows(tmp_path / "log.csv")
    assert [int(row["step"]) for row in log] == list(range(151))
    assert float(log[-1]["validation_masked"]) < 0.5 * float(log[-1]["validation_masked_zero"])
    assert len({row["validation_masked_zero"] for row in log[::50]}) == 1  # the same masks
    rates = [float(row["rate"]) for row in log[1:]]
    assert np.argmax(rates) == 7 and max(rates) == pytest.approx(3e-3) and rates[-1] < 1e-4
    assert mne_luna.embed(raws[0], path).shape == (12, 32)
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "settings.json").read_text())["learning_rate"] == 3e-3


@BRIEF
def test_the_seed_decides_and_the_callers_generator_is_left_alone(root, tmp_path):
    state = torch.get_rng_state()
    options = {"min_channels": 1, "min_seconds": 0.2, "bipolar": 0.5}
    a, b, c = (
        run(root, tmp_path / n, seed=s, **options) for n, s in zip("abc", [0, 0, 1], strict=True)
    )
    assert a.read_bytes() == b.read_bytes() != c.read_bytes()
    assert torch.equal(torch.get_rng_state(), state)


@BRIEF
def test_the_best_weights_are_kept(root, tmp_path):
    path = run(root, tmp_path / "a", max_steps=8, validate_every=1, learning_rate=3.0, warmup=1)
    losses = [float(row["validation_loss"]) for row in read_rows(tmp_path / "a/log.csv")[1:]]
    assert min(losses) < losses[-1]
    run(root, tmp_path / "b", size=None, init=path)
    assert float(read_rows(tmp_path / "b/log.csv")[0]["validation_loss"]) == min(losses)


@BRIEF
def test_going_on_from_a_model_leaves_it_unchanged(root, tmp_path, tiny):
    before = tiny.mask_token.clone()
    model = mne_luna.load_model(run(root, tmp_path / "out", size=None, init=tiny))
    assert torch.equal(tiny.mask_token, before) and not tiny.history
    assert 0 < (model.mask_token - before).abs().max() < 1e-3
    assert model.history[-1]["subjects"] == {"root": ["01", "02", "03"]}


@BRIEF
def test_limits(root, tmp_path):
    run(root, tmp_path / "a", max_steps=99, max_passes=2, accumulate=2)  # 20 windows to train on
    assert read_rows(tmp_path / "a/log.csv")[-1]["step"] == "5"
    run(root, tmp_path / "b", max_steps=None, max_minutes=0.01)
    *_, before, last = read_rows(tmp_path / "b/log.csv")
    assert float(before["seconds"]) < 0.6 <= float(last["seconds"]) and last["validation_loss"]


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_minutes_pause_a_run_of_steps(root, tmp_path, optimizer):
    whole = run(root, tmp_path / "a", optimizer=optimizer).read_bytes()
    assert (optimizer == "muon") == (
        b"momentum_buffer" in (tmp_path / "a/state.safetensors").read_bytes()
    )
    for step in (1, 2, 3):
        path = run(root, tmp_path / "b", max_minutes=1e-9, resume=True, optimizer=optimizer)
        assert len(read_rows(tmp_path / "b/log.csv")) == 1 + step
        mne_luna.load_model(path)
    assert path.read_bytes() == whole


def test_a_run_is_never_overwritten_unasked(root, tmp_path):
    out = tmp_path / "out"
    first = run(root, out).read_bytes()
    (out / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="resume=True.*overwrite=True"):
        run(root, out)
    with pytest.raises(ValueError, match="seed was 0 and is now 1"):
        run(root, out, seed=1, resume=True)
    with pytest.raises(ValueError, match="reading was .*'average'"):
        run(root, out, reference="average", resume=True)
    with pytest.raises(ValueError, match="None of the 3"):
        run(root, out, window=100, overwrite=True)
    with pytest.raises(ValueError, match="usable_recordings was 3 and is now 2"):
        run(root, out, subjects=[1, 2], resume=True)
    with pytest.raises(ValueError, match="its own starting model"):
        run(root, out, size=None, init=out / "model.safetensors", overwrite=True)
    assert run(root, out, resume=True).read_bytes() == first
    (out / "state.safetensors").unlink()
    with pytest.raises(FileExistsError, match="cannot be resumed"):
        run(root, out, resume=True)
    assert run(root, out, seed=1, overwrite=True).read_bytes() != first
    assert (out / "notes.txt").read_text() == "mine"


@BRIEF
def test_divergence_damages_nothing(root, tmp_path):
    with pytest.raises(FloatingPointError, match="lower learning_rate="):
        run(root, tmp_path, max_steps=200, validate_every=1, learning_rate=1e5, warmup=1)
    assert np.isfinite(mne_luna.embed(simulate(), tmp_path / "model.safetensors")).all()


def test_a_run_that_makes_the_model_worse_says_so(root, tmp_path):
    with pytest.warns(RuntimeWarning, match="did not help"):
        run(root, tmp_path, size=None, init="mini", learning_rate=0.3)


@pytest.mark.parametrize(("n_cores", "accumulate"), [(1, 1), (1, 2), (2, 2)])
def test_pieces_and_cores_do_not_change_the_gradient(tiny, tmp_path, n_cores, accumulate):
    model, rows = copy.deepcopy(tiny), np.arange(20)
    model.set_dropout(0)
    model.location.train = lambda mode: None  # so that positions are not jittered
    # Windows so long that a pass takes only two
    windows = WindowSet.of(entries(simulate(seconds=1000, sfreq=100), tmp_path, window=50), ["a"])
    options = TrainingOptions(1e-4, batch_size=9, accumulate=accumulate)
    task = Pretraining(model, windows, Split(rows, rows, rows), Augmentation(), options, 1)
    n_threads = torch.get_num_threads()
    try:
        torch.set_num_threads(n_cores)
        stepper = Stepper(task, Runner(model, "cpu"))
        stepper.step(0, batches := stepper.load(0), learning_rate=0)
    finally:
        torch.set_num_threads(n_threads)
    found = torch.cat([parameter.grad.ravel() for parameter in model.parameters()])
    loss = sum(task(batch)[0] * len(batch) for batch in batches) / (9 * accumulate)
    whole = torch.cat([x.ravel() for x in torch.autograd.grad(loss, list(model.parameters()))])
    assert relative_error(found, whole / whole.norm().clamp(min=1)) < 1e-4


@pytest.mark.parametrize("seed", range(4))
def test_copies_stay_on_one_side(tmp_path, seed):
    run([simulate(), simulate(seed=1), simulate()], tmp_path, group_by=list("abc"), seed=seed)
    found = {row["person"]: row["side"] for row in read_rows(tmp_path / "recordings.tsv")}
    assert found["a"] == found["c"] != found["b"]
    with pytest.warns(RuntimeWarning, match="identical recordings"):
        run([simulate(), simulate()], tmp_path / "only copies", group_by=list("ab"), seed=seed)


def test_prepare_only(root, tmp_path):
    cache = tmp_path / "cache"
    assert run(root, tmp_path / "out", cache_dir=cache, prepare_only=True) is None
    before = snapshot(cache)
    run(root, tmp_path / "out", cache_dir=cache)
    assert len(list(cache.rglob("*.bin"))) == 3 and snapshot(cache) == before


@pytest.mark.parametrize("seed", range(4))
def test_subjects_stay_on_one_side(tmp_path, seed):
    roots = [
        write_root(tmp_path / "a", ["01", "02", "03"]),
        write_root(tmp_path / "b", ["03", "02", "04"]),
    ]
    run(roots, tmp_path / "by label", seed=seed)
    training, validation = sides(tmp_path / "by label")
    assert training and validation and not training & validation

    table = "Participant_ID;PID\r\nsub-01;7\r\n\r\n2;8\r\nsub-03;7,0\r\nsub-04;8\r\n"
    for root in roots:
        (root / "participants.tsv").write_text(table, encoding="utf-8-sig")
    run(roots, tmp_path / "by column", seed=seed, group_by="pid")
    assert sorted(map(sorted, sides(tmp_path / "by column"))) == [
        ["01", "03"],
        ["02", "04"],
    ]


def test_subjects_must_be_known(root, tmp_path):
    (root / "participants.tsv").write_text("participant_id\tpid\nsub-01\t1\nsub-02\tn/a\n")
    with pytest.raises(ValueError, match="no column 'person'.*'pid'"):
        run(root, tmp_path / "out", group_by="person")
    with pytest.raises(ValueError, match="sub-02 one value of 'pid'"):
        run(root, tmp_path / "out", group_by="pid")


def test_raws_are_grouped_by_their_subject_info(tmp_path):
    raws = [simulate(seed=seed) for seed in range(4)]
    with pytest.raises(ValueError, match="subject of 'Raw 0'.*group_by="):
        run(raws, tmp_path / "unknown")
    with pytest.raises(ValueError, match="no subject for Raw 3"):
        run(raws, tmp_path / "gap", group_by=[1, 2, 3, np.nan])
    for raw, person in zip(raws, "abab", strict=True):
        raw.info["subject_info"] = {"his_id": person}
    run(raws, tmp_path / "known")
    rows = read_rows(tmp_path / "known/recordings.tsv")
    assert len({(row["person"], row["side"]) for row in rows}) == 2


def test_one_subject_is_split_in_time(tmp_path):
    with pytest.warns(RuntimeWarning, match="one subject"):
        run(simulate(seconds=40), tmp_path)
    assert [row["windows"] for row in read_rows(tmp_path / "recordings.tsv")] == ["18", "2"]


def test_nothing_is_written_into_a_root(root, tmp_path):
    before = snapshot(root)
    with pytest.raises(ValueError, match="another out="):
        run(root, root / "run")
    with pytest.raises(ValueError, match="another cache_dir="):
        run(root, tmp_path / "out", cache_dir=root / "sub-01")
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": "mini"}, "not both"),
        ({"size": "tiny"}, "'mini', 'base'"),
        ({"max_steps": 0}, "max_steps"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"bipolar": 2}, "from 0 to 1"),
        ({"window": 0.1}, "longer window"),
        ({"subjects": []}, "empty"),
        ({"reference": "Cz"}, "'tcp'"),
        ({"per_root": {"elsewhere": {}}}, "not among"),
        ({"group_by": ["a"]}, "participants.tsv"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_mistakes_stop_the_job_before_it_prepares_anything(root, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run(root, tmp_path / "out", cache_dir=tmp_path / "cache", **options)
    assert not (tmp_path / "cache").exists()
    with pytest.raises(TypeError, match="folders, files or Raws"):
        run(mne.make_fixed_length_epochs(simulate()), tmp_path / "out")


@BRIEF
@pytest.mark.parametrize("device", DEVICES)
def test_a_paused_run_goes_on_as_an_unbroken_one(root, tmp_path, device):
    options = {"max_steps": 6, "device": device, "precision": "float32", "min_channels": 2}
    run(root, tmp_path / "whole", **options)
    run(root, tmp_path / "paused", max_minutes=1e-9, **options)
    assert len(read_rows(tmp_path / "paused/log.csv")) == 2
    run(root, tmp_path / "paused", resume=True, **options)
    whole, paused = (read_rows(tmp_path / name / "log.csv")[1:] for name in ("whole", "paused"))
    expected = [float(row["loss"]) for row in whole]
    assert [float(row["loss"]) for row in paused] == pytest.approx(expected, rel=1e-3)


@BRIEF
@CUDA
def test_on_a_gpu_large_batches_are_loaded_elsewhere_and_still_the_cpus(root, tmp_path):
    options = {"max_steps": 5, "batch_size": 64, "objective": "paper", "min_channels": 2}
    zeros = []
    for device in ("cpu", "cuda"):
        run(root, tmp_path / device, device=device, **options)
        zeros += [[float(r["masked_zero"]) for r in read_rows(tmp_path / device / "log.csv")[1:]]]
    assert zeros[1] == pytest.approx(zeros[0], rel=1e-4)


@BRIEF
def test_a_paused_run_goes_on_where_transforms_round_differently(root, tmp_path, monkeypatch):
    out, irfft = tmp_path / "run", scipy.fft.irfft
    run(root, out, max_steps=3, max_minutes=1e-9, cache_dir=tmp_path / "a")
    before = json.loads((out / "settings.json").read_text())["digest_of_data_and_split"]
    monkeypatch.setattr(scipy.fft, "irfft", lambda x, *a, **k: irfft(x * (1 + 1e-6), *a, **k))
    run(root, out, max_steps=3, max_minutes=1e-9, resume=True, cache_dir=tmp_path / "b")
    assert json.loads((out / "settings.json").read_text())["digest_of_data_and_split"] != before
    assert len(read_rows(out / "log.csv")) == 3

    path = next(root.rglob("*_eeg.edf"))
    path.write_bytes(path.read_bytes()[:-400] + bytes(range(200)) * 2)
    with pytest.raises(ValueError, match="digest_of_data_and_split"):
        run(root, out, max_steps=3, resume=True, cache_dir=tmp_path / "b")
