"""What we compare with: braindecode's LUNA, behind MNE's own preprocessing."""

import sys
import warnings
from unittest.mock import MagicMock

import mne
import numpy as np
import torch

try:
    import torchaudio  # noqa: F401
except (ImportError, OSError):  # it fails beside a CPU-only torch; LUNA does not use it
    for module in ("torchaudio", "torchaudio.functional", "torchaudio.transforms"):
        sys.modules[module] = MagicMock()

warnings.filterwarnings("ignore", "Montage name|enable_nested_tensor")

from braindecode.models import LUNA  # noqa: E402


def encoder(config, device):
    """Return the peer at our size, with no head, so that it returns the latent."""
    model = LUNA(
        n_outputs=2,
        n_chans=22,
        n_times=1280,
        embed_dim=config.patch_width,
        num_queries=config.n_queries,
        depth=config.depth,
    )
    model.final_layer = torch.nn.Identity()
    return model.to(device).eval()


def pretrainer(config, device):
    """Return the peer with its reconstruction decoder, in training mode."""
    sizes = {
        "embed_dim": config.patch_width,
        "num_queries": config.n_queries,
        "depth": config.depth,
    }
    return LUNA(n_outputs=0, n_chans=22, n_times=1280, **sizes).to(device).train()


def encode(model, signals, positions, batch_size):
    """Encode (B, C, T) signals in batches."""
    return torch.cat(
        [
            model(batch, channel_locations=positions.repeat(len(batch), 1, 1))
            for batch in signals.split(batch_size)
        ]
    )


def embed(model, raw, positions, batch_size, n_jobs):
    """Embed 5 s windows as a careful user of MNE and braindecode would."""
    raw = raw.copy().filter(0.1, 75, n_jobs=n_jobs)
    raw.notch_filter(raw.info["line_freq"], n_jobs=n_jobs)
    raw.resample(256, method="polyphase", n_jobs=n_jobs)
    data = torch.from_numpy(raw.get_data(units="uV").astype(np.float32))
    windows = data.to(positions.device).unfold(1, 1280, 1280).transpose(0, 1)
    std, mean = torch.std_mean(windows, dim=-1, keepdim=True)
    latent = encode(model, (windows - mean) / (std + 1e-8), positions, batch_size)
    return latent.mean(1).cpu().numpy()


mne.set_log_level("error")
