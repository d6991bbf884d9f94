"""Our estimators in MOABB's evaluations, on imagery recordings that are at hand."""

import mne
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mne_luna import LunaClassifier, LunaTransformer

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.filterwarnings("ignore:Concatenation of Annotations")
def test_an_evaluation_across_subjects(recordings, tmp_path):
    from moabb.datasets.base import BaseDataset
    from moabb.evaluations import CrossSubjectEvaluation
    from moabb.paradigms import LeftRightImagery

    class Imagery(BaseDataset):
        def __init__(self):
            events = {"left_hand": 1, "right_hand": 2}
            super().__init__([1, 2, 3, 4], 1, events, "Imagery", [0, 2], "imagery")

        def data_path(self, subject, *_, **__):
            return sorted(recordings.rglob(f"S{12 + subject:03}R*.edf"))[-3:]

        def _get_single_subject_data(self, subject):
            raws = [mne.io.read_raw(path, preload=True) for path in self.data_path(subject)]
            for raw in raws:
                raw.pick(["F7..", "F8..", "Fc3.", "Fc4.", "C3..", "Cz..", "C4..", "P3..", "P4.."])
                raw.annotations.rename({"T1": "left_hand", "T2": "right_hand"})
            return {"0": {str(run): raw for run, raw in enumerate(raws)}}

    steps = LunaTransformer("mini"), StandardScaler(), LogisticRegression(alpha=100)
    pipelines = {"ours": LunaClassifier("mini", frozen=True), "features": make_pipeline(*steps)}
    options = {"datasets": [Imagery()], "hdf5_path": str(tmp_path), "overwrite": True}
    paradigm = LeftRightImagery(fmin=0.5, fmax=40)
    results = CrossSubjectEvaluation(paradigm, return_epochs=True, **options).process(pipelines)
    assert len(results) == 8 and (results.groupby("pipeline")["score"].mean() > 0.65).all()
    with pytest.raises(ValueError, match="return_epochs=True"):
        CrossSubjectEvaluation(paradigm, **options).process(pipelines)
