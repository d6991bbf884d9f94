"""EDF and BDF files written byte by byte, with the oddities that no library will write."""

import numpy as np

SFREQ = 256
NAMES = ["Fp1", "Fp2", "F3", "F4", "C3", "C4", "O1", "O2"]


def microvolts(seconds=20, n_channels=8, seed=0):
    return np.rint(30 * np.random.default_rng(seed).standard_normal((n_channels, seconds * SFREQ)))


def write(path, data, names=NAMES, *, bits=16, starts=None, notes=(), encoding="utf-8", **fields):
    """Write records of 1 s that begin at ``starts``; ``notes`` are onsets, durations and texts."""
    n_records, width, limit = data.shape[1] // SFREQ, bits // 8, 2**15 - 1
    plus = ("EDF" if bits == 16 else "BDF") + ("+D" if starts else "+C")
    per_signal = [
        (16, [*names, plus[:3] + " Annotations"]),
        (80, []),
        (8, fields.get("units", ["uV"] * len(names))),
        *[(8, [sign * limit] * (len(names) + 1)) for sign in (-1, 1, -1, 1)],
        (80, fields.get("filters", [])),
        (8, [SFREQ] * len(names) + [40]),
        (32, []),
    ]
    n_signals = len(names) + 1
    general = f"{'X':160}02.03.2122.00.00{256 * (n_signals + 1):<8}{plus:44}{n_records:<8}1       "
    header = f"{general}{n_signals:<4}" + "".join(
        "".join(f"{value!s:{size}}" for value in values).ljust(size * n_signals)
        for size, values in per_signal
    )
    content = [
        fields.get("version", b"0       " if bits == 16 else b"\xffBIOSEMI"),
        header.encode(),
    ]
    for record, start in zip(np.hsplit(data, n_records), starts or range(n_records), strict=True):
        content.append(
            np.ascontiguousarray(record, "<i4").view("u1").reshape(-1, 4)[:, :width].tobytes()
        )
        own = [
            f"+{at}\x15{length}\x14{text}\x14\0" for at, length, text in notes if int(at) == start
        ]
        content.append(
            "".join([f"+{start}\x14\x14\0", *own]).encode(encoding).ljust(40 * width, b"\0")
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(content))
    return path
