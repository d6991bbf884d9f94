"""
Search recordings for more of the same
======================================

You have marked one blink. Can LUNA find the others, in this recording and in other people's?

Similar windows of EEG have similar embeddings, so one example is enough to search with, and nothing
has to be trained. MNE has better tools for blinks. We use them here because anyone can check the
result by eye, and the steps are the same for a pattern that has no detector.
"""

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import mne
from mne.datasets import eegbci

import mne_luna

MODEL = "mini"  # "base" downloads the weights that LUNA's authors released
CHANNELS = [
    *["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4", "T8"],
    *["P7", "P3", "Pz", "P4", "P8", "O1", "O2"],
]


def read_recording(subject):
    (path,) = eegbci.load_data(subject, 4, update_path=False)
    raw = mne.io.read_raw_edf(path, preload=True)
    eegbci.standardize(raw)
    return raw.pick(CHANNELS).set_annotations(None)


# %%
# Mark an example
# ---------------
# You would usually mark it with the mouse in ``raw.plot()``. Choose a window about as long as the
# pattern, and a shorter step, so that some window is well aligned with each occurrence.

raw = read_recording(15)
raw.set_annotations(mne.Annotations(onset=9.7, duration=0.25, description="blink"))

emb = mne_luna.embed(raw, MODEL, window=1, step=0.25)
example = emb.select(annotation="blink")

# %%
# Search the recording
# --------------------
# We ask for the twelve windows that are most like the example. They never overlap it, or each
# other.

matches = emb.search(example, k=12)
figure = matches.plot(raw)

# %%
# You get twelve matches even if the recording has fewer blinks, so look at them before you use
# them. To see whether any blink was missed, we draw the matches over the whole of a frontal
# channel.

figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9, 4.2), layout="constrained")
top.plot(raw.times, raw.get_data("Fp1", units="uV")[0], color="0.3", linewidth=0.5)
top.axvspan(example.onsets[0], example.onsets[0] + 1, color="C1", alpha=0.5, label="example")
for onset in matches["onset"]:
    span = top.axvspan(onset, onset + 1, color="C0", alpha=0.3)
span.set_label("match")
top.set(ylabel="Fp1 (µV)", xlim=(0, raw.duration))
bottom.stem(matches["onset"] + 0.5, matches["similarity"], basefmt=" ")
bottom.set(xlabel="time (s)", ylabel="similarity", ylim=(0, 1))
figure.legend(loc="outside upper right", ncols=2, frameon=False)
plt.show()

# %%
# The best matches are blinks, and the similarity drops once those run out. There is no threshold
# that suits every pattern. When you have settled on ``k``, keep the result with
# ``raw.set_annotations(matches.to_annotations())``.
#
# Search other people's recordings
# --------------------------------
# We embed five more recordings in the same way, join them, and search with the same example. For a
# whole folder, :func:`~mne_luna.embed_files` does the first two steps.

others = {f"subject {number}": read_recording(number) for number in (13, 14, 16, 17, 18)}
library = mne_luna.concatenate_embeddings(
    {name: mne_luna.embed(one, MODEL, window=1, step=0.25) for name, one in others.items()}
)
matches = library.search(example, k=8)
figure = matches.plot(others)

# %%
# One person's blink finds blinks in other people. The best matches tend to come from the few whose
# EEG is most like the example, so search each recording separately if you want them all. A blink is
# also an easy case, since it is so large. Check more carefully with a subtle pattern.
#
# :doc:`../searching` also shows how to do the opposite, and find the recordings that are unlike the
# rest.
