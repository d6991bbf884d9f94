"""The losses of pretraining and of fine-tuning."""

import torch
from torch import Tensor
from torch.nn import functional as F

VISIBLE_WEIGHT = 0.05
SPECIALISATION_WEIGHT = 0.8
LABEL_SMOOTHING = 0.1


def reconstruction_losses(guess: Tensor, signals: Tensor, mask: Tensor) -> Tensor:
    """Return the mean SmoothL1 of the masked and of the visible samples of a batch."""
    errors = F.smooth_l1_loss(guess.float(), signals, reduction="none")
    by_patch = errors.unflatten(-1, (mask.shape[-1], -1)).mean(-1)
    return torch.stack([(by_patch * x).sum() / x.sum().clamp(min=1) for x in (mask, ~mask)])


def specialisation_loss(attention: Tensor) -> Tensor:
    """Penalise (B, S, Q, C) maps in which different queries read the same channels."""
    overlap = (attention @ attention.mT).float()
    off_diagonal = 1 - torch.eye(overlap.shape[-1], device=overlap.device)
    return (overlap * off_diagonal).square().mean()


def pretraining_loss(
    guess: Tensor, attention: Tensor, signals: Tensor, mask: Tensor, share: Tensor | float = 1.0
) -> Tensor:
    """Return the paper's loss, its three terms, and the masked term of zeros.

    The terms of filling in count by ``share``.
    """
    masked, visible = share * reconstruction_losses(guess, signals, mask)
    zero = share * reconstruction_losses(torch.zeros_like(signals), signals, mask)[0]
    overlap = specialisation_loss(attention)
    loss = masked + VISIBLE_WEIGHT * visible + SPECIALISATION_WEIGHT * overlap
    return torch.stack([loss, masked, visible, overlap, zero])


def supervised_loss(kind: str, outputs: Tensor, encoded: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean loss for a kind of targets."""
    if kind == "classes":
        smoothing = LABEL_SMOOTHING * (outputs.shape[1] > 2)
        losses = F.cross_entropy(outputs, encoded, reduction="none", label_smoothing=smoothing)
    elif kind == "labels":
        losses = F.binary_cross_entropy_with_logits(outputs, encoded, reduction="none")
    else:
        losses = (outputs - encoded).square()
    return (losses * weights).mean()
