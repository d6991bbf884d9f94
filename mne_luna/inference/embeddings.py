"""Embeddings, and their file format."""

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mne.utils import logger
from numpy.typing import ArrayLike, DTypeLike

from .. import viz
from ..channels import Channels
from ..utils.checks import listing
from ..utils.docs import fill_doc
from ..utils.files import RESULT_PLACES, PathLike, atomic_write, check_format_version, read_sidecar
from ..utils.frames import frame_from_dict, frame_to_dict, import_pandas
from ..windows.conditions import SLACK_SECONDS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
# What ends the name of a recording's file in a folder from embed_files.
SUFFIX = "_desc-luna_embeddings.npz"

_ARRAYS = ("data", "onsets", "times", "events", "annotations")
# Rows may be joined only if they agree in these.
_COMPARABLE = ("sha256", "pool", "duration", "reference", "precision")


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
        The channels used and left out; for a whole folder, those of its first recording.
    provenance : dict
        The model, its file's SHA-256, the preprocessing, the options and the versions.
    annotations : array of str, shape (n,) | None
        For Raw, the shortest annotation that covers the middle of each window, or "".
    entities : dict of arrays, shape (n,)
        From :func:`embed_files`: each row's "file", "subject", "session", "task", "acquisition"
        and "run", with "" where it has none.
    """

    data: np.ndarray
    onsets: np.ndarray
    times: np.ndarray
    events: np.ndarray | None
    event_id: dict[str, int] | None
    metadata: "pd.DataFrame | None"
    channels: Channels
    provenance: dict[str, Any]
    annotations: np.ndarray | None = None
    entities: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def conditions(self) -> np.ndarray | None:
        """The name of each row's event, if the events have names."""
        if not self.event_id or self.events is None:
            return None
        names = {code: name for name, code in self.event_id.items()}
        return np.array([names.get(code, "") for code in self.events[:, 2].tolist()])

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

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.data[index]

    def __repr__(self) -> str:
        n_files = len(set(self.entities.get("file", ())))
        origin = f"{n_files} recordings" if n_files > 1 else f"{len(self.channels)} channels"
        return (
            f"<Embeddings | {' × '.join(map(str, self.shape))}, {origin}, "
            f"{self.provenance['duration']:g} s each, {Path(self.provenance['model']).name}>"
        )

    def plot(
        self,
        *,
        method: str = "pca",
        color: str | ArrayLike | None = None,
        rng: int | np.random.Generator | None = 0,
        axes: "Axes | None" = None,
        show: bool = True,
    ) -> "Figure":
        """Draw the rows as a map; see :func:`mne_luna.viz.plot_embeddings`."""
        return viz.plot_embeddings(self, method=method, color=color, rng=rng, axes=axes, show=show)

    def plot_over_time(
        self, *, n_components: int = 3, axes: "Axes | None" = None, show: bool = True
    ) -> "Figure":
        """Draw the rows along time; see :func:`mne_luna.viz.plot_embeddings_over_time`."""
        return viz.plot_embeddings_over_time(self, n_components=n_components, axes=axes, show=show)

    def to_data_frame(self) -> "pd.DataFrame":
        """Return a table: entities, onset, condition, annotation, metadata, then ``luna_0`` on.

        With ``pool=None`` there is a row for each patch, and its start is in ``time``.
        Metadata columns whose names are taken get the prefix ``metadata_``.

        Returns
        -------
        frame : pandas.DataFrame
        """
        pd = import_pandas()
        table = pd.DataFrame({**self.entities, "onset": self.onsets})
        if self.conditions is not None:
            table["condition"] = self.conditions
        if self.annotations is not None and (self.annotations != "").any():
            table["annotation"] = self.annotations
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

    @fill_doc
    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Write a file that :func:`read_embeddings`, or plain ``numpy.load``, reads."""
        about = {
            "format_version": FORMAT_VERSION,
            "event_id": self.event_id and {k: int(v) for k, v in self.event_id.items()},
            "metadata": None if self.metadata is None else frame_to_dict(self.metadata),
            "channels": self.channels.to_dict(),
            "provenance": self.provenance,
        }
        named = {name: getattr(self, name) for name in _ARRAYS}
        arrays: dict[str, Any] = {name: array for name, array in named.items() if array is not None}
        arrays |= {f"entity_{name}": labels for name, labels in self.entities.items()}
        arrays["about"] = np.array(json.dumps(about).encode())
        with atomic_write(fname, overwrite=overwrite) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)


def read_embeddings(fname: PathLike) -> Embeddings:
    """Read a file that :meth:`Embeddings.save` wrote, or a folder from :func:`embed_files`.

    Parameters
    ----------
    fname : path-like
        The file or the folder.

    Returns
    -------
    embeddings : Embeddings
        For a folder, the rows of all recordings; ``entities`` tells which is whose.
    """
    path = Path(fname).expanduser()
    if not path.is_dir():
        return _read_file(path)
    if not (files := sorted(file for place in RESULT_PLACES for file in path.glob(place + SUFFIX))):
        raise FileNotFoundError(
            f"{path} has no file like *{SUFFIX}. Pass the whole folder from embed_files."
        )
    return _joined(_without_renamed({file: _read_file(file) for file in files}))


def _without_renamed(by_file: dict[Path, Embeddings]) -> dict[Path, Embeddings]:
    """Leave out a result whose source is gone, if a later one has the same rows."""
    latest: dict[object, Path] = {}
    for file in sorted(by_file, key=lambda file: file.stat().st_mtime_ns):
        key = by_file[file].shape, hashlib.sha256(by_file[file].data.tobytes()).digest()
        earlier, latest[key] = latest.get(key), file
        source = Path(read_sidecar(earlier).get("Source", "")) if earlier else Path()
        if earlier and source.is_absolute() and not os.path.lexists(source):
            logger.info(f"Leaving out {earlier.name}, whose recording is now that of {file.name}")
            del by_file[earlier]
    return by_file


def _joined(by_file: dict[Path, Embeddings]) -> Embeddings:
    (first_file, first), parts = next(iter(by_file.items())), list(by_file.values())
    for file, part in by_file.items():
        differing = [k for k in _COMPARABLE if part.provenance[k] != first.provenance[k]]
        differing += ["tmin"] * bool(abs(part.times[0, 0] - first.times[0, 0]) > SLACK_SECONDS)
        if differing:
            raise ValueError(
                f"{file.name} and {first_file.name} differ in {listing(differing)}, so their rows "
                "cannot be compared. Read them one by one."
            )

    def stacked(columns: list[Any]) -> Any:
        return None if any(column is None for column in columns) else np.concatenate(columns)

    arrays: dict[str, Any] = {k: stacked([getattr(part, k) for part in parts]) for k in _ARRAYS}
    arrays["times"] = first.times
    conditions, event_id = stacked([part.conditions for part in parts]), None
    if conditions is not None:
        event_id = first.event_id
        if any(part.event_id != event_id for part in parts):  # a code may differ in meaning
            names, codes = np.unique(conditions, return_inverse=True)
            event_id = {name: code for code, name in enumerate(names.tolist(), start=1)}
            arrays["events"][:, 2] = codes + 1
    tables, about = [part.metadata for part in parts], first.provenance
    has_tables = all(table is not None for table in tables)
    shared = {k: about[k] for k in about if all(p.provenance.get(k) == about[k] for p in parts)}
    return replace(
        first,
        **arrays,
        event_id=event_id,
        metadata=import_pandas().concat(tables, ignore_index=True) if has_tables else None,
        provenance={"model": about["model"]} | shared,
        entities={k: stacked([part.entities.get(k) for part in parts]) for k in first.entities},
    )


def _read_file(fname: Path) -> Embeddings:
    try:
        with fname.open("rb") as file, np.lib.npyio.NpzFile(file) as npz:
            arrays: dict[str, Any] = dict(npz)
        about = json.loads(arrays["about"].item())
        version = about["format_version"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{fname} is not a whole file of embeddings ({error}). Pass a file that "
            "Embeddings.save() wrote; if it was cut short, copy or make it again."
        ) from None
    check_format_version(fname, version, FORMAT_VERSION)
    known: dict[str, Any] = {name: arrays.get(name) for name in _ARRAYS}
    return Embeddings(
        **known,
        event_id=about["event_id"],
        metadata=about["metadata"] and frame_from_dict(about["metadata"]),
        channels=Channels.from_dict(about["channels"]),
        provenance=about["provenance"],
        entities={k[7:]: v for k, v in arrays.items() if k.startswith("entity_")},
    )
