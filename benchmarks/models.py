"""Time ``embed`` with one model beside another, such as the bundled one and an earlier one.

Usage: python benchmarks/models.py MODEL OTHER
"""

import sys
from functools import partial

import mne
from timing import interleave, print_machine, print_row, simulated_raw

import mne_luna

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    print_machine()
    print_row("channels", "window (s)", "MODEL (s)", "OTHER (s)", "ratio", header=True)
    for n_channels, window, duration in ((1, 30, 3600), (4, 1, 600), (22, 5, 600), (256, 5, 120)):
        raw = simulated_raw(n_channels, 256, duration)
        jobs = (partial(mne_luna.embed, raw, model, window=window) for model in sys.argv[1:])
        own, other = interleave(dict(enumerate(jobs))).values()
        print_row(n_channels, window, f"{own:.3f}", f"{other:.3f}", f"{other / own:.2f}×")
