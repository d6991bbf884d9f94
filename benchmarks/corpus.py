"""Memory and open files of ``mne-luna pretrain`` on 100 and on 10,000 recordings.

Usage: python benchmarks/corpus.py

Each recording is 10 s of 4 channels. Memory and files are those of the training process, at
their peak; workers that prepare hold one recording each.
"""

import tempfile
from pathlib import Path

from timing import print_machine, print_row, run_process, write_root


def watch(*arguments):
    """Run the command; return its seconds, and its peaks of memory and open files."""
    seen = []

    def look(process):
        seen.append((process.memory_info().rss // 10**6, process.num_fds()))

    seconds, _ = run_process("-m", "mne_luna", "pretrain", *arguments, watch=look)
    return f"{seconds:.0f}", *map(max, zip(*seen, strict=True))


if __name__ == "__main__":
    print_machine()
    print_row("recordings", "cache", "seconds", "peak MB", "peak open files", header=True)
    for n_recordings in (100, 10_000):
        with tempfile.TemporaryDirectory() as work:
            root = write_root(Path(work) / "root", n_recordings, 10, 4, 128)
            options = [
                "--size",
                "mini",
                "--objective",
                "paper",
                "--max-steps",
                "50",
                "--quiet",
                "--overwrite",
            ]
            places = ["--out", f"{work}/run", "--cache-dir", f"{work}/cache"]
            for cache in ("cold", "warm"):
                print_row(n_recordings, cache, *watch(root, *options, *places))
