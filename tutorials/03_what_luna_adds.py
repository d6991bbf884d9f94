"""
Find out what LUNA adds to standard features
============================================

Does a pretrained network decode your task better than the features that you already use?

That depends on the task, so it is worth measuring. Here, six subjects saw a target on the left or
right of a screen, and imagined moving the fist on that side. We decode left against right. In
unfiltered EEG, that is mostly **the side of the cue, probably seen through eye movements**, and not
a motor rhythm, as :doc:`04_explain` shows.
"""

# %%
import mne
import numpy as np
from mne.datasets import eegbci
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released


def read_trials(subject):
    paths = eegbci.load_data(subject, [4, 8, 12], update_path=False)
    raw = mne.concatenate_raws([mne.io.read_raw_edf(path) for path in paths])
    events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    epochs = mne.Epochs(raw, events, {"left": 1, "right": 2}, 0, 3.9, baseline=None, preload=True)
    return epochs.set_annotations(None)


each = [read_trials(subject) for subject in range(13, 19)]
epochs = mne.concatenate_epochs(each)
y = epochs.events[:, 2]
subjects = np.repeat(range(13, 19), [len(one) for one in each])

# %%
# Score each kind of feature
# --------------------------
# :class:`~mne_luna.LunaClassifier` combines LUNA's embeddings with three standard kinds of feature:
# the power spectrum, the covariances between channels, and the waveform. With ``frozen=True``, the
# network stays as it is, and only linear models are fitted.
#
# :func:`~mne_luna.evaluate` cross-validates the classifier, and also each kind of feature alone.
# Trials of one person resemble each other, so we pass the subjects as ``groups``. With six folds,
# each subject is tested with a classifier that was trained on the other five.

classifier = mne_luna.LunaClassifier(MODEL, frozen=True)
result = mne_luna.evaluate(classifier, epochs, y, groups=subjects, folds=6)
result.plot()

# %%
# The row "LUNA" is the network alone, "standard" is the three standard kinds together, and
# "combined" is all four. LUNA alone is well above chance, but so is the plain waveform. A good
# score does not by itself show that you need the network.
#
# Read the difference
# -------------------
# The line under the table answers our question. It gives "combined" minus "standard" on the same
# subjects, with a 95 % interval. Go by this interval, and not by whether those in the figure
# overlap.

print(result)

# %%
# If the interval includes zero, the data do not show that LUNA helps. With only six subjects it is
# wide, so they do not rule out a small gain either. :doc:`../benchmark` makes the same comparison
# on larger datasets, and :doc:`../scores` explains each measure.
#
# Use LUNA in your own pipeline
# -----------------------------
# To compare it with a method of your own, use :class:`~mne_luna.LunaTransformer` as the first step
# of a scikit-learn pipeline. There are more features than trials, so the classifier needs a strong
# penalty.
#
# By default, the transformer keeps the features of several successive parts of each epoch. We also
# try ``pool="mean"``, which averages them over the epoch.

for pool in ["auto", "mean"]:
    pipeline = make_pipeline(
        mne_luna.LunaTransformer(MODEL, info=epochs.info, pool=pool),
        StandardScaler(),
        LogisticRegression(alpha=100),
    )
    scores = cross_val_score(
        pipeline,
        epochs.get_data(),
        y,
        groups=subjects,
        cv=LeaveOneGroupOut(),
        scoring="balanced_accuracy",
    )
    print(f"pool={pool!r}: mean {scores.mean():.2f}, by subject {scores.round(2)}")

# %%
# Averaging over time loses much of a response that is locked to the cue. It suits lasting states,
# such as sleep or drowsiness. Note also how much the subjects differ: a test on one or two of them
# could have told almost any story.
