import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import mne_luna
from mne_luna import viz

from ..helpers import TEN_TWENTY, epochs_of, simulate

AWKWARD = ["$x_", "_a $y_^$"]


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


def texts(figure):
    """Draw the figure, which fails on faulty mathematics, and return its words."""
    figure.draw_without_rendering()
    return {text.get_text().replace("\\$", "$") for text in figure.findobj(Text)}


def cap(kind):
    if kind == "dense":
        return simulate([f"E{i}" for i in range(1, 257)], 3).set_montage("GSN-HydroCel-256")
    return simulate({"bipolar": ["Fp1-F7", "T8-P8-0", "T8-P8-1", "C3-P3"], "one": ["Cz"]}[kind], 3)


@pytest.mark.parametrize("kind", ["bipolar", "one", "dense"])
def test_any_montage(tiny, kind):
    raw = cap(kind)
    maps = mne_luna.query_maps(raw, tiny, window=1)
    figures = [maps.plot(), maps.plot_over_time(), maps.plot_over_time(index=1)]
    assert all({"query 1", "query 2"} <= texts(figure) for figure in figures)
    assert raw.ch_names[0] in texts(viz.plot_reconstruction(raw, mne_luna.reconstruct(raw, tiny)))


def test_a_topomap_peaks_at_the_channel_attended_to(tiny):
    maps = mne_luna.query_maps(simulate(TEN_TWENTY, 5), tiny)
    maps.data[:] = np.eye(19)[[TEN_TWENTY.index("F7"), TEN_TWENTY.index("O2")]]
    figure, axes = plt.subplots(1, 2)
    assert maps.plot(axes=axes) is figure
    images = [panel.images[0].get_array() for panel in axes]
    rows, columns = np.transpose([np.unravel_index(x.argmax(), x.shape) for x in images]) - 150
    assert rows[0] > 0 > columns[0] and rows[1] < 0 < columns[1]  # front left, and back right


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_the_map_is_coloured_row_by_row(tiny, method):
    epochs = epochs_of(simulate(seconds=24))
    epochs.metadata = pd.DataFrame({"kind": AWKWARD * 6, "age": np.r_[np.nan, np.arange(11.0)]})
    emb = mne_luna.embed(epochs, tiny)
    emb.data[::2] += 10
    assert {"odd", "even"} <= texts(emb.plot(method=method))
    assert "age" in texts(emb.plot(color="age"))
    figure = emb.plot(method=method, color="kind")
    assert set(AWKWARD) <= texts(figure)
    points = figure.axes[0].collections[0]
    is_first = (points.get_facecolors() == points.get_facecolors()[0]).all(1)
    distances = np.linalg.norm(points.get_offsets() - points.get_offsets()[0], axis=1)
    assert is_first.sum() == 6 and distances[is_first].max() < distances[~is_first].min()
    with pytest.raises(ValueError, match="one of 'time', 'event', 'kind', 'age'"):
        emb.plot(color="subject")


def test_a_raw_along_time(tiny):
    raw = simulate(seconds=40, first_samp=250)
    raw.set_annotations(mne.Annotations([0, 10, 20], [10, 5, 1], [*AWKWARD, "BAD"]))
    emb = mne_luna.embed(raw, tiny)
    assert emb.annotations.tolist() == [AWKWARD[0]] * 2 + [AWKWARD[1]] + [""] * 4
    figure = emb.plot_over_time()
    assert set(AWKWARD) <= texts(figure) & texts(emb.plot())
    times = figure.axes[0].lines[0].get_xdata()
    np.testing.assert_array_equal(times, [2.5, 7.5, 12.5, 17.5, np.nan, 27.5, 32.5, 37.5])


def test_a_reconstruction_is_drawn_only_where_samples_were_hidden(tiny):
    raw = simulate(["C3", "C4", "$x_$"])
    places = {"C3": (-0.07, 0.02, 0.1), "C4": (0.07, 0.02, 0.1), "$x_$": (0, 0.02, 0.14)}
    filled = mne_luna.reconstruct(raw, tiny, montage=places, channels="$x_$", span=(20, 21))
    figure = viz.plot_reconstruction(raw, filled)
    assert "$x_$" in texts(figure)
    times, values = figure.axes[0].lines[1].get_data()
    assert times[np.isfinite(values)][[0, -1]] == pytest.approx([20, 20.996])


def test_confusion_and_roc():
    truth, guess = np.take(AWKWARD, [0, 0, 0, 1]), np.take(AWKWARD, [0, 1, 1, 1])
    figure = viz.plot_confusion(truth, guess)
    assert set(AWKWARD) <= texts(figure)
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), [[1 / 3, 2 / 3], [0, 1]])
    second = np.array([0.1, 0.6, 0.9, 0.8])
    assert f"{AWKWARD[1]} (0.67)" in texts(
        viz.plot_roc(truth, np.column_stack([1 - second, second]))
    )
    with pytest.raises(ValueError, match="classes= lacks"):
        viz.plot_confusion(truth, guess, classes=AWKWARD[:1])


def test_figures_have_whole_pixels_as_a_report_needs(tiny):
    figure = mne_luna.query_maps(simulate(TEN_TWENTY, 5), "mini").plot()
    assert (figure.get_size_inches() * 100).astype(int).tolist() == (
        figure.get_size_inches() * 100
    ).tolist()
