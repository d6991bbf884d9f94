"""
Look inside the network
=======================

See which channels the network reads, and how well it fills in EEG that is hidden from it. To learn
what a *classifier* relies on, see :doc:`../auto_tutorials/04_explain` instead.
"""

# %%
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released

raw = mne.io.read_raw_edf(eegbci.load_data(15, 2, update_path=False)[0], preload=True)
eegbci.standardize(raw)
raw.set_montage("colin27_1005").filter(0.5, 45).crop(10, 50)

# %%
# Which channels it reads
# -----------------------
# LUNA cuts each channel into *patches* of 156 ms. For each of those moments, it takes a few
# weighted averages of the channels, much like spatial filters. They are called *queries*, and their
# weights are called *attention*. The rest of the network sees only these averages, which is why it
# accepts any montage.

maps = mne_luna.query_maps(raw, MODEL)
maps.plot()

# %%
# Here are the weights during the first window, with the channels from the front of the head to the
# back. Horizontal stripes mean that a query chooses channels by their position, whatever the signal
# does. These maps are not source estimates.

maps.plot_over_time(index=0)

# %%
# Filling in
# ----------
# We hide half of the patches, as in pretraining. The hidden samples never reach the model.

filled = mne_luna.reconstruct(raw, MODEL)
mne_luna.viz.plot_reconstruction(raw, filled, picks=["Fp1", "C3", "Pz", "O1"], start=5, duration=3)

# %%
# Does the network know how rhythms continue, or does it copy from neighbouring channels? If we hide
# half a second in every channel, there is nothing to copy from.

filled = mne_luna.reconstruct(raw, MODEL, span=(6.25, 6.75))
mne_luna.viz.plot_reconstruction(raw, filled, picks=["Fp1", "C3", "Pz", "O1"], start=5, duration=3)

# %%
# ``"mini"`` does not carry the rhythm across the gap: it fills in from other channels.
#
# Can it repair a bad channel?
# ----------------------------
# We hide one channel at a time, and compare the result with MNE's spline interpolation. The error
# is relative to the size of the signal, so lower is better.

for name in ["F7", "C3", "Pz", "O1"]:
    splines = raw.copy()
    splines.info["bads"] = [name]
    guesses = mne_luna.reconstruct(raw, MODEL, channels=name), splines.interpolate_bads()
    truth = raw.get_data(name)
    errors = [np.std(guess.get_data(name) - truth) / truth.std() for guess in guesses]
    print("{}: the model {:.2f}, splines {:.2f}".format(name, *errors))

# %%
# On a dense montage like this one, splines are usually closer, so keep using ``interpolate_bads``.
# :doc:`../mini` has a fuller comparison.
