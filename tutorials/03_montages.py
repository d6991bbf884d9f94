"""
One model, different montages
=============================

A classifier is trained on a research montage of 64 electrodes. Does it still work on a clinical
montage of 19, or a headband of 4?

LUNA knows a channel only by its position, so the same network takes any of them.
"""

# %%
import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.datasets import eegbci
from sklearn.metrics import roc_auc_score

import mne_luna

MODEL = "mini"  # "base" fetches the weights that LUNA's authors released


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
# :func:`~mne_luna.resolve_channels` shows what the model will be told. Names are understood as
# vendors write them, a pair sits midway between its electrodes, and nothing is guessed.

names = ["EEG FP1-REF", "T3", "C3-M2", "Fpz-Cz", "ECG"]
print(mne_luna.resolve_channels(mne.create_info(names, 256, "eeg")))

# %%
# We make smaller montages by leaving electrodes out.

montages = {
    "research montage": trials[0].ch_names,
    "clinical montage": [
        *["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4", "T8"],
        *["P7", "P3", "Pz", "P4", "P8", "O1", "O2"],
    ],
    "frontal headband": ["Af7", "Af8", "Tp7", "Tp8"],
    "back of the head": ["P3", "P4", "O1", "O2"],
}
_, panels = plt.subplots(1, 4, figsize=(11, 3.4), layout="constrained")
for axes, (name, picks) in zip(panels, montages.items(), strict=True):
    channels = mne_luna.resolve_channels(trials[0].info, picks=picks)
    channels.plot(show_names=len(picks) < 20, axes=axes, show=False)
    axes.set_title(name)
    axes.get_legend().remove()

# %%
# Train on one, test on all
# -------------------------
# As in :doc:`02_decode`, the label is the side of the cue. ``frozen=True`` leaves the network as it
# is, and ``features="luna"`` reads nothing else. Each subject is tested with a classifier that was
# trained on the other five, always on all 64 electrodes. We silence the warnings that name the
# missing ones.

scores = {name: [] for name in montages}
for test in trials:
    others = [epochs for epochs in trials if epochs is not test]
    y = np.concatenate([epochs.events[:, 2] for epochs in others])
    subjects = np.repeat(range(5), [len(epochs) for epochs in others])
    classifier = mne_luna.LunaClassifier(MODEL, features="luna", frozen=True, verbose="error")
    classifier.fit(others, y, groups=subjects)
    for name, picks in montages.items():
        logits = classifier.decision_function(test.copy().pick(picks))
        scores[name].append(roc_auc_score(test.events[:, 2], logits))

_, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
axes.plot(list(scores), list(scores.values()), "o-", color="0.7", label=["a subject"] + [None] * 5)
axes.plot(list(scores), [np.mean(s) for s in scores.values()], "k_", ms=40, mew=3)
axes.axhline(0.5, color="C3", linestyle=":", label="chance")
axes.set(ylabel="area under the ROC curve", xmargin=0.15)
axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
print({name: round(float(np.mean(some)), 2) for name, some in scores.items()})

# %%
# Here the clinical montage loses little. Four electrodes lose more, and most at the back of the
# head. A classifier runs on any montage, but test it on the one that you use.
