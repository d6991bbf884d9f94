"""The parameters that public names share, each described once."""

import inspect
import re

_SHARED = """
inst : mne.io.Raw | mne.Epochs | mne.Evoked
    The EEG, at any sampling rate. It is not changed.
X : mne.Epochs | list of mne.Epochs | array, shape (n, channels, samples)
    The trials, with any montages and sampling rates. An array needs ``info``.
data : path-like | mne_bids.BIDSPath | mne.io.Raw | list of those
    BIDS roots, folders of recordings, files that MNE reads, or Raws. They are only read.
out : path-like
    The folder for the results, which holds those of one model and one set of options.
labels : path-like | None
    A CSV or TSV table with the columns ``file`` and ``subject``, and any targets. It may also give
    each file a ``split``, and a file of ``annotations``. Files without a row are skipped.
model : "mini" | "base" | "large" | "huge" | path-like | Luna
    The small model that comes with mne-luna; a size of the released weights, which are downloaded
    once; a safetensors file; or a loaded model, which is not changed.
info : mne.Info | None
    The channels and the sampling rate, if ``X`` is an array.
tmin : float | None
    If ``X`` is an array, the time of its first sample from the event, if that is known.
around_events : bool | None
    Whether the trials are tied to events, so that ``annotate`` needs events too. By default they
    are, unless they start at 0 and were cut one after another, as sleep stages are.
subjects, sessions, tasks, acquisitions, runs : str | int | list | None
    Use only the recordings with these labels.
picks : str | list | slice | None
    The channels, as in MNE; by default, those of type EEG. Bads are left out unless picked by name
    or index.
montage : mne.channels.DigMontage | str | dict | None
    A montage, the name of one of MNE's, or channel names with (x, y, z) in metres in the head
    frame. By default, positions set on the data are used, and other channels are placed by name.
reference : None | "average" | "tcp"
    Leave the reference alone, subtract the average of the unipolar channels, or derive the bipolar
    TCP montage that the released weights were mostly trained on.
passband : tuple of float | None
    Edges in Hz to filter all data to; by default, the band that the training data share.
per_root : dict | None
    Other picks, montages or references for some folders: ``{root: {"montage": "biosemi128"}}``.
window : float | None
    For continuous data, the length of a window in seconds; 5 by default, as in pretraining.
step : float | None
    For continuous data, the seconds from one window's start to the next; by default, its length.
event_column : str | None
    The column of events.tsv with the names of ``events``; by default trial_type, or else value.
reject_by_annotation : bool
    Whether to skip the windows of continuous data that touch an annotation starting with "bad",
    unless a model was trained to find it. Those with NaN, or all flat, are always skipped.
pool : "mean" | int | None
    How to pool the latents of a window's S patches, each H wide: their mean, (n, H); the means of
    so many time segments, concatenated, (n, pool·H); or not at all, (n, S, H). The mean erases an
    ERP; segments keep it.
group_by : str | list | None
    Whose each recording is, so that a split keeps subjects apart: a column of ``labels`` or of
    participants.tsv, "file" if no subject has two recordings, or a label for each Raw. By default,
    the subject in ``labels``, in BIDS, or in a Raw's ``info["subject_info"]``.
groups : array-like, shape (n,) | str | None
    Whose each trial is, or the column of the metadata that says so; by default, the subjects in
    ``info["subject_info"]``. Predicting needs them only with ``align=True``.
allow_other_electrodes : bool
    Whether to take new data that have none of the training electrodes.
features : str | list of str
    What to decode from: any of "luna", "spectrum", "covariance" and "waveform". Each is weighted by
    how well it does on subjects that it was not fitted on. "luna" alone is the paper's decoder.
align : bool
    Whether to take each subject's own mean out of the features, which needs no labels. It is for
    labels that vary within subjects; new subjects must then come with all their trials at once.
context : int
    How many windows before and after each one the decoder sees too, as for sleep stages. They go by
    time, and never lie across a gap or in another recording.
permutations : int
    How often to fit again, with the network frozen, to permuted labels, for a p-value.
explain : bool
    Whether to measure the importance of channels, times and bands on the test windows, as
    :func:`mne_luna.explain` does.
frozen : bool
    Whether to leave the network as it is, so that it runs only once.
tune : "auto" | "all" | "lora" | int
    What fine-tuning trains besides the heads: the stages that ``layer_decay`` leaves at least a
    twentieth of the learning rate, the whole network, low-rank adapters that are then merged into
    it, or so many of the last blocks. "auto" trains nothing for a label of subjects, unless 30 of
    them can be held out.
learning_rate : float | None
    The peak learning rate; by default the paper's 1e-4 for the released sizes, and 1e-3 for smaller
    networks and for LoRA.
max_passes : float
    The length of the schedule, in passes over the training data.
patience : int
    Stop after so many passes without a lower validation loss.
batch_size : int
    Windows in a pass through the model, on each rank. Only in training does it change the result.
layer_decay : float | None
    The learning rate of each block over that of the next; by default the paper's 0.5 for base and
    0.8 for large and huge, and 1 for smaller networks and for LoRA.
drop_path : float | None
    The chance that training skips a branch of a block; by default 0.1, and 0.2 for huge.
min_channels : int | None
    Train on random subsets of at least so many channels; None always takes all.
class_weight : "balanced" | None
    Whether each class counts the same, however rare. Regression ignores it.
refit : bool
    Whether the linear models are fitted on the validation windows too, unless a published split
    gives those. Fine-tuning never trains on them.
seed : int
    Sets the split, the new weights, the batches and any masks.
cache_dir : path-like | None
    Where prepared windows are kept for all runs; by default, under ``MNE_DATA``.
n_jobs : int | None
    The processes that read files; by default one per core, up to 16.
device : "auto" | "cpu" | "cuda" | "cuda:N" | "mps"
    Where the model runs. "auto" takes CUDA if there is one; under ``torchrun``, each rank its own.
    "mps", the GPU of a Mac, is untested.
precision : "float32" | "bfloat16" | "int8" | "auto"
    bfloat16 and int8 are faster and less exact; hardware without them computes in float32. int8 is
    for the CPU, and does not apply to steps of training. "auto" is bfloat16 on a GPU.
fname : path-like
    The file.
resume : bool
    Whether to go on with the run in ``out``, if any. The other options must be the same.
overwrite : bool
    Whether to replace the file, or all earlier results in the folder.
axes : Axes | list of Axes | None
    Where to draw, with one for each panel; by default, in a new figure.
show : bool
    Whether to show the figure.
verbose : bool | str | int | None
    How much to log, as in MNE.
"""
_HEADING = "Parameters\n----------\n"


def fill_doc[Documented](public: Documented) -> Documented:
    """List all parameters in a docstring: by its own entry, a base class's, or the shared one."""
    entries = _entries(_SHARED)
    for owner in reversed(getattr(public, "__mro__", [public])):
        start, *sections = re.split(r"\n\n(?=[\w ]+\n---)", inspect.cleandoc(owner.__doc__ or ""))
        entries |= _entries("".join(part for part in sections if part.startswith(_HEADING)))
    names = inspect.signature(public).parameters  # type: ignore[arg-type]
    listed = "\n".join(dict.fromkeys(entries[name] for name in names if name != "self"))
    others = (section for section in sections if not section.startswith(_HEADING))
    public.__doc__ = "\n\n".join([start, _HEADING + listed, *others])
    return public


def _entries(text: str) -> dict[str, str]:
    found = re.finditer(r"^(\w[\w, ]*) : .*(\n {4}.*)+", text, re.MULTILINE)
    return {name: entry[0] for entry in found for name in entry[1].split(", ")}
