"""
From a folder and a spreadsheet to a score
==========================================

Can a classifier tell whether the eyes were open or closed, in a person it was not trained on?

We start from what most studies have: a folder of recordings, and a spreadsheet with a label for
each. The steps are the same if your label is a diagnosis, a drug or an age.

.. note::
   ``"mini"`` was pretrained on the unlabelled signals of two of the three subjects here, 1 and 3.
   LUNA's score may therefore be better than it would be on new people.
"""

# %%
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released

# %%
# The folder and the spreadsheet
# ------------------------------
# We copy six EDF files into a temporary folder, and write a table with one row for each. The table
# needs the columns ``file`` and ``subject``, and a column with the label. You can just as well make
# it in a spreadsheet program and save it as CSV.

temporary = tempfile.TemporaryDirectory()
study = Path(temporary.name)
(study / "edfs").mkdir()

rows = []
for subject in (1, 3, 15):
    for run, eyes in {1: "open", 2: "closed"}.items():
        (path,) = eegbci.load_data(subject, run, update_path=False)
        shutil.copy(path, study / "edfs")
        rows.append({"file": path.name, "subject": f"S{subject:03}", "eyes": eyes})
pd.DataFrame(rows).to_csv(study / "labels.csv", index=False)
print((study / "labels.csv").read_text())

# %%
# Check the recordings
# --------------------
# :func:`~mne_luna.inspect_files` reads only the headers. It tells you which recordings and channels
# can be used, and why any others cannot.

print(mne_luna.inspect_files(study / "edfs"))

# %%
# Train and test
# --------------
# :func:`~mne_luna.finetune` cuts the recordings into windows of 5 s, trains a classifier, and
# cross-validates it. All recordings of a subject stay in the same fold, so the classifier is always
# tested on other people. It uses LUNA's features together with standard ones, such as the spectrum.
#
# ``frozen=True`` leaves the network as it is, and fits only linear models to the features. Start
# with that: training the network too takes far longer, and seldom helps in a small study.

result = mne_luna.finetune(
    study / "edfs",
    study / "results",
    labels=study / "labels.csv",
    target="eyes",
    folds=3,
    model=MODEL,
    frozen=True,
    cache_dir=study / "cache",  # leave this out to keep the preprocessed data for later runs
)
result.plot()

# %%
# The row "combined" is the classifier that you asked for, and is the score to report. It is well
# above chance. The row "set-up" guesses the label from how each file was recorded, such as its
# sampling rate and filters. If that were above chance, your label would be confounded with the
# equipment. :doc:`03_what_luna_adds` explains the other rows.
#
# Printing the result gives more measures, for single windows and for whole recordings. With three
# subjects the intervals are only a rough guide, and the output says so.

print(result)

# %%
# Look at each recording
# ----------------------
# The results folder holds the trained model, ``report.html`` to open in a browser, and tables of
# the predictions. This one shows how each recording was classified while its subject was held out.

table = pd.read_csv(study / "results" / "predictions_by_recording.tsv", sep="\t")
table.index = [Path(path).name for path in table["recording"]]
print(table[["true", "predicted", "probability_closed"]].round(2))

# %%
# Classify a new recording
# ------------------------
# The saved model was trained on all three subjects. :func:`~mne_luna.predict` applies it to other
# files, and writes a table for each. We try it on a fourth subject, who was
# watching a screen, so the right answer is "open" throughout. The last seconds do not fill a
# window, and are marked "unscored".

new = eegbci.load_data(16, 4, update_path=False)
out = mne_luna.predict(result.model, new, study / "predictions")
(path,) = out.rglob("*_events.tsv")
predictions = pd.read_csv(path, sep="\t")
print(predictions.head().round(2))
print(predictions["trial_type"].value_counts().to_string())

temporary.cleanup()

# %%
# The same from a terminal
# ------------------------
# None of these steps needs Python:
#
# .. code-block:: sh
#
#    mne-luna inspect edfs
#    mne-luna finetune edfs --labels labels.csv --target eyes --folds 3 \
#        --model mini --frozen --out results
#    mne-luna predict results/model.safetensors new_recording.edf
#
# :doc:`../finetuning` covers other kinds of labels, such as events and sleep stages, and BIDS.
