import json

import mne
import numpy as np
import pytest
import torch
from click.testing import CliRunner

import mne_luna
from mne_luna.commands.main import main
from mne_luna.dataset.sampling import evened_out
from mne_luna.training.optimizers import Optimizers
from mne_luna.training.options import TrainingOptions

from ..bids import read_rows, run, write_root
from ..helpers import DEVICES, simulate

pytestmark = [
    pytest.mark.filterwarnings("ignore:Training did not help"),
    pytest.mark.usefixtures("one_thread"),
]


@pytest.fixture
def study(tmp_path):
    """Ten subjects, of whom half have a rhythm at 12 Hz and half at 13 Hz."""
    (folder := tmp_path / "study").mkdir()
    lines = ["file,subject,rate,split"]
    for subject in range(10):
        raw, rate = simulate(seconds=24, sfreq=128, seed=subject), 12 + subject % 2
        raw._data[:3] += 6e-6 * np.sin(2 * np.pi * (rate + 0.13) * raw.times + subject)
        raw.set_annotations(mne.Annotations(np.arange(1, 21, 2), 0, ["a", "b"] * 5))
        raw.save(folder / f"{subject}_raw.fif")
        lines.append(f"{subject}_raw.fif,{subject},{rate} Hz,{'test' if subject > 7 else 'train'}")
    (table := tmp_path / "labels.csv").write_text("\n".join(lines))
    return folder, table


@pytest.mark.filterwarnings("ignore:Skipped 2 of 10")
def test_the_default_teaches_narrow_bands_and_the_probe_shows_it(study, tmp_path, tiny):
    options = {"labels": study[1], "max_steps": 60, "learning_rate": 5e-3, "validate_every": 60}
    options |= {"size": None, "init": tiny}
    path = run(study[0], tmp_path / "probed", probe="rate", **options)
    first, *between, last = read_rows(tmp_path / "probed/log.csv")
    assert float(first["probe"]) < 0.8 < 0.95 < float(last["probe"]) and not between[0]["probe"]
    assert float(last["validation_profile"]) < 0.8 * float(first["validation_profile"])
    assert len(mne_luna.viz.plot_training(tmp_path / "probed/log.csv", show=False).axes) == 3
    assert run(study[0], tmp_path / "alone", **options).read_bytes() == path.read_bytes()


@pytest.mark.filterwarnings("ignore:Skipped 2 of 10")
def test_the_command_probes_epochs_and_keeps_the_test_set_out(study, tmp_path):
    arguments = f"pretrain {study[0]} --labels {study[1]} --out {tmp_path / 'out'} --size mini "
    arguments += f"--max-steps 1 --batch-size 2 --cache-dir {tmp_path / 'cache'} --probe-epoch 0 1"
    assert "options of --probe" in CliRunner().invoke(main, arguments.split()).output
    result = CliRunner().invoke(main, [*arguments.split(), "--probe", "annotations"])
    assert result.exit_code == 0, result.output
    assert 0.3 < float(read_rows(tmp_path / "out/log.csv")[0]["probe"]) < 0.7  # nothing to find
    assert len(list((tmp_path / "cache").rglob("*.bin"))) == 2 * 8


@pytest.mark.parametrize(
    ("probe", "message"), [("age", "'rate'"), ({"target": "rate", "folds": 2}, "A key of probe")]
)
def test_a_wrong_probe_stops_the_job_at_once(study, tmp_path, probe, message):
    with pytest.raises(ValueError, match=message):
        run(study[0], tmp_path / "out", labels=study[1], probe=probe, cache_dir=tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_only_the_spectral_objective_adds_profiles_and_a_run_keeps_its_own(tmp_path, tiny):
    root, options = write_root(tmp_path / "root"), {"size": None, "init": tiny}
    assert mne_luna.load_model(run(root, tmp_path / "a", **options)).config.profiles
    run(root, out := tmp_path / "b", objective="paper", max_minutes=1e-9, **options)
    with pytest.raises(ValueError, match="objective was"):
        run(root, out, objective="spectral", resume=True, **options)
    assert mne_luna.load_model(run(root, out, resume=True, **options)).config == tiny.config
    assert json.loads((out / "settings.json").read_text())["objective"] == "paper"


def test_the_papers_objective_warns_a_model_with_profiles(tmp_path, tiny):
    options = {"size": None, "init": tiny.with_profiles(), "objective": "paper"}
    with pytest.warns(RuntimeWarning, match="which objective='paper' does not train"):
        run(write_root(tmp_path / "root"), tmp_path / "out", **options)


def test_a_run_from_the_first_mini_is_resumed_under_that_name(tmp_path):
    root, options = write_root(tmp_path / "root"), {"objective": "paper"}
    first = options | {"size": mne_luna.LunaConfig(48, 4, 2)}
    run(root, tmp_path / "paused", max_minutes=1e-9, **first)
    resumed = run(root, tmp_path / "paused", size="mini", resume=True)
    assert resumed.read_bytes() == run(root, tmp_path / "whole", **first).read_bytes()


def test_balanced_roots_count_by_the_root_of_their_length(tmp_path):
    rows = evened_out(np.arange(104), np.repeat([0, 1], [100, 4]))
    assert np.bincount(rows).tolist() == [1] * 100 + [5] * 4
    roots = (
        write_root(tmp_path / "a", "1234", seconds=40),
        write_root(tmp_path / "b", "56789", seconds=8),
    )
    for balance in (False, True):
        run(roots, tmp_path / str(balance), balance=balance, max_steps=None, max_passes=1)
    plain, balanced = (len(read_rows(tmp_path / f"{x}/log.csv")) for x in (False, True))
    assert balanced > plain


@pytest.mark.parametrize("device", DEVICES)
def test_muon_takes_the_steps_of_torchs(device):
    torch.manual_seed(0)
    start = [torch.randn(shape, device=device) for shape in [(48, 96), (96, 48), (48, 96)]]
    ours, theirs = ([x.clone().requires_grad_() for x in start] for _ in range(2))
    muon = Optimizers([{"params": ours, "share": 1}], TrainingOptions(0.1, optimizer="muon"))
    other = torch.optim.Muon(theirs, 0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        for size, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            a.grad = b.grad = 10**size * torch.randn_like(a)
        muon.step(0.1)
        other.step()
    for a, b, before in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.03 * (b - before).norm()  # both round to bfloat16
