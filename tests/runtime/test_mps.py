"""What can be known of Apple's GPUs without one."""

import inspect
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from torch.utils._python_dispatch import TorchDispatchMode

import mne_luna

from ..helpers import assert_same_rows, simulate

HAS_MPS = torch.backends.mps.is_available()


def lacking_on_mps(job):
    """Return the operators of a job that torch's own table gives no kernel for there."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {
        e["func"].partition("(")[0]: e for e in yaml.load(table.read_text(), yaml.CSafeLoader)
    }
    lacking = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result, name = function(*args, **kwargs or {}), function.name().removeprefix("aten::")
            entry = entries[name]
            kernels = entries[entry.get("structured_delegate", name)].get("dispatch", ["Composite"])
            kernels = ",".join([*kernels, *entry.get("dispatch", [])]).replace(" ", "").split(",")
            is_double = getattr(result, "dtype", None) == torch.float64
            if is_double or not any(k == "MPS" or k.startswith("Composite") for k in kernels):
                lacking.add(name)
            return result

    with Recorder():
        job()
    in_python = inspect.getsource(torch.backends.mps)  # which registers some more kernels
    return {name for name in lacking if f'"{name}"' not in in_python}


def test_the_network_needs_no_operator_that_mps_lacks():
    model, signals = mne_luna.load_model("mini"), torch.randn(2, 3, 80)
    positions, mask = torch.randn(3, 3) / 20, torch.rand(2, 3, 2) < 0.5

    def job():
        model.reconstruct(signals, positions, mask, torch.arange(3))[0].sum().backward()

    # torch picks this attention kernel for the CPU alone.
    assert {name for name in lacking_on_mps(job) if "_for_cpu" not in name} == set()
    assert lacking_on_mps(signals.double) == {"_to_copy"}


@pytest.mark.skipif(HAS_MPS, reason="there is one")
def test_without_such_a_gpu_the_error_says_so(tiny):
    with pytest.raises(ValueError, match="needs a Mac"):
        mne_luna.embed(simulate(), tiny, device="mps")


@pytest.mark.skipif(not HAS_MPS, reason="needs the GPU of a Mac")
def test_it_agrees_with_the_cpu():
    assert_same_rows(*(mne_luna.embed(simulate(), "mini", device=d) for d in ("mps", "cpu")))
