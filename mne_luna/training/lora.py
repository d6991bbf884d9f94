"""Low-rank adaptation (Hu et al. 2022) of the encoder's linear layers."""

from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ..model.layers import in_float32
from ..model.luna import Luna

RANK = 8


class LowRank(nn.Module):
    """Adds a product of two thin matrices, which starts at zero, to a weight."""

    def __init__(self, n_out: int, n_in: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, n_in) / n_in**0.5)
        self.up = nn.Parameter(torch.zeros(n_out, RANK))

    def forward(self, weight: Tensor) -> Tensor:
        with in_float32(weight):
            return weight.addmm(self.up, self.down)


def add_adapters(stage: nn.Module) -> None:
    """Adapt the weights themselves, since some projections are folded and never called."""
    for layer in [module for module in stage.modules() if isinstance(module, nn.Linear)]:
        adapter = LowRank(layer.out_features, layer.in_features)
        parametrize.register_parametrization(layer, "weight", adapter)


@torch.no_grad()
def merge(adapted: Luna, plain: Luna) -> Luna:
    """Give a network without adapters the weights that the other has with them."""
    plain.load_state_dict({name: attrgetter(name)(adapted) for name in plain.state_dict()})
    return plain
