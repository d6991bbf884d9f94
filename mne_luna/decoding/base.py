"""What the three estimators share: reading ``X``, running the network, and their file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import mne
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..inference.devices import choose_device, choose_precision
from ..inference.lending import model_for_inference
from ..inference.weights import model_name
from ..inputs.channels import Channels
from ..inputs.conditions import Conditions
from ..inputs.montages import plain_montage
from ..inputs.passband import as_band
from ..inputs.recording import open_windows
from ..inputs.windows import Windows
from ..model.checkpoint import write_checkpoint
from ..model.luna import Luna
from ..utils.files import PathLike
from .trials import Trials

FORMAT_VERSION = 1


class LunaEstimator(BaseEstimator):
    """The base of the estimators; its subclasses have at least these parameters."""

    model: PathLike | Luna
    info: mne.Info | None
    tmin: float | None
    picks: Any
    montage: Any
    reference: str | None
    passband: Any
    device: Any
    precision: str
    verbose: bool | str | int | None
    conditions_: Conditions

    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Write one safetensors file that :func:`mne_luna.read_estimator` reads.

        Parameters
        ----------
        fname : path-like
            The file, by convention ending in ``.safetensors``.
        overwrite : bool
            Whether to replace an existing file.
        """
        check_is_fitted(self)
        params = self.get_params(deep=False)
        del params["info"], params["tmin"], params["device"], params["verbose"]
        params["model"] = (
            model_name(self.model) if isinstance(self.model, Luna) else str(self.model)
        )
        params["montage"] = plain_montage(self.montage)
        if isinstance(self.picks, slice):
            params["picks"] = {"slice": [self.picks.start, self.picks.stop, self.picks.step]}
        if isinstance(params.get("random_state"), np.random.RandomState):
            params["random_state"] = None
        kind = next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("mne_luna"))
        entry = {"format_version": FORMAT_VERSION, "class": kind, "params": params}
        with model_for_inference(self._network(), choose_device("cpu")) as (network, _):
            parts = network.config, network.history, network.state_dict()
            write_checkpoint(fname, *parts, overwrite=overwrite, estimator=entry | self._fitted())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _network(self) -> PathLike | Luna:
        """Return the fitted network, or its file."""
        raise NotImplementedError

    def _fitted(self) -> dict[str, Any]:
        """Return what else fitting found, as plain values."""
        raise NotImplementedError

    @contextmanager
    def _running(self, model: PathLike | Luna) -> Iterator[tuple[Luna, dict[str, Any]]]:
        """Lend a network on our device, with the options of ``run_on_windows``."""
        device = choose_device(self.device)
        how = {"device": device, "precision": choose_precision(self.precision, device)}
        with model_for_inference(model, device) as (network, _):
            yield network, how

    def _survey(self, trials: Trials) -> Conditions:
        """Return what the training data have, or can be made to have, in common."""
        reading = {"picks": self.picks, "montage": self.montage, "reference": self.reference}
        stride = trials.stride()
        with mne.use_log_level("error"):  # each cap is opened again
            each = [
                Conditions.of(
                    open_windows(cap, passband=as_band(self.passband), **reading)[1],
                    around_events=stride is None,
                )
                for cap in trials.caps
            ]
        common = Conditions.common(each)
        if stride:  # an epoch from 0 to 30 s has a closing sample, by which windows would drift
            return replace(common, duration=stride)
        return common if trials.is_timed else replace(common, tmin=None)

    def _open(self, trials: Trials, conditions: Conditions) -> Iterator[tuple[Channels, Windows]]:
        """Plan each cap's windows under the conditions of training."""
        if not trials.is_timed:
            conditions = replace(conditions, tmin=None)
        return (conditions.open(cap, self.picks, self.montage) for cap in trials.caps)
