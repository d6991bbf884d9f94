"""
Compare LUNA with CSP in MOABB
==============================

`MOABB <https://moabb.neurotechx.com>`__ compares decoders on public BCI datasets. This script
scores two of ours beside common spatial patterns (CSP), on imagined movement of the left or right
fist.

It needs ``pip install moabb``. It is not run when this manual is built, so no output is shown.
"""

import tempfile

import mne
from mne.datasets import eegbci
from mne.decoding import CSP
from moabb.datasets.base import BaseDataset
from moabb.evaluations import CrossSubjectEvaluation
from moabb.paradigms import LeftRightImagery
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import mne_luna

mne.set_log_level("warning")

# %%
# Any MOABB dataset goes in the same place as the one below. MOABB 1.7 cannot load its own copy of
# this one, ``PhysionetMI``, with MNE 1.14, so we read the files with MNE. You can wrap your own
# recordings in the same way.
#
# ``"mini"`` was pretrained on the unlabelled signals of this dataset, except for subjects 13 to 18.
# If you add others, say so when you report the scores.


class Imagery(BaseDataset):
    """Imagined movement of the left or right fist, in six subjects."""

    def __init__(self):
        super().__init__(
            subjects=list(range(13, 19)),
            sessions_per_subject=1,
            events={"left_hand": 1, "right_hand": 2},
            code="Imagery",
            interval=[0, 3],
            paradigm="imagery",
        )

    def data_path(self, subject, *args, **kwargs):
        """Return a subject's files, which MNE downloads if necessary."""
        return eegbci.load_data(subject, [4, 8, 12], update_path=False)

    def _get_single_subject_data(self, subject):
        raws = [mne.io.read_raw_edf(path, preload=True) for path in self.data_path(subject)]
        for raw in raws:
            eegbci.standardize(raw)
            raw.annotations.rename({"T1": "left_hand", "T2": "right_hand"})
        return {"0": {str(run): raw for run, raw in enumerate(raws)}}  # by session and run


# %%
# MOABB keeps 8 to 32 Hz by default, which suits the motor rhythms. A wider band can raise the
# scores, but mostly by letting in eye movements (see :doc:`../auto_tutorials/04_explain`).

paradigm = LeftRightImagery(channels=["FC3", "FCz", "FC4", "C3", "Cz", "C4", "CP3", "CPz", "CP4"])

pipelines = {
    "LUNA and standard features": mne_luna.LunaClassifier("mini", frozen=True),
    "LUNA alone": make_pipeline(
        mne_luna.LunaTransformer("mini"), StandardScaler(), LogisticRegression(alpha=100)
    ),
    "CSP": make_pipeline(
        FunctionTransformer(mne.BaseEpochs.get_data), CSP(), LinearDiscriminantAnalysis()
    ),
}

# %%
# Pass ``return_epochs=True``, because MOABB's plain arrays do not say where the electrodes are. The
# score is the area under the ROC curve, with each subject left out in turn.
# Motor imagery carries over poorly between people, so with five to train on, expect scores near the
# chance level of 0.5.

with tempfile.TemporaryDirectory() as folder:
    evaluation = CrossSubjectEvaluation(
        paradigm, datasets=[Imagery()], return_epochs=True, hdf5_path=folder
    )
    results = evaluation.process(pipelines)

print(results.groupby("pipeline")["score"].agg(["mean", "std"]).round(2))
