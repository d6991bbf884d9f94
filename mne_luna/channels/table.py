"""The table of where each channel was placed, or why it was not."""

import html
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import viz
from ..utils.docs import fill_doc
from ..utils.logs import as_html, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Channels:
    """The channels that the network sees, as returned by :func:`resolve_channels`.

    Print it, or display it in a notebook, for a table.

    Attributes
    ----------
    ch_names : list of str
        The names of the channels that are used, in order.
    positions : array, shape (n_channels, 3)
        Their positions, in metres in the head frame.
    sources : list of str
        Where each position came from.
    left_out : dict
        The reason why each other channel was left out.
    notes : list of str
        Corrections that were applied to all positions, such as a change of unit.

    See Also
    --------
    mne_luna.resolve_channels
    mne_luna.viz.plot_channels

    Examples
    --------
    >>> channels = mne_luna.resolve_channels(raw.info)
    >>> channels.positions.shape
    (8, 3)
    >>> fig = channels.plot()
    """

    ch_names: list[str]
    positions: np.ndarray
    sources: list[str]
    left_out: dict[str, str]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.ch_names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Channels) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        title = f"<Channels | {self.summary()}>"
        return "\n".join([title, as_text(self._rows()), *self._remarks()])

    def _repr_html_(self) -> str:
        texts = [f"<p>{html.escape(text)}</p>" for text in [self.summary(), *self._remarks()]]
        return "".join([texts[0], as_html(self._rows()), *texts[1:]])

    @fill_doc
    def plot(
        self, *, show_names: bool | None = None, axes: "Axes | None" = None, show: bool = True
    ) -> "Figure":
        """Plot the channels on a head.

        Returns
        -------
        fig : matplotlib.figure.Figure
            The figure.

        See Also
        --------
        mne_luna.viz.plot_channels
        """
        return viz.plot_channels(self, show_names=show_names, axes=axes, show=show)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that files store."""
        stored = {"ch_names": self.ch_names, "positions": self.positions.tolist()}
        return stored | {"sources": self.sources, "left_out": self.left_out, "notes": self.notes}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Channels":
        """Undo :meth:`to_dict`."""
        names, positions = stored["ch_names"], np.array(stored["positions"], np.float32)
        return cls(names, positions, stored["sources"], stored["left_out"], stored["notes"])

    def summary(self) -> str:
        """Return how many channels were placed, and how many were not."""
        return f"{len(self)} placed, {len(self.left_out)} left out"

    def _rows(self) -> list[list[str]]:
        rows = zip(self.ch_names, self.positions, self.sources, strict=True)
        return [
            ["channel", "x (mm)", "y (mm)", "z (mm)", "placed from"],
            *([name, *(f"{1e3 * x:z6.0f}" for x in xyz), src] for name, xyz, src in rows),
        ]

    def _remarks(self) -> list[str]:
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        left_out = [f"Left out ({why}): {', '.join(names)}" for why, names in by_reason.items()]
        return left_out + self.notes
