"""Models ready for inference, without loading a file twice or altering the user's own."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import pooch
import torch

from ..model.checkpoint import weights_digest
from ..model.luna import Luna
from ..utils.files import PathLike, file_stamp
from .weights import RELEASES, expected_path, find_weights, model_name


@contextmanager
def model_for_inference(
    model: PathLike | Luna, device: torch.device
) -> Iterator[tuple[Luna, dict[str, Any]]]:
    """Lend the network in eval mode on ``device``, with a record of where it came from.

    Files are loaded once while they stay the same. A user's own model is left as it was.
    """
    if not isinstance(model, Luna):
        network, sha256 = _from_file(model, device)
        yield network, {"model": str(model), "sha256": sha256}
        return
    if model.mask_token.device != device:
        model = copy.deepcopy(model).to(device)
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield model, {"model": model_name(model), "sha256": None}
    finally:
        for module in training:
            module.training = True


def model_digest(model: PathLike | Luna) -> str:
    """Return the SHA-256 of a model's file, or of a loaded model's tensors."""
    if isinstance(model, Luna):
        return weights_digest(model)
    return _from_file(model, torch.device("cpu"))[1]


def _from_file(model: PathLike, device: torch.device) -> tuple[Luna, str]:
    path = expected_path(model)
    path = path if path.is_file() else find_weights(model)
    stamp = path.resolve(), *(file_stamp(path) or ())
    return _load(model if isinstance(model, str) else path, stamp, device)


@lru_cache(maxsize=3)
def _load(model: str | Path, stamp: object, device: torch.device) -> tuple[Luna, str]:
    path = find_weights(model)
    checked = RELEASES.get(model) if isinstance(model, str) else None
    return Luna.read(path).to(device), checked.sha256 if checked else pooch.file_hash(str(path))
