"""The frozen encoder as a scikit-learn transformer."""

import copy
from typing import Any, Self

import mne
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ...model.luna import Luna
from ...model.pooling import count_segments, segment_edges
from ...runtime.runner import Function, Runner
from ...utils.docs import fill_doc
from ...utils.files import PathLike
from ...windows import Conditions
from .base import LunaEstimator
from .memo import remembered
from .trials import Trials


@fill_doc
class LunaTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LunaEstimator):
    """Compute LUNA embeddings as a step of a scikit-learn pipeline.

    The network is not trained. Fitting only records the passband, reference and times of the
    trials, so that later data can be made to match. The embeddings of recent preloaded trials are
    cached, so cross-validation computes them only once.

    Parameters
    ----------
    pool : "auto" | "mean" | int
        The number of time segments within which the embeddings are averaged. "auto" takes one for
        each 156 ms patch, up to 32 segments and 8,192 features. "mean" averages over the whole
        epoch, which erases the time course of an ERP.

    Attributes
    ----------
    conditions_ : Conditions
        The passband, reference and timing of the training data.
    model_ : Luna
        The network.
    n_segments_ : int
        The number of time segments in the features.

    See Also
    --------
    mne_luna.embed
    mne_luna.LunaClassifier

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> luna = mne_luna.LunaTransformer("mini", pool="mean")
    >>> pipeline = make_pipeline(luna, StandardScaler(), LogisticRegression(alpha=0.01))
    >>> pipeline.fit(epochs[:50], y[:50]).predict(epochs[50:]).shape
    (10,)
    """

    @fill_doc
    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the passband, reference and times of the trials.

        Parameters
        ----------
        y : object
            Ignored.

        Returns
        -------
        self : LunaTransformer
            The fitted transformer.

        See Also
        --------
        mne_luna.LunaTransformer.transform
        """
        with mne.use_log_level(self.verbose):
            conditions = self._survey(trials := Trials.of(X, self.info, self.tmin))
            self._seen = trials.signatures
            self._adopt(self.model, {"conditions": conditions.to_dict()})
        return self

    @fill_doc
    def transform(self, X: Any) -> np.ndarray:
        """Compute the embeddings of some trials.

        Returns
        -------
        features : array, shape (n_trials, n_segments * width)
            The mean embedding of each time segment, one segment after another.

        See Also
        --------
        mne_luna.embed
        """
        check_is_fitted(self)
        with mne.use_log_level(self.verbose):
            trials = Trials.of(X, self.info, self.tmin)
            runner = self._runner(self.model_)
            parts = self._open_new(trials, self.conditions_)
            rows = [self._features(runner, part) for part in parts]
        return np.concatenate(rows)[trials.order]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _adopt(self, network: PathLike | Luna, fitted: dict[str, Any]) -> None:
        conditions, runner = Conditions.from_dict(fitted["conditions"]), Runner(network, "cpu")
        # A copy, since the user may train either one further, and a file's network is shared.
        self.model_, self._digest = copy.deepcopy(runner.network), runner.digest
        width = self.model_.config.latent_width
        self.n_segments_ = count_segments(self.pool, conditions.n_patches, width)
        self._edges = segment_edges(self.n_segments_, conditions.n_patches)
        self._n_features_out, self.conditions_ = self.n_segments_ * width, conditions

    def _stored(self) -> tuple[Luna, dict[str, Any], dict[str, Any]]:
        return self.model_, {}, {"conditions": self.conditions_.to_dict()}

    def _pooled(self, runner: Runner) -> Function:
        return runner.pooled(self._edges)

    def _features(self, runner: Runner, windows: Any) -> np.ndarray:
        def compute(rows: np.ndarray) -> np.ndarray:
            return runner.run(self._pooled(runner), windows.only(rows))[1]

        if not windows.inst.preload:
            return compute(np.arange(len(windows)))
        how = self._digest, runner.device, runner.precision, self._edges.tolist()
        context = repr([how, windows.channels.positions.tolist(), windows.identity()])
        trials = windows.inst.get_data(copy=False, verbose=False)
        return remembered(compute, trials, context.encode())
