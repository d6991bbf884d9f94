"""Fine-tuning on the labels of recordings, with a score that can be believed, as one job."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from mne.utils import logger, verbose

from ..channels import Montage, Picks
from ..dataset import PerRoot, Split, Splitter
from ..dataset.classes import Classes
from ..dataset.labels import Labelling, Labels
from ..dataset.splits import check_splits
from ..dataset.subjects import UNUSED, GroupBy, given_sets, require_subjects
from ..decoding.estimators.kinds import as_estimator
from ..decoding.explaining.explanation import COLUMNS, Explainer
from ..decoding.validation import CrossValidation
from ..io import Data, Filter, Recording
from ..io.tables import read_table, write_table
from ..model.luna import Luna
from ..runtime.runner import Runner
from ..runtime.weights import model_name
from ..training.options import FinetuningOptions
from ..training.records import LOG, MODEL
from ..utils.checks import check_count, check_flag
from ..utils.docs import fill_doc
from ..utils.files import PathLike, write_json
from ..utils.helpers import options_in
from ..utils.logs import as_text
from ..windows import Windowing
from ..windows.passband import as_band
from . import first_release
from .folder import REPORT
from .reporting.caveats import job_caveats, split_caveats
from .reporting.evaluation import (
    Evaluation,
    count_table,
    explanation_of,
    split_table,
    write_predictions,
)
from .reporting.reports import write_evaluation_report
from .reporting.scores import by_level, measure
from .training_job import EXPLANATION, FITS, TrainingJob


@fill_doc
@verbose
def finetune(
    data: Data,
    out: PathLike = "finetuned",
    *,
    target: str,
    labels: PathLike | None = None,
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
    group_by: GroupBy = None,
    folds: int | None = None,
    splits: PathLike | None = None,
    permutations: int = 0,
    explain: bool = False,
    model: PathLike | Luna = "base",
    features: str | Sequence[str] = FinetuningOptions.features,
    align: bool = FinetuningOptions.align,
    context: int = FinetuningOptions.context,
    frozen: bool = FinetuningOptions.frozen,
    pool: str | int = FinetuningOptions.pool,
    tune: str | int = FinetuningOptions.tune,
    learning_rate: float | None = FinetuningOptions.learning_rate,
    max_passes: float = FinetuningOptions.max_passes,
    patience: int = FinetuningOptions.patience,
    batch_size: int = FinetuningOptions.batch_size,
    layer_decay: float | None = FinetuningOptions.layer_decay,
    drop_path: float | None = FinetuningOptions.drop_path,
    min_channels: int | None = FinetuningOptions.min_channels,
    class_weight: str | None = FinetuningOptions.class_weight,
    refit: bool = FinetuningOptions.refit,
    seed: int = FinetuningOptions.seed,
    cache_dir: PathLike | None = None,
    n_jobs: int | None = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Evaluation:
    """Fit a decoder on labelled recordings, and score it on held-out subjects.

    This fits a :class:`LunaClassifier` or :class:`LunaRegressor` on files, scores it as
    :func:`evaluate` does, and writes the model, its predictions and a report to ``out``. Under
    ``torchrun``, the same call trains on several GPUs or machines.

    Parameters
    ----------
    target : str
        What to decode: a column of ``labels``, events.tsv or participants.tsv; "annotations" for
        the names of the events; or "task" or "session". If both BIDS tables have the column, write
        "events:NAME" or "participants:NAME".
    classes : list | dict | None
        The values of the target to use as classes; by default, all. A dict renames or merges them,
        as in ``{"wake": "W", "deep": ["N3", "N4"]}``.
    kind : "classification" | "regression" | None
        The kind of target. By default, it is inferred from the values. You are asked for it if
        they could be either codes or measurements.
    background : str | None
        The name of an extra class for the time outside all labelled events.
    tmin, tmax : float | None
        The start and end of an epoch around each event, in seconds. ``tmin`` is 0 by default.
        Events without a duration need ``tmax``.
    window : float | None
        Without ``tmax``, the length in seconds of the windows that recordings or long events are
        cut into. The default is 5, or the typical duration of the events if that is shorter.
    pool : "auto" | "mean" | int
        The number of time segments of LUNA's output to decode from, as in :class:`LunaClassifier`.
    folds : int | None
        Cross-validate in this many folds, and then fit the saved model on all subjects. By default
        there is one test set: that given in ``labels`` or ``splits``, or else a fifth of the
        subjects.
    splits : path-like | None
        A table with the columns ``participant_id`` and ``split`` (train, validation or test).

    Returns
    -------
    evaluation : Evaluation
        The metrics, and the paths of the model and the report. Print it for a table.

    See Also
    --------
    mne_luna.predict
    mne_luna.evaluate
    mne_luna.LunaClassifier
    mne_luna.inspect_files

    Examples
    --------
    >>> result = mne_luna.finetune(
    ...     "recordings", "run", labels="labels.csv", target="group", model="mini", frozen=True
    ... )
    >>> result.metrics["classes"], result.model.name
    (['control', 'patient'], 'model.safetensors')
    """
    given = locals()
    options, labelling = options_in(given, FinetuningOptions), options_in(given, Labelling)
    check_count("folds", folds, least=2, optional=True)
    check_count("permutations", permutations, least=0)
    check_flag("explain", explain)
    if folds and splits is not None:
        raise ValueError("Pass folds= to cross-validate or splits= for one split, not both.")
    band = as_band(passband)
    job = TrainingJob(given, Windowing(picks, montage, reference, window, passband=band))
    job.check_start(model)
    require_subjects(job.subjects)
    runner, fits = Runner(model, device, precision, job.ranks), job.path / FITS
    with job.folder.first_rank_speaks():
        found, (sets, notes) = Labels(job.selection, labelling), _given_sets(job, folds, splits)
    if "validation" in sets.values():
        options = replace(options, refit=False)  # a published protocol does not train on it
    names = "target", "classes", "kind", "background", "tmin", "tmax", "window", "folds", "seed"
    earlier, fixed = job.folder.earlier_settings(), options.to_dict()
    if is_first_format := bool(earlier) and "features" not in earlier:
        options = first_release.finetuning_options(options, earlier)
        fixed = {name: value for name, value in options.to_dict().items() if name in earlier}
    job.fixed |= {"job": "finetune", "model_sha256": runner.digest, **fixed}
    job.fixed |= {name: given[name] for name in names}

    with job.folder.claim(job.fixed):
        chosen = [one for one in found.values if sets.get(one) != UNUSED]
        windows = job.labelled(found, chosen, trim=is_first_format)
        splitter = Splitter(windows, seed, unbroken=bool(context))
        with job.ranks.joined(runner.device):
            tested, final = _splits(splitter, job, folds, sets)
            counts = count_table(windows, tested)
            logger.info(f"Windows of {found.window:g} s:\n{as_text(counts)}")
            check_splits(windows, tested)
            table = split_table(windows, tested, job.recordings)
            about = {"model": model_name(model), **runner.describe()}
            job.begin(windows.digests(tested), "split.tsv", table, **about)
            job.ranks.on_first(lambda: fits.mkdir(exist_ok=True))
            notes += split_caveats(splitter, tested)
            notes += job_caveats(job, windows, tested, found, runner.network)
            validation = CrossValidation.of(splitter, tested, options, runner)
            explainer = Explainer(windows, seed) if explain else None
            predicted, fitted = validation.run(fits, explainer)
            explanation = explanation_of(explainer, notes)
            if final:
                logger.info("Fitting the final model on the data of all folds")
            predictor = (
                validation.fit(final, None, fits / "final") if final else fitted[0]
            ).predictor
            seen = np.unique(windows.recording[np.concatenate((final or tested[0])[:2])])
            subjects_seen = job.subjects_by_dataset(job.recordings[i] for i in seen)
            predictor.note_origin(model_name(model), subjects_seen, windows, windows.recording)
            predictor.events, predictor.event_column = found.events, found.column
            predictor.bad_targets = found.bad_targets
            if align and not predictor.aligns_recordings:
                notes.append(
                    "Each recording has one label, which aligning a single recording would "
                    "erase. Use the saved model in Python, on the Epochs of all of a subject's "
                    "recordings."
                )
            # Some roots' channel options say nothing of other data.
            params = options.to_dict() | ({} if per_root else {"picks": picks, "montage": montage})
            params |= {"reference": reference, "passband": passband, "random_state": seed}
            params["precision"] = precision
            estimator = as_estimator(predictor, model=model, **params)
            job.ranks.on_first(lambda: estimator.save(job.path / MODEL, overwrite=True))
            levels = by_level(validation, predicted)
            metrics = measure(validation, levels, fitted, permutations, target=target, notes=notes)
            files = job.path / MODEL, job.path / REPORT
            result = Evaluation(metrics, *files, validation.fold, predicted, explanation)

            def write() -> None:
                write_predictions(job, validation, found, levels)
                if explanation:
                    write_table(job.path / EXPLANATION, COLUMNS, explanation.rows())
                write_json(job.path / "metrics.json", metrics)
                logs = {log.parent.name: log for log in job.folder.files(f"{FITS}/*/{LOG}")}
                headline = levels[metrics["headline"]]
                write_evaluation_report(files[1], result, validation, headline, logs, job.path)
                logger.info(f"{job.path} has the model, its predictions and {REPORT}")

            job.ranks.on_first(write)
            return result


def _given_sets(
    job: TrainingJob, folds: int | None, splits: PathLike | None
) -> tuple[dict[Recording, str], list[str]]:
    """Return the set of each recording, if the user gives them, and notes on that."""
    table = job.selection.table
    if splits is not None:
        return given_sets(job.subjects, Path(splits).expanduser(), by_file=False)
    if not (table and any(one.row.get("split") for one in job.subjects)):
        return {}, []
    if folds:
        return {}, [f"The column 'split' of {table.name} is not used, as folds= tests on everyone."]
    return given_sets(job.subjects, table, by_file=True)


def _splits(
    splitter: Splitter, job: TrainingJob, n_folds: int | None, sets: dict[Recording, str]
) -> tuple[list[Split], Split | None]:
    """Return the splits that are tested, and after several, that of the model to keep."""
    if sets:
        return [splitter.following([sets[one] for one in job.recordings])], None
    if not n_folds:
        return [splitter.with_test()], None
    # A resumed run keeps its folds, however this release of ours or of scikit-learn deals them.
    stored = job.ranks.on_first(lambda: job.folder.files("split.tsv") if job.folder.stored else [])
    rows = [row for path in stored for row in read_table(path, ["recording", "fold"])]
    tests = [(row["recording"], int(row["fold"]) - 1) for row in rows if row["split"] == "test"]
    dealt = None
    if len(tests) == len(own := dict(tests)) == len(job.recordings):
        in_order = [own[name] for name in dict.fromkeys(row["recording"] for row in rows)]
        dealt = np.take(in_order, splitter.windows.recording)
    return splitter.with_folds(n_folds, dealt), splitter.with_validation(splitter.everything)
