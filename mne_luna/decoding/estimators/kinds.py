"""The classifier and the regressor, and reading any estimator's file."""

from base64 import b64decode
from pathlib import Path
from typing import Any

import mne
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from ...dataset import Targets
from ...io.tables import is_missing
from ...model.checkpoint import read_about, read_checkpoint
from ...model.luna import Luna
from ...runtime.weights import NAMES
from ...training.options import LUNA
from ...utils.checks import listing
from ...utils.docs import fill_doc
from ...utils.files import PathLike, check_format_version
from ..predictor import Predictor
from .base import FORMAT_VERSION
from .supervised import SupervisedEstimator
from .transformer import LunaTransformer


@fill_doc
class LunaClassifier(ClassifierMixin, SupervisedEstimator):
    """Classify EEG trials from LUNA embeddings combined with standard features.

    ``y`` holds the class of each trial, as numbers or strings. If a trial can have several labels
    at once, give ``y`` a column of zeros and ones for each label.

    Attributes
    ----------
    weights_ : dict
        The share of each feature set in the prediction. The shares sum to 1.
    model_ : Luna
        The fitted network. Its outputs do not include the standard features.
    tuned_ : bool
        Whether the network was fine-tuned. Fine-tuning is kept only if it helps on held-out data.
    conditions_ : Conditions
        The passband, reference and timing of the training data. New data are preprocessed to match,
        or refused if they cannot be.
    training_, validation_ : array of bool, shape (n_trials,)
        Which trials were in the training set, and which in the validation set. Not saved to file.
    log_ : structured array | None
        The losses during fine-tuning, for :func:`mne_luna.viz.plot_training`, or None if it was not
        tried. Not saved to file.

    See Also
    --------
    mne_luna.LunaRegressor
    mne_luna.LunaTransformer
    mne_luna.evaluate
    mne_luna.finetune

    Examples
    --------
    Fit on five subjects, and predict the trials of the sixth:

    >>> train = subjects != 6
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True)
    >>> clf = clf.fit(epochs[train], y[train], groups=subjects[train])
    >>> clf.classes_.tolist()
    ['rest', 'task']
    >>> clf.predict_proba(epochs[~train]).shape
    (10, 2)

    Mark the predictions in a continuous recording:

    >>> raw = raw.set_annotations(clf.annotate(raw))
    """

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of the probabilities."""
        targets = self.predictor_.targets
        if targets.kind == "labels":
            return np.arange(len(targets.names))
        return np.sort(np.array(targets.names, self._labels["dtype"]))

    @fill_doc
    def predict_proba(self, X: Any, groups: Any = None) -> np.ndarray:
        """Predict the probability of each class.

        With ``class_weight="balanced"``, the probabilities assume that all classes are equally
        common.

        Returns
        -------
        probabilities : array, shape (n_trials, n_classes)
            The columns are in the order of ``classes_``.

        See Also
        --------
        mne_luna.LunaClassifier.predict
        mne_luna.viz.plot_roc
        """
        outputs = self._outputs(X, groups)
        return self.predictor_.targets.decode(outputs)

    @fill_doc
    def decision_function(self, X: Any, groups: Any = None) -> np.ndarray:
        """Compute the score (logit) of each class.

        Returns
        -------
        logits : array, shape (n_trials, n_classes) or (n_trials,)
            The scores. For two classes, only the log odds of the second class.

        See Also
        --------
        mne_luna.LunaClassifier.predict_proba
        """
        outputs = self._outputs(X, groups).astype(float)
        is_binary = self.predictor_.targets.kind == "classes" and outputs.shape[1] == 2
        return outputs[:, 1] - outputs[:, 0] if is_binary else outputs

    @fill_doc
    def predict(self, X: Any, groups: Any = None) -> np.ndarray:
        """Predict the most probable class of each trial.

        Returns
        -------
        y : array, shape (n_trials,) or (n_trials, n_labels)
            The classes, or zeros and ones if a trial can have several labels.

        See Also
        --------
        mne_luna.LunaClassifier.predict_proba
        mne_luna.LunaClassifier.annotate
        """
        outputs = self._outputs(X, groups)
        if self.predictor_.targets.kind == "labels":
            return (outputs > 0).astype(self._labels["indicators"])
        return self.classes_[outputs.argmax(1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_y(self, y: np.ndarray) -> tuple[Targets, np.ndarray, dict[str, Any]]:
        texts = y.astype(str) if y.dtype.kind in "OUf" else np.array([], str)
        if absent := [t for t in np.unique(texts).tolist() if is_missing(t) or t == "<NA>"]:
            raise ValueError(
                f"y has missing labels (NaN), written as {listing(absent)}. Drop those trials."
            )
        if y.dtype == object and any(label is None for label in y.flat):
            raise ValueError("y has None, which is a missing label. Drop those trials.")
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            targets = Targets("labels", list(range(y.shape[1])))
            return targets, (y > 0).astype(int), {"indicators": y.dtype.name}
        classes, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {listing(classes.tolist())}. Pass trials of at least two "
                "classes."
            )
        return Targets("classes", classes.tolist()), codes, {"dtype": classes.dtype.str}


@fill_doc
class LunaRegressor(RegressorMixin, SupervisedEstimator):
    """Predict a number, such as age, from LUNA embeddings combined with standard features.

    ``y`` holds one number for each trial, or a row of several. The fitted attributes are those of
    :class:`LunaClassifier`, except ``classes_``.

    See Also
    --------
    mne_luna.LunaClassifier
    mne_luna.evaluate
    mne_luna.finetune

    Examples
    --------
    >>> workload = np.where(y == "task", 7.5, 2.0)
    >>> reg = mne_luna.LunaRegressor("mini", frozen=True).fit(epochs[:50], workload[:50])
    >>> reg.predict(epochs[50:]).shape
    (10,)
    """

    @fill_doc
    def predict(self, X: Any, groups: Any = None) -> np.ndarray:
        """Predict the value of each trial.

        Returns
        -------
        y : array, shape (n_trials,) or (n_trials, n_outputs)
            The values, in the units of the training labels.

        See Also
        --------
        mne_luna.LunaRegressor.annotate
        """
        outputs = self._outputs(X, groups)
        values = self.predictor_.targets.decode(outputs)
        return values[:, 0] if self._labels["ndim"] == 1 else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_y(self, y: np.ndarray) -> tuple[Targets, np.ndarray, dict[str, Any]]:
        if y.dtype.kind == "U":
            raise ValueError(
                f"y has text, like {str(y.flat[0])!r}. Give numbers, or use LunaClassifier."
            )
        values = check_array(y, dtype=float, ensure_2d=False, input_name="y").reshape(len(y), -1)
        names = ["value"] if y.ndim == 1 else list(range(values.shape[1]))
        return Targets("values", names), values, {"ndim": y.ndim}


def as_estimator(predictor: Predictor, **params: Any) -> LunaClassifier | LunaRegressor:
    """Wrap what ``finetune`` has fitted."""
    is_regression = predictor.targets.kind == "values"
    estimator = LunaRegressor(**params) if is_regression else LunaClassifier(**params)
    estimator._keep(predictor, {"ndim": 1} if is_regression else {"dtype": "str"})
    return estimator


@fill_doc
def read_estimator(fname: PathLike) -> LunaClassifier | LunaRegressor | LunaTransformer:
    """Read a fitted estimator that was written by its ``save`` method or by :func:`finetune`.

    Returns
    -------
    estimator : LunaClassifier | LunaRegressor | LunaTransformer
        The estimator, ready for use. If it was fitted from a model file that no longer exists, its
        ``model`` parameter is set to its own fitted network.

    See Also
    --------
    mne_luna.LunaClassifier.save
    mne_luna.predict
    mne_luna.load_model

    Examples
    --------
    >>> clf = mne_luna.LunaClassifier("mini", frozen=True).fit(epochs, y)
    >>> clf.save("decoder.safetensors")
    >>> mne_luna.read_estimator("decoder.safetensors").classes_.tolist()
    ['rest', 'task']
    """
    path = Path(fname).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Pass a fitted model's .safetensors file.")
    network, about = read_checkpoint(path, Luna)
    if (entry := about.get("estimator")) is None:
        raise ValueError(
            f"{path} holds a network, but no classes or preprocessing. Pass a file that an "
            "estimator's save() wrote, or the model.safetensors of a fine-tuning run."
        )
    check_format_version(path, entry.get("format_version"), FORMAT_VERSION)
    kinds = {kind.__name__: kind for kind in (LunaClassifier, LunaRegressor, LunaTransformer)}
    try:
        estimator = kinds[entry["class"]](**entry["params"])
        if "predictor" in entry and "features" not in entry["params"]:
            estimator.features = LUNA  # all that there was in version 1
        if isinstance(estimator.picks, dict):
            estimator.picks = slice(*estimator.picks["slice"])
        if "info" in entry:
            blank = mne.create_info([ch["ch_name"] for ch in entry["info"]["chs"]], 1.0)
            estimator.info = mne.Info.from_json_dict(blank.to_json_dict() | entry["info"])
        if estimator.model not in NAMES and not Path(str(estimator.model)).is_file():
            estimator.model = network  # the only weights from which it can be fitted again
        estimator._adopt(network, entry | {"tensors": about["beside"]})
        estimator._seen = np.frombuffer(b64decode(entry.get("trials", "")), "<u8")
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Copy it again.") from None
    return estimator


def holds_estimator(model: PathLike) -> bool:
    """Whether a ``model=`` argument is the file of a fitted estimator."""
    path = Path(model).expanduser()
    return model not in NAMES and path.is_file() and "estimator" in read_about(path)
