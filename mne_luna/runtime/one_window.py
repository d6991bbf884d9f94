"""The whole encoder as one graph, for a stream, whose windows come singly and are all alike.

One window is hundreds of small operations, and torch takes as long to call them as to run them.
"""

from torch import Tensor, nn

from ..model.config import HEADS, PATCH_SAMPLES, LunaConfig
from ..model.luna import Encoding, Luna
from .onnx_runtime import Graph

UNUSED = *HEADS, "mask_token", "channel_attention.temperature"


class OneWindow(nn.Module):
    """What is exported: (C, S, 40) patches, (C, 3) positions and (C,) scales to an encoding."""

    def __init__(self, network: Luna) -> None:
        super().__init__()
        self.network = network

    def forward(self, patches: Tensor, positions: Tensor, scales: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(patches.flatten(1)[None], positions, None, scales[None]))


def window_graph(config: LunaConfig) -> str:
    """Return the name of its graph."""
    return "window.profiles.onnx" if config.profiles else "window.onnx"


class WindowEncoder:
    """Runs that graph with a network's weights, on batches of one (1, C, T) ``shape``."""

    def __init__(self, onnx: bytes, network: Luna, n_channels: int, n_samples: int) -> None:
        own = network.state_dict().items()
        weights = {f"network.{name}": x for name, x in own if not name.startswith(UNUSED)}
        self._graph = Graph(onnx, weights, channels=n_channels, patches=n_samples // PATCH_SAMPLES)
        self.shape = 1, n_channels, n_samples

    def __call__(self, signals: Tensor, positions: Tensor, scales: Tensor) -> Encoding:
        patches = signals[0].unflatten(1, (-1, PATCH_SAMPLES))
        return Encoding(*self._graph(patches, positions[0], scales[0]))
