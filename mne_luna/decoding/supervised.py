"""What the classifier and the regressor share: fitting, scoring and annotating."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Self

import mne
import numpy as np
import torch
from mne.utils import logger
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..datasets.cache import MemoryEntry
from ..datasets.folds import hold_out_blocks, hold_out_groups
from ..datasets.people import check_people
from ..datasets.windowset import WindowSet
from ..inference.batching import prepare
from ..inference.weights import model_name
from ..inputs.annotations import is_bad
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..inputs.windows import Batch, NoWindowError
from ..model.luna import Luna
from ..training.finetuning import Labelled
from ..training.records import MemoryRecords
from ..training.settings import Tuning
from ..training.targets import Targets
from ..utils.files import PathLike
from ..utils.logs import warn
from .base import LunaEstimator
from .fitting import Fitter
from .predictor import Predictor
from .trials import Trials

PARAMETERS = """Parameters
    ----------
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        The network to start from, as in :func:`load_model`. It is not changed.
    info : mne.Info | None
        The channels and the sampling rate, if ``X`` is an array.
    tmin : float | None
        Likewise, the time of its first sample from the event, if that is known.
    picks, montage, reference
        Which channels to use, where they are and how to derive them; see
        :func:`resolve_channels`.
    passband : tuple of float | None
        Edges in Hz to filter all data to; by default, the band that the training data share.
    groups : str | None
        The column of the Epochs' metadata that tells who each trial is of, so that early
        stopping is judged on other people. ``cross_val_score`` does not pass its own groups on.
    frozen : bool
        Whether to stop at a linear probe on the encoder, which then runs only once.
    pool : "auto" | "mean" | int
        The time segments that the probe reads. "auto" is up to 32 for epochs around events and
        the mean for others, unless validation clearly prefers the other.
    learning_rate : float
        The peak rate of the heads.
    max_passes : float
        The length of the schedule, in passes over the training data.
    patience : int
        Stop after so many passes without a lower validation loss.
    batch_size : int
        Trials in a step.
    layer_decay : float | None
        The rate of each block over that of the next; by default 0.5 for base, and else 0.8.
    drop_path : float | None
        The chance that training skips a branch of a block; by default 0.1, and 0.2 for huge.
    min_channels : int | None
        Train on random subsets of at least so many channels; None always takes all.
    class_weight : "balanced" | None
        Whether each class counts the same, however rare. Regression ignores it.
    refit : bool
        Whether, with up to 10,000 trials, the linear probe is in the end fitted once more, with the
        validation trials too. The rest of the network stays as validation chose it.
    random_state : int | numpy.random.RandomState | None
        Sets the validation split, the heads' weights and the batches.
    device, precision, verbose
        As for :func:`embed`; "auto" precision is bfloat16 on a GPU.

    Attributes
    ----------
    model_ : Luna
        The fitted network.
    conditions_ : Conditions
        What the training data were like; later data are made to match, or refused.
    validation_ : array of bool, shape (n,)
        The trials that were held out for early stopping. It is not saved.
    log_ : structured array | None
        Each step's losses, for :func:`mne_luna.viz.plot_training`; None if frozen. It is not
        saved."""


class SupervisedEstimator(LunaEstimator):
    """The base of :class:`LunaClassifier` and :class:`LunaRegressor`."""

    def __init__(
        self,
        model: PathLike | Luna = "base",
        *,
        info: mne.Info | None = None,
        tmin: float | None = None,
        picks: Picks = None,
        montage: Montage | None = None,
        reference: str | None = None,
        passband: tuple[float | None, float | None] | None = None,
        groups: str | None = None,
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
        random_state: int | np.random.RandomState | None = Tuning.seed,
        device: str | torch.device = "auto",
        precision: str = "auto",
        verbose: bool | str | int | None = None,
    ) -> None:
        self.model = model
        self.info = info
        self.tmin = tmin
        self.picks = picks
        self.montage = montage
        self.reference = reference
        self.passband = passband
        self.groups = groups
        self.frozen = frozen
        self.pool = pool
        self.learning_rate = learning_rate
        self.max_passes = max_passes
        self.patience = patience
        self.batch_size = batch_size
        self.layer_decay = layer_decay
        self.drop_path = drop_path
        self.min_channels = min_channels
        self.class_weight = class_weight
        self.refit = refit
        self.random_state = random_state
        self.device = device
        self.precision = precision
        self.verbose = verbose

    @property
    def model_(self) -> Luna:
        """The fitted network."""
        check_is_fitted(self)
        return self.predictor_.network

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit a linear probe on the encoder, then fine-tune it all, keeping the best weights.

        Parameters
        ----------
        X : mne.Epochs | list of mne.Epochs | array, shape (n, channels, samples)
            The trials, from any caps.
        y : array-like, shape (n,) or (n, outputs)
            The label of each trial, in the order of ``X``.
        groups : array-like, shape (n,) | str | None
            Who each trial is of. A fifth of the groups is held out for early stopping; without
            groups, the last fifth of each class.

        Returns
        -------
        self : estimator
        """
        tuning = self._tuning()
        with mne.use_log_level(self.verbose):
            trials = Trials.of(X, self.info, self.tmin)
            columns = [str(name) for name in getattr(y, "columns", ())]
            targets, y, labels = self._read_y(self._one_per_trial(y, "y", trials))
            if len(columns) == len(targets.names) and targets.kind != "classes":
                targets = replace(targets, names=columns)
            held = self._hold_out(trials, groups, targets.strata(y), tuning.seed)
            conditions, records = self._survey(trials), MemoryRecords()
            with self._running(self.model) as (start, how):
                stores = [
                    MemoryEntry(
                        channels.positions,
                        windows.derivation.bipolar,
                        Batch.joined(list(prepare(windows, how["device"]))),
                    )
                    for channels, windows in self._open(trials, conditions)
                ]
                data = Labelled(WindowSet.of(stores)[trials.order], y)
                fitter, around = Fitter(tuning, **how), conditions.around_events

                def views(rows: np.ndarray) -> list[np.ndarray]:
                    return fitter.views(start, data.windows[rows], around_events=around)

                network = fitter.fit(start, targets, data, held, records, views)
        network.history.append({"job": "finetune", "init": model_name(self.model), "subjects": {}})
        events = trials.event_names()
        spared = [name for name in [*map(str, targets.names), *events] if is_bad(name)]
        predictor = Predictor(network, targets, conditions, events, None, spared)
        self._adopt(network, {"predictor": predictor.to_dict(), "labels": labels})
        self.validation_, self.log_ = held, None if tuning.frozen else records.read_log()
        return self

    def annotate(
        self,
        raw: mne.io.BaseRaw,
        events: np.ndarray | None = None,
        *,
        step: float | None = None,
        reject_by_annotation: bool = True,
    ) -> mne.Annotations:
        """Predict along a recording, which is filtered and referenced as the training data were.

        Parameters
        ----------
        raw : mne.io.Raw
            The recording, from any cap.
        events : array, shape (n_events, 3) | None
            MNE events to cut windows at. A model trained around events needs them.
        step : float | None
            Without events, the seconds from one window to the next; by default, their length.
        reject_by_annotation : bool
            Whether to leave out windows that touch a BAD annotation. Those that the model was
            trained to find never count.

        Returns
        -------
        annotations : mne.Annotations
            One over each window, with the scores in its ``extras``; for ``raw.set_annotations``.
            What could not be scored is described as "unscored".
        """
        check_is_fitted(self)
        if not isinstance(raw, mne.io.BaseRaw):
            raise TypeError(f"raw must be an MNE Raw, got {type(raw).__name__}. Use predict().")
        if step is not None and events is not None:
            raise ValueError("step= is for regular windows. Pass it or events=, not both.")
        onsets = None if events is None else _onsets(events, raw)
        reading = {"picks": self.picks, "montage": self.montage, "step": step}
        predictor = self.predictor_
        with mne.use_log_level(self.verbose), self._running(self.model_) as (network, how):
            try:
                opened = predictor.open_raw(
                    raw, onsets, reject_by_annotation=reject_by_annotation, **reading
                )
                scored = predictor.score_raw(network, raw, onsets, opened, **how)
            except NoWindowError as error:
                warn(f"Nothing could be scored: {str(error).partition('. ')[0]}.")
                scored = predictor.unscored(raw, onsets)
        return scored.to_annotations(raw, predictor.targets)

    def _read_y(self, y: np.ndarray) -> tuple[Targets, np.ndarray, dict[str, Any]]:
        """Return the targets, ``y`` in their form, and how to give predictions the user's."""
        raise NotImplementedError

    def _adopt(self, network: Luna, fitted: dict[str, Any]) -> None:
        self.predictor_ = Predictor.from_dict(network, fitted["predictor"])
        self.conditions_, self._labels = self.predictor_.conditions, fitted["labels"]

    def _network(self) -> Luna:
        return self.model_

    def _fitted(self) -> dict[str, Any]:
        return {"predictor": self.predictor_.to_dict(), "labels": self._labels}

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with mne.use_log_level(self.verbose), self._running(self.model_) as (network, how):
            trials = Trials.of(X, self.info, self.tmin)
            caps = self._open(trials, self.conditions_)
            outputs = [self.predictor_.outputs(network, *cap, **how)[1] for cap in caps]
        return np.concatenate(outputs)[trials.order]

    def _tuning(self) -> Tuning:
        seed: Any = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        options = {f.name: getattr(self, f.name) for f in fields(Tuning) if f.name != "seed"}
        return Tuning(**options, seed=int(seed))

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

    def _hold_out(self, trials: Trials, groups: Any, strata: np.ndarray, seed: int) -> np.ndarray:
        if self.groups is not None and not isinstance(self.groups, str):
            raise TypeError("groups= here names a metadata column. Give an array to fit().")
        groups = self.groups if groups is None else groups
        if isinstance(groups, str):
            groups = trials.column(groups)
        groups = [] if groups is None else self._one_per_trial(groups, "groups", trials)
        people = check_people(groups, "trial")
        if len(set(people)) > 1:
            held, how = hold_out_groups(np.array(people), strata, seed), "of other groups"
        else:
            held, how = hold_out_blocks(strata), "from the end"
        stopping = (
            f"{held.sum()} {how} for early stopping" if held.any() else "none can be held out"
        )
        logger.info(f"Training on {np.sum(~held)} trials; {stopping}")
        return held


def _onsets(events: Any, raw: mne.io.BaseRaw) -> np.ndarray:
    events = np.asarray(events)
    if events.ndim != 2 or events.shape[1] != 3 or events.dtype.kind not in "iu" or not len(events):
        raise ValueError(
            "events must be an (n, 3) array of integers, like mne.events_from_annotations(raw)[0]."
        )
    return (np.unique(events[:, 0]) - raw.first_samp) / raw.info["sfreq"]
