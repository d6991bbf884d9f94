"""Embeddings as a map, and along time."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ..utils.checks import check_choice, check_count, listing
from ..utils.docs import fill_doc
from .canvas import MAX_LEGEND, add_legend, finish, get_axes, literal, palette

if TYPE_CHECKING:
    from ..inference.embeddings import Embeddings

MAX_POINTS = {"pca": 20_000, "tsne": 3000}


@fill_doc
def plot_embeddings(
    emb: "Embeddings",
    *,
    method: str = "pca",
    color: str | ArrayLike | None = None,
    rng: int | np.random.Generator | None = 0,
    axes: Axes | None = None,
    show: bool = True,
) -> Figure:
    """Plot embeddings as points in two dimensions.

    Parameters
    ----------
    emb : Embeddings
        The embeddings, with at least three rows. If there are more than 20,000 (3,000 for t-SNE), a
        random sample of that size is plotted.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.embed
    mne_luna.viz.plot_embeddings_over_time

    Examples
    --------
    >>> fig = mne_luna.viz.plot_embeddings(mne_luna.embed(epochs, "mini"), color=y)
    """
    check_choice("method", method, MAX_POINTS)
    name, values = _colouring(emb, color)
    generator = np.random.default_rng(rng)
    rows = generator.permutation(len(emb))[: MAX_POINTS[method]]  # so that no class is on top
    points, labels = _components(emb.data[rows], 2 if method == "pca" else 50)
    if method == "tsne":
        from sklearn.manifold import TSNE

        perplexity, seed = min(30, (len(rows) - 1) / 3), int(generator.integers(2**31))
        points = TSNE(perplexity=perplexity, random_state=seed).fit_transform(points)
        labels = ["t-SNE 1", "t-SNE 2"]
    (axes,) = get_axes(axes, (6.4, 4.8))
    _scatter(axes, points, values[rows], name)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if len(rows) < len(emb):
        axes.set_title(f"{len(rows):,} of {len(emb):,} rows")
    return finish(axes, show)


@fill_doc
def plot_embeddings_over_time(
    emb: "Embeddings", *, n_components: int = 3, axes: Axes | None = None, show: bool = True
) -> Figure:
    """Plot the principal components of one recording's embeddings over time.

    A bar at the bottom shows the event or annotation of each epoch or window.

    Parameters
    ----------
    emb : Embeddings
        The embeddings of one recording, with at least three rows.

    Returns
    -------
    fig : matplotlib.figure.Figure
        The figure.

    See Also
    --------
    mne_luna.embed
    mne_luna.viz.plot_embeddings

    Examples
    --------
    >>> fig = mne_luna.viz.plot_embeddings_over_time(mne_luna.embed(raw, "mini"))
    """
    check_count("n_components", n_components)
    if len(set(emb.entities.get("file", ()))) > 1:
        raise ValueError(
            "These embeddings are from several recordings. Choose one with emb.select(file=...)."
        )
    order = np.argsort(emb.onsets, kind="stable")
    components, labels = _components(emb.data[order], n_components)
    starts, ends = (emb.onsets[order] + time for time in (emb.times[0, 0], emb.times[-1, 1]))
    (axes,) = get_axes(axes, (9, 3.6))
    # Lines break where windows are missing.
    is_regular = emb.conditions is None
    breaks = np.flatnonzero(is_regular & (np.diff(starts) > 1.5 * np.median(np.diff(starts)))) + 1
    times = np.insert((starts + ends) / 2, breaks, np.nan)
    handles: list[Any] = axes.plot(times, np.insert(components, breaks, np.nan, 0), ".-", ms=3)
    named = emb.annotations if is_regular else emb.conditions
    marks = np.array([]) if named is None else named[order]
    kinds = sorted(set(marks.tolist()) - {""})[: max(0, MAX_LEGEND - len(labels))]
    for kind, colour in zip(kinds, palette(len(labels) + len(kinds))[len(labels) :], strict=True):
        spans = np.column_stack([starts, ends - starts])[marks == kind].tolist()
        place = axes.get_xaxis_transform()
        handles.append(axes.broken_barh(spans, (0, 0.05), color=colour, transform=place))
    low, high = components.min(), components.max() + 1e-9
    axes.set(xlabel="time (s)", ylabel="embedding", ylim=(1.12 * low - 0.12 * high, 1.05 * high))
    add_legend(axes, handles, [*labels, *kinds])
    return finish(axes, show)


def _components(data: np.ndarray, most: int) -> tuple[np.ndarray, list[str]]:
    """Return the rows' leading principal components, and labels with their shares."""
    from sklearn.decomposition import PCA

    if len(data) < 3:
        raise ValueError(f"A plot needs at least 3 rows, got {len(data)}. Embed more windows.")
    flat = data.reshape(len(data), -1)
    pca = PCA(min(most, *flat.shape), random_state=0)
    points = pca.fit_transform(flat)
    return points, [f"PC {i} ({x:.0%})" for i, x in enumerate(pca.explained_variance_ratio_, 1)]


def colourings(emb: "Embeddings") -> dict[str, np.ndarray]:
    """Return all that the rows can be coloured by."""
    columns = {"time": emb.onsets, "event": emb.conditions, "annotation": emb.annotations}
    known = {name: values for name, values in columns.items() if values is not None} | emb.entities
    metadata = {} if emb.metadata is None else emb.metadata
    return known | {str(name): column.to_numpy() for name, column in metadata.items()}


def varying(columns: dict[str, np.ndarray]) -> list[str]:
    """Return the usual colourings that tell any rows apart."""
    usual = ("subject", "task", "event", "annotation")
    found = [name for name in (*usual, "file") if len(set(columns.get(name, ()))) > 1]
    return [name for name in found if name != "file" or not {"subject", "task"} & set(found)]


def _colouring(emb: "Embeddings", color: Any) -> tuple[str, np.ndarray]:
    if color is not None and not isinstance(color, str):
        values = np.asarray(color)
        if values.shape != (len(emb),):
            raise ValueError(f"color must have {len(emb)} values, got shape {values.shape}.")
        return "", values
    columns = colourings(emb)
    color = color or next(iter(varying(columns)), "time")
    if color not in columns:
        raise ValueError(f"color must be an array or one of {listing(columns, 30)}, got {color!r}.")
    return color, columns[color]


def _scatter(axes: Axes, points: np.ndarray, values: np.ndarray, name: str) -> None:
    style: dict[str, Any] = {"s": np.clip(6000 / len(points), 3, 24), "lw": 0, "alpha": 0.85}
    is_number = values.dtype.kind in "iuf"
    if is_number and (name == "time" or len(np.unique(values)) > 10):
        colours = axes.scatter(points[:, 0], points[:, 1], c=values, plotnonfinite=True, **style)
        colours.set_cmap(colours.get_cmap().with_extremes(bad="0.8"))
        label = "time (s)" if name == "time" else literal(name)
        axes.figure.colorbar(colours, ax=axes, label=label)
        return
    kinds, which = np.unique(values if is_number else values.astype(str), return_inverse=True)
    shades = np.array(palette(len(kinds)))
    axes.scatter(points[:, 0], points[:, 1], c=shades[which], **style)
    handles = [Line2D([], [], marker="o", linestyle="", color=shade) for shade in shades]
    add_legend(axes, handles, [str(kind) or "(none)" for kind in kinds], name)
