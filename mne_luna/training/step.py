"""One optimiser step, and one validation, of any task."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..inference.devices import autocast
from ..model.luna import Luna
from ..model.passes import windows_per_pass
from .ranks import Ranks
from .settings import Settings

Batch = tuple[Tensor, ...]  # each has a row for each window; the first is the signals


class Task(Protocol):
    """What to learn, from what."""

    model: Luna
    module: nn.Module  # maps a batch's tensors to the mean of each of ``terms``
    terms: tuple[str, ...]  # the first is minimised
    n_batches: int  # in a pass
    n_validation_batches: int

    def batch(self, number: int, turn: int) -> Batch:
        """Return a training batch, always the same for the same numbers.

        The ranks wait for each other, so batches of one ``turn`` should cost about the same.
        """

    def validation_batch(self, number: int) -> Batch:
        """Return a validation batch, always the same for the same number."""

    def weight(self, batch: Batch) -> float:
        """Return how much each of a batch's windows counts in the gradient."""


class Stepper:
    """Takes optimiser steps and validates, in step with the other ranks."""

    def __init__(
        self,
        task: Task,
        settings: Settings,
        device: torch.device,
        precision: str,
        ranks: Ranks,
    ) -> None:
        self.task, self.settings, self.ranks = task, settings, ranks
        self.device, self.precision = device, precision
        self.module = ranks.wrap(task.module.to(device))
        self.optimizer = torch.optim.AdamW(
            task.model.parameters(),
            betas=settings.betas,
            weight_decay=settings.weight_decay,
            fused=True,
        )

    def load(self, step: int) -> list[Batch]:
        """Return this rank's batches for a step, counted from 0."""
        turns = range(step * self.settings.accumulate, (step + 1) * self.settings.accumulate)
        batches = [self.task.batch(t * self.ranks.size + self.ranks.rank, t) for t in turns]
        if self.device.type == "cuda":
            return [tuple(x.pin_memory() for x in batch) for batch in batches]
        return batches

    def step(self, step: int, batches: list[Batch], rate: float) -> list[float]:
        """Update the weights; return the terms summed over this rank's windows, and their count."""
        seed = np.random.SeedSequence([self.settings.seed, step, self.ranks.rank])
        seed_torch(int(seed.generate_state(1)[0]), self.device)
        self.module.train()
        self.optimizer.zero_grad()
        pieces = [piece for batch in batches for piece in self._pieces(batch)]
        sums = torch.zeros(len(self.task.terms), device=self.device)
        for piece in pieces:
            hold = self.ranks.size > 1 and piece is not pieces[-1]
            with self.module.no_sync() if hold else nullcontext():  # type: ignore[operator]
                with autocast(self.device, self.precision):
                    terms = self.module(*piece) * len(piece[0])
                # A batch that is not full counts for less.
                weight = self.task.weight(piece) / (self.settings.batch_size * len(batches))
                (terms[0] * weight).backward()
            sums += terms.detach()
        norm = nn.utils.clip_grad_norm_(
            self.task.model.parameters(), self.settings.max_gradient_norm, foreach=True
        )
        check_finite(norm.item(), step + 1)  # the same on all ranks, so they stop together
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        return [*sums.tolist(), sum(len(piece[0]) for piece in pieces)]

    @torch.no_grad()
    def validate(self) -> list[float]:
        """Return the mean of each term over the validation windows."""
        self.module.eval()
        sums, count = torch.zeros(len(self.task.terms), device=self.device), 0
        for number in range(self.ranks.rank, self.task.n_validation_batches, self.ranks.size):
            for piece in self._pieces(self.task.validation_batch(number)):
                with autocast(self.device, self.precision):
                    sums += self.task.module(*piece) * len(piece[0])
                count += len(piece[0])
        *totals, n_windows = self.ranks.add_up([*sums.tolist(), count])
        return [total / n_windows for total in totals]

    def _pieces(self, batch: Batch) -> Iterable[Batch]:
        n_windows, n_channels, n_samples = batch[0].shape
        n_pieces = math.ceil(n_windows / windows_per_pass(n_channels, n_samples, self.device))
        moved = (x.to(self.device, non_blocking=True) for x in batch)
        return zip(*(x.tensor_split(n_pieces) for x in moved), strict=True)


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the generators that a step on this device draws from, and no others."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def check_finite(value: float, step: int) -> None:
    """Stop a run that has diverged."""
    if not math.isfinite(value):
        raise FloatingPointError(
            f"The loss is not finite at step {step}; the saved model and state are from before "
            "that. Start a new run with a lower learning_rate=."
        )
