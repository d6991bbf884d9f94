"""
Apply a classifier to another montage
=====================================

A classifier was trained on a research cap with 64 electrodes. Does it still work on a clinical
montage of 19, or on a headband with 4?

Most classifiers need exactly the channels that they were trained on. LUNA knows a channel only by
its position on the head, so it accepts any set of electrodes. Here we measure what is lost.
"""

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.datasets import eegbci
from sklearn.metrics import roc_auc_score

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released


def read_trials(subject):
    paths = eegbci.load_data(subject, [4, 8, 12], update_path=False)
    raw = mne.concatenate_raws([mne.io.read_raw_edf(path) for path in paths])
    raw.rename_channels(lambda name: name.strip("."))
    events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    return mne.Epochs(raw, events, {"left": 1, "right": 2}, 0, 3.9, baseline=None, preload=True)


trials = [read_trials(subject) for subject in range(13, 19)]

# %%
# How channels are placed
# -----------------------
# Positions come from the recording's montage, or else from the channel names.
# :func:`~mne_luna.resolve_channels` shows the result. It understands the usual prefixes and older
# names, places a bipolar channel midway between its two electrodes, and leaves out what is not EEG.

names = ["EEG FP1-REF", "T3", "C3-M2", "Fpz-Cz", "ECG"]
print(mne_luna.resolve_channels(mne.create_info(names, 256, "eeg")))

# %%
# We imitate three smaller montages by leaving electrodes out of the 64.

montages = {
    "research montage": trials[0].ch_names,
    "clinical montage": [
        *["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4", "T8"],
        *["P7", "P3", "Pz", "P4", "P8", "O1", "O2"],
    ],
    "frontal headband": ["Af7", "Af8", "Tp7", "Tp8"],
    "back of the head": ["P3", "P4", "O1", "O2"],
}
_, panels = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
for axes, (name, picks) in zip(panels, montages.items(), strict=True):
    channels = mne_luna.resolve_channels(trials[0].info, picks=picks)
    channels.plot(show_names=len(picks) < 20, axes=axes, show=False)
    axes.set_title(name)
    axes.get_legend().remove()
plt.setp(panels, xlim=panels[0].get_xlim(), ylim=panels[0].get_ylim())  # heads of one size
plt.show()

# %%
# Train on one, test on all
# -------------------------
# The subjects saw a cue on the left or right, and imagined moving that fist. We decode the side of
# the cue, which the EEG probably shows through eye movements (see :doc:`04_explain`).
#
# ``features="luna"`` uses LUNA's embeddings alone, and ``frozen=True`` leaves the network as it is.
# Each subject is tested with a classifier that was trained on all 64 electrodes of the other five.
# The classifier warns when electrodes are missing; we expect that here, and turn the warnings off.

scores = {name: [] for name in montages}
for test in trials:
    others = [epochs for epochs in trials if epochs is not test]
    y = np.concatenate([epochs.events[:, 2] for epochs in others])
    subjects = np.repeat(range(5), [len(epochs) for epochs in others])
    classifier = mne_luna.LunaClassifier(MODEL, features="luna", frozen=True, verbose="error")
    classifier.fit(others, y, groups=subjects)
    for name, picks in montages.items():
        decisions = classifier.decision_function(test.copy().pick(picks))
        scores[name].append(roc_auc_score(test.events[:, 2], decisions))

_, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
axes.plot(list(scores), list(scores.values()), "o-", color="0.7", label=["a subject"] + [None] * 5)
axes.plot(list(scores), [np.mean(s) for s in scores.values()], "ks-", lw=2, label="mean")
axes.axhline(0.5, color="C3", linestyle=":", label="chance")
axes.set(ylabel="area under the ROC curve", xmargin=0.15)
axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
plt.show()
for name, values in scores.items():
    print(f"{name}: {np.mean(values):.2f}")

# %%
# The clinical montage loses little. With four electrodes, it matters where they are: this signal
# arises near the eyes, so the back of the head has less of it. A classifier will run on any
# montage, but that does not mean it works there, so test it on the one that you will use.
#
# All four montages here share one amplifier and one reference. A real headband differs in those
# too, and may lose more. :doc:`../channels` explains how to place channels with other names.
