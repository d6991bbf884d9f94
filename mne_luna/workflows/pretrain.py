"""Self-supervised pretraining as one job."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mne.utils import logger, verbose

from ..channels import Montage, Picks
from ..dataset import Augmentation, PerRoot, Split, Splitter, WindowSet
from ..dataset.sampling import evened_out
from ..dataset.subjects import GroupBy, is_for_testing, require_subjects
from ..io import Data, Filter
from ..model.config import DROPOUT, SFREQ, SIZES, LunaConfig
from ..model.luna import Luna
from ..runtime.devices import own_random_numbers, usual_torch_state
from ..runtime.networks import load_model
from ..runtime.runner import Runner
from ..runtime.weights import model_name
from ..training.loop import Run
from ..training.options import (
    CONTINUED_LEARNING_RATE,
    OBJECTIVES,
    SCRATCH_LEARNING_RATE,
    TrainingOptions,
)
from ..training.pretraining import Pretraining
from ..training.records import LOG, MODEL, Records
from ..training.spectral import SpectralPretraining
from ..utils.checks import check_choice, check_flag, check_fraction
from ..utils.docs import fill_doc
from ..utils.files import PathLike, atomic_write
from ..utils.helpers import options_in
from ..utils.logs import warn
from ..viz.canvas import off_screen
from ..viz.training import plot_training
from ..windows import DEFAULT_WINDOW, Windowing
from . import first_release
from .probe import ProbeTask, as_labelling
from .training_job import TrainingJob

TASKS = dict(zip(OBJECTIVES, (SpectralPretraining, Pretraining), strict=True))


@fill_doc
@usual_torch_state()
@verbose
def pretrain(
    data: Data,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    subjects: Filter = None,
    sessions: Filter = None,
    tasks: Filter = None,
    acquisitions: Filter = None,
    runs: Filter = None,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    per_root: PerRoot | None = None,
    window: float = DEFAULT_WINDOW,
    group_by: GroupBy = None,
    cache_dir: PathLike | None = None,
    prepare_only: bool = False,
    n_jobs: int | None = None,
    size: str | LunaConfig | None = None,
    init: PathLike | Luna | None = None,
    objective: str | None = None,
    probe: str | Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    max_passes: float | None = None,
    max_minutes: float | None = None,
    batch_size: int = TrainingOptions.batch_size,
    accumulate: int = TrainingOptions.accumulate,
    learning_rate: float | None = None,
    optimizer: str = TrainingOptions.optimizer,
    warmup: float = TrainingOptions.warmup,
    dropout: float = DROPOUT,
    min_channels: int | None = None,
    min_seconds: float | None = None,
    bipolar: float = Augmentation.bipolar,
    balance: bool = False,
    validate_every: int | None = None,
    seed: int = TrainingOptions.seed,
    device: str | torch.device = "auto",
    precision: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Path | None:
    """Pretrain LUNA on your own recordings, without labels.

    Unusable recordings are skipped, and listed in ``skipped.tsv``. Under ``torchrun``, the same
    call trains on several GPUs or machines.

    Parameters
    ----------
    prepare_only : bool
        Whether to only preprocess the recordings into the cache, without training.
    size : "mini" | "base" | "large" | "huge" | LunaConfig | None
        The size of a new network to train from random weights. The default is "base", unless
        ``init`` is given.
    init : str | path-like | Luna | None
        A pretrained network to start from instead, as in :func:`load_model`. It is not modified.
    objective : "spectral" | "paper" | None
        What the network learns to predict. "spectral" uses each channel's spectrum, relative
        amplitude, coupling and waveform, and turns on ``profiles`` (see :class:`LunaConfig`).
        "paper" only fills in hidden patches. The default is "spectral", or the objective of the run
        that is resumed.
    probe : str | dict | None
        A label to monitor progress with, given like the ``target`` of :func:`finetune`. A linear
        model decodes it from the embeddings at each validation. The score is logged, and does not
        affect training. A dict holds ``target`` and any of ``classes``, ``kind``, ``background``,
        ``tmin``, ``tmax`` and ``window``.
    max_steps, max_passes : int | float | None
        The length of the run in training steps, or in passes over the data. If both are given, the
        shorter applies. With no limit at all, the run lasts 60 passes.
    max_minutes : float | None
        The length of the run in minutes. With ``max_steps`` or ``max_passes``, it is instead the
        time after which this call saves and stops, so that you can resume later.
    accumulate : int
        The number of batches that each process adds up for one training step.
    learning_rate : float | None
        The peak learning rate. The default is 5e-4 for a new network, and 1e-4 with ``init``.
    optimizer : "adamw" | "muon"
        "adamw" is the paper's optimiser. "muon" uses Muon for the weight matrices, and needs fewer
        steps.
    warmup : float
        The fraction of the run during which the learning rate rises to its peak.
    dropout : float
        The dropout probability in the layers that combine the channels.
    min_seconds : float | None
        Train on random crops of the windows that last at least this many seconds. None uses whole
        windows.
    bipolar : float
        The fraction of windows that are converted to random bipolar derivations.
    balance : bool
        Whether to weight each dataset in ``data`` by the square root of its duration, so that large
        ones dominate less.
    validate_every : int | None
        The number of steps between validations, at which the run is also saved. The default is one
        pass over the data, but at least 100 and at most 1,000 steps.

    Returns
    -------
    path : Path | None
        The file with the best weights, which you can pass as ``model`` to other functions. None if
        ``prepare_only=True``.

    See Also
    --------
    mne_luna.inspect_files
    mne_luna.finetune
    mne_luna.viz.plot_training

    Examples
    --------
    Adapt the bundled model to some recordings. A real run needs far more steps:

    >>> path = mne_luna.pretrain(
    ...     "recordings", "run", labels="labels.csv", init="mini", max_steps=2, batch_size=4
    ... )
    >>> emb = mne_luna.embed(raw, model=path)
    """
    if learning_rate is None:
        learning_rate = SCRATCH_LEARNING_RATE if init is None else CONTINUED_LEARNING_RATE
    resume, overwrite = (True, False) if prepare_only else (resume, overwrite)
    given = locals()
    options, augmentation = options_in(given, TrainingOptions), options_in(given, Augmentation)
    check_fraction("dropout", dropout)
    check_flag("balance", balance)
    check_choice("objective", objective, [*OBJECTIVES, None])
    if precision == "int8":
        raise ValueError("precision='int8' cannot train. Pass precision='bfloat16', or 'float32'.")
    labelling = None if probe is None else as_labelling(probe)
    job = _job(given)
    if prepare_only:
        with job.folder.claim({}):
            job.prepare(job.plans)
            logger.info(f"{len(job.recordings)} recordings are ready in {job.cache}")
        return None

    require_subjects({one: label for one, label in job.subjects.items() if one.raw})
    earlier, start = job.folder.earlier_settings(), None if init is None else model_name(init)
    objective = objective or (earlier["objective"] if earlier else OBJECTIVES[0])
    with own_random_numbers(seed, torch.device("cpu")):
        model = _starting_model(size, init, job, with_profiles=TASKS[objective].shows_profiles)
    followed = ProbeTask(_job(given), labelling, seed) if labelling else None
    runner = Runner(model, device, precision, job.ranks)
    with own_random_numbers(seed, runner.device):
        model.set_dropout(dropout)
        job.fixed |= {"config": model.config.to_dict(), "init": start, "dropout": dropout}
        job.fixed |= {"min_channels": min_channels, "min_seconds": min_seconds, "bipolar": bipolar}
        job.fixed |= options.to_dict()
        job.fixed |= {"objective": objective, "balance": balance}
        job.fixed |= {"probe": asdict(labelling) if labelling else None}
        free = {} if options.follows_clock else {"max_minutes": job.fixed.pop("max_minutes")}
        with job.folder.claim(job.fixed):
            score = followed.scorer(runner) if followed else None
            split = _split(windows := job.prepare(job.plans), job, seed)
            with job.ranks.joined(runner.device):
                table = _table(windows, split, job)
                job.begin(
                    windows.digests([split]), "recordings.tsv", table, **runner.describe(), **free
                )
                seen = job.subjects_by_dataset(job.recordings)
                model.history.append({"job": "pretrain", "init": start, "subjects": seen})
                split = _balanced(windows, split, job) if balance else split
                task = TASKS[objective](
                    model, windows, split, augmentation, options, job.ranks.size
                )
                _train(Run(task, runner, Records(job.path), score), job.path)
    return job.path / MODEL


def _job(given: Mapping[str, Any]) -> TrainingJob:
    """Return a job on the recordings that are not kept for testing."""
    options = given["picks"], given["montage"], given["reference"], given["window"]
    job = TrainingJob(given, Windowing(*options, trim=True))
    job.folder.unwritten = first_release.PRETRAINING
    for one in filter(is_for_testing, job.subjects):
        job.selection.skipped[one.name] = "The table of labels keeps it for testing."
        del job.plans[one]
    return job


def _balanced(windows: WindowSet, split: Split, job: TrainingJob) -> Split:
    roots = np.unique([str(one.root) for one in job.recordings], return_inverse=True)[1]
    return split._replace(
        training=evened_out(split.training, roots[windows.recording[split.training]])
    )


def _split(windows: WindowSet, job: TrainingJob, seed: int) -> Split:
    if len(windows) < 2:
        raise ValueError("There is only one usable window. Pass more data, or a shorter window=.")
    in_time = "validation uses the last tenth of their windows instead of held-out subjects"
    if (n_unknown := sum(not job.subjects[one] for one in job.recordings)) > 1:
        so = in_time if len(windows.subjects) == 1 else "they are kept together in the split"
        warn(
            f"The subjects of {n_unknown} recordings are unknown, so {so}. To validate on other "
            "subjects, give labels= a table of file and subject, or pass group_by='file'."
        )
    elif len(windows.subjects) == 1:
        warn(f"All recordings are of one subject, or are identical recordings, so {in_time}.")
    return Splitter(windows, seed).with_validation(np.arange(len(windows)))


def _table(windows: WindowSet, split: Split, job: TrainingJob) -> list[list[Any]]:
    """Log the size of each set, and list its recordings."""
    table: list[list[Any]] = [["recording", "person", "side", "channels", "windows"]]
    for name, rows in zip(Split._fields[:2], split, strict=False):
        indices, sizes = np.unique(windows.recording[rows], return_counts=True)
        subjects = [job.subjects[job.recordings[i]] or "unknown" for i in indices]
        logger.info(
            f"{name.capitalize()}: {len(set(subjects))} subjects, {len(indices)} recordings, "
            f"{len(rows) * windows.n_samples / SFREQ / 3600:.2f} hours"
        )
        for i, subject, size in zip(indices, subjects, sizes, strict=True):
            table.append([job.recordings[i].name, subject, name, windows.entries[i].shape[1], size])
    return table


def _train(run: Run, folder: Path) -> None:
    try:
        run.train()
    finally:
        if run.ranks.is_first and (folder / LOG).exists():
            with atomic_write(folder / "loss.png", overwrite=True) as scratch, off_screen():
                plot_training(folder / LOG, show=False).savefig(scratch, format="png", dpi=120)
    progress = run.progress
    if progress.finished and (progress.best_loss or 0) > progress.start_loss:
        warn(
            f"Training did not help: the validation loss was {progress.start_loss:.4g} at "
            f"the start, and {progress.best_loss:.4g} at best. Try a lower learning_rate=."
        )
    logger.info(f"{folder / MODEL} has the weights of step {progress.best_step or progress.step}")


def _starting_model(
    size: str | LunaConfig | None,
    init: PathLike | Luna | None,
    job: TrainingJob,
    *,
    with_profiles: bool,
) -> Luna:
    if size is not None and init is not None:
        raise ValueError(
            "Pass size= to train from scratch or init= to start from a pretrained model, not both."
        )
    if "mini" in (size, init) and (model := first_release.its_mini(job.folder)):
        return model
    if init is None:
        if not isinstance(size, LunaConfig):
            check_choice("size", size or "base", SIZES)
            size = SIZES[size or "base"]
        return Luna(replace(size, decoder=True, n_classes=0, n_segments=0, profiles=with_profiles))
    job.check_start(init)
    model = copy.deepcopy(init).requires_grad_() if isinstance(init, Luna) else load_model(init)
    if model.decoder is None or model.classifier is not None:
        raise ValueError("init= is a fine-tuned model. Pass a pretrained one, with its decoder.")
    if model.config.profiles and not with_profiles:
        model.maps.requires_grad_(False)
        warn(
            "This model takes spectral profiles as input, which objective='paper' does not "
            "train, so its embeddings may get worse. Leave out objective=, or monitor them with "
            "probe=."
        )
    return model.with_profiles() if with_profiles and not model.config.profiles else model
