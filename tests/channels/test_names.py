import json
from functools import cache

import mne
import numpy as np
import pytest
from hypothesis import given, strategies as st

from mne_luna import resolve_channels

from ..helpers import TEN_TWENTY, golden, template


def resolve(names, **options):
    return resolve_channels(mne.create_info(list(names), 100, "eeg"), **options)


@cache
def position(electrode):
    return template([electrode])[0]


def midpoint(electrodes):
    aliases = {"CB1": "POO7", "CB2": "POO8", "T1": "FT9", "T2": "FT10"}
    return np.mean([position(aliases.get(e, e)) for e in electrodes], 0)


@pytest.mark.parametrize("case", ["tcp", "siena"])
def test_positions_are_those_of_pretraining(case):
    channels = resolve(golden(case, "names").tolist())
    np.testing.assert_array_equal(channels.positions, golden(case, "positions")[0])


def test_public_layouts(recordings):
    layouts = json.loads((recordings / "layouts.json").read_text())
    assert len(layouts) == 56
    for layout in layouts:
        names = layout["ch_names"]
        if layout["expect"] == "refuse":
            with pytest.raises(ValueError, match="montage=") as refusal:
                resolve(names)
            cap = layout["suggest"]
            assert (f"fit montage={cap!r}" in str(refusal.value)) == bool(cap), layout["id"]
            assert not cap or resolve(names, montage=cap).ch_names == names
            continue
        channels = resolve(names, verbose="error")
        placed = dict(zip(channels.ch_names, channels.positions, strict=True))
        assert set(placed) - set(layout.get("optional", [])) == set(layout["electrodes"])
        for name, electrodes in layout["electrodes"].items():
            np.testing.assert_allclose(placed[name], midpoint(electrodes), atol=1e-7)


@given(
    st.lists(st.sampled_from(TEN_TWENTY), min_size=2, unique=True),
    st.sampled_from(["", " ", "EEG ", "EEG", "EEG-", "EEG:", "PSG_", "Acme Amp_", "Acme-"]),
    st.sampled_from(["", "..", " ", "-REF", "-LE", "_avg", "-A1A2", "-Org", " (uV)", "-Ref-0"]),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_decoration_does_not_move_an_electrode(electrodes, prefix, suffix, case):
    channels = resolve(case(prefix + name + suffix) for name in electrodes)
    np.testing.assert_array_equal(channels.positions, resolve(electrodes).positions)


@pytest.mark.parametrize(
    ("name", "electrodes"),
    [
        ("C3:A2", "C3 A2"),
        ("EEG C3_M2", "C3 M2"),
        ("C3M2", "C3 M2"),
        ("FpzCz", "Fpz Cz"),
        ("Fp1 - F7", "Fp1 F7"),
        ("T8-P8-1", "T8 P8"),
        ("C3-(A1+A2)/2", "C3"),
        ("C3-A1-A2", "C3"),
        ("T5", "P7"),
        ("T1", "FT9"),
        ("Cb1", "POO7"),
        ("FCC5h", "FCC5h"),
    ],
)
def test_one_name(name, electrodes):
    np.testing.assert_allclose(resolve([name]).positions, [midpoint(electrodes.split())], 1e-6)


@pytest.mark.parametrize(
    "name",
    ["EEG EKG1-REF", "LOC-A2", "EOG Fp1-A2", "Chin1-Chin2", "HEOGL", "STI 014", "CQ_AF3"],
)
def test_other_signals_are_left_out_quietly(name):
    assert resolve(["Cz", name]).left_out == {name: "not EEG, by its name"}


@pytest.mark.parametrize("name", ["E1-M2", "E1_M2", "X1-Cz", "C3-X1", "C3'", "POL $A1", "Fp"])
def test_unknown_names_warn(name):
    with pytest.warns(RuntimeWarning, match="unknown names.*montage="):
        assert resolve(["F3", "F4", name]).ch_names == ["F3", "F4"]


def test_biosemis_c3_is_not_c3():
    names = mne.channels.make_standard_montage("biosemi128").ch_names
    with pytest.raises(ValueError, match="biosemi128"):
        resolve(names, picks=["A1", "C3", "C4"])
    channels = resolve(["A1", "EEG C3", "c4"], montage="biosemi128")
    expected = template(["A1", "C3", "C4"], "biosemi128")
    np.testing.assert_allclose(channels.positions, expected, atol=1e-7)


def test_a_depth_electrode_beside_scalp_channels():
    with pytest.warns(RuntimeWarning, match="'A1', 'A2', 'A3'"):
        channels = resolve([*TEN_TWENTY, *(f"A{i}" for i in range(1, 9))])
    assert channels.ch_names == TEN_TWENTY


def test_a_measure_of_a_channel_is_not_that_channel():
    with pytest.warns(RuntimeWarning, match="'Fz_Off', 'Cz_Off'"):
        assert resolve(["Fz", "Cz", "Fz_Off", "Cz_Off"]).ch_names == ["Fz", "Cz"]


def test_two_heads_are_refused():
    names = [f"{person}-{name}" for person in "12" for name in TEN_TWENTY]
    with pytest.raises(ValueError, match="'1-Fp1', '2-Fp1'.*picks="):
        resolve(names)
    assert len(resolve(names, picks=names[19:])) == 19


def test_the_montage_of_another_montage_is_refused():
    with pytest.raises(ValueError, match="has 2 of the channels"):
        resolve(TEN_TWENTY, montage="biosemi128")
    names = mne.channels.make_standard_montage("biosemi128").ch_names
    with pytest.raises(ValueError, match="fit montage='biosemi128'"):
        resolve(names, montage="colin27_1005")
    with pytest.warns(RuntimeWarning, match="too large.*'biosemi128'"):
        resolve(names, montage="biosemi256")


def test_unused_inputs_displace_no_electrode():
    spare = [f"C{number}" for number in range(33, 65)]
    info = mne.create_info([*TEN_TWENTY, *spare, "Unused 1", "Spare-Ref"], 250, "eeg")
    with pytest.warns(RuntimeWarning, match="Left out 'C33'.* and 24 more"):
        assert resolve_channels(info).ch_names == TEN_TWENTY


def test_a_headset_that_calls_its_eeg_exg_takes_a_montage():
    names, places = [f"EXG Channel {i}" for i in range(8)], template(TEN_TWENTY[:8])
    montage = dict(zip(names, places, strict=True))
    found = resolve_channels(mne.create_info(names, 250, "eeg"), montage=montage)
    assert found.positions == pytest.approx(places)


def test_a_lone_channel():
    info = mne.create_info(["EEG C4-LER"], 250, "eeg")
    assert resolve_channels(info).positions == pytest.approx(template(["C4"]))
    info["chs"][0]["loc"][:3] = template(["C3"])[0]
    with pytest.raises(ValueError, match="from where their names say"):
        resolve_channels(info)
