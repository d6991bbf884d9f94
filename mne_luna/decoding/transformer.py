"""The frozen encoder as a scikit-learn transformer."""

from typing import Any, Self

import mne
import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..inference.batching import run_on_windows
from ..inference.lending import model_digest
from ..inputs.channels import Channels
from ..inputs.conditions import Conditions
from ..inputs.epoch_windows import EpochWindows
from ..inputs.montages import Montage
from ..inputs.picking import Picks
from ..model.luna import Luna
from ..model.pooling import count_segments, pool_latent, segment_edges
from ..utils.files import PathLike
from .base import LunaEstimator
from .memo import remembered
from .trials import Trials


class LunaTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LunaEstimator):
    """LUNA's embeddings as a step of a scikit-learn pipeline. The network is not trained.

    ``X`` is Epochs, a list of Epochs (with any caps and rates), or an array with ``info``.
    Fitting only notes the passband, reference and times, which later data are made to match.
    The features of recent trials are remembered, so cross-validation computes each once.

    Parameters
    ----------
    model : "mini" | "base" | "large" | "huge" | path-like | Luna
        A name, a checkpoint or a loaded model; see :func:`load_model`.
    info : mne.Info | None
        The channels and the sampling rate, if ``X`` is an array.
    tmin : float | None
        Likewise, the time of its first sample from the event, if that is known.
    picks, montage, reference
        Which channels to use, where they are and how to derive them; see
        :func:`resolve_channels`.
    passband : tuple of float | None
        Edges in Hz to filter all data to; by default, the band that the training data share.
    pool : "auto" | "mean" | int
        The number of time segments whose means are concatenated; "auto" is one for each patch,
        up to 32 segments and 8,192 features. The mean over the whole epoch erases an ERP.
    device, precision, verbose
        As for :func:`embed`.

    Attributes
    ----------
    conditions_ : Conditions
        What the training data were like.
    """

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
        pool: str | int = "auto",
        device: str | torch.device = "auto",
        precision: str = "float32",
        verbose: bool | str | int | None = None,
    ) -> None:
        self.model = model
        self.info = info
        self.tmin = tmin
        self.picks = picks
        self.montage = montage
        self.reference = reference
        self.passband = passband
        self.pool = pool
        self.device = device
        self.precision = precision
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note what the data are like.

        Parameters
        ----------
        X : mne.Epochs | list of mne.Epochs | array, shape (n, channels, samples)
            The trials.
        y : None
            Ignored.

        Returns
        -------
        self : LunaTransformer
        """
        with mne.use_log_level(self.verbose):
            self._adopt(
                self.model, {"conditions": vars(self._survey(Trials.of(X, self.info, self.tmin)))}
            )
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Compute the features.

        Parameters
        ----------
        X : mne.Epochs | list of mne.Epochs | array, shape (n, channels, samples)
            The trials, from any cap.

        Returns
        -------
        features : array, shape (n, segments * H)
        """
        check_is_fitted(self)
        with mne.use_log_level(self.verbose):
            trials = Trials.of(X, self.info, self.tmin)
            rows = [self._features(*opened) for opened in self._open(trials, self.conditions_)]
        return np.concatenate(rows)[trials.order]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _adopt(self, network: PathLike | Luna, fitted: dict[str, Any]) -> None:
        conditions = Conditions.from_dict(fitted["conditions"])
        with self._running(network) as (loaded, _):
            width = loaded.config.latent_width
        n_segments = count_segments(self.pool, conditions.n_patches, width)
        self._n_features_out = n_segments * width
        self._encoder, self._edges = network, segment_edges(n_segments, conditions.n_patches)
        self.conditions_ = conditions

    def _network(self) -> PathLike | Luna:
        return self._encoder

    def _fitted(self) -> dict[str, Any]:
        return {"conditions": vars(self.conditions_)}

    def _features(self, channels: Channels, windows: Any) -> np.ndarray:
        assert isinstance(windows, EpochWindows)
        with self._running(self._encoder) as (network, how):
            positions = torch.tensor(channels.positions, device=how["device"])

            def encode(signals: torch.Tensor) -> torch.Tensor:
                return pool_latent(network.encode(signals, positions), self._edges)

            def compute(rows: np.ndarray) -> np.ndarray:
                return run_on_windows(encode, windows.only(rows), **how)[1]

            if not windows.inst.preload:
                return run_on_windows(encode, windows, **how)[1]
            context = (
                model_digest(self._encoder),
                how,
                self._edges.tolist(),
                channels.positions.tolist(),
                windows.identity(),
            )
            data = windows.inst.get_data(copy=False, verbose=False)
            return remembered(compute, data, repr(context).encode())
