"""Selecting, joining, searching and checking embeddings."""

import copy
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, strategies as st

import mne_luna
from mne_luna import concatenate_embeddings, embed
from mne_luna.commands.search import search as command

from ..helpers import epochs_of, simulate
from ..labelled import rhythmic_raw, write_raw

RARE = {"a": [3, 11], "b": [7], "c": [0, 14]}  # the seconds that have another rhythm


def raw_of(name, **options):
    classes = np.isin(range(16), RARE[name]).astype(int)
    raw = rhythmic_raw(classes, seed=ord(name), **options)
    raw.info["subject_info"] = {"his_id": f"0{ord(name) - 96}"}
    return raw


@pytest.fixture(scope="module")
def emb():
    return concatenate_embeddings(
        {name: embed(raw_of(name), "mini", window=1, step=0.25) for name in RARE}
    )


@given(st.lists(st.integers(0, 182), min_size=1), st.integers(0, 20))
def test_rows_keep_whose_and_when_they_are(emb, rows, cut):
    parts = [emb.select(some) for some in (rows[:cut], rows[cut:]) if some]
    found, expected = concatenate_embeddings(parts), emb.to_data_frame().iloc[rows]
    assert found.to_data_frame().equals(expected.reset_index(drop=True))
    assert np.array_equal(found.quality.values, emb.quality.values[rows], equal_nan=True)


def test_joining_names_recordings_and_keeps_what_only_some_have(tiny, tmp_path):
    raws = [simulate(seconds=4, seed=seed) for seed in range(3)]
    for folder, raw in zip("xy", raws, strict=False):
        (tmp_path / folder).mkdir()
        raw.save(tmp_path / folder / "rest_raw.fif")
    raws[:2] = (mne.io.read_raw(tmp_path / folder / "rest_raw.fif") for folder in "xy")
    epochs = epochs_of(raws[2], metadata=pd.DataFrame({"rt": [0.3, 0.4]}))
    parts = [embed(raw, tiny, window=2) for raw in raws[:2]] + [embed(epochs, tiny)]
    concatenate_embeddings([*parts, parts[2].select(0)]).save(tmp_path / "all.npz")
    emb = mne_luna.read_embeddings(tmp_path / "all.npz")
    files = ["rest_raw.fif", "rest_raw.fif (2)", "recording 3"]
    assert emb.entities["file"].tolist() == np.repeat(files, [2, 2, 3]).tolist()
    assert emb.select(condition="even").metadata["rt"].tolist() == [0.3, 0.3]
    assert emb.select(rt=0.4).onsets.tolist() == [2]
    torch.manual_seed(1)
    with pytest.raises(ValueError, match="differ in 'weights'"):
        concatenate_embeddings([emb, embed(epochs, mne_luna.Luna(tiny.config))])


def test_selecting_by_labels(emb):
    assert set(emb.select(subject=[1, "sub-03"]).entities["file"]) == {"a", "c"}
    with pytest.raises(ValueError, match="No row has the file 'd'. Choose among 'a', 'b', 'c'"):
        emb.select(file="d")
    with pytest.raises(ValueError, match="no 'age' to select by"):
        emb.select(age=3)
    with pytest.raises(ValueError, match="whole numbers below 183"):
        emb.select(183)


def test_each_like_moment_is_found_once_and_the_example_is_not(emb):
    found = emb.search(12, k=4)
    hits = sorted(zip(found["file"], found["onset"].round().tolist(), strict=True))
    assert hits == [("a", 11), ("b", 7), ("c", 0), ("c", 14)]
    assert (np.diff(found["similarity"]) <= 0).all() and "similarity" in repr(found)
    assert emb.search(emb[12], k=1)["row"].tolist() == [12]
    other = embed(rhythmic_raw([1], seed=5), "mini", window=1)
    assert sorted(emb.search(other, k=5)["onset"].round()) == [0, 3, 7, 11, 14]
    assert len(emb.search(12, k=1000)) < 48
    with pytest.raises(ValueError, match="differ in 'duration'"):
        emb.search(embed(raw_of("a"), "mini"))
    raw = raw_of("c").set_annotations(found.to_annotations(file="c"))
    assert raw.annotations.onset.round().tolist() == [0, 14]
    figure = found.plot({name: raw_of(name) for name in RARE})
    spectra = [np.abs(np.fft.rfft(axes.lines[1].get_ydata()))[1:] for axes in figure.axes]
    assert [spectrum.argmax() + 1 for spectrum in spectra] == [19] * 4


def test_matches_among_epochs_land_on_their_raw():
    raw = raw_of("a", first_samp=1000)
    epochs = mne.Epochs(raw, mne.make_fixed_length_events(raw, start=0.2), tmax=0.795, preload=True)
    found = embed(epochs, "mini").search(3, k=1)
    assert np.allclose(found.to_annotations(raw).onset, 11) and found.plot(epochs).axes
    with pytest.raises(ValueError, match="Pass the Raw"):
        found.to_annotations()


def test_the_command_and_the_report(tmp_path):
    for name in RARE:
        write_raw(tmp_path / f"data/{name}.edf", raw_of(name))
    write_raw(tmp_path / "data/<loud>.edf", rhythmic_raw([0] * 16).apply_function(lambda x: 30 * x))
    out = mne_luna.embed_files(tmp_path / "data", tmp_path / "out", "mini", window=1, report=True)
    page = (out / "report.html").read_text().partition("The oddest recordings")[2]
    assert page.partition("<td>")[2].startswith("&lt;loud&gt;.edf") and "check the gain" in page
    line = [out, "--file", "a.edf", "--onset", 3.1, "-k", 4, "--out", tmp_path / "found.tsv"]
    line += ["--plot", tmp_path / "found.png", "--annotations", tmp_path / "marks"]
    assert "c.edf" in CliRunner().invoke(command, map(str, line), catch_exceptions=False).output
    assert sorted(pd.read_csv(tmp_path / "found.tsv", sep="\t")["onset"]) == [0, 7, 11, 14]
    assert mne.read_annotations(tmp_path / "marks/c.edf-annot.txt").onset.tolist() == [0, 14]
    assert (tmp_path / "found.png").stat().st_size > 10_000
    assert isinstance(CliRunner().invoke(command, map(str, line)).exception, FileExistsError)


def test_faulty_recordings_rank_on_top_of_30_real_ones(recordings, tiny):
    def spoil(x, name, rng, times):
        if name == "swapped":
            x[[4, 15]] = x[[15, 4]]  # F7 and O2
        x[6] *= name != "flat"
        x[9] += (name == "noisy") * 3e-5 * rng.standard_normal(len(times))
        x[12] += (name == "humming") * 3e-5 * np.sin(2 * np.pi * 50 * times)
        return x * (10 if name == "gain" else 1)

    reasons = {
        "swapped": "swapped",
        "flat": "T7 is flat",
        "noisy": "C4 is",
        "humming": "P3 has mains",
    }
    reasons["gain"], parts, rng = "gain", {}, np.random.default_rng(0)
    for index, path in enumerate(sorted(recordings.glob("eegmat/Subject*.edf"))[:30]):
        raw = mne.io.read_raw(path).crop(0, 30).load_data()
        name = [*reasons][index // 6] if index % 6 == 1 else path.name
        spoiled = mne.io.RawArray(spoil(raw.get_data(), name, rng, raw.times), raw.info)
        parts[name] = embed(spoiled, tiny)
    emb = concatenate_embeddings(parts)
    found = emb.outliers()
    top = dict(zip(found["file"][:5], found["reason"], strict=False))
    assert len(found) == 30 and top.keys() == reasons.keys()
    assert all(reasons[name] in top[name] for name in top)
    with pytest.warns(RuntimeWarning, match="without measures of channel quality"):
        assert set(replace(emb, quality=None).outliers()["reason"]) == {"unusual signals"}


def test_an_odd_window_ranks_on_top(tiny):
    raw = simulate(seconds=60)
    raw[2, 5000:6250] = 20 * raw.get_data(2, 5000, 6250)
    emb = embed(raw, tiny)
    found = emb.outliers(by="window")
    assert found["onset"][0] == 20 and found["reason"][0].startswith("F7 is")
    with pytest.raises(ValueError, match="by='window'"):
        emb.outliers()


def test_a_selection_forgets_the_other_recordings(tiny):
    parts = {
        name: mne_luna.embed(simulate(seed=seed), tiny, window=1) for seed, name in enumerate("ab")
    }
    own = mne_luna.concatenate_embeddings(parts).select(file="a")
    assert len(own.search(0, k=2).to_annotations()) == 2
    assert set(mne_luna.concatenate_embeddings({"x": own}).files) == {"x"}


def test_models_that_differ_in_any_stage_are_not_mixed(tiny):
    other = copy.deepcopy(tiny)
    other.mixer.mlp.fc1.weight.data *= 2
    with pytest.raises(ValueError, match="weights"):
        mne_luna.concatenate_embeddings([mne_luna.embed(simulate(), one) for one in (tiny, other)])


def test_a_channel_that_dies_late_ranks_its_recording_first(tiny):
    raws = [simulate(seconds=20, seed=seed) for seed in range(4)]
    raws[2]._data[1, 3 * raws[2].n_times // 4 :] = 0
    found = mne_luna.concatenate_embeddings([mne_luna.embed(raw, tiny) for raw in raws]).outliers()
    assert (found["file"][0], found["score"][0]) == ("recording 3", 25) and "flat" in found[
        "reason"
    ][0]
