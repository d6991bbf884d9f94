"""
Export a classifier to run without torch
========================================

Save a trained classifier as one ONNX file, and run that file with ONNX Runtime. The program that
runs it needs neither MNE nor torch, and need not be written in Python. The classifier here tells
rest from imagined movement.
"""

import json
import os
import tempfile
from pathlib import Path

import mne
import numpy as np
from mne.datasets import eegbci

import mne_luna


def read_trials(subject):
    raw = mne.io.read_raw_edf(eegbci.load_data(subject, 4, update_path=False)[0])
    eegbci.standardize(raw)
    raw.pick(["F3", "F4", "C3", "Cz", "C4", "P3", "P4", "Oz"])
    events, _ = mne.events_from_annotations(raw, {"T0": 0, "T1": 1, "T2": 1})
    return mne.Epochs(raw, events, tmin=0, tmax=2, baseline=None, preload=True)


training, test = [read_trials(subject) for subject in range(13, 18)], read_trials(18)
y = np.concatenate([np.where(epochs.events[:, 2], "imagery", "rest") for epochs in training])
subjects = np.repeat(range(13, 18), [len(epochs) for epochs in training])
classifier = mne_luna.LunaClassifier("mini", frozen=True).fit(training, y, groups=subjects)

# %%
# Write the file
# --------------
# The file includes the preprocessing. It is made for the channels and the sampling rate in
# ``info``, and for epochs as long as those in training.

temporary = tempfile.TemporaryDirectory()
path = mne_luna.export(classifier, Path(temporary.name) / "imagery.onnx", info=test.info)

# %%
# Run it
# ------
# The input is an array of (epochs, channels, samples), in volts. The names of the classes are
# stored in the file. ONNX Runtime reports its use to Microsoft unless you turn that off before
# importing it.

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

runtime = onnxruntime.InferenceSession(path)
classes = json.loads(runtime.get_modelmeta().custom_metadata_map["classes"])
(probabilities,) = runtime.run(None, {"samples": test.get_data().astype("float32")})

print("Probabilities of", classes, "for the first epochs:")
print(probabilities[:3].round(2))
difference = np.abs(probabilities - classifier.predict_proba(test)).max()
print(f"Largest difference from the classifier in Python: {difference:.1g}")

temporary.cleanup()

# %%
# :doc:`../export` says which models can be exported, and under what licence.
