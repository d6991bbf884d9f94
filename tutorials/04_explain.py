"""
Find out what a classifier relies on
====================================

A classifier can tell an imagined movement of the left fist from one of the right. Is it reading the
motor cortex?

If so, it should rely on the mu and beta rhythms, at 8 to 30 Hz, near C3 and C4. But in this
experiment the cue appeared on the left or right of the screen, so the eyes could give the answer
away too. A score cannot tell these two apart, so we look at what the classifier uses.
"""

# %%
import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released
CHANNELS = [
    *["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4", "T8"],
    *["P7", "P3", "Pz", "P4", "P8", "O1", "O2"],
]


def read_trials(subject):
    paths = eegbci.load_data(subject, [4, 8, 12], update_path=False)
    raw = mne.concatenate_raws([mne.io.read_raw_edf(path) for path in paths])
    eegbci.standardize(raw)
    raw.pick(CHANNELS)  # the 10-20 electrodes; explaining all 64 takes longer
    events, _ = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})
    epochs = mne.Epochs(raw, events, {"left": 1, "right": 2}, 0, 2, baseline=None, preload=True)
    return epochs.set_annotations(None)


def read_group(numbers):
    each = [read_trials(subject) for subject in numbers]
    epochs = mne.concatenate_epochs(each)
    return epochs, epochs.events[:, 2], np.repeat(numbers, [len(one) for one in each])


# %%
# Train a classifier
# ------------------
# We train on twelve subjects, and test on six others. ``"mini"`` was pretrained on the unlabelled
# signals of the twelve, but not on those of the six.

train, y_train, train_subjects = read_group(range(1, 13))
test, y_test, test_subjects = read_group(range(13, 19))

classifier = mne_luna.LunaClassifier(MODEL, frozen=True)
classifier.fit(train, y_train, groups=train_subjects)
print(f"Accuracy on new subjects: {classifier.score(test, y_test):.2f}")

# %%
# Explain it
# ----------
# :func:`~mne_luna.explain` takes one part of the signal at a time: a channel, a stretch of time or
# a frequency band. It puts that part of a "left" trial into another trial, and then the same part
# of a "right" trial. The part's *importance* is how far this moves the classifier's answer.

explanation = mne_luna.explain(classifier, test, y_test, groups=test_subjects, n_times=5)
explanation.plot()
print(explanation)

# %%
# The classifier relies mostly on slow activity, under 4 Hz, near the temples and soon
# after the cue. That is what a horizontal eye movement looks like. The mu and beta bands count for
# far less.
#
# With fewer than eight test subjects, the intervals describe these subjects' trials, and do not say
# what you would find in other people.
#
# Check it in the signal
# ----------------------
# An explanation describes the classifier, so it is good to confirm it without one. The difference
# between F7 and F8 is a fair stand-in for a horizontal EOG.

_, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
for side in ["left", "right"]:
    f7, f8 = test[side].average().apply_baseline((0, 0.1)).get_data(["F7", "F8"], units="uV")
    axes.plot(test.times, f7 - f8, label=f"cue on the {side}")
axes.axhline(0, color="0.7", linewidth=0.8)
axes.set(xlabel="time from the cue (s)", ylabel="F7 minus F8 (µV)", xmargin=0)
axes.legend(frameon=False)
plt.show()

# %%
# The two averages swing in opposite directions, as they would if the subjects glanced at the cue.
# So the accuracy is real, but it is not evidence of motor imagery. To study that, filter the
# recordings to 8-30 Hz, keep the central channels, and expect a much lower score.
#
# :doc:`../explanations` describes the method and its limits.
