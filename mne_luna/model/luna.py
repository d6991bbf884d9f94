"""The whole network."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..utils.files import PathLike
from . import cpu
from .checkpoint import History, read_checkpoint, write_checkpoint
from .config import PATCH_SAMPLES, LunaConfig
from .heads import Classifier, Decoder, Readout
from .layers import in_float32, learned_vectors
from .passes import windows_per_pass, windows_per_worker
from .temporal import TemporalBlock
from .tokens import LocationEmbedding, SpectrumEmbedding, WaveformEmbedding, cut_patches
from .unification import ChannelAttention, QueryMixer


class Encoding(NamedTuple):
    """What the encoder computes for a batch."""

    latent: Tensor  # (B, S, H)
    attention: Tensor  # (B, S, Q, C)
    location: Tensor  # (B or 1, C, E)


class Luna(nn.Module):
    """The LUNA network. Get a trained one from :func:`mne_luna.load_model`.

    Signals are at 256 Hz and z-scored per channel and window; their length T is a multiple
    of the 40-sample patch, and S = T / 40. Positions are in metres, in MNE's head frame.

    Parameters
    ----------
    config : LunaConfig
        The shape of the network, which starts with random weights.

    Attributes
    ----------
    history : list of dict
        What mne-luna trained these weights on, job by job; it is saved with them.
    """

    def __init__(self, config: LunaConfig) -> None:
        super().__init__()
        self.config = config
        self.history: History = []
        width, latent_width = config.patch_width, config.latent_width
        self.waveform = WaveformEmbedding(width)
        self.spectrum = SpectrumEmbedding(width)
        self.location = LocationEmbedding(width)
        self.mask_token = learned_vectors(1, 1, width, std=0.02)
        self.channel_attention = ChannelAttention(width, config.n_queries)
        self.mixer = QueryMixer(width)
        self.blocks = nn.Sequential(
            *(
                TemporalBlock(latent_width, 2 * config.n_queries, number)
                for number in range(1, config.depth + 1)
            )
        )
        self.norm = nn.LayerNorm(latent_width)
        self.decoder = Decoder(width) if config.decoder else None
        self.classifier = Classifier(latent_width, config.n_classes) if config.n_classes else None
        sizes = latent_width, config.n_segments, config.n_classes
        self.readout = Readout(*sizes) if all(sizes) else None

    def forward(self, signals: Tensor, positions: Tensor, mask: Tensor | None = None) -> Encoding:
        """Run the encoder, hiding the channel-patches where (B, C, S) ``mask`` is true."""
        signals, positions = self._checked(signals, positions)
        # Locations and the queries' stage stay in float32 under autocast: rounding there moves
        # a pooled row by over a tenth of the spread between windows.
        with in_float32(positions):
            location = self.location(positions)
        summaries, attention = (
            torch.cat(parts).unflatten(0, (len(signals), -1))
            for parts in zip(*self._read_channels(signals, location, mask), strict=True)
        )
        with in_float32(summaries):
            unified = self.mixer(summaries.flatten(0, 1))  # (B·S, Q, E)
        latent = self.norm(self.blocks(unified.view(*summaries.shape[:2], -1)))
        return Encoding(latent, attention, location)

    def _read_channels(
        self, signals: Tensor, location: Tensor, mask: Tensor | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the queries' summaries and attention maps, a few windows at a time."""
        _, n_channels, n_samples = signals.shape
        size = windows_per_pass(n_channels, n_samples, signals.device)
        location = location.expand(len(signals), -1, -1)
        for start in range(0, len(signals), size):
            some = slice(start, start + size)
            patches = cut_patches(signals[some])
            tokens = self.waveform(patches).float() + self.spectrum(patches)  # (b, S, C, E)
            if mask is not None:
                tokens = torch.where(mask[some].mT[..., None], self.mask_token, tokens)
            tokens += location[some, None]
            with in_float32(tokens):
                summaries, weights = self.channel_attention(tokens.flatten(0, 1))
            yield summaries, weights.mean(2)

    def encode(self, signals: Tensor, positions: Tensor) -> Tensor:
        """Compute the latent of every patch.

        Parameters
        ----------
        signals : Tensor, shape (B, C, T)
            Prepared windows.
        positions : Tensor, shape (B, C, 3) or (C, 3)
            Where the channels are.

        Returns
        -------
        latent : Tensor, shape (B, S, H)
            Without gradients (under ``torch.no_grad()``, in eval mode), a batch on the CPU
            is shared among the cores.
        """
        signals, positions = self._checked(signals, positions)
        if self.training or torch.is_grad_enabled() or not signals.is_cpu:
            return self(signals, positions).latent
        size = windows_per_worker(*signals.shape)
        autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

        def encode_some(start: int) -> Tensor:
            some = slice(start, start + size)
            where = positions if len(positions) == 1 else positions[some]
            with torch.inference_mode(), torch.autocast("cpu", *autocast):  # per thread
                return self(signals[some], where).latent

        starts = range(0, len(signals), size)
        return torch.cat(list(cpu.map_on_cores(encode_some, starts)))

    def reconstruct(
        self, signals: Tensor, positions: Tensor, mask: Tensor, name_rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Predict the signals with some channel-patches hidden, as in pretraining.

        Parameters
        ----------
        signals, positions : Tensor
            As for :meth:`encode`.
        mask : Tensor of bool, shape (B, C, S)
            True where a patch is hidden.
        name_rows : Tensor of int, shape (B, C) or (C,)
            Each channel's row in the decoder's table of 90 channel names.

        Returns
        -------
        reconstruction : Tensor, shape (B, C, T)
        attention : Tensor, shape (B, S, Q, C)
        """
        if self.decoder is None:
            raise ValueError("This model has no decoder. Load a pretrained one.")
        latent, attention, location = self(signals, positions, mask)
        return self.decoder(latent, location, name_rows), attention

    def classify(self, signals: Tensor, positions: Tensor) -> Tensor:
        """Return (B, n_classes) logits for the arguments of :meth:`encode`."""
        if self.classifier is None:
            raise ValueError("This model has no classifier. Load a fine-tuned one.")
        latent = self.encode(signals, positions)
        return self.classifier(latent) + (self.readout(latent) if self.readout else 0)

    def set_dropout(self, probability: float) -> None:
        """Set the dropout of the stage that unifies the channels, which is 0.1 at first."""
        for module in (*self.channel_attention.modules(), *self.mixer.modules()):
            if isinstance(module, nn.Dropout):
                module.p = probability

    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Write a safetensors file that :func:`mne_luna.load_model` reads.

        Parameters
        ----------
        fname : path-like
            The file, by convention ending in ``.safetensors``.
        overwrite : bool
            Whether to replace an existing file.
        """
        state = self.state_dict()
        write_checkpoint(fname, self.config, self.history, state, overwrite=overwrite)

    @classmethod
    def read(cls, fname: PathLike) -> "Luna":
        """Return the model in a checkpoint, in eval mode on the CPU."""

        def skeleton(config: LunaConfig) -> Luna:
            with torch.device("meta"):
                return cls(config)

        model, model_history = read_checkpoint(fname, skeleton)
        model.history = model_history
        return model.eval()

    def _checked(self, signals: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return float32 inputs on the model's device, with (B or 1, C, 3) positions."""
        signals, positions = (
            torch.as_tensor(x, dtype=torch.float32, device=self.mask_token.device)
            for x in (signals, positions)
        )
        if signals.ndim != 3 or not signals.numel() or signals.shape[2] % PATCH_SAMPLES:
            raise ValueError(
                "signals must have shape (windows, channels, samples), with a multiple of "
                f"{PATCH_SAMPLES} samples, got {tuple(signals.shape)}."
            )
        n_windows, n_channels, _ = signals.shape
        shapes = [(n_channels, 3), (n_windows, n_channels, 3), (1, n_channels, 3)]
        if positions.shape not in shapes:
            raise ValueError(
                f"positions must have shape {shapes[0]} or {shapes[1]} for these signals, "
                f"got {tuple(positions.shape)}."
            )
        return signals, positions.reshape(-1, n_channels, 3)
