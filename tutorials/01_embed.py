"""
Embed a recording and look at it
================================

Does a model that was never given a label notice when someone closes their eyes?

LUNA is a neural network that was *pretrained*: it learned the structure of EEG from many unlabelled
recordings. It describes each short window of EEG by a vector of features, called an *embedding*.
Similar windows get similar embeddings. Here we embed a minute of rest with the eyes open and a
minute with the eyes closed, from a subject whom the model was not pretrained on.
"""

# %%
import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released

paths = eegbci.load_data(15, [1, 2], update_path=False)
parts = [mne.io.read_raw_edf(path, preload=True) for path in paths]
for part, eyes in zip(parts, ["open", "closed"], strict=True):
    part.set_annotations(mne.Annotations(0, part.duration, f"eyes {eyes}"))
raw = mne.concatenate_raws(parts)

# %%
# Compute the embeddings
# ----------------------
# You do not need to prepare the recording. :func:`~mne_luna.embed` finds the electrodes' positions
# from their names, and filters and resamples a copy of the data. The result has one row for each
# window of 2.5 s.

emb = mne_luna.embed(raw, model=MODEL, window=2.5)
print(emb)

# %%
# Plot them
# ---------
# A single feature means little, so we plot the first two principal components. Each point is one
# window. The annotations only colour the points; the model did not see them.

emb.plot()

# %%
# The two conditions lie largely apart. We can also follow the components through the recording,
# with the annotations as a bar below them.

emb.plot_over_time()

# %%
# Compare them with a measure that you know
# -----------------------------------------
# Closing the eyes brings out the alpha rhythm. To see whether the embeddings reflect that, we cut
# the same windows as Epochs, and colour each point by its occipital alpha power.

windows = mne.Epochs(raw, emb.events, tmin=0, tmax=2.49, baseline=None, reject_by_annotation=False)
spectrum = windows.compute_psd(fmin=8, fmax=13, picks=["O1..", "Oz..", "O2.."])
alpha = 10 * np.log10(1e12 * spectrum.get_data().mean(axis=(1, 2)))

figure = emb.plot(color=alpha, show=False)
figure.axes[1].set_ylabel("occipital alpha power (dB)")
plt.show()

# %%
# Windows with strong alpha lie apart from those with weak alpha, also within one condition. So the
# embeddings reflect the rhythm, among other things. These are two recordings of one person, though,
# and anything else that changed between them could separate them too. To find out whether a
# difference holds in other people, train and test a classifier, as in :doc:`02_folder`.
#
# Use them in your own analysis
# -----------------------------
# You can pass ``emb`` to NumPy and scikit-learn like an array, save it with
# ``emb.save("rest.npz")``, or turn it into a table.

print(emb.to_data_frame().iloc[:3, :5])
