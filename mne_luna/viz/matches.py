"""Short stretches of EEG, side by side."""

from collections.abc import Sequence

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import detrend

from .canvas import MAX_LABEL, finish, get_axes, literal

MAX_CHANNELS = 24


def plot_excerpts(
    excerpts: Sequence[tuple[str, str, mne.Evoked]], axes: Sequence[Axes] | None, show: bool
) -> Figure:
    """Draw each one's channels above each other, under its file's name and a title."""
    n_rows = -(-len(excerpts) // 4)
    shape = (n_rows, -(-len(excerpts) // n_rows)) if axes is None else (1, len(excerpts))
    n_traces = min(MAX_CHANNELS, max(len(one.ch_names) for *_, one in excerpts))
    panels = get_axes(axes, (3.2 * shape[1], (1.3 + 0.11 * n_traces) * shape[0]), shape)
    for panel, (file, title, one) in zip(panels, excerpts, strict=False):
        rows = np.unique(np.linspace(0, len(one.ch_names) - 1, MAX_CHANNELS).round().astype(int))
        data = detrend(np.nan_to_num(one.data[rows]))
        spacing = 6 * np.median(data.std(1)) or 1
        traces = np.arange(len(rows)) - data.T / spacing
        panel.plot(one.times, traces, "0.15", linewidth=0.5)
        panel.set_yticks(range(len(rows)), [literal(one.ch_names[i]) for i in rows], size=6)
        name = literal(file if len(file) <= MAX_LABEL else f"…{file[1 - MAX_LABEL :]}")
        panel.set_title(f"{name}\n{title}".strip(), size=8)
        label = f"time (s); {1e6 * spacing:.3g} µV between traces"
        label += f"\n{len(rows)} of {len(one.ch_names)} channels" * (len(rows) < len(one.ch_names))
        panel.set_xlabel(label, size=8)
        reach = np.clip([traces.max() + 0.5, traces.min() - 0.5], -len(rows), 2 * len(rows))
        panel.set(ylim=(max(len(rows), reach[0]), min(-1, reach[1])), xmargin=0)
        panel.tick_params("x", labelsize=8)
    for spare in panels[len(excerpts) :]:
        spare.remove()
    return finish(panels[0], show)
