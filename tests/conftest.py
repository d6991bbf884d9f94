import gc
import os
from functools import cache
from pathlib import Path

import matplotlib
import mne
import pytest
import torch
import torch.fx.config
from hypothesis import HealthCheck, settings
from safetensors.numpy import save_file

import mne_luna

from .parity.make_checkpoint import seeded_checkpoint

matplotlib.use("agg")
gc.set_threshold(100_000)  # as the commands do: going over all of torch is a tenth of an export
torch.fx.config.do_not_emit_stack_traces = True  # and these are a fifth
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """Keep tests out of the user's cache and off the network."""
    monkeypatch.setenv("MNE_DATA", str(tmp_path_factory.mktemp("mne_data")))
    monkeypatch.setenv("HF_ENDPOINT", "unset://no-server")
    with mne.use_log_level("warning"):
        yield


@pytest.fixture
def one_thread():
    """Many small fits are slowed by waking a second thread, while the other worker has its core."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def blank_figures(monkeypatch):
    """Save figures without drawing them, which takes most of the time of a small job."""
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Return a function that gives the path of seeded weights in the released layout."""

    @cache
    def write(size="base", classifier=False):
        path = tmp_path_factory.mktemp("weights") / f"{size}.safetensors"
        save_file(seeded_checkpoint(size, classifier), path)
        return path

    return write


@pytest.fixture(scope="session")
def tiny():
    """A small network, for tests of everything around the network."""
    torch.manual_seed(0)
    return mne_luna.Luna(mne_luna.LunaConfig(patch_width=32, n_queries=2, depth=1)).eval()


@pytest.fixture(scope="session")
def recordings():
    if "MNE_LUNA_TEST_DATA" not in os.environ:
        pytest.skip("MNE_LUNA_TEST_DATA is not set")
    return Path(os.environ["MNE_LUNA_TEST_DATA"])
