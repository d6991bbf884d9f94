"""Checkpoint files: safetensors under the tensor names of the released weights."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ..utils.checks import listing
from ..utils.files import PathLike, as_json, atomic_write, check_format_version
from .config import HEADS, RELEASED_SIZES, LunaConfig

FORMAT_VERSION = 2  # whose configuration may have profiles
METADATA_KEY = "mne_luna"

_BESIDE = "estimator."  # the tensors that are no part of the network
_NEVER_ZERO = (
    "in_proj_weight",
    "qkv_proj.weight",
    "mlp.fc1.weight",
    "linear1.weight",
)  # in any row

_QUERY_LAYER = r"cross_attn.query_self_attn.layers.\1."
_DECODER_LAYER = "decoder_head.decoder_pred.layers.0."
# How our tensor names begin, and how the released ones do. The first match counts.
_RELEASED_NAMES = {
    "waveform.0.conv": "patch_embed.proj_in.0",
    "waveform.0.norm": "patch_embed.proj_in.1",
    "waveform.1.conv": "patch_embed.proj_in.3",
    "waveform.1.norm": "patch_embed.proj_in.4",
    "waveform.2.conv": "patch_embed.proj_in.6",
    "waveform.2.norm": "patch_embed.proj_in.7",
    "spectrum.mlp": "freq_embed.frequency_to_embed",
    "location.mlp": "channel_location_embedder.0",
    "channel_attention.queries$": "cross_attn.query_embed",
    "channel_attention.temperature": "cross_attn.temparature",
    "channel_attention.qkv.": "cross_attn.cross_attention.in_proj_",
    "channel_attention.out": "cross_attn.cross_attention.out_proj",
    "channel_attention": "cross_attn",
    "mixer.mlp": "cross_attn.ffn",
    r"mixer.layers.(\d).attention.qkv.": _QUERY_LAYER + "self_attn.in_proj_",
    r"mixer.layers.(\d).attention.out": _QUERY_LAYER + "self_attn.out_proj",
    r"mixer.layers.(\d).mlp.fc": _QUERY_LAYER + "linear",
    r"mixer.layers.(\d).": _QUERY_LAYER,
    r"blocks.(\d+).attention.frequencies": r"blocks.\1.attn.rotary_emb.freqs",
    r"blocks.(\d+).attention.qkv": r"blocks.\1.attn.qkv_proj",
    r"blocks.(\d+).attention.out": r"blocks.\1.attn.proj",
    "decoder.name_vectors": "channel_emb.embeddings.weight",
    "decoder.among_channels.qkv.": _DECODER_LAYER + "self_attn.in_proj_",
    "decoder.among_channels.out": _DECODER_LAYER + "self_attn.out_proj",
    "decoder.to_latent.qkv.": _DECODER_LAYER + "multihead_attn.in_proj_",
    "decoder.to_latent.out": _DECODER_LAYER + "multihead_attn.out_proj",
    "decoder.mlp.fc": _DECODER_LAYER + "linear",
    r"decoder.(norm\d)": _DECODER_LAYER + r"\1",
    "decoder.norm": "decoder_head.norm",
    "decoder.to_samples": "decoder_head.decoder_linear",
    "classifier.query": "classifier.learned_agg",
    "classifier.qkv.": "classifier.decoder_attn.in_proj_",
    "classifier.out": "classifier.decoder_attn.out_proj",
    "classifier.mlp": "classifier.decoder_ffn",
}


def released_name(name: str) -> str:
    """Translate the name of one of our tensors to its name in a file."""
    for ours, theirs in _RELEASED_NAMES.items():
        if match := re.match(ours, name):
            return match.expand(theirs) + name[match.end() :]
    return name


def write_tensors(
    fname: PathLike, tensors: Mapping[str, Tensor], key: str, about: dict, *, overwrite: bool
) -> None:
    """Write a safetensors file whose metadata has ``about`` as JSON."""
    plain = {name: tensor.float().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(as_json(about | {"checksum": _checksum(plain)}))
    with atomic_write(fname, overwrite=overwrite) as scratch:
        scratch.write_bytes(safetensors.torch.save(plain, {key: text}))


def write_checkpoint(
    fname: PathLike,
    network: Any,
    *,
    overwrite: bool,
    beside: Mapping[str, Tensor] | None = None,
    **more: object,
) -> None:
    """Write a network's state, configuration and history, and what an estimator adds to them."""
    tensors = {released_name(name): tensor for name, tensor in network.state_dict().items()}
    tensors |= {_BESIDE + name: tensor for name, tensor in (beside or {}).items()}
    about = {"format_version": FORMAT_VERSION, "config": network.config.to_dict()}
    about |= {"history": network.history, **more}
    write_tensors(fname, tensors, METADATA_KEY, about, overwrite=overwrite)


def read_checkpoint(fname: PathLike, kind: type[nn.Module]) -> tuple[Any, dict[str, Any]]:
    """Return the file's network, which its tensors must fit exactly, and its metadata."""
    tensors, metadata = read_tensors(fname)
    if METADATA_KEY in metadata:
        config, about = _stored_config(fname, metadata[METADATA_KEY])
    else:
        config, about = _released_config(fname, tensors), {}
    beside = [name for name in tensors if name.startswith(_BESIDE) and "estimator" in about]
    about["beside"] = {name.removeprefix(_BESIDE): tensors.pop(name) for name in beside}
    with torch.device("meta"):
        network = kind(config)
    state = network.state_dict()
    names = {released_name(name): name for name in state}
    _check_tensors(fname, tensors, {k: state[name].shape for k, name in names.items()})
    network.load_state_dict({names[k]: v.float() for k, v in tensors.items()}, assign=True)
    network.history = about.get("history", [])
    return network.eval(), about


def read_about(fname: PathLike) -> dict[str, Any]:
    """Return the metadata of a checkpoint, without reading its tensors."""
    with _opened(fname) as file:
        text = (file.metadata() or {}).get(METADATA_KEY)
    return _stored_config(fname, text)[1] if text else {}


def weights_mark(network: nn.Module) -> str:
    """Return a digest of a few of the encoder's weights, which tells models apart quickly."""
    stages = (stage for name, stage in network.named_children() if name not in HEADS)
    some = [x.detach().flatten()[:16] for stage in stages for x in stage.parameters() if x.ndim > 1]
    return hashlib.sha256(torch.cat(some).float().cpu().numpy().data).hexdigest()[:16]


def weights_digest(network: nn.Module) -> str:
    """Return a SHA-256 of the tensors of a network, wherever it came from."""
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(released_name(name).encode())
        digest.update(tensor.float().cpu().contiguous().numpy().data)
    return digest.hexdigest()


def read_tensors(fname: PathLike) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors and the metadata of a safetensors file."""
    with _opened(fname) as file:
        # Copies, so that the tensors outlive any change to the mapped file.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata() or {}
    stored = re.search(
        r'"checksum": (\d+)}$',
        "".join(v for k, v in metadata.items() if k.startswith(METADATA_KEY)),
    )
    if stored and int(stored[1]) != _checksum(tensors):
        raise ValueError(f"{fname} is damaged: its tensors fail their checksum. Copy it again.")
    return tensors, metadata


@contextmanager
def _opened(fname: PathLike) -> Iterator[Any]:
    try:
        with safetensors.safe_open(Path(fname), "pt") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{fname} is not a whole safetensors file ({error}). If it was cut short, copy "
            "it again. Pickles (.pt, .pth, .ckpt) can run code and are never "
            "opened: use the model's .safetensors file."
        ) from None


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    arrays = (tensors[name].float().numpy() for name in sorted(tensors))
    return reduce(lambda value, array: zlib.crc32(array.tobytes(), value), arrays, 0)


def _stored_config(fname: PathLike, text: str) -> tuple[LunaConfig, dict[str, Any]]:
    try:
        about = json.loads(text)
        check_format_version(fname, about["format_version"], FORMAT_VERSION)
        return LunaConfig(**about["config"]), about
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise ValueError(
            f"The configuration in {fname} is damaged ({error!r}). Copy the file again."
        ) from None


def _released_config(fname: PathLike, tensors: Mapping[str, Tensor]) -> LunaConfig:
    """Tell the size by a vote of all shapes, so that a faulty tensor is named later."""
    widths = [v.shape[-1] for k, v in tensors.items() if "norm" in k and v.ndim]
    votes = {config: widths.count(config.latent_width) for config in RELEASED_SIZES.values()}
    config = max(votes, key=votes.__getitem__)
    if not votes[config]:
        raise ValueError(
            f"{fname} does not hold a LUNA model: its tensors are "
            f"{listing(tensors, 3) or 'none'}. Pass released weights, or a model that mne-luna "
            "saved, such as a run's model.safetensors."
        )
    outputs = [v for k, v in tensors.items() if k.startswith("classifier.decoder_ffn.fc2")]
    n_classes = len(outputs[0]) if outputs and outputs[0].ndim else 0
    decoder = not n_classes or any(k.startswith("decoder_head.") for k in tensors)
    return replace(config, decoder=decoder, n_classes=n_classes)


def _check_tensors(
    fname: PathLike, tensors: Mapping[str, Tensor], shapes: Mapping[str, torch.Size]
) -> None:
    faults = {
        "missing": [name for name in shapes if name not in tensors],
        "unexpected": [name for name in tensors if name not in shapes],
        "misshapen": [
            f"{name} is {tuple(tensor.shape)}, not {tuple(shapes[name])}"
            for name, tensor in tensors.items()
            if shapes.get(name, tensor.shape) != tensor.shape
        ],
        "wiped": [
            name
            for name, tensor in tensors.items()
            if name.endswith(_NEVER_ZERO) and not tensor.any(-1).all()
        ],
        "not finite floating-point numbers": [
            name
            for name, tensor in tensors.items()
            if not (tensor.is_floating_point() and tensor.float().sum().isfinite())
        ],
    }
    if any(faults.values()):
        found = "; ".join(f"{kind}: {listing(v)}" for kind, v in faults.items() if v)
        raise ValueError(
            f"{fname} does not fit the LUNA network. Tensors {found}. Pass an unaltered "
            "released checkpoint, or one that mne-luna saved."
        )
