"""
Adapt the model to unlabelled recordings
========================================

``"mini"`` has seen little of the bipolar montage that clinics use. Can it learn that montage from
recordings without labels?

In *pretraining*, parts of the EEG are hidden, and the network learns to fill them in and to
describe each channel's spectrum. You can continue this training on your own recordings. Most
studies do not need to, but it is worth a try if you have many hours of a kind of EEG that the model
has not seen.

We begin by writing five subjects' recordings as a BIDS dataset. A plain folder works too.
"""

# %%
import tempfile
from pathlib import Path

import mne
import mne_bids
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released

work = tempfile.TemporaryDirectory()
root, out = Path(work.name) / "bids", Path(work.name) / "run"
for subject in range(13, 18):
    for run in (4, 8, 12):
        raw = mne.io.read_raw_edf(eegbci.load_data(subject, run, update_path=False)[0])
        raw.info["line_freq"] = 60
        path = mne_bids.BIDSPath(subject=str(subject), task="imagery", run=run, root=root)
        mne_bids.write_raw_bids(raw, path, verbose="error")

# %%
# Check the recordings
# --------------------
# Before a long run, check which recordings and channels would be used. ``reference="tcp"`` derives
# the bipolar pairs of the clinical temporal central parasagittal (TCP) montage. In a terminal, this
# is ``mne-luna inspect bids --reference tcp``.

print(mne_luna.inspect_files(root, reference="tcp"))

# %%
# Train
# -----
# ``init`` is the model to start from. Each *step* adjusts the network to a *batch* of windows, by
# an amount that the learning rate sets. We take only 120 steps; a real run takes hours, and can be
# stopped and resumed. In a terminal, this is ``mne-luna pretrain bids --out run --init mini
# --reference tcp``.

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
# The *loss* is the error that training tries to lower. One subject is kept out of training, for
# *validation*. If the loss falls for the training subjects but rises for that one, the network is
# only memorising. In the right panel, a model that always predicted zero would score 1.
#
# Test it on someone new
# ----------------------
# Neither model was trained on subject 18. We derive bipolar pairs, hide the same random pieces of
# them from both models, and let each fill them in. The error is relative to the size of the hidden
# signal, so 0 is perfect and 1 is no better than a flat line.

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
# Expect a modest gain from so short a run. A bipolar channel is hard to fill in,
# since it shares less with its neighbours than a referential one does.
#
# ``weights`` is the path of the new model, which you can pass as ``model=`` to any function if you
# keep its folder. A lower error here does not promise a better classifier, so compare the two
# models on your own labels, as in :doc:`03_what_luna_adds`. :doc:`../pretraining` covers longer
# runs.
