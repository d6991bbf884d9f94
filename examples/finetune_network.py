"""
Fine-tune the network and annotate a recording
==============================================

*Fine-tuning* trains the network itself a little further on your labels. We try it on five subjects,
and then mark the trials in a sixth subject's recording. The label is the side of the cue, which the
EEG probably shows through eye movements (see :doc:`../auto_tutorials/04_explain`).
"""

# %%
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released
SIDES = np.array(["left", "right"])


def read_subject(subject):
    paths = eegbci.load_data(subject, [4, 8, 12], update_path=False)
    raw = mne.concatenate_raws([mne.io.read_raw_edf(path, preload=True) for path in paths])
    events, _ = mne.events_from_annotations(raw, {"T1": 0, "T2": 1})
    return raw, mne.Epochs(raw, events, tmin=0, tmax=3.9, baseline=None, preload=True)


training = [read_subject(subject)[1] for subject in range(13, 18)]
y = np.concatenate([SIDES[epochs.events[:, 2]] for epochs in training])
subjects = np.repeat(range(13, 18), [len(epochs) for epochs in training])

# %%
# Fit
# ---
# Without ``frozen=True``, the classifier tries fine-tuning. It keeps one of the subjects in
# ``groups`` aside for validation, to judge whether that helps. The *loss* is its error, so lower is
# better.

classifier = mne_luna.LunaClassifier(MODEL).fit(training, y, groups=subjects)
mne_luna.viz.plot_training(classifier.log_)
print("Was the fine-tuned network kept?", classifier.tuned_)
print({name: round(share, 2) for name, share in classifier.weights_.items()})

# %%
# The fine-tuned network is kept only if it clearly beats a linear classifier on the unchanged one.
# That usually takes thousands of trials, and we have about two hundred. Either way, LUNA is
# combined with standard features, and ``weights_`` shows how much each kind counts.
#
# Test on someone new
# -------------------

raw, epochs = read_subject(18)
truth = SIDES[epochs.events[:, 2]]
print(f"Accuracy on {len(truth)} trials of subject 18: {classifier.score(epochs, truth):.2f}")
mne_luna.viz.plot_confusion(truth, classifier.predict(epochs))

# %%
# One subject is a weak test. This one is easy to decode, and some others score far lower. For a
# score to report, cross-validate over everyone, as in :doc:`../auto_tutorials/03_what_luna_adds`.
#
# Annotate the recording
# ----------------------
# This classifier was trained around cues, so it needs to be told where they are. One that was
# trained on back-to-back windows, such as sleep stages, moves along the whole recording.

print("The first cues:", *truth[:4])
marked = raw.copy().set_annotations(classifier.annotate(raw, epochs.events))
marked.pick(["F7..", "F8..", "C3..", "C4.."]).plot(
    duration=35, scalings=3e-4, show_scrollbars=False
)

# %%
# ``classifier.save("sides.safetensors")`` keeps the network with its classes and preprocessing, for
# :func:`~mne_luna.read_estimator` and ``mne-luna predict``.
