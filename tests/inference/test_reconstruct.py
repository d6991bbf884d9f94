import mne
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import mne_luna
from mne_luna import reconstruct

from ..helpers import TEN_TWENTY, epochs_of, prepared, relative_error, simulate

HIDING = [
    {},
    {"share": 0.2, "rng": 5},
    {"span": (0.5, 1.1)},
    {"channels": ["F3", "Fz"]},
    {"span": (0.2, 1.5), "channels": "F3"},
]


def replaced(inst, mask, values):
    return inst.copy().apply_function(
        lambda x: np.where(mask, values, x), picks="all", channel_wise=False
    )


@given(
    options=st.sampled_from(HIDING),
    kind=st.sampled_from(["raw", "epochs", "evoked"]),
    sfreq=st.sampled_from([100.0, 256.0, 600.615]),
    seconds=st.floats(4.1, 12),
)
def test_hidden_samples_never_reach_the_answer(tiny, options, kind, sfreq, seconds):
    inst = simulate(seconds=seconds, sfreq=sfreq)
    inst = {
        "raw": lambda: inst,
        "epochs": lambda: epochs_of(inst),
        "evoked": lambda: epochs_of(inst).average(),
    }[kind]()
    before = inst.get_data().copy()
    result, mask = reconstruct(inst, tiny, return_mask=True, **options)
    assert type(result) is type(inst) and (result.times == inst.times).all()
    assert (inst.get_data() == before).all()
    assert mask.any() and ((result.get_data() != before) == mask).all()
    for values in (np.random.default_rng(0).normal(5, 100, mask.shape), np.nan):
        again = reconstruct(replaced(inst, mask, values), tiny, **options)
        np.testing.assert_array_equal(again.get_data(), result.get_data())


def test_the_result_is_in_the_units_and_at_the_level_of_the_input(tiny):
    raw = simulate(seconds=7)
    plain = reconstruct(raw, tiny).get_data()
    shifted = reconstruct(raw.copy().apply_function(lambda x: 1e6 * x + 500), tiny).get_data()
    assert relative_error((shifted - 500) / 1e6, plain) < 0.01


def test_what_is_hidden(tiny):
    raw = simulate([*TEN_TWENTY[:4], "ECG"], seconds=20, sfreq=256, first_samp=300)
    raw.info["bads"] = ["F7", "F3"]
    _, mask = reconstruct(raw, tiny, return_mask=True)
    assert mask[:2].mean() == 0.5 and not mask[2:].any()
    result, mask = reconstruct(raw, tiny, channels="F3", span=(9, 11), return_mask=True)
    assert np.flatnonzero(mask.any(1)).tolist() == [3] and result.info["bads"] == ["F7", "F3"]
    assert raw.times[mask[3]][[0, -1]].tolist() == [9, 11 - 1 / 256]


def test_no_window_crosses_a_join(tiny):
    first, second = simulate(seconds=7), simulate(seconds=3, seed=1)
    joined = reconstruct(mne.concatenate_raws([first.copy(), second]), tiny, channels="F3")
    expected = reconstruct(first, tiny, channels="F3").get_data()
    np.testing.assert_allclose(joined.get_data(stop=first.n_times), expected, atol=1e-9)


def test_mini_fills_in_real_eeg(recordings):
    raw = mne.io.read_raw(next(recordings.glob("mne_data/**/S013R04.edf"))).crop(0, 20).load_data()
    raw.filter(0.5, None)
    for options, most in (({}, 0.7), ({"channels": ["C3..", "Pz.."]}, 0.6)):
        result, mask = reconstruct(raw, "mini", return_mask=True, **options)
        assert relative_error(result.get_data()[mask], raw.get_data()[mask]) < most


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": "O9"}, "'O9', which the model does not see"),
        ({"span": (40, 50)}, "span must be"),
        ({"span": (2, 16)}, "Everything in a window is hidden"),
        ({"share": 0.5, "channels": "F3"}, "not both"),
    ],
)
def test_mistakes(tiny, options, message):
    with pytest.raises(ValueError, match=message):
        reconstruct(simulate(), tiny, **options)


def test_query_maps_are_the_models_attention(tiny):
    raw = simulate()
    maps = mne_luna.query_maps(raw, tiny, window=2.5)
    with torch.no_grad():
        expected = tiny(prepared(raw, window=2.5)[1], maps.channels.positions).attention
    assert maps.data.shape == (12, 16, 2, 6) and relative_error(maps.data, expected) < 1e-4
    np.testing.assert_allclose(maps.average().sum(1), 1, rtol=1e-5)
