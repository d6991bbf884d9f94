"""
Place a numbered montage
========================

BioSemi's C3 is not the 10-20 electrode of that name, so such a montage is refused until you
name it.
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
# Every function and command takes the same ``montage``.

mne_luna.resolve_channels(info, montage="biosemi128").plot(show_names=True)
