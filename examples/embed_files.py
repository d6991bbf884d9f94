"""
Embed many files for a group analysis
=====================================

Embed epochs around the cues of six recordings into a folder, and read them back as one table. With
a BIDS root in place of the files, each row also has its subject, session, task and run.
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
# The rows cluster partly by subject, so a classifier must be tested on subjects it has not seen.

emb.plot(method="tsne", color="file")
