import copy
import multiprocessing
import os
import signal
import sys
import threading
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import mne_luna
from mne_luna.runtime.devices import through_spectrum_on
from mne_luna.runtime.loaders import in_processes
from mne_luna.runtime.runner import Runner
from mne_luna.windows import Windowing
from mne_luna.windows.batch import Batch, rebatch

from ..helpers import DEVICES, epochs_of, relative_error, simulate


def batch_of(n_windows, n_channels, n_patches):
    rng, shape = np.random.default_rng(0), (n_windows, n_channels)
    signals, positions = (rng.standard_normal((*shape, n), "f4") for n in (40 * n_patches, 3))
    return Batch(np.arange(n_windows), signals, np.ones(shape), positions, np.zeros(shape, bool))


@given(st.integers(1, 9), st.sampled_from([1, 40, 300]), st.sampled_from([1, 33]))
def test_the_runner_computes_the_networks_own_forward_pass(tiny, n_windows, n_channels, n_patches):
    batch, runner = batch_of(n_windows, n_channels, n_patches), Runner(tiny, "cpu")
    ((_, latent),) = runner.map(lambda x: runner.encode(x).latent, [batch], lambda x: x)
    assert relative_error(latent, tiny.encode(batch.signals, batch.positions)) < 1e-4


@given(st.lists(st.integers(0, 20), min_size=1), st.integers(1, 9))
def test_regrouping_keeps_every_window_in_order(cuts, size):
    whole, edges = batch_of(20, 2, 1), [0, *sorted(cuts), 20]
    batches = list(rebatch(map(whole.__getitem__, map(slice, edges, edges[1:])), size))
    assert {len(batch) for batch in batches[:-1]} <= {size}
    assert (Batch.joined(batches).signals == whole.signals).all()


def test_only_the_runner_uses_threads_and_their_settings_stay(tiny):
    before, model, threads = torch.get_num_threads(), copy.deepcopy(tiny), set()
    model.norm.register_forward_hook(lambda *_: threads.add(threading.current_thread()))
    torch.set_num_threads(3)
    try:
        with torch.no_grad():
            model.encode(torch.randn(6, 2, 80), torch.randn(2, 3))
        assert threads == {threading.current_thread()}
        mne_luna.embed(simulate(), model, device="cpu")
        seen = [torch.get_num_threads()]
        thread = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        thread.start()
        thread.join()
    finally:
        torch.set_num_threads(before)
    assert len(threads) > 1 and seen == [3, 3]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sfreq", [100, 250, 256, 1000])
def test_filtering_on_a_device_gives_the_same_windows(device, sfreq):
    for inst in (raw := simulate(sfreq=sfreq), epochs_of(raw, 1)):
        usual, moved = Windowing().open(inst), Windowing().open(inst)
        moved.transform = partial(through_spectrum_on, torch.device(device))
        expected, found = (Batch.joined([*one.batches()]).signals for one in (usual, moved))
        assert 0 < relative_error(found, expected) < 1e-5


@pytest.mark.skipif(sys.platform != "linux", reason="only there are the loaders processes")
def test_loaders_keep_their_order_through_a_signal_and_end_with_the_run():
    before, state = set(multiprocessing.active_children()), torch.get_rng_state()
    loaded = in_processes(lambda step: torch.tensor([step, os.getpid()]), range(5, sys.maxsize), 2)
    first = torch.stack([*islice(loaded, 4)])
    for process in first[:2, 1].tolist():
        os.kill(process, signal.SIGTERM)
    assert [int(step) for step, _ in (*first, *islice(loaded, 12))] == [*range(5, 21)]
    loaded.close()
    assert set(multiprocessing.active_children()) <= before
    assert torch.equal(torch.get_rng_state(), state)
