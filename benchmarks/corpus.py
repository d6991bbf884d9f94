"""Memory and open files of ``mne-luna pretrain`` on 100 and on 10,000 recordings.

Usage: python benchmarks/corpus.py

Each recording is 10 s of 4 channels. Memory and files are those of the training process, at
their peak; workers that prepare hold one recording each.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from timing import print_machine, print_row, simulated_raw


def write_root(root, n_recordings):
    """Write ten runs for each subject."""
    simulated_raw(4, 128, 10).export(root / "one.edf", verbose="error")
    content = (root / "one.edf").read_bytes()
    for index in range(n_recordings):
        subject, run = divmod(index, 10)
        path = root / f"sub-{subject}/eeg/sub-{subject}_task-rest_run-{run}_eeg.edf"
        path.parent.mkdir(parents=True, exist_ok=True)
        unique = index.to_bytes(2, "little")  # one sample, or they would count as copies
        path.write_bytes(content[:2000] + unique + content[2002:])


def watch(*arguments):
    """Run the command; return its seconds, and its peaks of memory and open files."""
    start, memory, files = time.perf_counter(), 0, 0
    process = psutil.Popen([sys.executable, "-m", "mne_luna", "pretrain", *arguments])
    while process.poll() is None:
        memory, files = max(memory, process.memory_info().rss), max(files, process.num_fds())
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return f"{time.perf_counter() - start:.0f}", f"{memory / 1e6:.0f}", files


if __name__ == "__main__":
    print_machine()
    print_row("recordings", "cache", "seconds", "peak MB", "peak open files", header=True)
    for n_recordings in (100, 10_000):
        with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as work:
            write_root(Path(root), n_recordings)
            options = ["--size", "mini", "--max-steps", "50", "--quiet", "--overwrite"]
            places = ["--out", f"{work}/run", "--cache-dir", f"{work}/cache"]
            for cache in ("cold", "warm"):
                print_row(n_recordings, cache, *watch(root, *options, *places))
