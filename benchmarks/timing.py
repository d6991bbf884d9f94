"""Timing rivals in turns, so that a slow spell of the machine hits them all."""

import platform
import statistics
import time

import mne
import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seconds(job):
    """Time one call, including what it left running on the GPU."""
    start = time.perf_counter()
    job()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_setting(job, settings):
    """Return the setting with which ``job(setting)`` is fastest."""
    return min(settings, key=lambda s: min(seconds(lambda: job(s)) for _ in range(2)))


def interleave(jobs, rounds=5):
    """Return each job's median seconds over interleaved rounds, after one to warm up."""
    times = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(row[name] for row in times[1:]) for name in jobs}


def simulated_raw(n_channels, sfreq, duration, seed=0):
    """Return noise on electrodes spread over the head."""
    names = mne.channels.make_standard_montage("colin27_1005").ch_names[:335]
    chosen = np.linspace(0, len(names) - 1, n_channels).astype(int)
    info = mne.create_info([names[i] for i in chosen], sfreq, "eeg")
    info["line_freq"] = 50
    noise = np.random.default_rng(seed).standard_normal((n_channels, int(duration * sfreq)))
    return mne.io.RawArray(1e-5 * noise, info, verbose="error")


def print_machine():
    """Say what the figures were measured on."""
    name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    gpu = f", {torch.cuda.get_device_name()}" if DEVICE.type == "cuda" else ""
    print(
        f"{name} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} "
        f"threads{gpu}; torch {torch.__version__}, MNE {mne.__version__}"
    )


def print_row(*cells, header=False):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|" + "---|" * len(cells))
