"""Loading a network from a name or a path."""

from functools import lru_cache
from pathlib import Path

import pooch
import torch
from mne.utils import verbose

from ..model.checkpoint import read_checkpoint
from ..model.config import RELEASED_SIZES
from ..model.luna import Luna
from ..utils.docs import fill_doc
from ..utils.files import PathLike, file_stamp
from .weights import RELEASES, expected_path, find_weights


@fill_doc
@verbose
def load_model(model: PathLike | Luna = "base", *, verbose: bool | str | int | None = None) -> Luna:
    """Load a LUNA network as a PyTorch module.

    The other functions take a model's name or file directly, so you need this only to work with the
    network itself.

    Returns
    -------
    model : Luna
        The network, on the CPU and in evaluation mode. If you pass a network that is already
        loaded, it is returned unchanged.

    See Also
    --------
    mne_luna.Luna
    mne_luna.fetch_weights
    mne_luna.read_estimator

    Examples
    --------
    >>> model = mne_luna.load_model("mini")
    >>> model.training
    False
    """
    return model if isinstance(model, Luna) else read_checkpoint(find_weights(model), Luna)[0]


def stems_from_release(network: Luna) -> bool:
    """Whether it has a released size, and its history does not begin with random weights."""
    config, first = network.config, (network.history or [{}])[0]
    shapes = [(c.patch_width, c.n_queries, c.depth) for c in (config, *RELEASED_SIZES.values())]
    return shapes[0] in shapes[1:] and (first.get("job"), first.get("init")) != ("pretrain", None)


def shared_model(model: PathLike, device: torch.device) -> tuple[Luna, str]:
    """Return a file's network, which nobody may change, and its SHA-256; both are remembered."""
    path = expected_path(model)
    path = path if path.is_file() else find_weights(model)
    stamp = path.resolve(), *(file_stamp(path) or ())
    return _load(model if isinstance(model, str) else path, stamp, device)


@lru_cache(maxsize=3)
def _load(model: str | Path, stamp: object, device: torch.device) -> tuple[Luna, str]:
    checked = RELEASES.get(model) if isinstance(model, str) else None
    network = load_model(model).to(device)
    return network, checked or pooch.file_hash(str(expected_path(model)))
