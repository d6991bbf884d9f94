"""
Classify EEG as it arrives
==========================

Can a classifier follow, while the EEG is being recorded, whether someone's eyes are closed?

We train it on two people, and then replay a third person's recording in small chunks, as an
amplifier would send it. A replay is also a good way to test your own set-up before a live
experiment.
"""

# %%
import time

import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released
RUNS = {"open": 1, "closed": 2}
WINDOW, STEP = 4.0, 0.5  # seconds


def read_rest(subject, eyes):
    (path,) = eegbci.load_data(subject, RUNS[eyes], update_path=False)
    return mne.io.read_raw_edf(path, preload=True).crop(0, 60, include_tmax=False)


# %%
# Train beforehand
# ----------------
# Live data have no cues to cut epochs around, so we train on consecutive windows. Their length is
# also how much EEG each live answer rests on: a longer window is steadier, but slower to react.
#
# ``"mini"`` was pretrained on the unlabelled signals of these two subjects, but not on those of the
# one that we test on.

training, labels, subjects = [], [], []
for subject in (1, 3):
    for eyes in RUNS:
        epochs = mne.make_fixed_length_epochs(read_rest(subject, eyes), WINDOW, preload=True)
        training.append(epochs)
        labels += [eyes] * len(epochs)
        subjects += [subject] * len(epochs)

classifier = mne_luna.LunaClassifier(MODEL, frozen=True).fit(training, labels, groups=subjects)

# %%
# Replay a recording
# ------------------
# We join a minute with the eyes open and a minute with them closed. ``classifier.stream`` needs the
# ``info`` of the samples to come, and the time from one answer to the next.
#
# We then push a tenth of a second at a time, with all channels and in volts. The stream does its
# own filtering. Each push returns the time and the class probabilities of any window that it
# completed, so most pushes return nothing.

raw = mne.concatenate_raws([read_rest(15, eyes) for eyes in RUNS])
stream = classifier.stream(raw.info, step=STEP)
closed = list(classifier.classes_).index("closed")
chunk = round(0.1 * raw.info["sfreq"])

times, p_closed, durations = [], [], []
for start in range(0, raw.n_times, chunk):
    samples = raw.get_data(start=start, stop=start + chunk)
    before = time.perf_counter()
    ends, probabilities = stream.push(samples)
    for end, row in zip(ends, probabilities, strict=True):
        times.append(end)  # in an experiment, you would give feedback here
        p_closed.append(row[closed])
        durations.append(time.perf_counter() - before)

# %%
# Did it follow the eyes?
# -----------------------

_, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
axes.axvspan(60, 120, color="0.9")
axes.axhline(0.5, color="0.5", linestyle=":")
axes.plot(times, p_closed)
axes.set(xlabel="time (s)", ylabel="probability of closed eyes", xlim=(0, 120), ylim=(0, 1))
axes.set_title("eyes open", loc="left", x=0.2)
axes.set_title("eyes closed", loc="right", x=0.8)
plt.show()

right = (np.array(p_closed) > 0.5) == (np.array(times) > 60)
print(f"{right.mean():.0%} of {len(times)} answers were right.")

# %%
# The first answer comes once a whole window has arrived. For the same reason, the answers lag
# behind a change by up to one window.
#
# The probability is higher with the eyes closed, but many single answers are wrong. People differ
# in how much alpha they have with open eyes, so a threshold of 0.5 that suits two of them need not
# suit a third. For real use, train on more people, or on a calibration recording of the same
# person.
#
# Does it keep up?
# ----------------
# Each answer must take less time than the step, or the stream falls further and further behind.

print(f"Step: {1000 * STEP:.0f} ms")
print(f"Time for an answer: median {1000 * np.median(durations):.0f} ms")
print(f"Slowest answer: {1000 * max(durations):.0f} ms")

# %%
# With an amplifier, only the source of ``samples`` changes. :doc:`../live` has the loop for
# MNE-LSL, and says what happens when samples are lost.
