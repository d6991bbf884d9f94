"""One optimiser step, and one validation, of any task."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from ..model import noise
from ..runtime.devices import seed_torch
from ..runtime.loaders import count_loaders, in_processes
from ..runtime.passes import windows_per_pass
from ..runtime.runner import Runner
from ..windows import Batch
from .optimizers import Optimizers
from .task import Task

MAX_GRADIENT_NORM = 1.0


class Stepper:
    """Takes optimiser steps and validates, in step with the other ranks."""

    def __init__(self, task: Task, runner: Runner) -> None:
        self.task, self.options, self.runner, self.ranks = task, task.options, runner, runner.ranks
        self.module = self.ranks.wrap(task.to(runner.device))
        # Each worker makes a whole gradient, which pays only for a few windows or more.
        alone, n_cores = not runner.on_gpu and self.ranks.size == 1, torch.get_num_threads()
        self._n_workers = n_cores if alone and self.options.batch_size >= 4 * n_cores else 1
        self.optimizers = Optimizers(task.parameter_groups(), self.options)

    def load(self, step: int) -> list[Batch]:
        """Return this rank's batches for a step, counted from 0."""
        return [self.runner.stage(batch) for batch in self._batches(step)]

    def loaded(self, steps: range) -> Generator[list[Batch], None, None]:
        """Yield the same for some steps, loaded while earlier ones are taken."""
        n_windows = self.options.batch_size * self.options.accumulate
        largest = 4 * max(math.prod(entry.shape[1:]) for entry in self.task.windows.entries)
        if self.runner.device.type == "cuda" and (n_processes := count_loaders(n_windows, largest)):
            return in_processes(
                lambda step: [batch.map(torch.from_numpy) for batch in self._batches(step)],
                steps,
                n_processes,
            )
        return self.runner.ahead(self.load, steps, 1)

    def step(self, step: int, batches: list[Batch], learning_rate: float) -> list[float]:
        """Update the weights; return the terms summed over this rank's windows, and their count."""
        seeds = np.random.SeedSequence([self.options.seed, step, self.ranks.rank])
        self.module.train()
        self.task.zero_grad()
        pieces = [piece for batch in batches for piece in self._pieces(batch)]
        backward = self._backward_on_cores if self._n_workers > 1 else self._backward
        sums = torch.stack(list(backward(pieces, seeds.generate_state(len(pieces))))).sum(0)
        norm = nn.utils.clip_grad_norm_(self.task.parameters(), MAX_GRADIENT_NORM)
        check_finite(norm.item(), step + 1)  # the same on all ranks, so they stop together
        self.optimizers.step(learning_rate)
        return [*sums.tolist(), sum(map(len, pieces))]

    def validate(self) -> list[float]:
        """Return the mean of each term over the validation windows."""
        self.module.eval()
        numbers = range(self.ranks.rank, self.task.n_validation_batches, self.ranks.size)
        batches = (self.runner.stage(self.task.validation_batch(number)) for number in numbers)
        pieces = (piece for batch in batches for piece in self._pieces(batch))

        def score(piece: Batch) -> tuple[Tensor, int]:
            with torch.no_grad():
                return self._forward(piece, self.task)[1], len(piece)

        sums, count = torch.zeros(len(self.task.terms), device=self.runner.device), 0
        for terms, size in (self.runner.on_cores if self._n_workers > 1 else map)(score, pieces):
            sums, count = sums + terms, count + size
        *totals, n_windows = self.ranks.add_up([*sums.tolist(), count])
        return [total / n_windows for total in totals]

    def _batches(self, step: int) -> list[Batch]:
        turns = range(step * self.options.accumulate, (step + 1) * self.options.accumulate)
        return [self.task.batch(t * self.ranks.size + self.ranks.rank, t) for t in turns]

    def _forward(self, piece: Batch, module: nn.Module) -> tuple[Tensor, Tensor]:
        """Return a piece's part of the step's loss, and its terms summed over its windows."""
        with self.runner.computing():
            terms = module(piece) * len(piece)
        # A batch that is not full counts for less.
        weight = self.task.weight(piece) / (self.options.batch_size * self.options.accumulate)
        return terms[0] * weight, terms.detach()

    def _backward(self, pieces: list[Batch], seeds: np.ndarray) -> Iterator[Tensor]:
        """Add up the gradients piece by piece; the ranks exchange them after the last."""
        seed_torch(int(seeds[0]), self.runner.device)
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

        for gradients, terms in self.runner.on_cores(differentiate, range(len(pieces))):
            for parameter, gradient in zip(parameters, gradients, strict=True):
                if parameter.grad is None:
                    parameter.grad = gradient.clone(memory_format=torch.contiguous_format)
                else:
                    parameter.grad += gradient
            yield terms

    def _pieces(self, batch: Batch) -> list[Batch]:
        config, device = self.task.model.config, self.runner.device
        most = self._n_workers * windows_per_pass(batch.signals.shape, config, device)
        n_pieces = min(len(batch), self._n_workers * math.ceil(len(batch) / most))
        moved = self.runner.move(batch)
        return [moved[i[0] : i[-1] + 1] for i in np.array_split(range(len(batch)), n_pieces)]


def check_finite(value: float, step: int) -> None:
    """Stop a run that has diverged."""
    if not math.isfinite(value):
        raise FloatingPointError(
            f"The loss is not finite at step {step}; the saved model and state are from before "
            "that. Start a new run with a lower learning_rate=."
        )
