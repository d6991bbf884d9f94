"""Whether a model's weights and a device work, as far as one recording can tell."""

import os
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from mne.utils import verbose

from ..channels import Montage, Picks
from ..io import read_first
from ..model.losses import reconstruction_losses
from ..model.luna import Luna
from ..runtime.runner import Runner
from ..training.pretraining import half_hidden
from ..utils.docs import fill_doc
from ..utils.files import PathLike
from ..windows import Batch, Instance, Windowing
from ..windows.batch import rebatch

MAX_WINDOWS = 32
# An untrained network stays above 1.
MAX_LOSS_RATIO = 0.95
MAX_DEVICE_ERROR = 1e-3


@dataclass(frozen=True, repr=False)
class Check:
    """The result of :func:`check`. Print it for a verdict.

    Attributes
    ----------
    n_windows : int
        The number of windows that were tested.
    masked_loss, zero_loss : float
        The network's error on hidden patches, and for comparison the error of predicting zero.
    device : str
        Where the network ran.
    device_error : float
        The median relative difference between its embeddings there and those of PyTorch on the CPU.

    See Also
    --------
    mne_luna.check

    Examples
    --------
    >>> result = mne_luna.check(epochs[:4], "mini", device="cpu")
    >>> result.n_windows, result.device
    (4, 'cpu')
    """

    n_windows: int
    masked_loss: float
    zero_loss: float
    device: str
    device_error: float

    @property
    def passed(self) -> bool:
        """Whether the network does clearly better than predicting zero, and agrees with the CPU."""
        return self._fills_in and self.device_error < MAX_DEVICE_ERROR

    @property
    def _fills_in(self) -> bool:
        return self.masked_loss < MAX_LOSS_RATIO * self.zero_loss

    def __repr__(self) -> str:
        weights = (
            "The model has learnt to fill in EEG like this."
            if self._fills_in
            else "The model does not fill in these data. If they are clean EEG, try "
            "reference='tcp'; if that fails too, please report that the weights may be misread."
        )
        agrees = self.device_error < MAX_DEVICE_ERROR
        device = "They agree." if agrees else "That is too much: please report it."
        return (
            f"With half of the patches hidden in {self.n_windows} windows, the masked loss is "
            f"{self.masked_loss:.3f}. Predicting zero gives {self.zero_loss:.3f}. {weights}\nThe "
            f"embeddings on {self.device} differ from those of plain PyTorch on the CPU by "
            f"{self.device_error:.0e}. {device}"
        )


@fill_doc
@verbose
def check(
    inst: Instance | PathLike,
    model: PathLike | Luna = "base",
    *,
    picks: Picks = None,
    montage: Montage | None = None,
    reference: str | None = None,
    device: str | torch.device = "auto",
    verbose: bool | str | int | None = None,
) -> Check:
    """Check that a pretrained network and the device that runs it work on your EEG.

    Half of the patches in the first 32 windows are hidden, and the network should predict them
    better than zero would. Its embeddings are also compared with those of PyTorch on the CPU.

    Parameters
    ----------
    inst : mne.io.Raw | mne.Epochs | path-like
        The EEG, or its file. If you pass a folder, its first recording is used.

    Returns
    -------
    check : Check
        The measurements, and whether they ``passed``. Print it for a verdict.

    See Also
    --------
    mne_luna.Check
    mne_luna.reconstruct
    mne_luna.sys_info

    Examples
    --------
    >>> print(mne_luna.check("recordings/s1.edf", "mini"))
    With half of the patches hidden in 4 windows, ...
    """
    options, runner = Windowing(picks, montage, reference, trim=True), Runner(model, device)
    inst = read_first(inst) if isinstance(inst, str | os.PathLike) else inst
    windows = Batch.joined([*islice(rebatch(options.open(inst).batches(), 1), MAX_WINDOWS)])
    pieces = [*rebatch([half_hidden(windows, np.random.default_rng(0))], 4)]

    def losses(batch: Batch) -> torch.Tensor:
        inputs = batch.signals, batch.positions, batch.mask, batch.name_rows[0]
        guess = runner.network.reconstruct(*inputs)[0]
        both = [reconstruction_losses(x, batch.signals, batch.mask)[0] for x in (guess, 0 * guess)]
        return torch.stack(both).expand(len(batch), -1)

    masked, zero = np.vstack([x for _, x in runner.map(losses, pieces, lambda x: x)]).mean(0)
    first = pieces[0]
    ((_, latent),) = runner.map(lambda x: runner.encode(x).latent, [first], lambda x: x)
    with torch.no_grad():
        on_cpu = Runner(model, "cpu").network
        plain = on_cpu.encode(first.signals, first.positions, first.scales).numpy()
    gap = np.median(np.linalg.norm(latent - plain, axis=-1) / np.linalg.norm(plain, axis=-1))
    return Check(len(windows), float(masked), float(zero), str(runner.device), float(gap))
