"""Self-supervised pretraining on BIDS roots or Raws, as one job."""

import copy
from dataclasses import asdict, replace
from pathlib import Path

import torch
from mne.utils import logger, verbose

from ..datasets.augmentation import Augmentation
from ..datasets.bids import Filter, Filters
from ..datasets.people import GroupBy
from ..datasets.sources import Data, PerRoot, Reading
from ..datasets.splits import split_by_person
from ..inference.devices import choose_precision
from ..inference.weights import load_model, model_name
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import DEFAULT_WINDOW
from ..model.config import DROPOUT, SIZES, LunaConfig
from ..model.luna import Luna
from ..training.loop import Run
from ..training.pretraining import Pretraining
from ..training.records import FileRecords
from ..training.settings import CONTINUED_RATE, SCRATCH_RATE, Settings
from ..training.step import Stepper, seed_torch
from ..utils.checks import check_choice, check_flag, check_fraction
from ..utils.files import PathLike, atomic_write
from ..utils.logs import warn
from ..viz.canvas import off_screen
from ..viz.training import plot_training
from .accounts import report_split
from .job import Job


@verbose
def pretrain(
    data: Data,
    out: PathLike,
    *,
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
    max_steps: int | None = None,
    max_passes: float | None = None,
    max_minutes: float | None = None,
    batch_size: int = Settings.batch_size,
    accumulate: int = Settings.accumulate,
    learning_rate: float | None = None,
    warmup: float = Settings.warmup,
    dropout: float = DROPOUT,
    min_channels: int | None = None,
    min_seconds: float | None = None,
    bipolar: float = Augmentation.bipolar,
    validate_every: int | None = None,
    seed: int = Settings.seed,
    device: str | torch.device = "auto",
    precision: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Path | None:
    """Pretrain LUNA, without labels, on whatever EEG some BIDS roots or Raws hold.

    Recordings that cannot be used are skipped, and listed in ``out``. Under ``torchrun``
    the same call trains on several GPUs or machines.

    Parameters
    ----------
    data : path-like | mne.io.Raw | list of those
        BIDS roots, which are only read, or recordings.
    out : path-like
        The folder for ``model.safetensors``, the log, the loss figure and the settings.
    subjects, sessions, tasks, acquisitions, runs : str | int | list | None
        Use only the BIDS recordings with these labels.
    picks, montage, reference
        Which channels to use, where they are and how to derive them; see
        :func:`resolve_channels`.
    per_root : dict | None
        Other values of those three for some roots: ``{root: {"montage": "biosemi128"}}``.
    window : float
        The length of a window in seconds.
    group_by : str | list | None
        Who each recording is of, so that validation has other people than training: a
        column of participants.tsv, or a label for each Raw. By default, the BIDS subject
        or the id in ``info["subject_info"]``.
    cache_dir : path-like | None
        Where prepared windows are kept for all runs; by default, under ``MNE_DATA``.
    prepare_only : bool
        Whether to fill the cache and stop.
    n_jobs : int | None
        The processes that prepare BIDS recordings; by default one per core, up to 16.
    size : "mini" | "base" | "large" | "huge" | LunaConfig | None
        The network to train from scratch; base unless ``init`` is given.
    init : str | path-like | Luna | None
        A model to go on from, as in :func:`load_model`. It is not changed.
    max_steps, max_passes : int | float | None
        The length of the run, whichever is less; 60 passes if no limit is given.
    max_minutes : float | None
        Alone, the length of the run. With one of the above, the time after which this call
        saves and stops, to be resumed.
    batch_size : int
        Windows in a batch, on each rank.
    accumulate : int
        Batches in a step, on each rank.
    learning_rate : float | None
        The peak rate; by default 5e-4 from scratch, and 1e-4 with ``init``.
    warmup : float
        The share of the run over which the rate rises.
    dropout : float
        The dropout of the stage that unifies the channels.
    min_channels : int | None
        Train on random subsets of at least so many channels.
    min_seconds : float | None
        Train on random crops of the windows, at least so long.
    bipolar : float
        The share of windows that are turned into random bipolar derivations.
    validate_every : int | None
        Steps between validations, at which the state is saved too; by default one pass,
        but from 100 to 1,000 steps.
    seed : int
        Sets the starting weights, the split, the batches and the masks.
    device : "auto" | "cpu" | "cuda" | "cuda:N"
        Where to train; under ``torchrun``, each rank takes its own GPU.
    precision : "auto" | "float32" | "bfloat16"
        "auto" is bfloat16 on a GPU that has it, and otherwise float32.
    resume : bool
        Whether to go on with the run in ``out``, if any. The other options must be the same.
    overwrite : bool
        Whether to replace a run in ``out``.
    verbose : bool | str | int | None
        How much to log, as in MNE.

    Returns
    -------
    path : Path | None
        The best weights, for ``embed(model=path)``; None with ``prepare_only``.
    """
    default_rate = SCRATCH_RATE if init is None else CONTINUED_RATE
    settings = Settings(
        default_rate if learning_rate is None else learning_rate,
        max_steps=max_steps,
        max_passes=max_passes,
        max_minutes=max_minutes,
        batch_size=batch_size,
        accumulate=accumulate,
        warmup=warmup,
        validate_every=validate_every,
        seed=seed,
    )
    augmentation = Augmentation(min_channels, min_seconds, bipolar)
    check_fraction("dropout", dropout)
    check_flag("resume", resume)
    check_flag("overwrite", overwrite)
    job = Job(
        data,
        out,
        filters=Filters(subjects, sessions, tasks, acquisitions, runs),
        reading=Reading(picks, montage, reference, window),
        per_root=per_root,
        group_by=group_by,
        cache_dir=cache_dir,
        n_jobs=n_jobs,
    )
    if prepare_only:
        with job.holding_folder(resume=True, overwrite=False):
            logger.info(f"{len(job.prepare().entries)} recordings are ready in {job.cache}")
        return None

    device = job.ranks.device(device)
    precision = choose_precision(precision, device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed_torch(seed, device)
        model = _starting_model(size, init, job)
        model.set_dropout(dropout)
        start = None if init is None else model_name(init)
        fixed = {"config": asdict(model.config), "init": start, "dropout": dropout}
        fixed |= asdict(settings) | asdict(augmentation)
        free: dict[str, object] = {"device": device.type, "precision": precision}
        if not settings.follows_clock:
            free["max_minutes"] = fixed.pop("max_minutes")
        with job.running(fixed, resume=resume, overwrite=overwrite):
            split = split_by_person(job.prepare(), job.people, seed)
            with job.started(fixed, free, split.digest(), device, resume=resume):
                if job.ranks.is_first:
                    report_split(job.sources, job.people, split, job.folder.recordings)
                seen = job.subjects([*split.training, *split.validation])
                model.history.append({"job": "pretrain", "init": start, "subjects": seen})
                sides = list(split.training.values()), list(split.validation.values())
                task = Pretraining(model, *sides, augmentation, settings, job.ranks.size)
                _train(Stepper(task, settings, device, precision, job.ranks), job)
    return job.folder.model


def _train(stepper: Stepper, job: Job) -> None:
    records = FileRecords(job.folder.path)
    run = Run(stepper, records)
    try:
        run.train()
    finally:
        if job.ranks.is_first and records.log.exists():
            with atomic_write(job.folder.figure, overwrite=True) as scratch, off_screen():
                plot_training(records.log, show=False).savefig(scratch, format="png", dpi=120)
    progress = run.progress
    if progress.finished and (progress.best_loss or 0) > progress.start_loss:
        warn(
            f"Training did not help: the validation loss was {progress.start_loss:.4g} at "
            f"the start, and {progress.best_loss:.4g} at best. Try a lower learning_rate=."
        )
    logger.info(f"{records.model} has the weights of step {progress.best_step or progress.step}")


def _starting_model(size: str | LunaConfig | None, init: PathLike | Luna | None, job: Job) -> Luna:
    if init is None:
        if not isinstance(size, LunaConfig):
            check_choice("size", size or "base", SIZES)
            size = SIZES[size or "base"]
        return Luna(replace(size, decoder=True, n_classes=0, n_segments=0))
    if size is not None:
        raise ValueError("Pass size= to train from scratch or init= to go on, not both.")
    job.check_start(init)
    model = copy.deepcopy(init).requires_grad_() if isinstance(init, Luna) else load_model(init)
    if model.decoder is None or model.classifier is not None:
        raise ValueError("init= is a fine-tuned model. Pass a pretrained one, with its decoder.")
    return model
