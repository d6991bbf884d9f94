"""Everything that a run needs to go on, in one file that is replaced atomically."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ..model.checkpoint import METADATA_KEY, read_tensors, released_name
from ..utils.files import atomic_write, check_format_version

FORMAT_VERSION = 1
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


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


@dataclass(frozen=True)
class State:
    """A run's progress, weights and AdamW moments."""

    progress: Progress
    tensors: dict[str, Tensor]

    @classmethod
    def capture(
        cls, progress: Progress, model: nn.Module, optimizer: torch.optim.Optimizer
    ) -> "State":
        """Gather the state; tensors have their names from the checkpoint format."""
        tensors = {f"weights.{released_name(k)}": v for k, v in model.state_dict().items()}
        for name, parameter in model.named_parameters():
            for kind, value in optimizer.state.get(parameter, {}).items():
                tensors[f"{kind}.{released_name(name)}"] = value
        return cls(progress, {name: value.cpu().contiguous() for name, value in tensors.items()})

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Put the weights and moments back."""
        model.load_state_dict(
            {k: self.tensors[f"weights.{released_name(k)}"] for k in model.state_dict()}
        )
        for name, parameter in model.named_parameters():
            keys = {kind: f"{kind}.{released_name(name)}" for kind in _MOMENTS}
            if keys["step"] in self.tensors:
                optimizer.state[parameter] = {
                    kind: self.tensors[key].to(parameter.device) for kind, key in keys.items()
                }

    def write(self, path: Path) -> None:
        """Replace the file."""
        about = {"format_version": FORMAT_VERSION, "progress": asdict(self.progress)}
        with atomic_write(path, overwrite=True) as scratch:
            metadata = {f"{METADATA_KEY}_state": json.dumps(about)}
            scratch.write_bytes(safetensors.torch.save(self.tensors, metadata))

    @classmethod
    def read(cls, path: Path) -> "State":
        """Undo :meth:`write`."""
        tensors, metadata = read_tensors(path)
        about = json.loads(metadata.get(f"{METADATA_KEY}_state", "{}"))
        check_format_version(path, about.get("format_version"), FORMAT_VERSION)
        return cls(Progress(**about["progress"]), tensors)
