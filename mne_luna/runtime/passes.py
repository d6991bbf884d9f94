"""How many windows to put through the network at once."""

from collections.abc import Sequence

import torch

from ..model.config import PATCH_SAMPLES

# The most patches, and channel-patches, in a pass. On the CPU they keep the work near a core's
# cache; on a GPU, its activations within a few GB.
LIMITS = {"cpu": (768, 12288), "cuda": (8192, 2**18)}
# Without gradients a CPU pass reads its channels in parts, so only its input need be bounded.
CPU_INPUT_TOKENS = 2**17


def windows_per_pass(shape: Sequence[int], device: torch.device) -> int:
    """Return how many windows of (..., channels, samples) fit a pass that holds all tokens."""
    *_, n_channels, n_samples = shape
    patches, tokens = LIMITS["cpu" if device.type == "cpu" else "cuda"]
    return max(1, min(patches, tokens // n_channels) * PATCH_SAMPLES // n_samples)


def inference_batch_size(shape: Sequence[int], device: torch.device) -> int:
    """Return a batch size for (windows, channels, samples) that gives all cores equal work."""
    if device.type != "cpu":
        return windows_per_pass(shape, device)
    n_windows, n_channels, n_samples = shape
    n_workers = torch.get_num_threads()
    patches = min(LIMITS["cpu"][0], CPU_INPUT_TOKENS // n_channels)
    most = max(1, patches * PATCH_SAMPLES // n_samples)
    n_rounds = -(-n_windows // (most * n_workers))
    return -(-n_windows // (n_rounds * n_workers))
