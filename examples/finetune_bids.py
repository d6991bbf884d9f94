r"""
From a BIDS dataset to a cross-validated score
==============================================

Tell rest from imagined movement, with the labels taken from the events of a BIDS dataset. We first
write six recordings in that format. If you already have such a dataset, one command does the rest::

    mne-luna finetune bids --out run --model mini --target trial_type \
        --classes rest=T0,imagery=T1+T2 --tmax 3.9 --folds 3 --frozen
"""

import tempfile
from pathlib import Path

import mne
import mne_bids
from mne.datasets import eegbci

import mne_luna

with tempfile.TemporaryDirectory() as folder:
    work = Path(folder)
    for subject in range(13, 19):
        raw = mne.io.read_raw_edf(eegbci.load_data(subject, 4, update_path=False)[0])
        path = mne_bids.BIDSPath(subject=str(subject), task="imagery", root=work / "bids")
        mne_bids.write_raw_bids(raw, path, verbose="error")

    evaluation = mne_luna.finetune(
        work / "bids",
        work / "run",
        model="mini",
        target="trial_type",
        classes={"rest": "T0", "imagery": ["T1", "T2"]},
        tmax=3.9,
        folds=3,
        frozen=True,  # leave this out to train the network too
        cache_dir=work / "cache",
    )
    print(evaluation)
