"""The peer's side of the commands, as a whole process on a BIDS root of one cap.

Usage: python benchmarks/peer_commands.py embed|pretrain|finetune ROOT OUT CACHE BATCH_SIZE STEPS
"""

import sys
from pathlib import Path

import mne_bids
import numpy as np
import peer
import torch

job, root, out, cache = sys.argv[1], *map(Path, sys.argv[2:5])
size, n_steps = map(int, sys.argv[5:7])
paths = mne_bids.find_matching_paths(root, datatypes="eeg", suffixes="eeg", extensions=".edf")
for folder in (out, cache):
    folder.mkdir(exist_ok=True)
chs = mne_bids.read_raw_bids(paths[0]).set_montage("colin27_1005").info["chs"]
positions = torch.tensor(np.array([ch["loc"][:3] for ch in chs])).float().to(peer.DEVICE)


def cached_windows(path):
    """Return a recording's windows, preprocessing it only once."""
    file = cache / f"{path.basename}.npy"
    if not file.exists():
        np.save(file, peer.raw_windows(mne_bids.read_raw_bids(path)).cpu().numpy())
    return torch.from_numpy(np.load(file)).to(peer.DEVICE)


def masked_loss(rows):
    """Return the paper's reconstruction loss."""
    output, mask = peer.masked_output(model, signals[rows], positions)
    errors = torch.nn.functional.smooth_l1_loss(output.float(), signals[rows], reduction="none")
    return 2 * (errors * torch.where(mask, 1, 0.05)).mean()


if job == "embed":
    model = peer.encoder("base")
    for path in paths:
        signals = peer.raw_windows(mne_bids.read_raw_bids(path))
        np.save(out / f"{path.basename}.npy", peer.embed(model, signals, positions, size))
    sys.exit()

parts = [cached_windows(path) for path in paths]
signals = torch.cat(parts)
if job == "pretrain":
    model, n_held = peer.network("base", 0), min(512, max(len(parts[0]), len(signals) // 10))
    order = n_held + torch.randperm(len(signals) - n_held)
    batches = [order.roll(32 * step)[:32] for step in range(n_steps)]
    for some in ([], batches):  # validating before and after, as we do
        peer.train(model, masked_loss, some, size)
        model.eval()
        with torch.no_grad(), peer.autocast():
            print(sum(masked_loss(rows).item() for rows in torch.arange(n_held).split(size)))
else:
    y, n_fitted = np.arange(len(signals)) % 2, round(0.8 * len(signals))
    model = peer.finetune(
        peer.network("base", 2), signals[:n_fitted], y[:n_fitted], positions, n_steps, size
    )
    with torch.no_grad(), peer.autocast():
        np.save(
            out / "test.npy", peer.encode(model, signals[n_fitted:], positions, size).float().cpu()
        )
torch.save(model.state_dict(), out / "model.pt")
