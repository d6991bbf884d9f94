import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mne_luna import embed, read_embeddings

from ..helpers import epochs_of, simulate

METADATA = pd.DataFrame(
    {
        "onset": [0.1 + 0.2, np.nan, np.inf, 1e-300],
        "who": ["007", "n/a", None, "é\t<b>"],
        "big": [2**62 + 1, 0, 1, 2],
        "count": pd.array([1, None, 3, 4], "Int64"),
        "ok": [True, False, True, True],
        "level": pd.Categorical(["b", "a", None, "b"], ["b", "a", "c"], ordered=True),
        "bin": pd.cut([1, 2, 3, 4], 2),
        "day": pd.date_range("2020-03-28", periods=4, tz="Europe/Zurich"),
        "wait": pd.to_timedelta([1.5, 2, None, 4], unit="s"),
        "tags": [["a"], [], [1, 2], None],
    }
)


@pytest.fixture
def epochs():
    return epochs_of(simulate(seconds=8), metadata=METADATA)[[3, 0, 1, 2]]


def test_goes_into_scikit_learn(tiny):
    epochs = epochs_of(simulate(seconds=80))
    epochs._data[::2] += 1e-4 * np.sin(2 * np.pi * 10 * epochs.times)
    emb = embed(epochs, tiny)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, emb, emb.events[:, 2]).mean() > 0.9


@pytest.mark.parametrize("pool", ["mean", np.int64(2), None])
def test_save_and_read(tiny, epochs, tmp_path, pool):
    for inst in (epochs, epochs.average(), simulate(seconds=10)):
        emb = embed(inst, tiny, pool=pool)
        emb.save(tmp_path / "emb", overwrite=True)
        read = read_embeddings(tmp_path / "emb")
        for name, value in vars(emb).items():
            if isinstance(value, pd.DataFrame):
                pd.testing.assert_frame_equal(read.metadata, value, check_exact=True)
            else:
                np.testing.assert_equal(vars(read)[name], value)
        with np.load(tmp_path / "emb") as plain:
            np.testing.assert_array_equal(plain["data"], emb)


def test_a_failed_save_loses_nothing(tiny, epochs, tmp_path):
    emb, path = embed(epochs, tiny), tmp_path / "emb.npz"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        emb.save(path)
    emb.metadata["odd"] = object()
    with pytest.raises(TypeError, match="'odd'"):
        emb.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "precious"


def test_other_files_are_refused(tiny, epochs, tmp_path):
    embed(epochs, tiny).save(tmp_path / "good.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:-100])
    np.savez(tmp_path / "pickled.npz", about=np.array({}, object))
    np.savez(tmp_path / "other.npz", data=np.ones(3))
    np.savez(tmp_path / "newer.npz", about=json.dumps({"format_version": 99}))
    for name in ("cut", "pickled", "other"):
        with pytest.raises(ValueError, match="not a whole file of embeddings"):
            read_embeddings(tmp_path / f"{name}.npz")
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        read_embeddings(tmp_path / "newer.npz")


def test_data_frame(tiny, epochs):
    emb = embed(epochs, tiny)
    frame = emb.to_data_frame()
    assert list(frame.columns[:4]) == ["onset", "condition", "metadata_onset", "who"]
    assert list(frame["onset"]) == [6, 0, 2, 4]
    assert list(frame["condition"]) == ["odd", "even", "odd", "even"]
    assert list(frame["big"]) == [2, 2**62 + 1, 0, 1]
    np.testing.assert_array_equal(frame.filter(like="luna_"), emb)

    patches = embed(epochs, tiny, pool=None)
    row = patches.to_data_frame().iloc[13 + 2]
    assert (row["onset"], row["time"], row["who"]) == (0, 80 / 256, "007")
    assert row["luna_5"] == patches[1, 2, 5]


def test_metadata_with_two_levels_of_columns(tiny, epochs, tmp_path):
    emb = embed(epochs, tiny)
    emb.metadata = METADATA.groupby(["big", "ok"])[["onset"]].agg(["min", "max"])
    emb.save(tmp_path / "emb.npz")
    pd.testing.assert_frame_equal(read_embeddings(tmp_path / "emb.npz").metadata, emb.metadata)
