"""Time and memory of streaming a 64-channel, 500 Hz EDF of 0.8 h and of 8 h.

Usage: python benchmarks/length.py [--mixed]

With --mixed, six of the channels are stored at 100 Hz. Needs 3 GB of temporary disk, and Linux.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import edfio
import mne
import numpy as np
from timing import peak_megabytes, print_machine, print_row, simulated_raw

import mne_luna
from mne_luna.model.config import SIZES

PIECE_SECONDS = 288


def write_edf(path, hours, mixed):
    """Write one piece with edfio, then repeat its records."""
    raw = simulated_raw(64, 500, PIECE_SECONDS)
    signals = []
    for row, (name, x) in enumerate(zip(raw.ch_names, raw.get_data(units="uV"), strict=True)):
        every = 5 if mixed and row < 6 else 1
        signals.append(edfio.EdfSignal(x[::every], 500 / every, label=name))
    content, n_header = edfio.Edf(signals).to_bytes(), 256 * 65
    n_pieces = round(hours * 3600 / PIECE_SECONDS)
    n_records = f"{n_pieces * PIECE_SECONDS:<8}".encode()
    with path.open("wb") as file:
        file.write(content[:236] + n_records + content[244:n_header])
        for _ in range(n_pieces):
            file.write(content[n_header:])


def measure(path):
    """Embed in this process, counting the model itself as memory above the imports."""
    embed, read = mne_luna.embed, mne.io.read_raw_edf
    start = time.perf_counter()

    def job():
        emb = embed(read(path, verbose="error"), mne_luna.Luna(SIZES["base"]), verbose="error")
        assert np.isfinite(emb).all()

    memory = peak_megabytes(job)
    print_row(Path(path).stem, f"{time.perf_counter() - start:.1f}", memory)


if __name__ == "__main__":
    if sys.argv[-1].endswith(".edf"):
        sys.exit(measure(sys.argv[-1]))
    print_machine()
    print_row("hours", "seconds", "peak MB above the imports", header=True)
    for hours in (0.8, 8):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{hours}.edf"
            write_edf(path, hours, "--mixed" in sys.argv)
            subprocess.run([sys.executable, __file__, path], check=True)
