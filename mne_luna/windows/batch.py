"""Windows of one shape, ready for the model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..channels.decoder_rows import decoder_rows


@dataclass(frozen=True, eq=False)
class Batch:
    """Arrays with a row for each window; the runner turns all but ``rows`` into tensors."""

    rows: np.ndarray  # (B,): the windows' indices where they came from
    signals: Any  # (B, C, T), z-scored
    scales: Any  # (B, C): what the z-score divided by; 0 if flat
    positions: Any  # (B, C, 3)
    bipolar: Any  # (B, C)
    mask: Any = None  # (B, C, S): true for the patches that the decoder has to fill in
    name_rows: Any = None  # (B, C): with a mask, the channels' rows in the decoder's table

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice) -> "Batch":
        return replace(self.map(lambda x: x[chosen]), rows=self.rows[chosen])

    def map(self, function: Callable[[Any], Any]) -> "Batch":
        """Apply a function to each array but ``rows``."""
        rows, *arrays = vars(self).values()
        return Batch(rows, *(None if x is None else function(x) for x in arrays))

    def pin_memory(self) -> "Batch":
        """Put tensors where a GPU can fetch them. torch's loader looks for this name."""
        return self.map(lambda x: x.pin_memory())

    def masked(self, mask: np.ndarray) -> "Batch":
        """Return the same windows with some patches hidden."""
        return replace(self, mask=mask, name_rows=decoder_rows(self.positions, self.bipolar))

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        """Concatenate one or more batches."""
        if len(batches) == 1:
            return batches[0]
        columns = zip(*(vars(batch).values() for batch in batches), strict=True)
        return Batch(*(np.concatenate(parts) for parts in columns if parts[0] is not None))


def rebatch(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Regroup windows into batches of ``size``, and a last one of what remains."""
    held: list[Batch] = []
    for batch in batches:
        while len(batch):
            room = size - sum(map(len, held))
            held, batch = [*held, batch[:room]], batch[room:]
            if len(held[-1]) == room:
                yield Batch.joined(held)
                held = []
    if held:
        yield Batch.joined(held)


def random_mask(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
    """Choose the same share of each window's (windows, channels, patches), at random."""
    n_tokens = shape[1] * shape[2]
    chosen = np.tile(np.arange(n_tokens) < int(share * n_tokens), (shape[0], 1))
    return rng.permuted(chosen, axis=1).reshape(shape)


def standardise(signals: np.ndarray, flat: np.ndarray | None = None) -> np.ndarray:
    """Z-score (windows, channels, samples) in place and return the scales; flat ones are 0."""
    signals -= signals.mean(-1, keepdims=True)
    std = np.sqrt(np.einsum("wcn,wcn->wc", signals, signals) / (signals.shape[-1] - 1))
    if flat is not None:
        std[flat] = 0
    signals *= np.divide(1, std, out=np.zeros_like(std), where=std > 0)[..., None]
    return std
