"""One optimiser step, and one validation, of any task."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..inference.devices import autocast
from ..model import noise
from ..model.cpu import keep_freed_memory, map_on_cores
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

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups, each with its ``rate_share``."""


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
        keep_freed_memory()
        # Each worker makes a whole gradient, which pays only for a few windows or more.
        alone = device.type == "cpu" and ranks.size == 1
        n_cores = torch.get_num_threads()
        self._n_workers = n_cores if alone and settings.batch_size >= 4 * n_cores else 1
        self.optimizer = torch.optim.AdamW(
            task.parameter_groups(),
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
        seeds = np.random.SeedSequence([self.settings.seed, step, self.ranks.rank])
        self.module.train()
        self.optimizer.zero_grad()
        pieces = [piece for batch in batches for piece in self._pieces(batch)]
        backward = self._backward_on_cores if self._n_workers > 1 else self._backward
        sums = torch.stack(list(backward(pieces, seeds.generate_state(len(pieces))))).sum(0)
        norm = nn.utils.clip_grad_norm_(
            self.task.model.parameters(), self.settings.max_gradient_norm, foreach=True
        )
        check_finite(norm.item(), step + 1)  # the same on all ranks, so they stop together
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["rate_share"]
        self.optimizer.step()
        return [*sums.tolist(), sum(len(piece[0]) for piece in pieces)]

    def validate(self) -> list[float]:
        """Return the mean of each term over the validation windows."""
        self.module.eval()
        numbers = range(self.ranks.rank, self.task.n_validation_batches, self.ranks.size)
        pieces = (p for number in numbers for p in self._pieces(self.task.validation_batch(number)))

        def score(piece: Batch) -> tuple[Tensor, int]:
            with torch.no_grad():
                return self._forward(piece, self.task.module)[1], len(piece[0])

        sums, count = torch.zeros(len(self.task.terms), device=self.device), 0
        for terms, size in (map_on_cores if self._n_workers > 1 else map)(score, pieces):
            sums, count = sums + terms, count + size
        *totals, n_windows = self.ranks.add_up([*sums.tolist(), count])
        return [total / n_windows for total in totals]

    def _forward(self, piece: Batch, module: nn.Module) -> tuple[Tensor, Tensor]:
        """Return a piece's part of the step's loss, and its terms summed over its windows."""
        with autocast(self.device, self.precision):
            terms = module(*piece) * len(piece[0])
        # A batch that is not full counts for less.
        weight = self.task.weight(piece) / (self.settings.batch_size * self.settings.accumulate)
        return terms[0] * weight, terms.detach()

    def _backward(self, pieces: list[Batch], seeds: np.ndarray) -> Iterator[Tensor]:
        """Add up the gradients piece by piece; the ranks exchange them after the last."""
        seed_torch(int(seeds[0]), self.device)
        for piece in pieces:
            hold = self.ranks.size > 1 and piece is not pieces[-1]
            with self.module.no_sync() if hold else nullcontext():  # type: ignore[operator]
                loss, terms = self._forward(piece, self.module)
                loss.backward()
            yield terms

    def _backward_on_cores(self, pieces: list[Batch], seeds: np.ndarray) -> Iterator[Tensor]:
        """Give each core whole pieces, and add up their gradients in a fixed order."""
        parameters = [p for p in self.module.parameters() if p.requires_grad]

        def differentiate(index: int) -> tuple[Sequence[Tensor], Tensor]:
            with noise.seeded(int(seeds[index])):
                loss, terms = self._forward(pieces[index], self.module)
            return torch.autograd.grad(loss, parameters, materialize_grads=True), terms

        for gradients, terms in map_on_cores(differentiate, range(len(pieces))):
            for parameter, gradient in zip(parameters, gradients, strict=True):
                if parameter.grad is None:
                    parameter.grad = gradient.clone(memory_format=torch.contiguous_format)
                else:
                    parameter.grad += gradient
            yield terms

    def _pieces(self, batch: Batch) -> Iterable[Batch]:
        n_windows, n_channels, n_samples = batch[0].shape
        most = self._n_workers * windows_per_pass(n_channels, n_samples, self.device)
        n_pieces = min(n_windows, self._n_workers * math.ceil(n_windows / most))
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
