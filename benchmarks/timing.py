"""Timing rivals in turns, so that a slow spell of the machine hits them all."""

import ctypes
import platform
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import mne
import numpy as np
import psutil
import torch

from mne_luna.runtime.passes import inference_batch_size
from mne_luna.windows.batch import Batch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
NAMES = mne.channels.make_standard_montage("colin27_1005").ch_names[:335]


def seconds(job):
    """Time one call, including what it left running on the GPU."""
    start = time.perf_counter()
    job()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_setting(job, settings, rounds=2):
    """Return the setting with which ``job(setting)`` is fastest."""
    job(settings[0])
    return min(settings, key=lambda s: min(seconds(lambda: job(s)) for _ in range(rounds)))


def interleave(jobs, rounds=5, warm_up=True):
    """Return each job's median seconds over interleaved rounds, after one to warm up."""
    times = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds + warm_up)]
    return {name: statistics.median(row[name] for row in times[warm_up:]) for name in jobs}


def encode_on_device(runner, signals, positions):
    """Run our encoder as ``embed`` does, on tensors that are on the device already."""

    def encode(some):
        with torch.inference_mode(), runner.computing():
            return runner.encode(Batch(None, some, None, positions[None], None)).latent

    runner.expect(*signals.shape)
    batches = signals.split(inference_batch_size(signals.shape, runner.network.config, DEVICE))
    return list((map if ON_GPU else runner.on_cores)(encode, batches))


def peak_megabytes(job):
    """Run a job, and return how far it raised this process's memory; on a GPU, the card's."""

    def high_water_mark():
        if ON_GPU:
            return torch.cuda.max_memory_allocated() / 1e6
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
    else:
        ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse what earlier ones freed
        Path("/proc/self/clear_refs").write_text("5")
    before = high_water_mark()
    job()
    return round(high_water_mark() - before)


def run_process(*arguments, watch=lambda process: None):
    """Run Python; return its seconds, and the peak megabytes of it and its children."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            watch(process)
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, round(peak / 1e6)


def write_root(root, n_recordings, duration=20, n_channels=19, sfreq=250):
    """Write a BIDS root of one recording for each subject, in which two labels take turns."""
    root.mkdir()
    events = "".join(f"{t}\t5\t{'ab'[t % 2]}\n" for t in range(0, duration, 5))
    for index in range(n_recordings):
        stem = root / f"sub-{index}/eeg/sub-{index}_task-rest"
        stem.parent.mkdir(parents=True)
        raw = simulated_raw(n_channels, sfreq, duration, seed=index)
        raw.export(f"{stem}_eeg.edf", verbose="error")
        Path(f"{stem}_eeg.json").write_text('{"PowerLineFrequency": 50}')
        Path(f"{stem}_events.tsv").write_text(f"onset\tduration\ttrial_type\n{events}")
    return root


def simulated_raw(n_channels, sfreq, duration, seed=0):
    """Return noise on electrodes spread over the head."""
    chosen = np.linspace(0, len(NAMES) - 1, n_channels).astype(int)
    info = mne.create_info([NAMES[i] for i in chosen], sfreq, "eeg")
    info["line_freq"] = 50
    noise = np.random.default_rng(seed).standard_normal((n_channels, int(duration * sfreq)))
    return mne.io.RawArray(1e-5 * noise, info, verbose="error")


def print_machine():
    """Say what the figures were measured on."""
    name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    gpu = f", {torch.cuda.get_device_name()}" if ON_GPU else ""
    print(
        f"{name} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} "
        f"threads{gpu}; torch {torch.__version__}, MNE {mne.__version__}"
    )


def print_row(*cells, header=False):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|" + "---|" * len(cells))
