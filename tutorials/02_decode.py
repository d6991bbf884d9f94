"""
Decode across subjects, beside a baseline
=========================================

Can a decoder trained on some subjects tell, in someone else, whether the cue said left or right?
And does it need a foundation model for that?

In this task the subjects saw a target on one side of the screen and imagined moving that fist.
Unfiltered, the EEG mostly gives away **the side of the cue, probably through gaze**. It is not a
motor rhythm that we decode here.
"""

# %%
import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.datasets import eegbci
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import mne_luna

MODEL = "mini"  # "base" fetches the weights that LUNA's authors released


def read_trials(subject):
    paths = eegbci.load_data(subject, [4, 8, 12], update_path=False)
    raw = mne.concatenate_raws([mne.io.read_raw_edf(path) for path in paths])
    events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    epochs = mne.Epochs(raw, events, {"left": 1, "right": 2}, 0, 3.9, baseline=None, preload=True)
    return epochs.set_annotations(None)


subjects = range(13, 19)
each = [read_trials(subject) for subject in subjects]
epochs = mne.concatenate_epochs(each)
X, y = epochs.get_data(), epochs.events[:, 2]
groups = np.repeat(subjects, [len(one) for one in each])

# %%
# Two kinds of features
# ---------------------
# :class:`~mne_luna.LunaTransformer` is a step for a scikit-learn pipeline. It takes Epochs, or an
# array with its ``info``. The baseline is about the simplest there is: each channel's mean in four
# stretches of time.


def binned_waveform(X):
    z = (X - X.mean(-1, keepdims=True)) / X.std(-1, keepdims=True)
    return np.hstack([part.mean(-1) for part in np.array_split(z, 4, axis=-1)])


features = {
    "LUNA": mne_luna.LunaTransformer(MODEL, info=epochs.info),
    "LUNA, mean over time": mne_luna.LunaTransformer(MODEL, info=epochs.info, pool="mean"),
    "binned waveform": FunctionTransformer(binned_waveform),
}

# %%
# Leave one subject out
# ---------------------
# Trials of one subject resemble each other, so a score on subjects that the decoder has seen would
# be too good. We always test on someone new. With more features than trials, the classifier needs
# a strong penalty, which is a small ``C``.

scores = {}
for name, step in features.items():
    decoder = make_pipeline(step, StandardScaler(), LogisticRegression(alpha=100))
    scores[name] = cross_val_score(
        decoder, X, y, groups=groups, cv=LeaveOneGroupOut(), scoring="balanced_accuracy"
    )
    print(f"{name}: {scores[name].mean():.2f}")

# %%
_, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
axes.plot(list(scores), list(scores.values()), "o-", color="0.7", label=["a subject"] + [None] * 5)
axes.plot(list(scores), [s.mean() for s in scores.values()], "k_", ms=40, mew=3)
axes.axhline(0.5, color="C3", linestyle=":", label="chance")
axes.set(ylabel="balanced accuracy", xmargin=0.2)
axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))

# %%
# With ``"mini"``, LUNA decodes the side well above chance, but only if it keeps the time course, as
# it does by default. It does about as well as the waveform, and the subjects differ by more than
# those two methods do. That is why a baseline belongs beside every score.
#
# Let the data choose
# -------------------
# :class:`~mne_luna.LunaClassifier` combines LUNA with spectra, covariances and the waveform.
# :func:`~mne_luna.evaluate` scores it on other subjects, beside each of those alone, and says what
# LUNA added.

classifier = mne_luna.LunaClassifier(MODEL, frozen=True)
result = mne_luna.evaluate(classifier, epochs, y, groups=groups, folds=6)
print(result)
result.plot()

# %%
# Six subjects give wide intervals. :doc:`../scores` explains each row.
