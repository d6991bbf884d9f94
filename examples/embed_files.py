"""
Embed many files for a group analysis
=====================================

Embed an epoch at each cue of six recordings, save the results in a folder, and read them back as
one table. If you pass a BIDS dataset instead of files, each row also has its subject, session, task
and run. In this dataset, T1 and T2 are the cues for the left and the right fist.
"""

import tempfile

from mne.datasets import eegbci

import mne_luna

files = eegbci.load_data(range(13, 19), 4, update_path=False)
with tempfile.TemporaryDirectory() as out:
    mne_luna.embed_files(files, out, "mini", events=["T1", "T2"], tmax=3.9)
    emb = mne_luna.read_embeddings(out)

print(emb.to_data_frame().groupby(["file", "condition"]).size().unstack())

# %%
# Each file is from another person, and their epochs tend to cluster. That is why a classifier must
# be tested on subjects that it was not trained on.

emb.plot(method="tsne", color="file")
