"""Where a run keeps its log, its best weights and its state: in files, or in memory."""

import copy
import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..model.luna import Luna
from ..utils.files import remove_leftovers
from .state import Progress, State


class FileRecords:
    """Records from which a run can be resumed."""

    def __init__(self, folder: Path) -> None:
        self.model = folder / "model.safetensors"
        self.state = folder / "state.safetensors"
        self.log = folder / "log.csv"

    def read_state(self) -> State | None:
        """Return the last saved state, if any."""
        for path in (self.state, self.model):
            remove_leftovers(path)
        return State.read(self.state) if self.state.exists() else None

    def write_state(
        self, progress: Progress, model: Luna, optimizer: torch.optim.Optimizer
    ) -> None:
        """Save what resuming needs."""
        progress.log_bytes = self.log.stat().st_size
        State.capture(progress, model, optimizer).write(self.state)

    def read_model(self) -> Luna:
        """Return the model that was kept."""
        return Luna.read(self.model)

    def write_model(self, model: Luna) -> None:
        """Keep the model as it is now."""
        model.save(self.model, overwrite=True)

    def append_log(self, columns: list[str], row: Mapping[str, float]) -> None:
        """Add a line to the log."""
        with self.log.open("a", newline="") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            writer.writerow({k: v if isinstance(v, int) else f"{v:.6g}" for k, v in row.items()})

    def rewind_log(self, n_bytes: int) -> None:
        """Drop the lines of steps that a kill undid."""
        if self.log.exists() and self.log.stat().st_size > n_bytes:
            os.truncate(self.log, n_bytes)


class MemoryRecords:
    """The same for a run that touches no file, and so is never resumed."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, ...]] = []

    def read_state(self) -> None:
        return None

    def write_state(self, *state: Any) -> None:
        pass

    def read_model(self) -> Luna:
        self._model.load_state_dict(self._weights)
        self._model.zero_grad()
        return self._model.cpu().eval()

    def write_model(self, model: Luna) -> None:
        self._model, self._weights = model, copy.deepcopy(model.state_dict())

    def read_log(self) -> np.ndarray:
        """Return the log's columns by name, with NaN where there is no value."""
        return np.array(self._rows, [(column, float) for column in self._columns])

    def append_log(self, columns: list[str], row: Mapping[str, float]) -> None:
        self._columns = columns
        self._rows.append(tuple(row.get(column, np.nan) for column in columns))

    def rewind_log(self, n_bytes: int) -> None:
        pass


Records = FileRecords | MemoryRecords
