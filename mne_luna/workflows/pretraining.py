"""Self-supervised pretraining on BIDS roots or Raws, as one job."""

import copy
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import mne
import torch
from mne.utils import logger, verbose

from ..datasets.augmentation import Augmentation
from ..datasets.bids import Filter, Filters
from ..datasets.corpus import build_corpus
from ..datasets.people import GroupBy, find_people
from ..datasets.sources import Data, PerRoot, Reading, find_sources, split_data
from ..inference.devices import choose_device, choose_precision
from ..inference.weights import cache_folder, load_model, model_name
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.recording import DEFAULT_WINDOW
from ..model.config import DROPOUT, SIZES, LunaConfig
from ..model.luna import Luna
from ..training.folder import RunFolder
from ..training.loop import Run
from ..training.pretraining import Pretraining
from ..training.ranks import Ranks
from ..training.settings import CONTINUED_RATE, SCRATCH_RATE, Settings
from ..training.step import Stepper, seed_torch
from ..utils.checks import check_choice, check_flag, check_fraction
from ..utils.files import PathLike, atomic_write
from ..utils.logs import versions
from ..viz.training import plot_pretraining
from . import preparation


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
    reading = Reading(picks, montage, reference, window)
    check_fraction("dropout", dropout)
    for name, flag in {
        "resume": resume,
        "overwrite": overwrite,
        "prepare_only": prepare_only,
    }.items():
        check_flag(name, flag)
    ranks = Ranks.from_environment()
    device = choose_device(
        "cpu" if prepare_only else device, gpu=ranks.local_rank if ranks.size > 1 else None
    )
    precision = choose_precision(precision, device)
    folder = RunFolder(Path(out).expanduser().resolve())
    cache = Path(cache_dir or cache_folder() / "windows").expanduser().resolve()
    roots = split_data(data)[0]
    preparation.check_outside(folder.path, roots, "out")
    preparation.check_outside(cache, roots, "cache_dir")
    filters = Filters(subjects, sessions, tasks, acquisitions, runs)

    with ExitStack() as stack:
        if not ranks.is_first:
            stack.enter_context(mne.use_log_level("error"))
        sources = find_sources(data, filters, reading, per_root)
        people = find_people(sources, group_by)
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        seed_torch(seed, device)
        model = None if prepare_only else _starting_model(size, init)
        if ranks.is_first:
            stack.enter_context(folder.claim(resume=resume, overwrite=overwrite))

        corpus = build_corpus(sources, cache, n_jobs=n_jobs, start=ranks.rank / ranks.size)
        preparation.report_corpus(sources, corpus, folder.skipped if ranks.is_first else None)
        if model is None:
            logger.info(f"{len(corpus.entries)} recordings are ready in {cache}")
            return None
        split = preparation.split_by_person(corpus, people, seed)
        stack.enter_context(ranks.joined(device))
        if ranks.from_first(split.digest()) != split.digest():
            raise RuntimeError("The ranks found different data. Give all the same files.")

        start = None if init is None else model_name(init)
        datasets = preparation.subjects_by_dataset(sources, corpus)
        model.history.append({"job": "pretrain", "init": start, "subjects": datasets})
        model.set_dropout(dropout)
        if ranks.is_first:
            fixed = {
                "config": asdict(model.config),
                "init": start,
                **asdict(settings),
                **asdict(augmentation),
                "dropout": dropout,
                "window": window,
                "ranks": ranks.size,
                "data_digest": split.digest(),
            }
            free = {
                "roots": preparation.readings_by_root(sources),
                "filters": filters._asdict(),
                "group_by": group_by,
                "cache_dir": str(cache),
                "device": device.type,
                "precision": precision,
                "versions": versions(),
            }
            if not settings.follows_clock:
                free["max_minutes"] = fixed.pop("max_minutes")
            folder.begin(fixed, free, resume=resume)
            preparation.report_split(sources, people, split, folder.recordings)
            stack.callback(_save_figure, folder)

        training, validation = (list(side.values()) for side in vars(split).values())
        task = Pretraining(model, training, validation, augmentation, settings, ranks.size)
        progress = Run(Stepper(task, settings, device, precision, ranks), folder).train()
        logger.info(f"{folder.model} has the weights of step {progress.best_step or progress.step}")
    return folder.model


def _starting_model(size: str | LunaConfig | None, init: PathLike | Luna | None) -> Luna:
    if init is None:
        if not isinstance(size, LunaConfig):
            check_choice("size", size or "base", SIZES)
            size = SIZES[size or "base"]
        return Luna(replace(size, decoder=True, n_classes=0))
    if size is not None:
        raise ValueError("Pass size= to train from scratch or init= to go on, not both.")
    model = copy.deepcopy(init).requires_grad_() if isinstance(init, Luna) else load_model(init)
    if model.decoder is None or model.classifier is not None:
        raise ValueError("init= is a fine-tuned model. Pass a pretrained one, with its decoder.")
    return model


def _save_figure(folder: RunFolder) -> None:
    if folder.log.exists():
        with atomic_write(folder.figure, overwrite=True) as scratch:
            plot_pretraining(folder.read_log()).savefig(scratch, format="png", dpi=120)
