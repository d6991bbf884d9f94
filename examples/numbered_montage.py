"""
Place a numbered montage
========================

LUNA needs to know where each electrode is. Some caps number their channels, and BioSemi's C3 is not
the 10-20 electrode of that name. If such a recording has no positions, you get an error that asks
for the montage.
"""

import mne

import mne_luna

names = [f"{bank}{number}" for bank in "ABCD" for number in range(1, 33)]
info = mne.create_info(names, 512, "eeg")
try:
    mne_luna.resolve_channels(info)
except ValueError as error:
    print(error)

# %%
# Pass the name of the cap as ``montage=`` in Python, or as ``--montage`` in a terminal.

mne_luna.resolve_channels(info, montage="biosemi128").plot(show_names=True)
