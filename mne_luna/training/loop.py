"""The training loop: when to step, validate, save and stop."""

import logging
import math
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any

from mne.utils import logger
from tqdm.auto import tqdm

from ..runtime.runner import Runner
from .records import Progress, Records, restore
from .signals import deferred_signals
from .step import Stepper, check_finite
from .task import Task


class Run:
    """A run of training, from its last saved state if there is one.

    ``probe`` scores the network at each validation, for the log alone.
    """

    def __init__(
        self, task: Task, runner: Runner, records: Records, probe: Callable[[], float] | None = None
    ) -> None:
        self.task, self.options, self.records = task, task.options, records
        self.runner, self.ranks, self.stepper = runner, runner.ranks, Stepper(task, runner)
        per_pass = len(task.sampler) / (self.ranks.size * self.options.accumulate)
        self.n_steps = self.options.n_steps(per_pass)
        least = 1 if self.options.patience else 100
        self.interval = self.options.validate_every or min(max(round(per_pass), least), 1000)
        self.patience = (self.options.patience or math.inf) * round(max(1, per_pass))
        self.validation_terms = [f"validation_{term}" for term in self.task.terms]
        self.columns = ["step", "seconds", "rate", *self.task.terms, *self.validation_terms]
        self.columns += ["probe"] * bool(probe)
        self.progress, self._probe = Progress(), probe

    def train(self) -> None:
        """Train until the schedule, the patience or the minutes end, or a signal comes."""
        self._begin()
        progress = self.progress
        if progress.finished:
            logger.info("The run is finished already")
            return
        limit = 60 * (self.options.max_minutes or math.inf)
        if self.n_steps:  # the minutes are then those of this call, not of the whole run
            limit += progress.seconds
        start = time.perf_counter() - progress.seconds
        steps = range(progress.step, self.n_steps or sys.maxsize)
        recent = deque[tuple[float, ...]](maxlen=20)
        with (
            deferred_signals() as signals,
            closing(self.stepper.loaded(steps)) as batches,
            _progress_bar(self._share_done(progress.step)) as bar,
        ):
            for some in batches:
                learning_rate = self.options.learning_rate_at(self._share_done(progress.step + 0.5))
                sums = self.stepper.step(progress.step, some, learning_rate)
                clock = (time.perf_counter() - start) * self.ranks.is_first
                *sums, count, seconds, stopped = self.ranks.add_up([*sums, clock, len(signals)])
                recent.append((sums[0], count, seconds - progress.seconds))
                progress.step, progress.seconds = progress.step + 1, seconds
                progress.finished = self._share_done(progress.step) >= 1
                row = {term: s / count for term, s in zip(self.task.terms, sums, strict=True)}
                due = progress.finished or progress.step % self.interval == 0
                row |= self._validate() if due else {}
                last = progress.finished or bool(stopped) or seconds >= limit
                self._record(row | {"rate": learning_rate}, save=due or last)
                bar.set_description_str(self._status(*map(sum, zip(*recent, strict=True))), False)
                bar.update(min(1, self._share_done(progress.step)) - bar.n)
                if last:
                    break
            self.ranks.add_up([0])  # no rank goes on to read the model before it is written
            if not progress.finished:
                logger.info(f"Stopped and saved at step {progress.step}, ready to be resumed")
                if stopped and not signals:
                    raise KeyboardInterrupt  # another rank got the signal

    def _begin(self) -> None:
        if state := self.ranks.on_first(self.records.read_state):
            self.progress, tensors = state
            restore(tensors, self.task.model, self.stepper.optimizers)
            logger.info(f"Resuming after step {self.progress.step}")
        else:
            self._record(self._validate(), save=True)

    def _share_done(self, step: float) -> float:
        if self.n_steps:
            return step / self.n_steps
        assert self.options.max_minutes
        return self.progress.seconds / (60 * self.options.max_minutes)

    def _status(self, loss: float, n_windows: float, seconds: float) -> str:
        step, best = self.progress.step, self.progress.best_loss
        losses = f"loss {loss / n_windows:.4f}" + (f" (validation {best:.4f})" if best else "")
        return f"step {step}, {losses}, {n_windows / seconds:.0f} windows/s"

    def _validate(self) -> dict[str, Any]:
        """Score the model, keep it if it is the best so far, and see if patience is over."""
        if not self.task.n_validation_batches:
            return {}
        terms, progress = self.stepper.validate(), self.progress
        check_finite(terms[0], progress.step)
        if not progress.step:
            progress.start_loss = terms[0]
        if progress.step or self.options.patience:
            if progress.best_loss is None or terms[0] < progress.best_loss:
                progress.best_step, progress.best_loss = progress.step, terms[0]
                if self.ranks.is_first:
                    self.records.write_best(self.task.result())
            progress.finished |= progress.step - (progress.best_step or 0) >= self.patience
            progress.finished |= self.task.is_hopeless(progress, self._share_done(progress.step))
        row = dict(zip(self.validation_terms, terms, strict=True))
        return row | {"probe": self._probe()} if self._probe else row

    def _record(self, row: dict[str, Any], *, save: bool) -> None:
        if not self.ranks.is_first:
            return
        progress = self.progress
        clock = {"step": progress.step, "seconds": progress.seconds}
        self.records.append_log(dict.fromkeys(self.columns) | clock | row)
        if save:
            if progress.step and progress.best_step is None:  # there has been no validation
                self.records.write_best(self.task.result())
            self.records.write_state(progress, self.task.model, self.stepper.optimizers)


def _progress_bar(share_done: float) -> tqdm:
    """Return a bar of the share done and the time left, for MNE's INFO level."""
    form = "{percentage:3.0f}%|{bar}| {remaining} left, {desc}"
    pause = 0.5 if sys.stderr.isatty() else 10  # keeps a cluster's logs short
    options = {"mininterval": pause, "maxinterval": 60, "miniters": 0, "smoothing": 0}
    is_quiet = not logger.isEnabledFor(logging.INFO)
    return tqdm(total=1.0, initial=share_done, bar_format=form, disable=is_quiet, **options)
