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
# Profiles compare all pairs of a window's channels, however short it is.
PAIRS = {"cpu": 2**22, "cuda": 2**26}


def windows_per_pass(shape: Sequence[int], config: LunaConfig, device: torch.device) -> int:
    """Return how many windows of (..., channels, samples) fit a pass that holds all tokens."""
    *_, n_channels, n_samples = shape
    kind = "cpu" if device.type == "cpu" else "cuda"
    tokens = LIMITS[kind][1] * 64 // max(64, config.patch_width)
    return _most_windows(n_channels, n_samples, config, kind, tokens)


def inference_batch_size(shape: Sequence[int], config: LunaConfig, device: torch.device) -> int:
    """Return a batch size for (windows, channels, samples) that gives all cores equal work."""
    if device.type != "cpu":
        return windows_per_pass(shape, config, device)
    n_windows, n_channels, n_samples = shape
    n_workers = torch.get_num_threads()
    most = _most_windows(n_channels, n_samples, config, "cpu", CPU_INPUT_TOKENS)
    n_rounds = -(-n_windows // (most * n_workers))
    return -(-n_windows // (n_rounds * n_workers))


def _most_windows(
    n_channels: int, n_samples: int, config: LunaConfig, kind: str, tokens: int
) -> int:
    in_blocks = BLOCK_VALUES[kind] // (config.latent_width * config.depth)
    most = min(LIMITS[kind][0], in_blocks, tokens // n_channels) * PATCH_SAMPLES // n_samples
    return max(1, min(most, PAIRS[kind] // n_channels**2) if config.profiles else most)
