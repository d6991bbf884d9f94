"""A table of rows or recordings, the best first."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..utils.checks import listing
from ..utils.frames import import_pandas
from ..utils.logs import as_html, as_text

if TYPE_CHECKING:
    import pandas as pd

N_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """A ranked table of recordings or windows, as returned by :meth:`Embeddings.outliers`.

    Print it to see the first rows, or take a column as ``ranking["score"]``.

    Attributes
    ----------
    columns : dict of arrays
        The columns by name.

    See Also
    --------
    mne_luna.Embeddings.outliers
    mne_luna.Matches

    Examples
    --------
    >>> ranking = mne_luna.embed(raw, "mini").outliers(by="window")
    >>> most_unusual = ranking["onset"][:3]
    >>> len(ranking.to_data_frame())
    24
    """

    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise KeyError(f"There is no column {name!r}, only {listing(self.columns, 20)}.")
        return self.columns[name]

    def __repr__(self) -> str:
        more = f"\nand {len(self) - N_SHOWN} more" * (len(self) > N_SHOWN)
        return as_text(self.cells(slice(N_SHOWN))) + more

    def _repr_html_(self) -> str:
        return as_html(self.cells(slice(N_SHOWN)))

    def cells(self, rows: slice | np.ndarray) -> list[list[str]]:
        """Return the header and some rows as text."""
        each = (
            [f"{x:.2f}" if isinstance(x, float) else str(x) for x in column[rows].tolist()]
            for column in self.columns.values()
        )
        return [list(self.columns), *map(list, zip(*each, strict=True))]

    def to_data_frame(self) -> "pd.DataFrame":
        """Convert the table to a pandas DataFrame.

        Returns
        -------
        frame : pandas.DataFrame
            All rows and columns.

        See Also
        --------
        mne_luna.Embeddings.to_data_frame
        """
        return import_pandas().DataFrame(self.columns)
