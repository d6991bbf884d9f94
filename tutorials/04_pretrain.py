"""
Pretrain on a BIDS dataset
==========================

``"mini"`` has seen little of the bipolar montage that clinics use. Can a short time with unlabelled
recordings teach it?

In pretraining, the model learns to give each channel's spectrum and waveform, and to fill in what
is hidden. That needs no labels, only EEG.
"""

# %%
import tempfile
from pathlib import Path

import mne
import mne_bids
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" fetches the weights that LUNA's authors released

work = tempfile.TemporaryDirectory()
root, out = Path(work.name) / "bids", Path(work.name) / "run"
for subject in range(13, 18):
    for run in (4, 8, 12):
        raw = mne.io.read_raw_edf(eegbci.load_data(subject, run, update_path=False)[0])
        raw.info["line_freq"] = 60
        path = mne_bids.BIDSPath(subject=str(subject), task="imagery", run=run, root=root)
        mne_bids.write_raw_bids(raw, path, verbose="error")

# %%
# See what is there
# -----------------
# Before a long run, check which recordings and channels would be used. ``reference="tcp"`` derives
# the clinical pairs. From a shell, this is ``mne-luna inspect bids --reference tcp``.

print(mne_luna.inspect_files(root, reference="tcp"))

# %%
# Train
# -----
# One subject is held out to judge progress. A real run takes hours, and can be stopped and resumed.
# From a shell: ``mne-luna pretrain bids --out run --init mini --reference tcp``.

weights = mne_luna.pretrain(
    root,
    out,
    init=MODEL,
    reference="tcp",
    max_steps=120,
    batch_size=16,
    learning_rate=1e-3,
    validate_every=20,
    cache_dir=Path(work.name) / "cache",
)
mne_luna.viz.plot_training(out / "log.csv")

# %%
# On the right, 1 would be a model that predicts nothing.
#
# Did it help someone new?
# ------------------------
# Subject 18 was in neither run. We hide the same random patches from both models, and compare
# their errors with the size of the hidden signal.

raw = mne.io.read_raw_edf(eegbci.load_data(18, 4, update_path=False)[0], preload=True)
raw.rename_channels(lambda name: name.strip(".")).filter(0.1, None)
chains = [
    "Fp1 F7 T7 P7 O1",
    "Fp2 F8 T8 P8 O2",
    "Fp1 F3 C3 P3 O1",
    "Fp2 F4 C4 P4 O2",
    "T7 C3 Cz C4 T8",
]
anodes = [name for chain in chains for name in chain.split()[:-1]]
cathodes = [name for chain in chains for name in chain.split()[1:]]
pairs = mne.set_bipolar_reference(raw, anodes, cathodes)
pairs.pick([name for name in pairs.ch_names if "-" in name])

for name, model in {"before": MODEL, "after": weights}.items():
    filled, hidden = mne_luna.reconstruct(pairs, model, return_mask=True)
    truth = pairs.get_data()[hidden]
    print(f"{name}: relative error {(filled.get_data()[hidden] - truth).std() / truth.std():.2f}")

work.cleanup()

# %%
# The file ``weights`` works as ``model=`` everywhere. A lower error here does not promise a better
# classifier: check that on your own labels.
