"""Making and finishing figures."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.helpers import setting

MAX_LEGEND = 20
MAX_LABEL = 40

_off_screen = ContextVar("off_screen", default=False)


def off_screen() -> AbstractContextManager[None]:
    """Make figures for files: pyplot never hears of them, so no window or notebook shows them."""
    return setting(_off_screen, True)


def get_axes(
    axes: Axes | Sequence[Axes] | None,
    size: tuple[float, float],
    shape: tuple[int, int] = (1, 1),
    **sharing: Any,
) -> list[Axes]:
    """Return the user's axes as a list, or else those of a new figure."""
    if axes is None:
        # In quarter inches: mne.Report shears a figure whose pixels come to 1019.99.
        size = round(4 * size[0]) / 4, round(4 * size[1]) / 4
        figure = (Figure if _off_screen.get() else plt.figure)(figsize=size, layout="constrained")
        return list(figure.subplots(*shape, squeeze=False, **sharing).flat)
    given = list(np.ravel(np.array(axes, object)))
    if len(given) != shape[0] * shape[1]:
        raise ValueError(
            f"axes must be {shape[0] * shape[1]} Axes, one for each panel, got {len(given)}."
        )
    return given


def finish(axes: Axes, show: bool) -> Figure:
    """Show the figure of some axes if asked, and return it."""
    if show and plt.get_backend().lower() != "agg":
        plt.show()
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def literal(text: object) -> str:
    """Return a user's label such that Matplotlib draws it as it is, not as mathematics."""
    text = str(text)
    return (text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 1]}…").replace("$", r"\$")


def add_legend(
    axes: Axes, handles: Sequence[Any], labels: Sequence[object], title: str = ""
) -> None:
    """Put a legend beside the axes, unless it would be too long to read."""
    if len(labels) > MAX_LEGEND:
        axes.set_title(literal(f"{len(labels)} colours: {title}"), loc="right", size="small")
    if 0 < len(labels) <= MAX_LEGEND:
        options: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend = axes.legend(handles, ["x"] * len(labels), title=literal(title), **options)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(literal(label))  # only now: a leading underscore would hide it


def palette(n_colours: int) -> list[Any]:
    """Return colours that can be told apart, as far as there are so many."""
    if n_colours > 20:
        return list(plt.colormaps["turbo"](np.linspace(0.05, 0.95, n_colours)))
    paired = plt.colormaps["tab20"](np.arange(20))
    return [*paired[::2], *paired[1::2]][:n_colours]
