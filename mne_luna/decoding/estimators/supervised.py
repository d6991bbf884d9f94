"""What the classifier and the regressor share: fitting, scoring and annotating."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import mne
import numpy as np
from mne.utils import logger
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ...dataset import Splitter, Targets
from ...dataset.subjects import check_subjects, joined_by_copies, note_copies
from ...inference.streaming import Stream
from ...model.luna import Luna
from ...runtime.runner import Runner
from ...runtime.weights import model_name
from ...training.options import LUNA, FinetuningOptions
from ...utils.checks import listing
from ...utils.docs import fill_doc
from ...utils.helpers import options_in
from ...utils.logs import warn
from ...windows import NoWindowError, Windowing, Windows
from ...windows.annotations import is_bad
from ...windows.live import LiveWindows
from ..fitting import fit
from ..predictor import Predictor
from .base import LunaEstimator
from .trials import Trials


class Prepared(NamedTuple):
    """Labelled trials that are ready to be fitted."""

    splitter: Splitter
    options: FinetuningOptions
    runner: Runner
    trials: Trials
    labels: dict[str, Any]  # how to give predictions the form of the user's
    notes: list[str]


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedEstimator(LunaEstimator):
    """The base of :class:`LunaClassifier` and :class:`LunaRegressor`.

    Parameters
    ----------
    groups : str | None
        The column of the Epochs' metadata that holds each trial's subject, so that fitting
        validates on held-out subjects. Set it for ``cross_val_score``, which does not pass its own
        ``groups`` on to ``fit``.
    pool : "auto" | "mean" | int
        The number of time segments of LUNA's output to decode from, besides their mean. "auto" is
        up to 32 for epochs that are time-locked to events, and 4 for others.
    class_weight : "balanced" | dict | None
        "balanced" gives every class the same total weight, however rare it is. None gives every
        trial the same weight. A dict gives the weight of each class, which is 1 if it is not
        listed. Regression ignores it.
    random_state : int | numpy.random.RandomState | None
        The random seed for the validation split, the initial weights and the training batches.
    """

    groups: str | None = None
    features: str | Sequence[str] = FinetuningOptions.features
    align: bool = FinetuningOptions.align
    context: int = FinetuningOptions.context
    frozen: bool = FinetuningOptions.frozen
    tune: str | int = FinetuningOptions.tune
    learning_rate: float | None = FinetuningOptions.learning_rate
    max_passes: float = FinetuningOptions.max_passes
    patience: int = FinetuningOptions.patience
    batch_size: int = FinetuningOptions.batch_size
    layer_decay: float | None = FinetuningOptions.layer_decay
    drop_path: float | None = FinetuningOptions.drop_path
    min_channels: int | None = FinetuningOptions.min_channels
    class_weight: str | dict[Any, float] | None = FinetuningOptions.class_weight
    refit: bool = FinetuningOptions.refit
    random_state: int | np.random.RandomState | None = FinetuningOptions.seed
    precision: str = "auto"

    @property
    def model_(self) -> Luna:
        """The fitted network."""
        check_is_fitted(self)
        return self.predictor_.network

    @property
    def weights_(self) -> dict[str, float]:
        """The share of each feature set in the prediction."""
        check_is_fitted(self)
        combination = self.predictor_.combination
        return dict(combination.shares) if combination else {LUNA: 1.0}

    @property
    def tuned_(self) -> bool:
        """Whether the network has been fine-tuned."""
        return not (self.model_.history or [{}])[-1].get("frozen", False)

    @fill_doc
    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the decoder to labelled trials.

        A linear model is fitted on each feature set, and their predictions are weighted and
        combined. Unless ``frozen=True``, LUNA is also fine-tuned, and the result is kept if it does
        better on the validation trials.

        Parameters
        ----------
        groups : array-like, shape (n_trials,) | str | None
            The subject of each trial, or the name of the metadata column that holds it. By default,
            it is read from ``info["subject_info"]``. A fifth of the subjects are held out for
            validation. If no subjects are known, the last fifth of each class is held out. Trials
            that overlap a held-out trial are not trained on.
        sample_weight : array-like, shape (n_trials,) | None
            The weight of each trial. It is multiplied by the weight of the trial's class.

        Returns
        -------
        self : LunaClassifier | LunaRegressor
            The fitted estimator.

        See Also
        --------
        mne_luna.evaluate
        """
        with mne.use_log_level(self.verbose):
            splitter, options, runner, trials, labels, _ = self._prepare(
                X, y, groups, sample_weight
            )
            windows, split = splitter.windows, splitter.with_validation(splitter.everything)
            if n_left_out := len(windows) - len(split.training) - len(split.validation):
                warn(
                    f"{n_left_out} trials share samples with the validation trials, and are not "
                    "trained on."
                )
            logger.info(f"Training on {len(split[0])} trials, and validating on {len(split[1])}")
            predictor, _, self.log_ = fit(splitter, split, options, runner)
        predictor.note_origin(model_name(self.model), {}, windows, trials.recordings())
        predictor.events = sorted({name for epochs in trials.given for name in epochs.event_id})
        names = [*map(str, windows.targets.names), *predictor.events]
        predictor.bad_targets = [*filter(is_bad, names)]
        self._keep(predictor, labels)
        self._seen = trials.signatures
        self.training_, self.validation_ = (np.isin(splitter.everything, s) for s in split[:2])
        return self

    @fill_doc
    def annotate(
        self,
        raw: mne.io.BaseRaw,
        events: np.ndarray | None = None,
        *,
        step: float | None = None,
        reject_by_annotation: bool = True,
    ) -> mne.Annotations:
        """Predict along a continuous recording, and return the predictions as annotations.

        The recording is filtered and referenced as the training data were.

        Parameters
        ----------
        raw : mne.io.Raw
            The recording. Its montage may differ from that of the training data.
        events : array, shape (n_events, 3) | None
            The MNE events to predict at. Required if the training epochs were time-locked to
            events. Otherwise, the default is to use regular windows.

        Returns
        -------
        annotations : mne.Annotations
            An annotation for each window, with the probabilities or values in its ``extras``.
            Windows that could not be scored are described as "unscored".

        See Also
        --------
        mne_luna.predict
        mne_luna.viz.plot_hypnogram
        """
        check_is_fitted(self)
        if not isinstance(raw, mne.io.BaseRaw):
            raise TypeError(f"raw must be an MNE Raw, got {type(raw).__name__}. Use predict().")
        if step is not None and events is not None:
            raise ValueError("step= is for regular windows. Pass it or events=, not both.")
        onsets = None if events is None else _onsets(events, raw)
        options = Windowing(self.picks, self.montage, None, None, step, reject_by_annotation)
        predictor, runner = self.predictor_, self._runner(self.model_)
        with mne.use_log_level(self.verbose):
            try:
                options = replace(options, onsets=onsets)
                windows = predictor.open(raw, options, allow_others=self.allow_other_electrodes)
                spans, scores = predictor.score(runner, raw, onsets, windows)
            except NoWindowError as error:
                warn(f"Nothing could be scored: {str(error).partition('. ')[0]}.")
                spans, scores = predictor.score(runner, raw, onsets, None)
        marks = [(i, text) for i, row in enumerate(scores) for text in predictor.describe(row)]
        rows, texts = [i for i, _ in marks], [text for _, text in marks]
        extras: list[Any] = [
            {} if np.isnan(row).any() else dict(zip(predictor.columns, row.tolist(), strict=True))
            for row in scores[rows]
        ]
        # MNE counts from the first sample only where there is no date to count from.
        date = raw.info["meas_date"]
        starts = spans[rows, 0] + (raw.first_time if date else 0)
        return mne.Annotations(starts, spans[rows, 1], texts, date, extras=extras)

    def stream(self, info: mne.Info, *, step: float = 0.1) -> Stream:
        """Start predicting on live data.

        The samples are filtered and referenced as the training data were. The estimator must have
        been fitted without ``align`` and ``context``, on trials that are not time-locked to events.

        Parameters
        ----------
        info : mne.Info
            The channels and sampling rate of the incoming data, and any filters already applied.
        step : float
            The time in seconds between predictions.

        Returns
        -------
        stream : Stream
            Pass it the samples with :meth:`Stream.push`.

        See Also
        --------
        mne_luna.Stream
        mne_luna.stream
        """
        check_is_fitted(self)
        predictor, runner = self.predictor_, self._runner(self.model_)
        predictor.check_can_stream()
        options, targets = Windowing(self.picks, self.montage), predictor.targets
        plan = partial(predictor.open, options=options, allow_others=self.allow_other_electrodes)

        def score(window: Windows) -> np.ndarray:
            return targets.decode(predictor.run(runner, [window])[1][:, targets.order])

        with mne.use_log_level(self.verbose):
            windows = LiveWindows(info, plan, predictor.conditions.duration, step)
            own = runner if predictor.uses_network else None
            return Stream(windows, own, score, predictor.usual_amplitude)

    def _read_y(self, y: np.ndarray) -> tuple[Targets, np.ndarray, dict[str, Any]]:
        """Return the targets, ``y`` in their form, and how to give predictions the user's."""
        raise NotImplementedError

    def _prepare(
        self, X: Any, y: Any, groups: Any, sample_weight: Any = None, needs_subjects: bool = False
    ) -> Prepared:
        """Check and preprocess what is to be fitted, here or by ``evaluate``."""
        options, runner = self._options(self.random_state), self._runner(self.model)
        trials = Trials.of(X, self.info, self.tmin)
        columns = [str(name) for name in getattr(y, "columns", ())]
        targets, y, labels = self._read_y(self._one_per_trial(y, "y", trials))
        if len(columns) == len(targets.names) and targets.kind != "classes":
            targets = replace(targets, names=columns)
        weight = self._weight(sample_weight, targets, y, trials)
        required = (needs_subjects or options.align) and len(trials.given) > 1
        given = self._subjects(trials, groups, required=required)
        names = joined_by_copies(given, trials.digests()) if len(set(given)) > 1 else given
        notes = note_copies(given, names)
        conditions = self._survey(trials)
        windows = self._window_set(
            trials, self._open(trials, conditions), conditions, runner, names
        )
        windows = replace(windows, label=y, targets=targets, weight=weight)
        if options.context:
            when = trials.timeline(conditions.duration, windows.subject)
            windows = replace(windows, onset=when.onset, stretch=when.stretch)
        in_time = trials.rank_in_time(), trials.sharing_samples
        splitter = Splitter(windows, options.seed, *in_time, unbroken=bool(options.context))
        if options.align and len(windows.subjects) > max(1, len(trials.given)):
            labels["mixes_subjects"] = True  # so one Epochs cannot be taken for one subject
        if any(
            job.get("job") == "finetune" and not job.get("frozen") for job in runner.network.history
        ):
            notes.append(
                "Fitting starts from weights that have been fine-tuned, so scores on the data "
                "of that fit would be too good. To start afresh, call set_params(model=...)."
            )
            warn(notes[-1])
        return Prepared(splitter, options, runner, trials, labels, notes)

    def _adopt(self, network: Luna, fitted: dict[str, Any]) -> None:
        predictor = Predictor.from_dict(network, fitted["predictor"], fitted["tensors"])
        self._keep(predictor, fitted["labels"])

    def _keep(self, predictor: Predictor, labels: dict[str, Any]) -> None:
        self.predictor_, self.conditions_, self._labels = predictor, predictor.conditions, labels

    def _tensors(self) -> dict[str, Tensor]:
        return self.predictor_.combination.tensors() if self.predictor_.combination else {}

    def _stored(self) -> tuple[Luna, dict[str, Any], dict[str, Any]]:
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        params = self._options(0).to_dict() | {"groups": self.groups, "random_state": seed}
        if isinstance(self.class_weight, dict):
            params["class_weight"] = {str(name): x for name, x in self.class_weight.items()}
        return self.model_, params, {"predictor": self.predictor_.to_dict(), "labels": self._labels}

    def _outputs(self, X: Any, groups: Any) -> np.ndarray:
        runner, combination, subject = self._runner(self.model_), self.predictor_.combination, None
        with mne.use_log_level(self.verbose):
            trials = Trials.of(X, self.info, self.tmin)
            if combination and combination.align:
                if "mixes_subjects" in self._labels and groups is None and self.groups is None:
                    # Nor does subject_info, which joined Epochs take from the first of them.
                    raise ValueError(
                        "This model aligns subjects, and was trained on Epochs that held "
                        "several, so it needs the subject of each trial. Pass groups= as an "
                        "array or as the name of a metadata column."
                    )
                names = self._subjects(trials, groups, required=len(trials.given) > 1)
                subject = np.unique(names, return_inverse=True)[1][np.argsort(trials.order)]
            parts = self._open_new(trials, self.conditions_)
            outputs = self.predictor_.run(runner, parts, subject)[1][trials.order]
            if self.predictor_.has_context:
                whose = np.array(self._subjects(trials, groups))
                when = trials.timeline(self.conditions_.duration, whose)
                outputs = self.predictor_.in_context(outputs, when)
        return outputs[:, self.predictor_.targets.order]

    def _options(self, seed: Any) -> FinetuningOptions:
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        params = self.get_params(deep=False) | {"seed": int(seed)}
        if isinstance(self.class_weight, dict):  # it becomes weights of the trials
            params["class_weight"] = None
        return options_in(params, FinetuningOptions)

    def _weight(self, given: Any, targets: Targets, y: np.ndarray, trials: Trials) -> Any:
        weight = None if given is None else self._one_per_trial(given, "sample_weight", trials)
        if isinstance(self.class_weight, dict) and targets.kind != "values":
            own = {str(name): value for name, value in self.class_weight.items()}
            names = [str(name) for name in targets.names] if targets.kind == "classes" else []
            if strays := sorted(own.keys() - set(names)):
                raise ValueError(
                    f"class_weight has {listing(strays)}, which is not a class in y. Use the "
                    "classes of y as its keys."
                )
            by_class = np.array([own.get(name, 1) for name in names], float)
            weight = by_class[y] * (1 if weight is None else weight)
        if weight is None:
            return None
        weight = np.asarray(weight, float)
        if weight.ndim != 1 or not (np.isfinite(weight).all() and weight.min() >= 0 < weight.max()):
            raise ValueError(
                "Weights must be one non-negative number for each trial, and not all 0. Check "
                "sample_weight= and class_weight=."
            )
        return weight

    def _one_per_trial(self, values: Any, name: str, trials: Trials) -> np.ndarray:
        if values is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Pass "
                "epochs.events[:, 2], or a column of epochs.metadata."
            )
        values = np.asarray(values)
        if values.shape[:1] != (len(trials),):
            raise ValueError(
                f"{name} has shape {values.shape}, but X has {len(trials)} trials. Give one entry "
                "for each trial, such as a column of epochs.metadata after epochs.drop_bad()."
            )
        return values

    def _subjects(self, trials: Trials, groups: Any, *, required: bool = False) -> list[str]:
        if self.groups is not None and not isinstance(self.groups, str):
            raise TypeError(
                "The estimator's groups= must be the name of a metadata column. Pass an array of "
                "subjects to fit() instead."
            )
        groups = self.groups if groups is None else groups
        if isinstance(groups, str):
            groups = trials.column(groups)
        if groups is None and (groups := trials.subjects()) is None:
            if required:
                raise ValueError(
                    "The subject of each trial is unknown. Pass groups= as an array or as the "
                    "name of a metadata column, or set info['subject_info']['his_id'] in each "
                    "Epochs object."
                )
            return [""] * len(trials)
        return check_subjects(self._one_per_trial(groups, "groups", trials), "trial")


def _onsets(events: Any, raw: mne.io.BaseRaw) -> np.ndarray:
    events = np.asarray(events)
    if events.ndim != 2 or events.shape[1] != 3 or events.dtype.kind not in "iu" or not len(events):
        raise ValueError(
            "events must be an (n, 3) array of integers, like mne.events_from_annotations(raw)[0]."
        )
    return (np.unique(events[:, 0]) - raw.first_samp) / raw.info["sfreq"]
