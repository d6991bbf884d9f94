"""Fine-tuning on a BIDS dataset's labels, with a score that can be believed, as one job."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import torch
from mne.utils import logger, verbose

from ..datasets.bids import Filter, Filters
from ..datasets.classes import Classes
from ..datasets.corpus import Corpus, conformed
from ..datasets.labels import Labelling, Labels, find_labels
from ..datasets.published import check_apart, read_sides
from ..datasets.sources import Data, PerRoot, Reading, split_data
from ..datasets.study import VALIDATION, Division, Study
from ..decoding.estimators import as_estimator
from ..decoding.fitting import Fitter
from ..inference.devices import choose_precision
from ..inference.lending import model_digest, model_for_inference
from ..inference.weights import model_name
from ..inputs.montages import Montage
from ..inputs.passband import as_band
from ..inputs.picking import Picks
from ..inputs.recording import DEFAULT_WINDOW
from ..model.luna import Luna
from ..training.settings import Tuning
from ..utils.checks import check_count, check_flag
from ..utils.files import PathLike
from ..utils.tables import as_text
from .caveats import caveats
from .evaluation import Evaluation
from .experiment import Experiment
from .job import Job
from .outcome import Outcome


@verbose
def finetune(
    data: Data,
    out: PathLike,
    *,
    target: str,
    classes: Classes = None,
    kind: str | None = None,
    background: str | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    window: float | None = None,
    subjects: Filter = None,
    sessions: Filter = None,
    tasks: Filter = None,
    acquisitions: Filter = None,
    runs: Filter = None,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    passband: tuple[float | None, float | None] | None = None,
    per_root: PerRoot | None = None,
    group_by: str | None = None,
    folds: int | None = None,
    splits: PathLike | None = None,
    model: PathLike | Luna = "base",
    frozen: bool = Tuning.frozen,
    pool: str | int = Tuning.pool,
    learning_rate: float = Tuning.learning_rate,
    max_passes: float = Tuning.max_passes,
    patience: int = Tuning.patience,
    batch_size: int = Tuning.batch_size,
    layer_decay: float | None = Tuning.layer_decay,
    drop_path: float | None = Tuning.drop_path,
    min_channels: int | None = Tuning.min_channels,
    class_weight: str | None = Tuning.class_weight,
    refit: bool = Tuning.refit,
    seed: int = Tuning.seed,
    cache_dir: PathLike | None = None,
    n_jobs: int | None = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Evaluation:
    """Fine-tune LUNA on the labels of BIDS roots, and score it on other people beside baselines.

    Under ``torchrun`` the same call trains on several GPUs or machines.

    Parameters
    ----------
    data : path-like | list of path-like
        BIDS roots, which are only read.
    out : path-like
        The folder for the model, the split, the predictions, the metrics and the report.
    target : str
        A column of events.tsv or of participants.tsv, or "task" or "session". If both
        tables have it, write "events:NAME" or "participants:NAME".
    classes : list | dict | None
        The values to use, or for each class's name its value or a list of them. By default,
        every value is a class.
    kind : "classification" | "regression" | None
        By default regression if the values are numbers, unless they are a few recurring codes.
    background : str | None
        A class for the time outside all labelled events.
    tmin, tmax : float | None
        Cut an epoch around each event, in seconds. Events without a duration need them.
    window : float | None
        Otherwise, the seconds in each window of a recording or of a long event; by default 5,
        or the events' usual length if that is less.
    subjects, sessions, tasks, acquisitions, runs : str | int | list | None
        Use only the recordings with these labels.
    picks, montage, reference
        Which channels to use, where they are and how to derive them; see
        :func:`resolve_channels`.
    passband : tuple of float | None
        Edges in Hz to filter to; by default, what the recordings share of 0.1 to 75 Hz.
    per_root : dict | None
        Other picks, montages or references for some roots, as for :func:`pretrain`.
    group_by : str | None
        The column of participants.tsv that tells people, if a subject is not a person.
    folds : int | None
        Cross-validate in so many folds, then fit the saved model on everyone. By default, a
        fifth of the people is the test set.
    splits : path-like | None
        A table with the columns ``participant_id`` and ``split`` (train, validation or test).
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        The network to start from, as in :func:`load_model`. It is not changed.
    frozen, pool, learning_rate, max_passes, patience, batch_size
        As for :class:`LunaClassifier`.
    layer_decay, drop_path, min_channels, class_weight, refit
        Likewise. A validation set from ``splits`` is never refitted on.
    seed : int
        Sets the split, the heads' weights and the batches.
    cache_dir, n_jobs, device, precision, resume, overwrite, verbose
        As for :func:`pretrain`.

    Returns
    -------
    evaluation : Evaluation
        The metrics, and the paths of the model and the report. Print it for a table.
    """
    given = locals()
    tuning = Tuning(**{field.name: given[field.name] for field in fields(Tuning)})
    labelling = Labelling(target, classes, kind, background, tmin, tmax, window)
    _check_options(data, folds, splits, resume=resume, overwrite=overwrite)
    reading = Reading(
        picks, montage, reference, DEFAULT_WINDOW if window is None else window, as_band(passband)
    )
    job = Job(
        data,
        out,
        filters=Filters(subjects, sessions, tasks, acquisitions, runs),
        reading=reading,
        per_root=per_root,
        group_by=group_by,
        cache_dir=cache_dir,
        n_jobs=n_jobs,
    )
    job.check_start(model)
    device = job.ranks.device(device)
    precision = choose_precision(precision, device)
    files = [source.file for source in job.sources if source.file]
    with job.first_rank_speaks():
        labels = find_labels(files, labelling)
        table = None if splits is None else Path(splits).expanduser()
        sides, notes = read_sides(table, [file.subject for file in files]) if table else (None, [])
    if sides is not None and VALIDATION in sides:
        tuning = replace(tuning, refit=False)  # a published protocol does not train on it
    fixed = {"job": "finetune", "model_sha256": model_digest(model), "folds": folds}
    fixed |= vars(labelling) | asdict(tuning)
    free = {"model": model_name(model), "device": device.type, "precision": precision}

    with job.running(fixed, resume=resume, overwrite=overwrite):
        study = Study.of(_prepare(job, labels, sides).entries, labels, job.people)
        if table is not None and sides is not None:
            sides = sides[study.sources][study.windows.owners]
            check_apart(table, study.people, sides)
        division = Division.of(study, folds, sides, seed)
        logger.info(f"Windows of {labels.window:g} s:\n{as_text(division.counts())}")
        division.check()
        with (
            job.started(fixed, free, division.digest(), device, resume=resume),
            model_for_inference(model, device) as (start, _),
        ):
            notes += caveats(job, division, start)
            outcome, fitter = Outcome(job, division), Fitter(tuning, device, precision, job.ranks)
            predictor = Experiment(job, division, fitter, start, model_name(model)).run(outcome)
            # Some roots' channel options say nothing of other data.
            channels = {} if per_root else {"picks": picks, "montage": montage}
            params = {k: v for k, v in asdict(tuning).items() if k != "seed"} | channels
            params |= {"reference": reference, "passband": passband, "random_state": seed}
            estimator = as_estimator(predictor, model=model, **params)
            job.ranks.on_first(lambda: estimator.save(job.folder.model, overwrite=True))
            return job.ranks.on_first(lambda: outcome.write(target, notes))


def _check_options(data: Data, folds: int | None, splits: PathLike | None, **flags: bool) -> None:
    if split_data(data)[1]:
        raise TypeError("finetune() takes BIDS roots. For data in memory, use LunaClassifier.")
    if folds is not None:
        check_count("folds", folds, least=2)
        if splits is not None:
            raise ValueError("Pass folds= to cross-validate or splits= for one split, not both.")
    for name, flag in flags.items():
        check_flag(name, flag)


def _prepare(job: Job, labels: Labels, sides: np.ndarray | None) -> Corpus:
    """Cut the labelled windows, all in one passband and reference."""
    for index in labels.values:
        source = job.sources[index]
        reading = replace(source.reading, window=labels.window)
        job.sources[index] = replace(source, reading=reading, cuts=labels.cuts.get(index))
    corpus = job.fill_cache(i for i in labels.values if sides is None or sides[i] >= 0)
    corpus.skipped |= labels.skipped
    if corpus.entries:
        changed = conformed(dict(enumerate(job.sources)), corpus)
        for index, source in changed.items():
            job.sources[index] = source
        corpus.update(job.fill_cache(changed))
    return job.report(corpus)
