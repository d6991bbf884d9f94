"""``mne-luna check``, and the released weights wherever they have been fetched."""

import mne
import pytest
from click.testing import CliRunner

import mne_luna
from mne_luna.commands.main import main
from mne_luna.runtime.weights import expected_path

from ..helpers import TEN_TWENTY, simulate

# Looked up now, before the tests get a cache of their own.
RELEASED = [expected_path(size) for size in ("base", "large", "huge")]


def smooth_eeg():
    """Return a few slow sources, seen by 19 electrodes."""
    raw = simulate(TEN_TWENTY, 20).filter(1, 12)
    raw.set_montage("colin27_1020")
    places = raw.get_montage().get_positions()["ch_pos"].values()
    mixing = [[1, *(10 * xyz)] for xyz in places]
    mixed = mixing @ raw.get_data(range(4)) + 0.05 * raw.get_data()
    return mne.io.RawArray(mixed, mne.create_info(TEN_TWENTY, 250, "eeg"))


def test_trained_weights_pass_and_others_fail(tiny, tmp_path):
    smooth_eeg().save(path := tmp_path / "some_raw.fif")
    found = mne_luna.check(path, "mini")
    assert found.passed and found.masked_loss < 0.5 * found.zero_loss and found.device_error < 1e-4
    tiny.save(tmp_path / "untrained.safetensors")
    for model, code in (("mini", 0), (tmp_path / "untrained.safetensors", 1)):
        result = CliRunner().invoke(main, ["check", str(path), "--model", str(model)])
        assert result.exit_code == code and "Predicting zero gives" in result.output
        assert ("does not fill in" in result.output) == code


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_the_released_weights_fill_in_eeg(path):
    if not path.is_file():
        pytest.skip("these weights have not been fetched")
    found = mne_luna.check(smooth_eeg(), path, reference="tcp")
    assert found.passed, found
