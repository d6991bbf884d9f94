"""
Compare LUNA with CSP in MOABB
==============================

`MOABB <https://moabb.neurotechx.com>`__ compares decoders on public BCI datasets. This script
scores two of ours beside common spatial patterns (CSP), on imagined movement of the left or right
fist.

It needs ``pip install moabb``, and MOABB downloads the recordings. It is not run when this manual
is built, so no output is shown.
"""

import tempfile

from mne.decoding import CSP
from moabb.datasets import PhysionetMI
from moabb.evaluations import CrossSubjectEvaluation
from moabb.paradigms import LeftRightImagery
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import mne_luna

# %%
# ``"mini"`` was pretrained on the unlabelled signals of this dataset, except for subjects 13 to 18.
# If you add others, say so when you report the scores.

dataset = PhysionetMI(subjects=list(range(13, 19)))
dataset.feet_runs = []  # we need only the runs with the left and right fist

# %%
# MOABB keeps 8 to 32 Hz by default, which suits the motor rhythms. A wider band would raise the
# scores, but mostly by letting in eye movements (see :doc:`../auto_tutorials/04_explain`).

paradigm = LeftRightImagery(channels=["FC3", "FCz", "FC4", "C3", "Cz", "C4", "CP3", "CPz", "CP4"])

pipelines = {
    "LUNA and standard features": mne_luna.LunaClassifier("mini", frozen=True),
    "LUNA alone": make_pipeline(
        mne_luna.LunaTransformer("mini"), StandardScaler(), LogisticRegression(alpha=100)
    ),
    "CSP": make_pipeline(
        FunctionTransformer(lambda epochs: epochs.get_data()), CSP(), LinearDiscriminantAnalysis()
    ),
}

# %%
# Pass ``return_epochs=True``, because MOABB's plain arrays do not say where the electrodes are. The
# score is the area under the ROC curve, with each subject left out in turn.

with tempfile.TemporaryDirectory() as folder:
    evaluation = CrossSubjectEvaluation(
        paradigm, datasets=[dataset], return_epochs=True, hdf5_path=folder
    )
    results = evaluation.process(pipelines)

print(results.groupby("pipeline")["score"].agg(["mean", "std"]).round(2))
