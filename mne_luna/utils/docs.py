"""The parameters that public names share, each described once."""

import inspect
import re

_SHARED = """
inst : mne.io.Raw | mne.Epochs | mne.Evoked
    The EEG, at any sampling rate. It is not modified.
X : mne.Epochs | list of mne.Epochs | array, shape (n_trials, n_channels, n_times)
    The trials. The Epochs in a list may differ in montage and sampling rate. An array needs the
    estimator's ``info``.
y : array-like, shape (n_trials,) or (n_trials, n_outputs)
    The label of each trial, in the order of ``X``.
data : path-like | mne_bids.BIDSPath | mne.io.Raw | list of those
    The recordings: BIDS roots, folders, files that MNE reads, or Raw objects. They are not
    modified.
out : path-like
    The folder for the results. Use a separate folder for each model and set of options.
labels : path-like | None
    A CSV or TSV table with a row for each recording, the columns ``file`` and ``subject``, and any
    labels to decode. Optional columns give each recording's ``split`` and its file of
    ``annotations``. Recordings without a row are skipped.
model : "mini" | "base" | "large" | "huge" | path-like | Luna
    The pretrained network. "mini" comes with mne-luna. The other three are the weights released by
    LUNA's authors, and are downloaded on first use. You can also pass a safetensors file, or a
    loaded model, which is not modified.
info : mne.Info | None
    The channels and the sampling rate. Needed only if ``X`` is an array.
tmin : float | None
    If ``X`` is an array, the time of its first sample in seconds, relative to the event.
around_events : bool | None
    Whether the trials are time-locked to events, in which case ``annotate`` needs events too. By
    default they are taken to be, unless they start at 0 s and follow each other at a fixed
    interval, as sleep epochs do.
subjects, sessions, tasks, acquisitions, runs : str | int | list | None
    Use only the recordings with these labels, such as ``subjects=["01", "02"]``. By default, all
    are used.
picks : str | list | slice | None
    The channels to use, as in MNE; by default, all EEG channels. Bad channels are left out unless
    they are picked by name or index.
montage : mne.channels.DigMontage | str | dict | None
    The electrode positions. By default, those in the data are used, and channels without one are
    placed by their names. Otherwise pass a montage, the name of a built-in MNE montage, or a dict
    from channel names to (x, y, z) in metres in the head frame.
reference : None | "average" | "tcp"
    None keeps the reference of the data. "average" subtracts the average of the unipolar channels.
    "tcp" derives the bipolar temporal central parasagittal montage, on which the released weights
    were mostly trained.
passband : tuple of float | None
    The lower and upper edge, in Hz, of a band-pass filter for all data. By default, the band that
    the training data have in common.
per_root : dict | None
    Different ``picks``, ``montage`` or ``reference`` for some of the folders in ``data``, such as
    ``{"study2": {"montage": "biosemi128"}}``.
window : float | None
    The length in seconds of the windows that continuous data are cut into. The default is 5, as in
    pretraining.
step : float | None
    The time in seconds between the starts of successive windows of continuous data. The default is
    the window length, so that windows do not overlap.
event_column : str | None
    The column of events.tsv that holds the names in ``events``. The default is ``trial_type``, or
    ``value`` if there is no such column.
reject_by_annotation : bool
    Whether to skip windows of continuous data that overlap an annotation starting with "bad".
    Annotations that a decoder was trained to detect do not count. Windows that contain NaN or are
    flat in every channel are always skipped.
pool : "mean" | int | None
    How to average over time. The network gives ``width`` features for each 156 ms patch of a
    window. "mean" averages all patches, which suits resting EEG but erases the time course of an
    ERP. A number averages within that many time segments, for shape (n_windows, pool * width). None
    keeps every patch, for shape (n_windows, n_patches, width).
group_by : str | list | None
    How to tell which subject a recording belongs to, so that no subject is in both the training and
    the held-out data. By default, the subject comes from ``labels``, the BIDS name, or a Raw's
    ``info["subject_info"]``. Otherwise pass a column of ``labels`` or participants.tsv, "file" if
    every recording is from a different subject, or a list with a label for each Raw.
groups : array-like, shape (n_trials,) | str | None
    The subject of each trial, or the name of the metadata column that holds it. By default, it is
    read from ``info["subject_info"]``. Prediction needs it only if ``align=True``.
allow_other_electrodes : bool
    Whether to accept new data that share no electrode with the training data.
features : str | list of str
    The feature sets to decode from: any of "luna", "spectrum", "covariance" and "waveform". By
    default all four are used, and each is weighted by how well it predicts held-out data. "luna"
    alone uses only the network, as the LUNA paper does.
align : bool
    Whether to subtract each subject's mean from the features. Use it only for labels that vary
    within subjects. It needs no labels from a new subject, but you must pass all of that subject's
    trials at once.
context : int
    The number of windows before and after each window that the decoder also uses, as in sleep
    staging. Neighbours are never taken across a gap or from another recording.
permutations : int
    The number of label permutations for a p-value; 0 skips the test. The network is not fine-tuned
    in this test.
explain : bool
    Whether to measure the importance of channels, times and frequency bands on the test data, as
    :func:`mne_luna.explain` does.
frozen : bool
    Whether to skip fine-tuning and fit only linear models, which is much faster.
tune : "auto" | "all" | "lora" | int
    Which layers to fine-tune besides the output layers. "auto" takes those whose learning rate,
    after ``layer_decay``, is at least 5 % of ``learning_rate``. It skips fine-tuning if each
    subject has a single label, such as a diagnosis, and fewer than 30 subjects are held out for
    validation. "all" trains the whole network, "lora" trains low-rank adapters, and a number trains
    that many of the last transformer blocks.
learning_rate : float | None
    The peak learning rate of fine-tuning. The default is 1e-4 for base, large and huge, as in the
    paper, and 1e-3 for smaller networks and for ``tune="lora"``.
max_passes : float
    The maximum number of passes over the training data ("epochs" in deep learning).
patience : int
    Stop fine-tuning after this many passes in which the validation loss has not improved.
batch_size : int
    In training, the number of windows in each process's step. For embeddings, the number that run
    through the network at once, which you can lower if memory runs out.
layer_decay : float | None
    The factor by which the learning rate shrinks with each block away from the output. The default
    is 0.5 for base and 0.8 for large and huge, as in the paper, and 1 for smaller networks and for
    ``tune="lora"``.
drop_path : float | None
    The probability of skipping part of a block in a training step, which limits overfitting. The
    default is 0.1, or 0.2 for huge.
min_channels : int | None
    Train the network on random subsets of at least this many channels. None always uses all
    channels.
class_weight : "balanced" | None
    "balanced" gives every class the same total weight, however rare it is. None gives every window
    the same weight. Regression ignores it.
refit : bool
    Whether the linear models are also fitted on the validation data. They never are if you supply
    the validation set, and fine-tuning never trains on it.
seed : int
    The random seed for the split, the initial weights and the training batches.
cache_dir : path-like | None
    The folder in which preprocessed windows are kept for later runs. By default, it is under
    ``MNE_DATA``.
n_jobs : int | None
    The number of processes that read files. The default is one per core, up to 16.
device : "auto" | "cpu" | "cuda" | "cuda:N" | "mps"
    Where the network runs. "auto" uses an NVIDIA GPU if there is one, and otherwise the CPU. Under
    ``torchrun``, each process takes its own GPU. "mps", the GPU of a Mac, is untested.
precision : "float32" | "bfloat16" | "int8" | "auto"
    The number format of the network's arithmetic. "bfloat16" and "int8" are faster and less exact,
    and fall back to "float32" on hardware that lacks them. "int8" is for the CPU only, and is not
    used for training steps. "auto" is "bfloat16" on an NVIDIA GPU, and otherwise "float32".
fname : path-like
    The name of the file.
resume : bool
    Whether to continue the run in ``out``, if there is one. The other options must be unchanged.
overwrite : bool
    Whether to replace the output file, or all earlier results in the output folder.
signals : torch.Tensor, shape (n_windows, n_channels, n_times)
    The EEG at 256 Hz, z-scored per channel and window. ``n_times`` must be a multiple of 40.
positions : torch.Tensor, shape (n_channels, 3) or (n_windows, n_channels, 3)
    The channel positions, in metres in MNE's head frame.
scales : torch.Tensor, shape (n_windows, n_channels) | None
    The standard deviation of each channel before z-scoring, in any unit. Only a network with
    ``config.profiles`` uses it. By default, all channels are taken to have the same amplitude.
show_names : bool | None
    Whether to label the channels. By default, they are labelled if there are at most 70.
method : "pca" | "tsne"
    How to reduce the embeddings to two dimensions.
color : str | array-like | None
    What to colour the points by: "event", "annotation", "time", an entity such as "subject", a
    metadata column, or an array with a value for each row. The default is the first of subject,
    task, event, annotation and file that varies, or else time.
rng : int | numpy.random.Generator | None
    The random seed or generator.
n_components : int
    The number of principal components to plot.
index : int | None
    The index of one epoch or window to plot, patch by patch. By default, epochs are averaged, and a
    Raw is plotted over its whole length, with one value for each window.
axes : matplotlib.axes.Axes | list of Axes | None
    The axes to plot in, one for each panel. By default, a new figure is created.
show : bool
    Whether to show the figure.
verbose : bool | str | int | None
    The logging level, as in MNE.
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
