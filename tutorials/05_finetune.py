"""
Fine-tune, and annotate a recording
===================================

Given five subjects' labelled trials, can the model mark the trials in a sixth subject's recording?

Fine-tuning trains the whole network a little further on your labels. As in :doc:`02_decode`, the
label is the side of the cue, which the EEG probably shows through gaze.
"""

# %%
import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" fetches the weights that LUNA's authors released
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
# With ``groups``, one subject is kept aside to judge whether training the network helps.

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
# One subject is a thin test: in :doc:`02_decode`, some score far lower. :doc:`../finetuning`
# cross-validates over everyone, with intervals and baselines.
#
# Annotate the recording
# ----------------------
# This classifier was trained around cues, so it needs to be told where they are. One that was
# trained on back-to-back windows, like sleep stages, slides along the whole recording.

print("The first cues:", *truth[:4])
marked = raw.copy().set_annotations(classifier.annotate(raw, epochs.events))
marked.pick(["F7..", "F8..", "C3..", "C4.."]).plot(
    duration=35, scalings=3e-4, show_scrollbars=False
)

# %%
# ``classifier.save("sides.safetensors")`` keeps the network with its classes and preprocessing, for
# :func:`~mne_luna.read_estimator` and ``mne-luna predict``.
