"""The commands as real processes: mistakes, signals and several ranks."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import click
import mne
import pytest
import torch
from click.testing import CliRunner

import mne_luna
from mne_luna.commands.main import main

from ..bids import read_rows, recording, write_edf, write_root
from ..helpers import CUDA, DEVICES, TEN_TWENTY, assert_same_rows
from ..labelled import write_trials

# So many channels that the ranks cut their batches into unequal pieces
DENSE = mne.channels.make_standard_montage("colin27_1005").ch_names[:330]
COMMAND = [sys.executable, "-m", "mne_luna"]


def command(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=200)


def in_this_process(*arguments):
    """Spare the seconds that a new process takes to start."""
    plain = click.Group(commands=main.commands)  # which leaves our signals and warnings alone
    return CliRunner().invoke(plain, map(str, arguments), catch_exceptions=False)


def torchrun(n_ranks, *arguments, **variables):
    start = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(n_ranks)]
    loopback = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    interface = "lo" if sys.platform == "linux" else "lo0"
    variables |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface}
    command = [*start, *loopback.split(), *arguments]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=200)


def heed_ctrl_c():
    """Undo what a shell does to a job in the background, which would hand it on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def test_help_does_not_import_torch():
    for arguments in (["--help"], ["pretrain", "--help"]):
        python = [sys.executable, "-X", "importtime", "-m", "mne_luna"]
        done = subprocess.run([*python, *arguments], capture_output=True, text=True, check=True)
        assert "pretrain" in done.stdout and "click" in done.stderr
        assert " torch" not in done.stderr


def test_inspect(tmp_path):
    a = write_root(tmp_path / "a", names=["C3", "C4", "ECG"])
    b = write_root(tmp_path / "b", ["1"], names=[f"E{i}" for i in range(1, 33)])
    shown = command("inspect", a, b, "--subject", "01,02").stdout
    assert "2 usable recordings" in shown and "'ECG'" in shown
    assert f"{recording(b, '1')}: " in shown and "--montage 'GSN-HydroCel-32'" in shown
    options = f"--montage={b}=GSN-HydroCel-32", f"--picks={a}=C3"
    shown = in_this_process("inspect", a, b, *options).stdout
    assert "4 usable recordings" in shown and "1 channels: 3 recordings" in shown


def test_a_mistake_is_one_line(tmp_path):
    root = write_root(tmp_path / "root")
    done = command("pretrain", root, "--out", root / "run")
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "Pass another --out, outside" in done.stderr


def test_a_killed_run_ends_with_the_same_weights(tmp_path, tiny):
    root = write_root(tmp_path / "root", [f"{i:02}" for i in range(12)])
    write_edf(recording(root, "12"), TEN_TWENTY[:3])
    tiny.save(tmp_path / "tiny.safetensors")
    options = "--window 2 --batch-size 8 --max-steps 90 --validate-every 12 --device cpu"
    options += " --min-channels 2 --min-seconds 0.5 --bipolar 0.5 --objective paper --resume"
    job = ["pretrain", root, "--init", tmp_path / "tiny.safetensors", *options.split()]
    whole, out, cache = tmp_path / "whole", tmp_path / "broken", tmp_path / "cache"
    in_this_process(*job, "--out", whole)
    job += ["--out", out, "--cache-dir", cache]

    def past(step):
        return lambda: (out / "log.csv").exists() and len(read_rows(out / "log.csv")) > step

    stops = [
        (signal.SIGKILL, lambda: any(cache.rglob("*.bin")), -9),  # while preparing
        (signal.SIGINT, past(5), 130),
        (signal.SIGTERM, past(40), 143),
        (signal.SIGKILL, past(60), -9),  # as it saves the state of that step
    ]
    for number, moment, status in stops:
        options = {"stderr": subprocess.PIPE, "preexec_fn": heed_ctrl_c}
        with subprocess.Popen([*COMMAND, *job, "--quiet"], **options) as process:
            wait_for(moment, process)
            process.send_signal(number)
            assert b"Traceback" not in process.communicate(timeout=200)[1]
        assert process.returncode == status
    (out / ".state.safetensors.0123.partial").write_text("as a kill may leave")
    done = command(*job)
    assert "Resuming after step" in done.stdout and "windows/s" in done.stderr
    assert (out / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    logs = [[row | {"seconds": 0} for row in read_rows(f / "log.csv")] for f in (out, whole)]
    assert logs[0] == logs[1]
    assert not list(out.glob(".*.partial"))


@pytest.mark.parametrize("device", DEVICES)
def test_two_ranks(tmp_path, device):
    if device == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    roots = [
        write_root(tmp_path / "a", "123"),
        write_root(tmp_path / "b", "4", names=DENSE, seconds=26),
        write_root(tmp_path / "c", "5", names=["Cz"], seconds=22),
    ]
    script = Path(__file__).with_name("on_each_rank.py")
    torchrun(2, script, tmp_path / "out", *roots, DEVICE=device)
    first, second = (json.loads((tmp_path / f"rank{r}.json").read_text()) for r in (0, 1))
    rows = read_rows(tmp_path / "out/recordings.tsv")
    n_training = sum(int(row["windows"]) for row in rows if row["side"] == "training")
    by_step = sorted(first["windows"] + second["windows"], key=lambda piece: piece[0])
    drawn = [{row for step, rows in by_step if step < n for row in rows} for n in range(9)]
    sizes = [sum(len(rows) for step, rows in by_step if step < n) for n in range(9)]
    assert len(first["windows"]) != len(second["windows"])
    assert all(len(d) == min(size, n_training) for d, size in zip(drawn, sizes, strict=True))
    assert sizes[-1] > n_training
    assert first["weights"] == second["weights"] and len(set(first["weights"])) == 8
    assert first["written"] and not second["written"]


def test_two_ranks_fine_tune_and_share_recordings(tmp_path, tiny):
    root, script = write_trials(tmp_path / "root"), Path(__file__).with_name("jobs_on_each_rank.py")
    tiny.save(tmp_path / "tiny.safetensors")
    torchrun(2, script, tmp_path)
    first, second = (json.loads((tmp_path / f"rank{r}.json").read_text()) for r in (0, 1))
    assert (
        first["metrics"]
        == second["metrics"]
        == json.loads((tmp_path / "run/metrics.json").read_text())
    )
    assert first["metrics"]["windows"]["LUNA"]["auroc"]["value"] > 0.9
    assert (len(first["embedded"]), len(second["embedded"])) == (3, 2)
    alone = mne_luna.embed_files(root, tmp_path / "alone", tiny, device="cpu")
    assert_same_rows(*map(mne_luna.read_embeddings, (tmp_path / "shared", alone)))


@CUDA
def test_nccl_starts_under_torchrun(tmp_path):
    script = tmp_path / "nccl.py"
    script.write_text(
        "import torch, torch.distributed as dist\n"
        "from mne_luna.runtime.ranks import Ranks\n"
        "ranks = Ranks.from_environment()\n"
        "with ranks.joined(device := torch.device('cuda', ranks.local_rank)):\n"
        "    dist.all_reduce(x := torch.ones(1, device=device), group=ranks.group)\n"
        "    assert 'nccl' in dist.get_backend_config(ranks.group) and x.item() == ranks.size\n"
    )
    torchrun(torch.cuda.device_count(), script)


def test_a_killed_embedding_job_leaves_only_whole_files(tmp_path, tiny):
    root, out = write_root(tmp_path / "root", [f"{i:02}" for i in range(40)]), tmp_path / "out"
    tiny.save(model := tmp_path / "tiny.safetensors")
    with subprocess.Popen([*COMMAND, "embed", root, "--out", out, "--model", model]) as process:
        wait_for(lambda: any(out.glob("sub-02/eeg/*")), process)
        process.kill()
    assert 0 < len(mne_luna.read_embeddings(out)) < 160
    mne_luna.embed_files(root, out, model)
    assert len(mne_luna.read_embeddings(out)) == 160 and not list(out.rglob("*.partial"))
