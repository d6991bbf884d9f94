"""Models ready for inference, without loading a file twice or altering the user's own."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import pooch
import torch

from ..model.luna import Luna
from ..utils.files import PathLike
from .weights import expected_path, find_weights, model_name


@contextmanager
def model_for_inference(
    model: PathLike | Luna, device: torch.device
) -> Iterator[tuple[Luna, dict[str, Any]]]:
    """Lend the network in eval mode on ``device``, with a record of where it came from.

    Files are loaded once while they stay the same. A user's own model is left as it was.
    """
    if not isinstance(model, Luna):
        path = expected_path(model)
        stamp = _stamp(path if path.is_file() else find_weights(model))
        network, sha256 = _load(model if isinstance(model, str) else path, stamp, device)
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


def _stamp(path: Path) -> tuple[object, ...]:
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns


@lru_cache(maxsize=3)
def _load(model: str | Path, stamp: object, device: torch.device) -> tuple[Luna, str]:
    path = find_weights(model)
    return Luna.read(path).to(device), pooch.file_hash(str(path))
