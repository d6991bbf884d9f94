"""
Embed a recording, and look at it
=================================

Can a model that was never given a label tell open eyes from closed ones?

LUNA turns each window of EEG into a row of numbers, its *embedding*. Windows that are alike get
rows that are alike. We embed a minute with the eyes open and a minute with them closed, and look.
"""

# %%
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" fetches the weights that LUNA's authors released

paths = eegbci.load_data(15, [1, 2], update_path=False)
parts = [mne.io.read_raw_edf(path, preload=True) for path in paths]
for part, eyes in zip(parts, ["open", "closed"], strict=True):
    part.set_annotations(mne.Annotations(0, part.duration, f"eyes {eyes}"))
raw = mne.concatenate_raws(parts)

# %%
# Embed
# -----
# The recording needs no preparation. :func:`~mne_luna.embed` finds the electrodes by their names,
# even with this dataset's trailing dots, and filters and resamples a copy as the model expects.

emb = mne_luna.embed(raw, model=MODEL, window=2.5)
print(emb)

# %%
# The map
# -------
# Each point is one window. The annotations only colour the points; the model did not see them.

emb.plot()

# %%
# The same rows along time. The bar below shows the annotations.

emb.plot_over_time()

# %%
# What has it picked up?
# ----------------------
# Closing the eyes brings out the alpha rhythm, so we colour the same map by each window's alpha
# power at the back of the head.

windows = mne.Epochs(raw, emb.events, tmin=0, tmax=2.49, baseline=None, reject_by_annotation=False)
spectrum = windows.compute_psd(fmin=8, fmax=13, picks=["O1..", "Oz..", "O2.."])
alpha = 10 * np.log10(1e12 * spectrum.get_data().mean(axis=(1, 2)))
figure = emb.plot(color=alpha, show=False)
figure.axes[1].set_ylabel("occipital alpha (dB)")

# %%
# The two states overlap, and the first component follows the alpha power. So the model picks up the
# rhythm, which comes and goes, rather than the state of the eyes.
#
# Use the rows
# ------------
# ``emb`` works as an array in NumPy and scikit-learn. It can also become a table, or be saved with
# ``emb.save("rest.npz")``.

print(emb.to_data_frame().iloc[:3, :5])
