import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mne_luna
from mne_luna import resolve_channels

from ..helpers import (
    TEN_TWENTY,
    assert_same_rows,
    epochs_of,
    golden,
    prepared,
    relative_error,
    simulate,
    template,
)

MEASURED = template(TEN_TWENTY, "easycap-M1")


def info_with(positions, names=TEN_TWENTY):
    info = mne.create_info(list(names), 100, "eeg")
    for ch, xyz in zip(info["chs"], positions, strict=False):
        ch["loc"][:3] = xyz
    return info


def turned(positions, axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).apply(positions)


def distance(channels, positions):
    return np.linalg.norm(channels.positions - positions, axis=1).max()


def test_every_way_to_give_positions():
    montage = mne.channels.make_standard_montage("easycap-M1")
    assert distance(resolve_channels(info_with(MEASURED)), MEASURED) < 1e-7
    for given in ("easycap-M1", montage, dict(zip(TEN_TWENTY, MEASURED, strict=True))):
        info = info_with(template(TEN_TWENTY), [f"EEG {n.upper()}-REF" for n in TEN_TWENTY])
        assert distance(resolve_channels(info, montage=given), MEASURED) < 1e-7


@pytest.mark.parametrize("factor", [1000, 100, 10, 0.001])
def test_wrong_unit(factor):
    with pytest.warns(RuntimeWarning, match="not in metres"):
        assert distance(resolve_channels(info_with(MEASURED * factor)), MEASURED) < 1e-7


@pytest.mark.parametrize(
    "change",
    [
        lambda x: turned(x, "z", 90),
        lambda x: turned(x, "z", 180),
        lambda x: turned(x, "z", -30),
        lambda x: turned(x, "x", 90),
        lambda x: x * [-1, 1, 1],
        lambda x: x * [1, 1, -1],
        lambda x: x[:, [1, 0, 2]],
    ],
)
@pytest.mark.parametrize("cap", ["biosemi32", "GSN-HydroCel-129", "biosemi128"])
def test_turned_or_mirrored(change, cap):
    names = mne.channels.make_standard_montage(cap).ch_names
    positions = template(names, cap)
    with pytest.warns(RuntimeWarning, match="turned|mirrored"):
        channels = resolve_channels(info_with(change(positions), names))
    assert distance(channels, template(names) if cap == "biosemi32" else positions) < 0.02


def test_positions_that_no_turn_explains():
    swapped, stray = MEASURED.copy(), MEASURED.copy()
    swapped[[8, 10]] = MEASURED[[10, 8]]
    stray[0] *= 1000
    cases = [
        (info_with(swapped), "'C[34]', 'C[34]' lie"),
        (info_with(MEASURED[[10, 8]], ["C3", "C4"]), "mirrored"),
        (info_with(stray), "'Fp1'.*another unit"),
        (info_with(MEASURED * [1, 1, 0]), "names say"),
        (info_with(MEASURED * 0 + 0.05), "same position"),
    ]
    for info, message in cases:
        with pytest.raises(ValueError, match=f"{message}.*montage='colin27_1005'"):
            resolve_channels(info)
        by_name = resolve_channels(info, montage="colin27_1005")
        assert distance(by_name, template(info["ch_names"])) < 1e-7


@pytest.mark.parametrize("absent", [np.nan, 0.0])
def test_missing_positions_are_fitted_to_the_measured_head(absent):
    child = 0.75 * turned(template(TEN_TWENTY), "x", 8) + [0, 0, -0.03]
    holes = child.copy()
    holes[[0, 9, 18]] = absent
    channels = resolve_channels(info_with(holes))
    assert distance(channels, child) < 1e-7
    assert channels.sources[:2] == ["template: FP1", "data: FP2"]


def test_too_few_measured_positions_are_not_mixed_in():
    with pytest.warns(RuntimeWarning, match="too few"):
        channels = resolve_channels(info_with(MEASURED[:2] - [0, 0, 0.04]))
    assert distance(channels, template(TEN_TWENTY)) < 1e-7


def test_one_custom_electrode_beside_the_template():
    info, xyz = info_with([], ["C3", "C4", "mine"]), template(["FCC3h"])[0]
    channels = resolve_channels(info, montage={"mine": xyz})
    assert distance(channels, template(["C3", "C4", "FCC3h"])) < 1e-7
    with pytest.raises(ValueError, match="do not lie on its head"):
        resolve_channels(info, montage={"mine": xyz / 2})


@pytest.mark.parametrize("montage", ["colin27_1005", "easycap-M1"])
def test_mnes_bipolar_channels_sit_at_midpoints(montage):
    raw = simulate(TEN_TWENTY, 1).set_montage(montage)
    raw = mne.set_bipolar_reference(raw, ["Fp1", "F7"], ["F7", "T7"], drop_refs=False)
    raw.drop_channels(["Fp1", "F7"])
    fp1, f7, t7 = template(["Fp1", "F7", "T7"], montage)
    expected = [(fp1 + f7) / 2, (f7 + t7) / 2]
    np.testing.assert_allclose(resolve_channels(raw.info).positions[-2:], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("montage", "error", "message"),
    [
        ("nope", ValueError, "biosemi64"),
        ("GSN-HydroCel-128", ValueError, "none of the channels"),
        ({"Cz": [1, 2]}, ValueError, "x, y, z"),
        (MEASURED, TypeError, "dict"),
    ],
)
def test_wrong_montage(montage, error, message):
    with pytest.raises(error, match=message):
        resolve_channels(info_with([]), montage=montage)


def test_types_picks_and_bads():
    types = {"C3": "eeg", "C4": "eeg", "Cz": "misc", "T7": "seeg", "MEG 1": "mag"}
    info = mne.create_info(list(types), 100, list(types.values()))
    info["bads"] = ["C4"]
    assert resolve_channels(info).left_out == {
        "C4": "marked bad",
        "Cz": "type misc",
        "T7": "type seeg",
        "MEG 1": "type mag",
    }
    for picks, names in [
        ("eeg", ["C3"]),
        ("all", ["C3", "Cz"]),
        (["C4", "Cz"], ["C4", "Cz"]),
    ]:
        assert resolve_channels(info, picks=picks).ch_names == names
    with pytest.raises(ValueError, match="'Oz', which the data lack"):
        resolve_channels(info, picks=["C3", "Oz"])
    with pytest.raises(ValueError, match="not of MEG"):
        resolve_channels(info, picks="meg")
    with pytest.raises(ValueError, match="picks=.*set_channel_types"):
        resolve_channels(mne.pick_info(info, [2, 3, 4]))


def test_bads_are_left_out_of_raw_and_epochs(tiny):
    raw = simulate()
    clean = raw.copy().drop_channels("F7")
    raw.info["bads"] = ["F7"]
    for cut in (lambda x: x, epochs_of):
        assert_same_rows(mne_luna.embed(cut(raw), tiny), mne_luna.embed(cut(clean), tiny))


@pytest.mark.parametrize("cathode", ["", "-Pz"])
def test_tcp_is_derived_from_any_common_reference(cathode):
    old = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
    raw = simulate([*(old.get(n, n).upper() for n in TEN_TWENTY), "A1", "A2"], 10)
    pairs = golden("tcp", "names").tolist()
    bipolar = mne.set_bipolar_reference(
        raw, *map(list, zip(*(p.split("-") for p in pairs), strict=True))
    )
    if cathode:
        raw.set_eeg_reference(["PZ"]).drop_channels("PZ")
    raw.rename_channels({v: k for k, v in old.items()}).rename_channels(lambda n: n + cathode)
    channels = resolve_channels(raw.info, reference="tcp")
    assert channels.ch_names == pairs
    assert channels.left_out["FZ" + cathode] == "in no TCP pair"
    np.testing.assert_array_equal(channels.positions, golden("tcp", "positions")[0])
    expected = prepared(bipolar, picks=pairs)[1]
    assert relative_error(prepared(raw, reference="tcp")[1], expected) < 1e-5


def test_tcp_takes_the_pairs_that_exist():
    info = mne.create_info(["F7-Fp1", "C3", "Cz", "C4", "P3-LE", "O1"], 100, "eeg")
    info["bads"] = ["C4"]
    assert resolve_channels(info, reference="tcp").ch_names == ["FP1-F7", "C3-CZ"]
    with pytest.raises(ValueError, match="reference=None"):
        resolve_channels(info, picks=["O1"], reference="tcp")


def test_average_reference_is_mnes():
    raw = simulate()
    raw.info["bads"] = ["F7"]
    for cut in (lambda x: x, epochs_of):
        expected = prepared(cut(raw.copy().set_eeg_reference()))[1]
        assert relative_error(prepared(cut(raw), reference="average")[1], expected) < 1e-5


def test_the_table_keeps_names_as_text():
    names = ["<script>", "$x_$", "Cz", "<b>ECG"]
    channels = resolve_channels(info_with(template(["C3", "C4", "Cz"]), names))
    assert "data: CZ" in str(channels)
    assert "Left out (not EEG, by its name): <b>ECG" in str(channels)
    assert "&lt;script&gt;" in channels._repr_html_()
    assert "<b>" not in channels._repr_html_()
    figure = channels.plot(show=False)
    figure.canvas.draw()
    left, right, _ = (text for text in figure.axes[0].texts if text.get_text())
    assert (left.get_text(), right.get_text()) == ("<script>", "$x_$")
    assert left.xy[0] < 0 < right.xy[0]
    plt.close(figure)
