"""Running the heavy parts of the encoder as graphs, on the CPU, once that pays.

The graphs are exported from the network's own modules by ``recipes/graphs.py``. They hold no
weights, and take any number of windows, channels and patches.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple
from zipfile import ZipFile

import torch
from mne.utils import logger
from torch import Tensor, nn
from xxhash import xxh3_128

from ..model.config import PATCH_SAMPLES, SIZES, LunaConfig
from ..model.luna import Luna
from ..model.profiles import MAX_PRODUCT
from ..utils.checks import check_choice, listing
from ..utils.logs import warn
from . import onnx_runtime, openvino
from .devices import has_arithmetic
from .one_window import WindowEncoder, window_graph


class Setting(NamedTuple):
    """How graphs are compiled."""

    precision: str
    n_threads: int  # that may call them at once


# The modules that have a graph, with the first axes of their input, which may have any length
PARTS = {
    "waveform": ["windows", "patches", "channels"],
    "spectrum.mlp": ["tokens"],
    "channel_attention": ["patches", "channels"],
    "mixer": ["patches"],
    "blocks": ["windows", "patches"],
}
IN_8_BITS = "blocks"  # the matrices of the others are too small to gain
INT8_GRAPH = f"{IN_8_BITS}.int8.onnx"
# How far the latent may be from torch's in float32, over its size
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.1, "int8": 0.1}
VARIABLE = "MNE_LUNA_ENGINE"
N_REMEMBERED = 3
# Work that would gain less is left to torch, since even recognising the weights takes a moment.
LEAST_GAIN = 0.02


def graph_file(config: LunaConfig) -> Path:
    """Return the file with the graphs for a size of network, which only the named sizes have."""
    size = f"{config.patch_width}x{config.n_queries}x{config.depth}"
    return Path(__file__).parents[1] / "data" / "graphs" / f"{size}.zip"


def gain_on(shape: Sequence[int], config: LunaConfig, setting: Setting) -> float:
    """Estimate the time that graphs save on (windows, channels, samples), over that to start."""
    if setting.precision == "float32" and not _openvino_pays():
        return 0.0
    n_windows, n_channels, n_samples = shape
    width, n_weights = config.latent_width, 12 * config.depth * config.latent_width**2
    microseconds = n_channels * config.patch_width / 90 + (config.depth + 2) * width / 140
    microseconds += n_weights / 2e5 * (setting.precision != "float32")
    saved = 1e-6 * microseconds * n_windows * n_samples / PATCH_SAMPLES / setting.n_threads
    return saved / (0.4 + 0.025 * config.depth + 1e-8 * n_weights)


def _openvino_pays() -> bool:
    """Whether there is AVX-512. With narrower vectors, torch is as fast."""
    return bool(torch.cpu.get_capabilities().get("avx512_f"))


class Engine:
    """Gives one job the network to infer with: its own, or one in which graphs stand in."""

    def __init__(self, name: str, precision: str) -> None:
        check_choice(VARIABLE, name, ["auto", "torch", "openvino"])
        if (name, precision) == ("torch", "int8"):
            raise ValueError(f"precision='int8' does not run in torch. Unset {VARIABLE}.")
        self._is_required, self._is_off = name == "openvino" or precision == "int8", name == "torch"
        self._setting = Setting(precision, torch.get_num_threads())
        self._gain, self._lock = 0.0, Lock()
        self._graphs: _Graphs | None = None
        self.network: Luna | None = None  # once graphs are in use
        self.window: WindowEncoder | None = None  # in their place, for a stream
        self.n_alike = 1  # how many pieces of work the next one stands for

    @property
    def name(self) -> str:
        """What the temporal blocks run in by now."""
        if not (self.network or self.window):
            return "torch"
        return "onnxruntime" if self.window or self._setting.precision == "int8" else "openvino"

    def settle(self, network: Luna, n_channels: int, n_samples: int) -> None:
        """Choose what encodes an endless series of single windows of this size."""
        may = not (self._is_required or self._is_off) and self._setting.precision == "float32"
        if may and n_samples <= MAX_PRODUCT and not _obstacle(network):
            self.window = _window_encoder(network, n_channels, n_samples)
            self._is_off = True  # weights that fail its check would fail that of the parts too
        self.expect(network, (10**6, n_channels, n_samples))

    def expect(self, network: Luna, shape: Sequence[int]) -> None:
        """Note that (windows, channels, samples) are to be encoded, and start if that pays."""
        with self._lock:
            if self.network or self._is_off:
                return
            gain, self.n_alike = self.n_alike * gain_on(shape, network.config, self._setting), 1
            self._gain += 1 if self._is_required else gain
            if self._gain < LEAST_GAIN:
                return
            if obstacle := None if self._graphs else _obstacle(network) or self._forked():
                if self._is_required:
                    raise ValueError(
                        f"The engine, which precision='int8' and {VARIABLE}=openvino ask for, "
                        f"cannot run {obstacle}. Leave those out."
                    )
                self._is_off = True
                return
            self._graphs = self._graphs or _graphs_for(network, self._setting)
            self.network = self._graphs.add(
                self._gain, network, self._setting, must=self._is_required
            )
            self._gain = 0

    def _forked(self) -> str | None:
        is_usable = self._setting.precision == "int8" or openvino.is_usable()
        return None if is_usable else "in a fork of a process that has used it"


class _Graphs:
    """The graphs of some weights, compiled once all jobs together would have gained by that."""

    def __init__(self) -> None:
        self._gain, self._parts, self._lock = 0.0, dict[str, nn.Module](), Lock()

    def add(self, gain: float, network: Luna, setting: Setting, *, must: bool) -> Luna | None:
        with self._lock:
            self._gain += gain
            if not self._parts and (must or self._gain >= 1):
                try:
                    self._parts = _started(network, setting)
                except (ImportError, KeyError, RuntimeError) as error:
                    if must:
                        raise ValueError(
                            f"The engine cannot run this model in {setting.precision}: {error}. "
                            f"Pass precision='float32', and leave {VARIABLE} unset."
                        ) from error
                    _warn_of("OpenVINO", error)
                    self._gain = -math.inf
        return _with_parts(network, self._parts) if self._parts else None


def _graphs_for(network: Luna, setting: Setting) -> _Graphs:
    """Go by the parts' content, since they may be copies, or may have been changed in place."""
    digest = xxh3_128()
    for part in map(network.get_submodule, PARTS):
        for module in part.modules():
            plain = [item for item in vars(module).items() if not item[0].startswith("_")]
            digest.update(repr([type(module), plain]).encode())
        for tensor in part.state_dict().values():
            digest.update(tensor.contiguous().numpy().data)
    return _remembered(digest.digest(), setting)


@lru_cache(N_REMEMBERED)
def _remembered(weights: bytes, setting: Setting) -> _Graphs:
    return _Graphs()


def _obstacle(network: Luna) -> str | None:
    """Say why graphs cannot stand in for a network's parts, if they cannot."""
    if not graph_file(network.config).exists():
        return f"a network of another size than {listing(SIZES)}"
    with torch.device("meta"):
        is_as_exported = _structure(network) == _structure(Luna(network.config))
    if not (is_as_exported and all(map(_is_plain, network.modules()))):
        return "a network whose modules have been changed, or have hooks"
    return None


def _structure(network: Luna) -> list[object]:
    """Describe the parts. In a reduced precision, a check of values would miss small changes."""
    parts = [network.get_submodule(name) for name in PARTS]
    modules = [(type(one), getattr(one, "eps", None)) for part in parts for one in part.modules()]
    return [*modules, *((x.shape, x.dtype) for part in parts for x in part.parameters())]


def _is_plain(module: nn.Module) -> bool:
    """Whether a module is as we made it, and nobody watches it."""
    is_ours = type(module).__module__.startswith(("mne_luna.model.", "torch.nn.modules."))
    is_watched = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return is_ours and not is_watched


def _started(network: Luna, setting: Setting) -> dict[str, nn.Module]:
    """Compile the graphs with a network's weights, and check that they give its values."""
    precision, n_threads = setting
    logger.debug(f"Starting the engine, in {precision}")
    # Unlike under torch's autocast, the queries' stage bears bfloat16 here, as a test shows.
    rounds = precision != "float32" and has_arithmetic("bfloat16")
    parts: dict[str, nn.Module] = {}
    with ZipFile(graph_file(network.config)) as archive:
        for name in PARTS:
            weights = network.get_submodule(name).state_dict()
            if (name, precision) == (IN_8_BITS, "int8"):  # OpenVINO's gains nothing without VNNI
                parts[name] = onnx_runtime.Int8Graph(archive.read(INT8_GRAPH), weights)
            elif precision != "int8" or (_openvino_pays() and openvino.is_usable()):
                graph = archive.read(f"{name}.onnx")
                parts[name] = openvino.Graph(graph, weights, n_threads, bfloat16=rounds)
    _check(_with_parts(network, parts).encode, network, (3, 4, 7 * PATCH_SAMPLES), precision)
    return parts


def _window_encoder(network: Luna, n_channels: int, n_samples: int) -> WindowEncoder | None:
    """Start the graph of the whole encoder, unless it fails to give torch's values."""
    with ZipFile(graph_file(network.config)) as archive:
        onnx = archive.read(window_graph(network.config))
    try:
        encoder = WindowEncoder(onnx, network, n_channels, n_samples)
        _check(lambda *inputs: encoder(*inputs).latent, network, encoder.shape, "float32")
    except Exception as error:  # the runtime's errors have no narrower base
        _warn_of("ONNX Runtime", error)
        return None
    return encoder


def _warn_of(engine: str, error: Exception) -> None:
    warn(f"{engine} cannot run this model, so PyTorch is used instead, which is slower: {error}")


def _with_parts(network: Luna, parts: Mapping[str, nn.Module]) -> Luna:
    """Return a network that shares the weights of this one, but has other modules."""
    stand_ins = {id(network.get_submodule(name)): part for name, part in parts.items()}
    return copy.deepcopy(network, stand_ins | {id(x): x for x in network.parameters()})


def _check(
    encode: Callable[..., Tensor], network: Luna, shape: Sequence[int], precision: str
) -> None:
    generator = torch.Generator().manual_seed(0)
    signals = torch.randn(*shape, generator=generator, dtype=torch.float32)
    positions = 0.05 * signals[-1:, :, :3]
    signals[0, 1:2] = 0
    inputs = signals, positions, signals.std(-1)
    with torch.inference_mode(), torch.autocast("cpu", enabled=False):
        found, expected = encode(*inputs), network.encode(*inputs)
    if not (error := float((found - expected).norm() / expected.norm())) <= TOLERANCES[precision]:
        raise RuntimeError(f"its values differ from torch's by {error:.1e}")
