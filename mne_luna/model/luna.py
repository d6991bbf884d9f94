"""The whole network."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..utils.docs import fill_doc
from ..utils.files import PathLike
from .checkpoint import write_checkpoint
from .config import HEADS, PATCH_SAMPLES, LunaConfig
from .heads import Classifier, Decoder, Readout
from .layers import in_float32, learned_vectors
from .overview import N_STEPS, Maps, Overview
from .profiles import N_VALUES, profiles
from .temporal import TemporalBlock
from .tokens import LocationEmbedding, SpectrumEmbedding, WaveformEmbedding, cut_patches
from .unification import ChannelAttention, QueryMixer


class Encoding(NamedTuple):
    """What the encoder computes for a batch."""

    latent: Tensor  # (B, S, H)
    attention: Tensor  # (B, S, Q, C)
    location: Tensor  # (B or 1, C, E)


class Luna(nn.Module):
    """The LUNA network, as a PyTorch module.

    Get a trained one from :func:`mne_luna.load_model`. Its methods take preprocessed tensors, and
    work on patches of 40 samples at 256 Hz. For MNE objects, use :func:`mne_luna.embed` instead.

    Parameters
    ----------
    config : LunaConfig
        The architecture. The network starts with random weights.

    Attributes
    ----------
    history : list of dict
        The training runs that these weights have had in mne-luna. It is saved with them.

    See Also
    --------
    mne_luna.load_model
    mne_luna.LunaConfig
    mne_luna.embed

    Examples
    --------
    >>> import torch
    >>> model = mne_luna.Luna(mne_luna.LunaConfig(patch_width=32, n_queries=4, depth=2))
    >>> positions = torch.from_numpy(mne_luna.resolve_channels(raw.info).positions)
    >>> model.encode(torch.randn(1, 8, 400), positions).shape
    torch.Size([1, 10, 128])
    """

    def __init__(self, config: LunaConfig) -> None:
        super().__init__()
        self.config = config
        self.history: list[dict[str, Any]] = []
        width, latent_width, n_heads = config.patch_width, config.latent_width, 2 * config.n_queries
        self.waveform = WaveformEmbedding(width)
        self.spectrum = SpectrumEmbedding(width)
        self.location = LocationEmbedding(width)
        self.overview = Overview(config) if config.profiles else None
        self.mask_token = learned_vectors(1, 1, width, std=0.02)
        self.channel_attention = ChannelAttention(width, config.n_queries)
        self.mixer = QueryMixer(width)
        blocks = (TemporalBlock(latent_width, n_heads, n + 1) for n in range(config.depth))
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(latent_width)
        self._add_heads()

    def forward(
        self,
        signals: Tensor,
        positions: Tensor,
        mask: Tensor | None = None,
        scales: Tensor | None = None,
    ) -> Encoding:
        """Run the encoder, hiding the channel-patches where (B, C, S) ``mask`` is true."""
        signals, positions = self._checked(signals, positions)
        location, overview = self.survey(signals, positions, mask, scales)
        summaries, attention = self.summarise(signals, location, mask)
        return Encoding(self.relate(summaries, overview), attention, location)

    def survey(
        self, signals: Tensor, positions: Tensor, mask: Tensor | None, scales: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return what holds for a whole window: (B or 1, C, E) locations, and a (B, H) overview."""
        location = self.location(positions)
        if self.overview is None:
            return location, None
        scales = signals.any(-1).float() if scales is None else torch.as_tensor(scales).to(signals)
        found = profiles(signals, positions, scales)
        if mask is not None:  # the profiles of such a window would give its hidden samples away
            found = found.where(~mask.any((1, 2), keepdim=True), 0)
        own, overview = self.overview(found, positions)
        return location + own, overview

    def summarise(
        self, signals: Tensor, location: Tensor, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Run the stages that see channels; return (B, S, Q, E) summaries and the attention."""
        patches = cut_patches(signals)
        tokens = self.waveform(patches).float() + self.spectrum(patches)  # (B, S, C, E)
        if mask is not None:
            tokens = torch.where(mask.mT[..., None], self.mask_token, tokens)
        tokens += location[:, None]
        # The queries' stage stays in float32 under autocast: rounding there moves a pooled row
        # by over a tenth of the spread between windows.
        with in_float32(tokens):
            summaries, weights = self.channel_attention(tokens.flatten(0, 1))
        by_window = tokens.shape[:2]
        return summaries.unflatten(0, by_window), weights.mean(2).unflatten(0, by_window)

    def relate(self, summaries: Tensor, overview: Tensor | None) -> Tensor:
        """Run the stages that follow, from the summaries to the (B, S, H) latent."""
        with in_float32(summaries):
            unified = self.mixer(summaries.flatten(0, 1))
        x = unified.unflatten(0, summaries.shape[:2]).flatten(2)
        return self.norm(self.blocks(x if overview is None else x + overview[:, None]))

    @fill_doc
    def encode(self, signals: Tensor, positions: Tensor, scales: Tensor | None = None) -> Tensor:
        """Compute the embedding of every patch.

        Returns
        -------
        latent : torch.Tensor, shape (n_windows, n_patches, width)
            The embeddings. ``width`` is ``config.latent_width``.

        See Also
        --------
        mne_luna.embed
        """
        return self(signals, positions, scales=scales).latent

    @fill_doc
    def reconstruct(
        self, signals: Tensor, positions: Tensor, mask: Tensor, name_rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Predict the signals while some of their patches are hidden, as in pretraining.

        Parameters
        ----------
        mask : torch.Tensor of bool, shape (n_windows, n_channels, n_patches)
            True where a patch is hidden.
        name_rows : torch.Tensor of int, shape (n_channels,) or (n_windows, n_channels)
            Each channel's row in the decoder's table of 90 channel names. To have them chosen for
            you, use :func:`mne_luna.reconstruct`.

        Returns
        -------
        reconstruction : torch.Tensor, shape (n_windows, n_channels, n_times)
            The predicted signals.
        attention : torch.Tensor, shape (n_windows, n_patches, n_queries, n_channels)
            The attention of each query to each channel.

        See Also
        --------
        mne_luna.reconstruct
        """
        if self.decoder is None:
            raise ValueError(
                "This model has no decoder layers, so it cannot reconstruct signals. Use a "
                "pretrained model, not a fine-tuned one."
            )
        latent, attention, location = self(signals, positions, mask)
        return self.decoder(latent, location, name_rows), attention

    @fill_doc
    def classify(self, signals: Tensor, positions: Tensor, scales: Tensor | None = None) -> Tensor:
        """Compute the outputs of a fine-tuned network's classifier.

        Returns
        -------
        logits : torch.Tensor, shape (n_windows, n_classes)
            The score of each class.

        See Also
        --------
        mne_luna.LunaClassifier
        """
        return self.logits(self.encode(signals, positions, scales))

    def logits(self, latent: Tensor) -> Tensor:
        """Return (B, n_classes) logits for a latent."""
        if self.classifier is None:
            raise ValueError("This model has no classifier. Load a fine-tuned one.")
        return self.classifier(latent) + (self.readout(latent) if self.readout else 0)

    def has_silent_classifier(self) -> bool:
        """Whether the classifier gives 0 for any window, as it does until it is fine-tuned."""
        return not any(p.any() for p in self.get_submodule("classifier.mlp.fc2").parameters())

    def with_classifier(self, n_classes: int, n_segments: int) -> "Luna":
        """Return a copy of the encoder, on the CPU, under a new classifier and readout."""
        config = replace(self.config, decoder=False, n_classes=n_classes, n_segments=n_segments)
        with torch.device("meta"):  # no time is spent on weights that are then replaced
            model = Luna(config)
        model._add_heads()
        own = self.state_dict().items()
        encoder = {k: v.to("cpu", copy=True) for k, v in own if k.partition(".")[0] not in HEADS}
        model.load_state_dict(model.state_dict() | encoder, assign=True)
        model.history = list(self.history)
        return model

    def with_profiles(self) -> "Luna":
        """Return a copy, on the CPU, that reads profiles too; at first they change nothing."""
        model = Luna(replace(self.config, profiles=True))
        silent = {"overview.to_latent.weight": 0 * model.state_dict()["overview.to_latent.weight"]}
        model.load_state_dict(model.state_dict() | silent | self.state_dict())
        model.history = list(self.history)
        return model

    def set_dropout(self, probability: float) -> None:
        """Set the dropout of the stage that unifies the channels, which is 0.1 at first."""
        for module in (*self.channel_attention.modules(), *self.mixer.modules()):
            if isinstance(module, nn.Dropout):
                module.p = probability

    @fill_doc
    def save(self, fname: PathLike, *, overwrite: bool = False) -> None:
        """Save the network as a ``.safetensors`` file.

        See Also
        --------
        mne_luna.load_model
        """
        write_checkpoint(fname, self, overwrite=overwrite)

    def _add_heads(self) -> None:
        config, width = self.config, self.config.latent_width
        self.decoder = Decoder(config.patch_width) if config.decoder else None
        kinds = {"profile": N_VALUES, "waveform": N_STEPS}.items()
        has_maps = config.decoder and config.profiles
        self.maps = nn.ModuleDict({k: Maps(width, n) for k, n in kinds if has_maps})
        self.classifier = Classifier(width, config.n_classes) if config.n_classes else None
        sizes = width, config.n_segments, config.n_classes
        self.readout = Readout(*sizes) if all(sizes) else None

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
        positions = positions[None] if positions.ndim == 2 else positions
        if positions.shape[1:] != (n_channels, 3) or positions.shape[0] not in (n_windows, 1):
            raise ValueError(
                f"positions must have shape {(n_channels, 3)} or {(n_windows, n_channels, 3)} for "
                f"these signals, got {tuple(positions.shape)}."
            )
        return signals, positions
