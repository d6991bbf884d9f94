"""The pretraining objective."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

VISIBLE_WEIGHT = 0.05
SPECIALISATION_WEIGHT = 0.8


class PretrainingLoss(NamedTuple):
    """The three unweighted terms and their weighted sum."""

    masked: Tensor
    visible: Tensor
    specialisation: Tensor
    total: Tensor


def reconstruction_losses(
    reconstruction: Tensor, signals: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the mean SmoothL1 of the masked and of the visible samples of a batch."""
    errors = F.smooth_l1_loss(reconstruction.float(), signals, reduction="none")
    by_patch = errors.unflatten(-1, (mask.shape[-1], -1)).mean(-1)
    masked, visible = (
        (by_patch * chosen).sum() / chosen.sum().clamp(min=1) for chosen in (mask, ~mask)
    )
    return masked, visible


def specialisation_loss(attention: Tensor) -> Tensor:
    """Penalise (B, S, Q, C) maps in which different queries read the same channels."""
    overlap = (attention @ attention.mT).float()
    off_diagonal = 1 - torch.eye(overlap.shape[-1], device=overlap.device)
    return (overlap * off_diagonal).square().mean()


def pretraining_loss(
    reconstruction: Tensor, attention: Tensor, signals: Tensor, mask: Tensor
) -> PretrainingLoss:
    """Score the output of ``Luna.reconstruct`` against its input."""
    masked, visible = reconstruction_losses(reconstruction, signals, mask)
    specialisation = specialisation_loss(attention)
    total = masked + VISIBLE_WEIGHT * visible + SPECIALISATION_WEIGHT * specialisation
    return PretrainingLoss(masked, visible, specialisation, total)
