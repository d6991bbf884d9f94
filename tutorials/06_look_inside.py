"""
Read the queries and the reconstructions
========================================

Where on the head does the model look, and what has it learned about EEG?
"""

# %%
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" fetches the weights that LUNA's authors released

raw = mne.io.read_raw_edf(eegbci.load_data(15, 2, update_path=False)[0], preload=True)
eegbci.standardize(raw)
raw.set_montage("colin27_1005").filter(0.5, 45).crop(10, 50)

# %%
# The queries
# -----------
# For every 156 ms, a few learned *queries* each take a weighted average of the channels. All that
# follows sees only those averages, which is why the montage does not matter. Pretraining rewards
# the queries for reading different channels.

maps = mne_luna.query_maps(raw, MODEL)
maps.plot()

# %%
# Here is the first window, with the channels from the front of the head to the back. The stripes
# show that ``"mini"`` goes mostly by position, and little by the signal. Attention shows where
# the model reads, not where a source lies.

maps.plot_over_time(index=0)

# %%
# Filling in
# ----------
# We hide half of the patches, as in pretraining. The hidden samples never reach the model.

filled = mne_luna.reconstruct(raw, MODEL)
mne_luna.viz.plot_reconstruction(raw, filled, picks=["Fp1", "C3", "Pz", "O1"], start=5, duration=3)

# %%
# Is that knowledge of rhythms, or just copying from the neighbours? If we hide half a second in
# every channel, there are no neighbours to copy from.

filled = mne_luna.reconstruct(raw, MODEL, span=(6.25, 6.75))
mne_luna.viz.plot_reconstruction(raw, filled, picks=["Fp1", "C3", "Pz", "O1"], start=5, duration=3)

# %%
# ``"mini"`` does not carry the rhythm across the gap: it fills in from other channels.
#
# Against splines
# ---------------
# So can it stand in for a bad channel? We compare it with MNE's interpolation, by the error over
# the size of the signal.

for name in ["F7", "C3", "Pz", "O1"]:
    splines = raw.copy()
    splines.info["bads"] = [name]
    guesses = mne_luna.reconstruct(raw, MODEL, channels=name), splines.interpolate_bads()
    truth = raw.get_data(name)
    errors = [np.std(guess.get_data(name) - truth) / truth.std() for guess in guesses]
    print("{}: the model {:.2f}, splines {:.2f}".format(name, *errors))

# %%
# On this montage the splines win. :doc:`../mini` has the comparison for every channel of ten
# subjects. To repair a channel, use ``interpolate_bads``.
