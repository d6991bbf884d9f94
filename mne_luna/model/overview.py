"""The optional parts of the network that read profiles, and that predict them in pretraining."""

import torch
from torch import Tensor, nn

from .config import LunaConfig
from .layers import MLP, Linear, gelu, in_float32
from .profiles import N_HARMONICS, N_VALUES, harmonics

WIDTH = 96
N_REGIONS = 8
N_PATTERNS = 10
N_STEPS = 5  # of a patch's waveform, which is then at 32 Hz


class Overview(nn.Module):
    """Turns profiles into a term for each channel's location, and one for every patch's latent."""

    def __init__(self, config: LunaConfig) -> None:
        super().__init__()
        self.direct = Linear(N_VALUES, WIDTH)
        self.hidden = Linear(N_VALUES + N_HARMONICS, 2 * WIDTH)
        self.values = Linear(2 * WIDTH, WIDTH)
        self.regions = Linear(N_HARMONICS, N_REGIONS)
        self.doubts = _zeroed(Linear(2 * WIDTH, N_REGIONS))
        self.to_location = _zeroed(Linear(2 * WIDTH + N_HARMONICS, config.patch_width))
        self.to_latent = Linear(N_REGIONS * WIDTH, config.latent_width)

    def forward(self, profiles: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, C, N_VALUES) and (B or 1, C, 3) to (B, C, E) and (B, H)."""
        with in_float32(profiles):
            places = 3 * harmonics(positions).expand(profiles.shape[0], -1, -1)
            hidden = gelu(self.hidden(torch.cat([profiles, places], -1)))
            weights = (2 * self.regions(places) + self.doubts(hidden)).mT.softmax(-1)
            pooled = self.direct(weights @ profiles) + self.values(weights @ hidden)
            location = self.to_location(torch.cat([hidden, places], -1))
            return location, self.to_latent(pooled.flatten(1))


class Maps(nn.Module):
    """Reads values at any place on the head from a latent, as sums of learned patterns.

    It is linear in the latent, so what it finds there is open to a linear decoder too.
    """

    def __init__(self, width: int, n_values: int) -> None:
        super().__init__()
        self.patterns = MLP(N_HARMONICS, 32, N_PATTERNS - N_HARMONICS)
        self.amounts = _zeroed(Linear(width, N_PATTERNS * n_values))

    def forward(self, latent: Tensor, positions: Tensor) -> Tensor:
        """Map (B, S, H) and (B or 1, C, 3) to (B, C, S·values)."""
        broad = harmonics(positions)
        patterns = torch.cat([broad, self.patterns(3 * broad)], -1)
        amounts = self.amounts(latent).unflatten(-1, (N_PATTERNS, -1))
        return patterns @ amounts.transpose(1, 2).flatten(2)


def _zeroed(layer: Linear) -> Linear:
    nn.init.zeros_(layer.weight)
    return layer
