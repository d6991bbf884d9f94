"""Scoring an estimator on Epochs, with all that ``finetune`` tells of its scores."""

from pathlib import Path
from typing import Any

from mne.utils import verbose

from ..dataset.splits import check_splits
from ..decoding.estimators.supervised import SupervisedEstimator
from ..decoding.explaining import Explainer
from ..decoding.validation import CrossValidation
from ..utils.checks import check_count, check_flag
from ..utils.docs import fill_doc
from ..utils.files import PathLike, check_can_write
from .reporting.caveats import split_caveats
from .reporting.evaluation import Evaluation, explanation_of
from .reporting.scores import by_level, measure


@fill_doc
@verbose
def evaluate(
    estimator: SupervisedEstimator,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    folds: int = 5,
    permutations: int = 0,
    explain: bool = False,
    report: PathLike | None = None,
    overwrite: bool = False,
    verbose: bool | str | int | None = None,
) -> Evaluation:
    """Cross-validate a decoder across subjects, and compare it with each feature set alone.

    The result says how much LUNA added to the standard features. If each subject has a single
    label, such as a diagnosis, subjects are scored as well as trials. It warns if the recording
    set-up alone predicts the label.

    Parameters
    ----------
    estimator : LunaClassifier | LunaRegressor
        The decoder to evaluate. It need not be fitted, and is not modified.
    y : array-like, shape (n_trials,)
        The class or the value of each trial.
    groups : array-like, shape (n_trials,) | str | None
        The subject of each trial, or the name of the metadata column that holds it. By default, it
        is read from ``info["subject_info"]``. A single Epochs object without subjects is treated as
        one subject, and is split in time.
    folds : int
        The number of cross-validation folds.
    report : path-like | None
        The name of an ``.html`` file to write a report to.

    Returns
    -------
    evaluation : Evaluation
        The scores and the predictions. Print it for a table.

    See Also
    --------
    mne_luna.Evaluation
    mne_luna.finetune
    mne_luna.explain

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True)
    >>> result = mne_luna.evaluate(clf, epochs, y, groups=subjects, folds=3)
    >>> np.unique(result.fold).tolist()
    [1, 2, 3]
    """
    if not isinstance(estimator, SupervisedEstimator):
        raise TypeError(
            "estimator must be a LunaClassifier or a LunaRegressor, got "
            f"{type(estimator).__name__}. For others, use scikit-learn's cross_val_score."
        )
    check_count("folds", folds, least=2)
    check_count("permutations", permutations, least=0)
    check_flag("explain", explain)
    path = None if report is None else Path(report).expanduser()
    if path:
        if path.suffix != ".html":
            raise ValueError(f"report must be the path of an .html file, got {str(report)!r}.")
        check_can_write(path, overwrite=overwrite)
    job = estimator._prepare(X, y, groups, needs_subjects=True)
    splitter, targets = job.splitter, job.splitter.windows.targets
    if targets.kind != "classes" and len(targets.names) > 1:
        raise ValueError(f"y has {len(targets.names)} columns. Evaluate one at a time.")
    splits = splitter.with_folds(folds)
    check_splits(splitter.windows, splits)
    validation = CrossValidation.of(
        splitter, splits, job.options, job.runner, job.trials.recordings()
    )
    explainer = Explainer(splitter.windows, job.options.seed) if explain else None
    predicted, fits = validation.run(explainer=explainer)
    levels, notes = by_level(validation, predicted), [*job.notes, *split_caveats(splitter, splits)]
    explanation = explanation_of(explainer, notes)
    target = str(getattr(y, "name", None) or "y")
    metrics = measure(validation, levels, fits, permutations, target=target, notes=notes)
    found = Evaluation(metrics, None, path, validation.fold, predicted, explanation)
    if path:
        from .reporting.reports import write_evaluation_report  # Matplotlib is slow to import

        logs = {f"fold-{n}": one.log for n, one in enumerate(fits, 1) if one.log is not None}
        write_evaluation_report(path, found, validation, levels[metrics["headline"]], logs)
    return found
