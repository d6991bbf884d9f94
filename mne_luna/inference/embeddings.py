"""Embeddings, and their file format."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..inputs.channels import Channels
from ..utils.files import PathLike, atomic_write, check_format_version
from ..utils.frames import frame_from_dict, frame_to_dict, import_pandas

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1


@dataclass(eq=False, repr=False)
class Embeddings:
    """One row per epoch or window, from :func:`embed`. It works as an array.

    Attributes
    ----------
    data : array, shape (n, features) or (n, patches, H)
        The float32 embeddings; ``np.asarray(emb)`` gives the same.
    onsets : array, shape (n,)
        In seconds. For Raw, each window's start on the axis of ``raw.times``. For Epochs,
        each event's sample over the Raw's rate, which includes ``raw.first_time``.
    times : array, shape (segments, 2)
        The start and end of each pooled segment or patch, in seconds from the onset.
    events : array, shape (n, 3) | None
        MNE events: the Epochs' own, or for Raw each window's first sample, with id 1.
    event_id : dict | None
        The Epochs' event names.
    metadata : pandas.DataFrame | None
        The Epochs' metadata, row for row.
    channels : Channels
        The channels used and left out.
    provenance : dict
        The model, its file's SHA-256, the preprocessing, the options and the versions.
    """

    data: np.ndarray
    onsets: np.ndarray
    times: np.ndarray
    events: np.ndarray | None
    event_id: dict[str, int] | None
    metadata: "pd.DataFrame | None"
    channels: Channels
    provenance: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of ``data``."""
        return self.data.shape

    @property
    def ndim(self) -> int:
        """The number of dimensions of ``data``."""
        return self.data.ndim

    @property
    def dtype(self) -> np.dtype:
        """The type of ``data``."""
        return self.data.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.data)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.data[index]

    def __repr__(self) -> str:
        return (
            f"<Embeddings | {' × '.join(map(str, self.shape))}, {len(self.channels)} channels, "
            f"{self.provenance['duration']:g} s each, {Path(self.provenance['model']).name}>"
        )

    def to_data_frame(self) -> "pd.DataFrame":
        """Return a table: onset, condition, metadata, then ``luna_0``, ``luna_1``, and so on.

        With ``pool=None`` there is a row for each patch, and its start is in ``time``.
        Metadata columns whose names are taken get the prefix ``metadata_``.

        Returns
        -------
        frame : pandas.DataFrame
        """
        pd = import_pandas()
        table = pd.DataFrame({"onset": self.onsets})
        if self.event_id and self.events is not None:
            names = {code: name for name, code in self.event_id.items()}
            table["condition"] = [names.get(code) for code in self.events[:, 2].tolist()]
        rows = np.arange(len(self)).repeat(self.shape[1] if self.ndim == 3 else 1)
        table = table.iloc[rows].reset_index(drop=True)
        if self.ndim == 3:
            table["time"] = np.tile(self.times[:, 0], len(self))
        features = pd.DataFrame(self.data.reshape(len(rows), -1)).add_prefix("luna_")
        if self.metadata is None:
            return pd.concat([table, features], axis=1)
        taken = {name: f"metadata_{name}" for name in [*table, *features]}
        metadata = self.metadata.iloc[rows].reset_index(drop=True).rename(columns=taken)
        return pd.concat([table, metadata, features], axis=1)

    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Write a file that :func:`read_embeddings`, or plain ``numpy.load``, reads.

        Parameters
        ----------
        fname : path-like
            The file, by convention ending in ``.npz``.
        overwrite : bool
            Whether to replace an existing file.
        """
        about = {
            "format_version": FORMAT_VERSION,
            "event_id": self.event_id and {k: int(v) for k, v in self.event_id.items()},
            "metadata": None if self.metadata is None else frame_to_dict(self.metadata),
            "channels": self.channels.to_dict(),
            "provenance": self.provenance,
        }
        arrays: dict[str, Any] = {
            "data": self.data,
            "onsets": self.onsets,
            "times": self.times,
        }
        if self.events is not None:
            arrays["events"] = self.events
        arrays["about"] = np.array(json.dumps(about).encode())
        with (
            atomic_write(fname, overwrite=overwrite) as scratch,
            scratch.open("wb") as file,
        ):
            np.savez(file, **arrays)


def read_embeddings(fname: PathLike) -> Embeddings:
    """Read embeddings that :meth:`Embeddings.save` wrote.

    Parameters
    ----------
    fname : path-like
        The file.

    Returns
    -------
    embeddings : Embeddings
    """
    try:
        with Path(fname).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as npz:
            arrays = dict(npz)
        about = json.loads(arrays["about"].item())
        version = about["format_version"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{fname} is not a whole file of embeddings ({error}). Pass a file that "
            "Embeddings.save() wrote; if it was cut short, copy it again."
        ) from None
    check_format_version(fname, version, FORMAT_VERSION)
    return Embeddings(
        data=arrays["data"],
        onsets=arrays["onsets"],
        times=arrays["times"],
        events=arrays.get("events"),
        event_id=about["event_id"],
        metadata=about["metadata"] and frame_from_dict(about["metadata"]),
        channels=Channels.from_dict(about["channels"]),
        provenance=about["provenance"],
    )
