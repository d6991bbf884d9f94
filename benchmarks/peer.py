"""What we compare with: braindecode's LUNA, behind MNE's own preprocessing.

Each job is written as a careful user of those two would write it.
"""

import copy
import sys
import warnings
from unittest.mock import MagicMock, patch

import mne
import numpy as np
import torch

try:
    import torchaudio  # noqa: F401
except (ImportError, OSError):  # it fails beside a CPU-only torch; LUNA does not use it
    for module in ("torchaudio", "torchaudio.functional", "torchaudio.transforms"):
        sys.modules[module] = MagicMock()

warnings.filterwarnings("ignore", "enable_nested_tensor|`notch_widths")
mne.set_log_level("error")

# On import, braindecode asks for a montage by a name that MNE no longer has.
_montage = mne.channels.make_standard_montage
with patch(
    "mne.channels.make_standard_montage", lambda x: _montage(x.replace("standard", "colin27"))
):
    from braindecode.models import LUNA

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SIZES = {"base": (64, 4, 8), "large": (96, 6, 10), "huge": (128, 8, 24)}


def network(size, n_outputs):
    """Return the peer with a classifier, or for no outputs with its decoder."""
    width, queries, depth = SIZES[size]
    sizes = {"embed_dim": width, "num_queries": queries, "depth": depth}
    return LUNA(n_outputs=n_outputs, n_chans=22, n_times=1280, **sizes).to(DEVICE)


def encoder(size):
    """Return the peer with no head, so that it returns the latent."""
    model = network(size, 2)
    model.final_layer = torch.nn.Identity()
    return model.eval()


def autocast():
    """Return bfloat16 autocast on a GPU, and nothing on the CPU."""
    return torch.autocast("cuda", torch.bfloat16, enabled=DEVICE.type == "cuda")


def zscore(windows):
    """Return float32 windows of whole patches, z-scored."""
    windows = windows[..., : windows.shape[-1] // 40 * 40]
    std, mean = torch.std_mean(windows, dim=-1, keepdim=True)
    return (windows - mean) / (std + 1e-8)


def raw_windows(raw, n_jobs=None, window=5, step=None):
    """Filter, resample, cut and z-score a Raw."""
    nyquist = raw.info["sfreq"] / 2
    raw = raw.copy().load_data().filter(0.1, min(75, 0.95 * nyquist), n_jobs=n_jobs)
    if raw.info["line_freq"] < nyquist - 2:
        raw.notch_filter(raw.info["line_freq"], n_jobs=n_jobs)
    raw.resample(256, method="polyphase", n_jobs=n_jobs)
    data = torch.from_numpy(raw.get_data(units="uV").astype(np.float32)).to(DEVICE)
    return zscore(
        data.unfold(1, round(256 * window), round(256 * (step or window))).transpose(0, 1)
    )


def epoch_windows(data, sfreq, method="fir"):
    """Do the same for an array of epochs; ``method`` is that of MNE's filters."""
    data = mne.filter.filter_data(data, sfreq, None, 75, method=method)
    data = mne.filter.notch_filter(data, sfreq, 50, method=method, copy=False)
    data = mne.filter.resample(data, 256, sfreq, method="polyphase")
    return zscore(torch.from_numpy((1e6 * data).astype(np.float32)).to(DEVICE))


def encode(model, signals, positions, batch_size):
    """Run the model on (B, C, T) signals in batches."""
    batches = signals.split(batch_size)
    return torch.cat([model(x, channel_locations=positions.repeat(len(x), 1, 1)) for x in batches])


@torch.inference_mode()
def embed(model, signals, positions, batch_size):
    """Return the mean latent of each window."""
    with autocast():
        means = [encode(model, x, positions, batch_size).mean(1) for x in signals.split(batch_size)]
    return torch.cat(means).float().cpu().numpy()


def masked_output(model, signals, positions):
    """Return the reconstruction with half of the patches hidden, and the mask."""
    n_windows, n_channels, n_samples = signals.shape
    mask = torch.rand(n_windows, n_channels, n_samples // 40, device=DEVICE) < 0.5
    mask, rows = mask.repeat_interleave(40, -1), torch.arange(n_channels, device=DEVICE) % 90
    return model(signals, mask, positions.repeat(n_windows, 1, 1), rows.repeat(n_windows, 1)), mask


@torch.inference_mode()
def reconstruct(model, raw, positions, batch_size):
    """Return the filled-in signals at the recording's own rate."""
    outputs = [masked_output(model, x, positions)[0] for x in raw_windows(raw).split(batch_size)]
    data = torch.cat(outputs).transpose(0, 1).flatten(1).double().cpu().numpy()
    return mne.filter.resample(data, raw.info["sfreq"], 256, method="polyphase")


def train(model, loss, batches, piece):
    """Take an AdamW step for each batch of indices, accumulating over pieces of it."""
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.05, fused=True)
    for batch in batches:
        model.train()
        optimizer.zero_grad()
        for rows in batch.split(piece):
            with autocast():
                value = loss(rows) * len(rows) / len(batch)
            value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


def finetune(start, signals, y, positions, n_passes, piece):
    """Train on four fifths of the windows, and keep the weights that do best on the others."""
    model, n_training, best = copy.deepcopy(start), round(0.8 * len(y)), []
    y = torch.as_tensor(y, device=DEVICE)

    def loss(rows):
        return torch.nn.functional.cross_entropy(
            encode(model, signals[rows], positions, piece), y[rows]
        )

    def batches():
        for _ in range(n_passes):
            yield from torch.randperm(n_training).split(32)
            model.eval()
            with torch.no_grad(), autocast():
                value = loss(torch.arange(n_training, len(y))).item()
            if not best or value < best[0]:
                best[:] = value, copy.deepcopy(model.state_dict())

    train(model, loss, batches(), piece)
    model.load_state_dict(best[1])
    return model.eval()
