"""Where a run keeps its log, its best weights and its state."""

import copy
import csv
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from ..model.checkpoint import read_checkpoint, read_tensors, released_name, write_tensors
from ..model.config import LunaConfig
from ..model.luna import Luna
from ..utils.files import check_format_version, remove_leftovers
from .optimizers import MOMENTS, MOMENTUM, Optimizers

FORMAT_VERSION = 1
METADATA_KEY = "mne_luna_state"
MODEL, STATE, LOG = "model.safetensors", "state.safetensors", "log.csv"

_MOMENTS = *MOMENTS, MOMENTUM
_PROGRESS = "step", "seconds", "start_loss", "best_step", "best_loss", "log_bytes", "finished"


@dataclass
class Progress:
    """How far a run has come. Batches and random numbers follow from ``step``."""

    step: int = 0
    seconds: float = 0.0
    start_loss: float = 0.0
    best_step: int | None = None
    best_loss: float | None = None
    log_bytes: int = 0
    finished: bool = False


State = tuple[Progress, dict[str, Tensor]]  # the tensors are the weights and their moments


class Records:
    """Records in a folder, from which the run can be resumed; or, without one, in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._rows: list[Mapping[str, float | None]] = []

    def read_state(self) -> State | None:
        """Return the last saved state, if any, and drop what a kill left of later steps."""
        if self.folder is None:
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        path, log = self.folder / STATE, self.folder / LOG
        for name in (STATE, MODEL):
            remove_leftovers(self.folder / name)
        if not path.exists():
            log.unlink(missing_ok=True)
            return None
        tensors, metadata = read_tensors(path)
        about = json.loads(metadata.get(METADATA_KEY, "{}"))
        check_format_version(path, about.get("format_version"), FORMAT_VERSION)
        progress = Progress(**{name: about["progress"][name] for name in _PROGRESS})
        if progress.step and not (self.folder / MODEL).exists():
            raise FileNotFoundError(
                f"The run's best weights, {self.folder / MODEL}, are gone. Put them back, or start "
                "again with overwrite=True."
            )
        if log.exists() and log.stat().st_size > progress.log_bytes:
            os.truncate(log, progress.log_bytes)
        return progress, tensors

    def stored_config(self) -> LunaConfig | None:
        """Return the shape of the model that a saved run has."""
        path = self.folder and self.folder / MODEL
        return read_checkpoint(path, Luna)[0].config if path and path.exists() else None

    def write_state(self, progress: Progress, model: Luna, optimizers: Optimizers) -> None:
        """Save what resuming needs; tensors have their names from the checkpoint format."""
        if self.folder is None:
            return
        progress.log_bytes = (self.folder / LOG).stat().st_size
        tensors = {f"weights.{released_name(k)}": v for k, v in model.state_dict().items()}
        for name, _, moments in _named(model, optimizers):
            tensors |= {f"{kind}.{name}": x for kind, x in moments.items()}
        stored = {name: getattr(progress, name) for name in _PROGRESS}
        about = {"format_version": FORMAT_VERSION, "progress": stored}
        write_tensors(self.folder / STATE, tensors, METADATA_KEY, about, overwrite=True)

    def write_best(self, model: Luna) -> None:
        """Keep the weights as they are now."""
        if self.folder:
            model.save(self.folder / MODEL, overwrite=True)
        else:
            self._best = copy.deepcopy(model.state_dict())

    def read_best(self, model: Luna) -> dict[str, Tensor]:
        """Return those weights, for a model like this one."""
        if self.folder is None:
            return self._best
        tensors = read_tensors(self.folder / MODEL)[0]
        return {name: tensors[released_name(name)] for name in model.state_dict()}

    def append_log(self, row: Mapping[str, float | None]) -> None:
        """Add a line to the log, with None where there is no value."""
        self._rows.append(row)
        if self.folder is None:
            return
        # On Windows, a spreadsheet locks the file that it shows; the rows then wait.
        with suppress(PermissionError), (self.folder / LOG).open("a", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            if not file.tell():
                writer.writerow(row)
            for waiting in self._rows:
                writer.writerow(f"{x:.6g}" if isinstance(x, float) else x for x in waiting.values())
            self._rows.clear()

    def log(self) -> np.ndarray | None:
        """Return the columns of a log in memory by name."""
        columns = [(name, float) for row in self._rows[:1] for name in row]
        return np.array([tuple(row.values()) for row in self._rows], columns) if columns else None


def restore(tensors: dict[str, Tensor], model: Luna, optimizers: Optimizers) -> None:
    """Put a state's weights and moments back."""
    model.load_state_dict({k: tensors[f"weights.{released_name(k)}"] for k in model.state_dict()})
    for name, parameter, moments in _named(model, optimizers):
        stored = (kind for kind in _MOMENTS if f"{kind}.{name}" in tensors)
        moments |= {kind: tensors[f"{kind}.{name}"].to(parameter.device) for kind in stored}


def _named(model: Luna, optimizers: Optimizers) -> list[tuple[str, Tensor, dict[str, Tensor]]]:
    names: dict[Tensor, str] = {p: released_name(name) for name, p in model.named_parameters()}
    return [(names[p], p, moments) for p, moments in optimizers.states()]
