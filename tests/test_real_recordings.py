"""Files as they come from vendors and archives, run as a new user would."""

import re

import mne
import numpy as np
import pytest

from mne_luna import embed

TINY_BIDS = "mne-bids/tiny_bids/sub-01/ses-eeg/eeg/sub-01_ses-eeg_task-rest_eeg.vhdr"
# Each file's windows and placed channels, or the error whose advice gets there.
VENDOR = {
    "eeglab/eeglab_data.set": (47, 30, None),
    "eeglab/test.edf": (12, 16, None),
    TINY_BIDS: (1, 64, "window="),
    "mne-python/brainvision/test.vhdr": (1, 26, None),
    "mne-python/edf/duplicate_channel_labels.edf": (2, 3, None),
    "mne-python/edf/test.edf": (None, None, "montage="),
    "mne-python/edf/test_edf_stim_channel.edf": (1, 19, None),
    "mne-python/fif/test-ave.fif.gz": (1, 60, None),
    "yasa/data_resting_EO_200Hz_raw.fif": (71, 2, None),
}


def test_every_vendor_file_is_listed(recordings):
    vendor, endings = recordings / "vendor", (".set", ".edf", ".vhdr", ".fif", ".gz")
    files = {f.relative_to(vendor).as_posix() for f in vendor.rglob("*") if f.suffix in endings}
    assert files == set(VENDOR)


@pytest.mark.parametrize("name", VENDOR)
def test_vendor_file(recordings, checkpoint, name):
    n_rows, n_channels, advice = VENDOR[name]
    path, options = recordings / "vendor" / name, {"verbose": "error"}
    inst = mne.read_evokeds(path, 0) if "-ave" in name else mne.io.read_raw(path, **options)
    if advice:
        with pytest.raises(ValueError, match=advice) as refusal:
            embed(inst, checkpoint())
        if n_rows is None:
            return
        options["window"] = float(re.search(r"window=(\d+(\.\d+)?)", str(refusal.value))[1])
    emb = embed(inst, checkpoint(), **options)
    assert (emb.shape, len(emb.channels)) == ((n_rows, 256), n_channels)
    assert np.isfinite(emb).all()


def test_motor_imagery_epochs(recordings, checkpoint):
    raw = mne.io.read_raw(next(recordings.glob("mne_data/**/S001R04.edf")))
    epochs = mne.Epochs(raw, event_id=["T1", "T2"], tmin=0, tmax=3.9, baseline=None)
    emb = embed(epochs, checkpoint(), pool=4)
    assert (emb.shape, len(emb.channels)) == ((15, 1024), 64)
    cues = raw.annotations.onset[raw.annotations.description != "T0"]
    np.testing.assert_allclose(emb.onsets, cues, atol=1 / 160)
