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
from ...io.tables import NO_LABEL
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
    """Tell classes apart from LUNA and standard features: two, several, or several labels at once.

    ``y`` has numbers or strings, or a column of zeros and ones for each label.

    Attributes
    ----------
    weights_ : dict
        How much each set of features counts in the answer, as shares that add up to 1.
    model_ : Luna
        The fitted network, whose outputs are those of LUNA alone.
    tuned_ : bool
        Whether fine-tuning helped on held-out data, so that the network has been changed.
    conditions_ : Conditions
        What the training data were like; later data are made to match, or refused.
    training_, validation_ : array of bool, shape (n,)
        The trials that were trained on, and those held out for early stopping. They are not saved.
    log_ : structured array | None
        Each step's losses, if any, for :func:`mne_luna.viz.plot_training`. It is not saved.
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
        """Return probabilities; with balanced weights, as if all classes were equally common.

        Returns
        -------
        probabilities : array, shape (n, classes)
        """
        outputs = self._outputs(X, groups)
        return self.predictor_.targets.decode(outputs)

    @fill_doc
    def decision_function(self, X: Any, groups: Any = None) -> np.ndarray:
        """Return the logits.

        Returns
        -------
        logits : array, shape (n, classes)
            For two classes (n,), the log odds of the second.
        """
        outputs = self._outputs(X, groups).astype(float)
        is_binary = self.predictor_.targets.kind == "classes" and outputs.shape[1] == 2
        return outputs[:, 1] - outputs[:, 0] if is_binary else outputs

    @fill_doc
    def predict(self, X: Any, groups: Any = None) -> np.ndarray:
        """Return the likeliest class of each trial.

        Returns
        -------
        y : array, shape (n,)
            With several labels (n, labels), zeros and ones.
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
        if absent := [t for t in np.unique(texts).tolist() if t.lower() in NO_LABEL | {"<na>"}]:
            raise ValueError(
                f"y has {listing(absent)}, which is no class (NaN). Drop those trials."
            )
        if y.dtype == object and any(label is None for label in y.flat):
            raise ValueError("y has None, which is no class. Drop those trials.")
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            targets = Targets("labels", list(range(y.shape[1])))
            return targets, (y > 0).astype(int), {"indicators": y.dtype.name}
        classes, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {listing(classes.tolist())}. Give it two.")
        return Targets("classes", classes.tolist()), codes, {"dtype": classes.dtype.str}


@fill_doc
class LunaRegressor(RegressorMixin, SupervisedEstimator):
    """Predict a number, such as an age, or several, from LUNA and standard features.

    It has the attributes of :class:`LunaClassifier`, but for ``classes_``.
    """

    @fill_doc
    def predict(self, X: Any, groups: Any = None) -> np.ndarray:
        """Return the value of each trial, in the units of ``y``.

        Returns
        -------
        y : array, shape (n,) or (n, outputs)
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
    """Read a fitted estimator that its ``save`` method, or :func:`finetune`, wrote.

    Returns
    -------
    estimator : LunaClassifier | LunaRegressor | LunaTransformer
        Ready to predict. If the model that it started from is not at hand, its ``model`` is its
        own network.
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
