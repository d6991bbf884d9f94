"""How many windows to put through the network at once."""

from collections.abc import Sequence

import torch

from ..model.config import PATCH_SAMPLES, LunaConfig

# The most patches, and channel-patches, in a pass of base. On the CPU they keep the work near a
# core's cache; on a GPU, its activations within a few GB.
LIMITS = {"cpu": (768, 12288), "cuda": (8192, 2**18)}
# A larger model takes fewer: its patches times its blocks' widths stay under this.
BLOCK_VALUES = {"cpu": 2**24, "cuda": 2**26}
# Without gradients a CPU pass reads its channels in parts, so only its input need be bounded.
CPU_INPUT_TOKENS = 2**17


def windows_per_pass(shape: Sequence[int], config: LunaConfig, device: torch.device) -> int:
    """Return how many windows of (..., channels, samples) fit a pass that holds all tokens."""
    *_, n_channels, n_samples = shape
    patches, tokens = _limits(config, "cpu" if device.type == "cpu" else "cuda")
    return max(1, min(patches, tokens // n_channels) * PATCH_SAMPLES // n_samples)


def inference_batch_size(shape: Sequence[int], config: LunaConfig, device: torch.device) -> int:
    """Return a batch size for (windows, channels, samples) that gives all cores equal work."""
    if device.type != "cpu":
        return windows_per_pass(shape, config, device)
    n_windows, n_channels, n_samples = shape
    n_workers = torch.get_num_threads()
    patches = min(_limits(config, "cpu")[0], CPU_INPUT_TOKENS // n_channels)
    most = max(1, patches * PATCH_SAMPLES // n_samples)
    n_rounds = -(-n_windows // (most * n_workers))
    return -(-n_windows // (n_rounds * n_workers))


def _limits(config: LunaConfig, kind: str) -> tuple[int, int]:
    patches, tokens = LIMITS[kind]
    patches = min(patches, BLOCK_VALUES[kind] // (config.latent_width * config.depth))
    return patches, tokens * 64 // max(64, config.patch_width)
