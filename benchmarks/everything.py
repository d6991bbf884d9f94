"""Time everything that users call, beside the peer at its best settings, with peak memory.

Usage: python benchmarks/everything.py [functions] [estimators] [commands] [overheads]

The size is base unless a row says otherwise. Memory is the peak above that before the call; for
a command, that of the whole process with its workers. Needs Linux.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import mne
import numpy as np
import peer
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from timing import (
    DEVICE,
    ON_GPU,
    best_setting,
    encode_on_device,
    interleave,
    peak_megabytes,
    print_machine,
    print_row,
    run_process,
    simulated_raw,
    write_root,
)

import mne_luna
from mne_luna.model.config import SIZES
from mne_luna.runtime.devices import REDUCED, has_arithmetic
from mne_luna.runtime.runner import Runner
from mne_luna.training.options import FEATURES

HEADER = "ours (s)", "peer (s)", "ratio", "ours (MB)", "peer (MB)"
PRECISION = "auto"  # bfloat16 on a GPU, as for the peer
OURS = mne_luna.Luna(SIZES["base"]).to(DEVICE).eval()
PEER = peer.encoder("base")


def compare(name, ours, theirs, rounds=3):
    """Print a row. The call that measures memory also warms up."""
    memory = [peak_megabytes(job) for job in (ours, theirs)]
    t = interleave({"ours": ours, "peer": theirs}, rounds=rounds, warm_up=False)
    print_row(
        name, f"{t['ours']:.3g}", f"{t['peer']:.3g}", f"{t['peer'] / t['ours']:.2f}×", *memory
    )


def positions_of(info):
    """Return the channels' places, for the peer."""
    return torch.tensor(mne_luna.resolve_channels(info).positions, device=DEVICE)


def best_batch(model, positions, n_samples):
    """Return the peer's fastest batch size for windows of this shape."""
    n_tokens = len(positions) * n_samples // 40
    sizes = sorted({max(1, (64 if ON_GPU else 1) * n // n_tokens) for n in (3000, 12000, 48000)})
    signals = torch.randn(sizes[-1], len(positions), n_samples, device=DEVICE)
    return best_setting(partial(peer.embed, model, signals, positions), sizes, rounds=1)


def simulated_epochs(n_epochs, n_channels, sfreq, seconds):
    """Return epochs of noise."""
    raw = simulated_raw(n_channels, sfreq, n_epochs * seconds + 1)
    return mne.make_fixed_length_epochs(raw, seconds, preload=True)[:n_epochs]


def best_filters(epochs):
    """Return the peer's preprocessing of these epochs' arrays, with its faster kind of filter."""
    prepare = partial(peer.epoch_windows, sfreq=epochs.info["sfreq"])
    some = epochs.get_data(copy=False)[:32]
    return partial(prepare, method=best_setting(lambda m: prepare(some, method=m), ["fir", "iir"]))


def embed_raw(name, raw, size="base", precision=PRECISION, **cutting):
    """Compare on a Raw. The peer has no mini, and takes base in its place."""
    ours, theirs = "mini" if size == "mini" else OURS, PEER
    if size not in ("base", "mini"):
        ours, theirs = mne_luna.Luna(SIZES[size]).to(DEVICE).eval(), peer.encoder(size)
    positions = positions_of(raw.info)
    batch = best_batch(theirs, positions, 256 * cutting.get("window", 5))
    prepare = partial(peer.raw_windows, raw, **cutting)
    n_jobs = best_setting(prepare, [None, torch.get_num_threads()])
    compare(
        name,
        partial(mne_luna.embed, raw, ours, precision=precision, **cutting),
        lambda: peer.embed(theirs, prepare(n_jobs), positions, batch),
    )


def embed_epochs(name, epochs, rounds):
    """Compare on Epochs."""
    positions, prepare = positions_of(epochs.info), best_filters(epochs)
    batch = best_batch(PEER, positions, prepare(epochs[0].get_data()).shape[-1])
    compare(
        name,
        partial(mne_luna.embed, epochs, OURS, precision=PRECISION),
        lambda: peer.embed(PEER, prepare(epochs.get_data(copy=False)), positions, batch),
        rounds,
    )


def functions():
    """Time ``embed`` and ``reconstruct``."""
    print_row("job", *HEADER, header=True)
    embed_epochs("embed one epoch of 5 s, 22 channels, 250 Hz", simulated_epochs(1, 22, 250, 5), 31)
    embed_epochs(
        "embed 5,000 epochs of 0.8 s, 32 channels, 500 Hz", simulated_epochs(5000, 32, 500, 0.8), 1
    )
    embed_raw(
        "embed 1 h in 30 s windows, 2 channels, 100 Hz", simulated_raw(2, 100, 3600), window=30
    )
    embed_raw("embed 2 min, 256 channels, 1 kHz", simulated_raw(256, 1000, 120))
    embed_raw(
        "embed 5 min with a step of 1 s, 32 channels, 512 Hz", simulated_raw(32, 512, 300), step=1
    )
    embed_raw("embed 10 min, 64 channels, 500 Hz", raw := simulated_raw(64, 500, 600))
    for precision in [] if ON_GPU else [*filter(has_arithmetic, REDUCED)][-1:]:
        embed_raw(f"the same in {precision}", raw, precision=precision)
    embed_raw("the same with mini", raw, "mini")
    for size, minutes in (("base", 10), ("large", 4), ("huge", 1)):
        embed_raw(
            f"embed {minutes} min, 22 channels, 250 Hz, {size}",
            simulated_raw(22, 250, 60 * minutes),
            size,
        )
    raw, decoder = simulated_raw(32, 500, 300), peer.network("base", 0).eval()
    theirs = partial(peer.reconstruct, decoder, raw, positions_of(raw.info))
    compare(
        "reconstruct 5 min, 32 channels, 500 Hz",
        partial(mne_luna.reconstruct, raw, OURS),
        partial(theirs, best_setting(theirs, [4, 16, 64], rounds=1)),
    )


def estimators():
    """Time the estimators on 160 epochs of 2 s and 32 channels at 500 Hz."""
    print_row("job", *HEADER, header=True)
    epochs, y = simulated_epochs(160, 32, 500, 2), np.arange(160) % 2
    X, positions, prepare = epochs.get_data(), positions_of(epochs.info), best_filters(epochs)
    batch, calls = best_batch(PEER, positions, 480), itertools.count(2)

    def cross_validate(features):
        pipeline = make_pipeline(features, StandardScaler(), LogisticRegression(alpha=100))
        return cross_val_score(pipeline, X * next(calls), y)  # data that we do not remember

    ours = mne_luna.LunaTransformer(OURS, info=epochs.info, pool="mean", precision=PRECISION)
    theirs = FunctionTransformer(lambda x: peer.embed(PEER, prepare(x), positions, batch))
    compare(
        "LunaTransformer in 5 folds",
        partial(cross_validate, ours),
        partial(cross_validate, theirs),
        2,
    )

    start, signals = peer.network("base", 2), prepare(X)
    piece = best_setting(
        partial(peer.finetune, start, signals[:40], y[:40], positions, 1), [8, 16, 32]
    )
    for name, features in {"LUNA alone": "luna", "all four kinds": FEATURES}.items():
        # With every channel, so that both do the same steps. Ours also fits its linear models.
        clf = mne_luna.LunaClassifier(OURS, features=features, max_passes=5, min_channels=None)
        compare(
            f"LunaClassifier.fit, 5 passes, {name}",
            partial(clf.fit, epochs, y),
            lambda: peer.finetune(start, prepare(X), y, positions, 5, piece),
            rounds=2,
        )
        compare(
            f"LunaClassifier.predict, {name}",
            partial(clf.predict, epochs),
            lambda: peer.embed(start.eval(), prepare(X), positions, batch),
        )


def commands():
    """Time whole processes on recordings of 20 s and 19 channels at 250 Hz."""
    print_row("command", *HEADER, header=True)
    batch = best_batch(PEER, torch.randn(19, 3, device=DEVICE), 1280)
    for n_recordings in (3, 300):
        with tempfile.TemporaryDirectory() as folder:
            root, work = write_root(Path(folder) / "root", n_recordings), Path(folder) / "work"
            OURS.save(model := Path(folder) / "base.safetensors")
            training = ["--out", work / "run", "--cache-dir", work / "cache", "--overwrite"]
            tuning = [
                "--target",
                "trial_type",
                "--window",
                5,
                "--min-channels",
                19,
                "--model",
                model,
            ]
            jobs = {
                "inspect": ([], None),
                "embed": (["--out", work / "run", "--model", model, "--precision", PRECISION], 0),
                "pretrain": ([*training, "--max-steps", 10, "--objective", "paper"], 10),
                "finetune": ([*training, *tuning, "--max-passes", 2, "--features", "luna"], 2),
            }
            for job, (options, length) in jobs.items():
                shutil.rmtree(work, ignore_errors=True)
                work.mkdir()
                for state in ("cold", "cached") if job != "inspect" else ("cold",):
                    seconds, memory = run_process("-m", "mne_luna", job, root, *options, "--quiet")
                    cells = [f"{seconds:.3g}", "", "", memory, ""]
                    if length is not None and (job, state) != ("embed", "cached"):
                        script = Path(__file__).with_name("peer_commands.py")
                        theirs = run_process(
                            script, job, root, work / "theirs", work / "npy", min(32, batch), length
                        )
                        cells[1:] = (
                            f"{theirs[0]:.3g}",
                            f"{theirs[0] / seconds:.2f}×",
                            memory,
                            theirs[1],
                        )
                    print_row(f"{job}, {n_recordings} recordings, {state}", *cells)


def overheads():
    """Time what we add to our own model, and to Python."""
    print_row("job", "seconds", "beside", "its seconds", "ratio", header=True)

    def row(name, job, other, baseline, rounds):
        t = interleave({"job": job, "baseline": baseline}, rounds)
        print_row(
            name,
            f"{t['job']:.3g}",
            other,
            f"{t['baseline']:.3g}",
            f"{t['job'] / t['baseline']:.2f}",
        )

    def python(*arguments):
        return partial(
            subprocess.run, [sys.executable, *arguments], capture_output=True, check=True
        )

    row(
        "mne-luna --help",
        python("-m", "mne_luna", "--help"),
        "python -c pass",
        python("-c", "pass"),
        5,
    )
    epoch, signals = simulated_epochs(1, 22, 250, 5), torch.randn(1, 22, 1280, device=DEVICE)
    encode = partial(encode_on_device, Runner(OURS), signals, positions_of(epoch.info))
    row("embed one epoch", partial(mne_luna.embed, epoch, OURS), "its encode", encode, 51)
    for n_recordings, seconds in ((100, 20), (12, 300)):
        with tempfile.TemporaryDirectory() as folder:
            root = write_root(Path(folder) / "root", n_recordings, seconds)
            raws = [mne.io.read_raw(path, preload=True) for path in root.rglob("*.edf")]
            row(
                f"embed_files, {n_recordings} recordings of {seconds} s",
                partial(mne_luna.embed_files, root, Path(folder) / "out", OURS, overwrite=True),
                "embed on each, in memory",
                lambda raws=raws: [mne_luna.embed(raw, OURS) for raw in raws],
                2,
            )


if __name__ == "__main__":
    print_machine()
    tables = {table.__name__: table for table in (functions, estimators, commands, overheads)}
    for name in sys.argv[1:] or tables:
        print(f"\n{name}\n")
        tables[name]()
