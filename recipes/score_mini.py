"""Score how well a pretrained model fills in the held-out subjects of the PhysioNet sets.

Usage: python recipes/score_mini.py DATA MODEL
"""

import sys

import mne
import numpy as np
import physionet
import torch

import mne_luna
from mne_luna.model.losses import reconstruction_losses
from mne_luna.training.pretraining import half_hidden
from mne_luna.windows.windowing import Windowing


@torch.no_grad()
def masked_ratio(model, raws, **options):
    """Return the masked loss over that of predicting zero."""
    rng, masked, zero = np.random.default_rng(0), 0, 0
    for raw in raws:
        for batch in Windowing(**options).open(raw).batches():
            batch = half_hidden(batch, rng).map(torch.from_numpy)
            inputs = batch.signals, batch.positions, batch.mask, batch.name_rows
            guess = model.reconstruct(*inputs)[0]
            masked += len(batch) * reconstruction_losses(guess, batch.signals, batch.mask)[0]
            zero += len(batch) * reconstruction_losses(0 * guess, batch.signals, batch.mask)[0]
    return float(masked / zero)


def print_losses(data, model):
    """Print the masked loss on the held-out subjects, in several shapes."""
    files = {"imagery": physionet.imagery_files, "arithmetic": physionet.arithmetic_files}
    raws = {
        name: [physionet.read(path) for s in held for path in files[name](data, s).values()]
        for name, held in physionet.HELD_OUT.items()
    }
    shapes = {
        "all channels, 5 s": lambda raw: {},
        "all channels, 0.3 s": lambda raw: {"window": 0.3125},
        "all channels, 1 s": lambda raw: {"window": 1},
        "all channels, 30 s": lambda raw: {"window": 30},
        "TCP bipolar, 5 s": lambda raw: {"reference": "tcp"},
        "C3, C4, O1, O2, 5 s": lambda raw: {
            "picks": mne.pick_channels_regexp(raw.ch_names, r"(EEG )?(C[34]|O[12])")
        },
        "Cz, 5 s": lambda raw: {"picks": mne.pick_channels_regexp(raw.ch_names, r"(EEG )?Cz")},
    }
    print("\n| input |", " | ".join(raws), "|\n|---|---|---|")
    for name, options in shapes.items():
        ratios = (masked_ratio(model, some, **options(some[0])) for some in raws.values())
        print(f"| {name} |", " | ".join(f"{ratio:.3f}" for ratio in ratios), "|", flush=True)


def print_hidden_channels(data, model):
    """Print how well each channel, hidden alone, is filled in by the model and by splines."""
    print("\n| set | the model | spherical splines |\n|---|---|---|")
    files = {"imagery": lambda s: physionet.imagery_files(data, s)[4]}
    files["arithmetic"] = lambda s: physionet.arithmetic_files(data, s)["rest"]
    for name, held_out in physionet.HELD_OUT.items():
        errors = []
        for subject in held_out:
            raw = physionet.read(files[name](subject), preload=True).filter(0.5, 45).crop(10, 40)
            placed = mne_luna.resolve_channels(raw.info)
            places = dict(zip(placed.ch_names, placed.positions, strict=True))
            places.pop("EEG A2-A1", None)  # a spline has no place for a pair
            raw.pick(list(places))
            raw.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"))
            for channel in raw.ch_names:
                by_splines = raw.copy()
                by_splines.info["bads"] = [channel]
                guesses = (
                    mne_luna.reconstruct(raw, model, channels=channel),
                    by_splines.interpolate_bads(),
                )
                truth = raw.get_data(channel)
                errors.append([np.std(g.get_data(channel) - truth) / truth.std() for g in guesses])
        quartiles = np.percentile(errors, [50, 25, 75], axis=0).T
        cells = ["{:.2f} ({:.2f}–{:.2f})".format(*row) for row in quartiles]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    mne.set_log_level("error")
    for table in (print_losses, print_hidden_channels):
        table(sys.argv[1], mne_luna.load_model(sys.argv[2]))
