"""Functions of symmetric positive matrices, on their last two axes.

ONNX has no eigenvalues, so an exported graph gets an operator of ours in their place.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


def inverse_root(matrices: Tensor) -> Tensor:
    """Return the inverse square roots."""
    if torch.compiler.is_exporting():
        return torch.ops.mne_luna.of_matrices(matrices, "inverse root")
    from pyriemann.geometry.base import invsqrtm  # slow to import, and LUNA alone has no need

    return invsqrtm(matrices)


def logarithm(matrices: Tensor) -> Tensor:
    """Return the matrix logarithms."""
    if torch.compiler.is_exporting():
        return torch.ops.mne_luna.of_matrices(matrices, "logarithm")
    from pyriemann.geometry.base import logm

    return logm(matrices)


def solved(matrices: Tensor, columns: Tensor) -> Tensor:
    """Return the inverses times some columns."""
    if torch.compiler.is_exporting():
        return torch.ops.mne_luna.of_matrices(matrices, "inverse") @ columns
    return torch.linalg.solve(matrices, columns)


def upper(matrices: Tensor) -> Tensor:
    """Return the upper triangles as vectors of the same norm."""
    places, weights = _triangle(int(matrices.shape[-1]))
    return matrices.flatten(-2)[..., torch.from_numpy(places)] * matrices.new_tensor(weights)


@lru_cache(maxsize=8)
def _triangle(n: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.triu_indices(n)
    return rows * n + columns, np.where(rows == columns, 1, np.sqrt(2)).astype(np.float32)
