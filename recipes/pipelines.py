"""The decoders that a researcher would write without mne-luna.

Each takes all trials in microvolts, and returns a function from training rows, test rows, classes
and groups to the test rows' predicted classes. What needs no labels is computed once.
"""

import copy
import sys
from pathlib import Path

import mne
import numpy as np
import torch
from mne.decoding import CSP
from pyriemann.estimation import Covariances, XdawnCovariances
from pyriemann.tangentspace import TangentSpace
from scipy.signal import butter, sosfiltfilt, welch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

BANDS = (1, 4), (4, 8), (8, 13), (13, 30), (30, 45)


def band_pass(x, info, low, high):
    """Filter forwards and backwards."""
    high = min(high, 0.95 * info["sfreq"] / 2)
    return sosfiltfilt(butter(4, (low, high), "bandpass", fs=info["sfreq"], output="sos"), x)


def logistic(x, training, test, y, groups):
    """Predict by logistic regression, with its penalty chosen on groups of the training rows."""
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    grid = {"alpha": [1000, 100, 10, 1, 0.1]}
    search = GridSearchCV(model, grid, scoring="balanced_accuracy", cv=GroupKFold(3))
    return search.fit(x[training], y[training], groups=groups[training]).predict(x[test])


def lda(y):
    """Return shrinkage LDA for which all classes are equally likely."""
    priors = np.full(len(set(y)), 1 / len(set(y)))
    return LinearDiscriminantAnalysis("lsqr", "auto", priors)


def in_tangent_space(signals):
    """Decode from the covariances of each of some sets of signals."""
    covariances = [Covariances("oas").transform(x) for x in signals]

    def decode(training, *rest):
        x = np.hstack([TangentSpace().fit(c[training]).transform(c) for c in covariances])
        return logistic(x, training, *rest)

    return decode


def with_lda(x):
    """Decode fixed features."""
    x = x.reshape(len(x), -1)
    return lambda training, test, y, _: lda(y).fit(x[training], y[training]).predict(x[test])


def filter_bank(x, info):
    """Covariances in five bands."""
    return in_tangent_space(band_pass(x, info, *b) for b in BANDS if b[0] < info["lowpass"])


def motor_covariances(x, info):
    """Covariances at 8–30 Hz."""
    return in_tangent_space([band_pass(x, info, 8, 30)])


def flicker_covariances(x, info, rates=(13, 17, 21)):
    """One covariance of the signals filtered around each rate of flicker, which it is told."""
    return in_tangent_space([np.hstack([band_pass(x, info, f - 0.5, f + 0.5) for f in rates])])


def spectrum_lda(x, info):
    """The log spectrum at 1–45 Hz."""
    frequencies, power = welch(x, info["sfreq"], nperseg=round(info["sfreq"]))
    return with_lda(np.log(power[..., 1:][..., frequencies[1:] <= min(45, info["lowpass"])] + 1e-9))


def waveform_lda(x, info):
    """The waveform from its start, in bins of 1/32 s, or in 16 bins if it lasts over a second."""
    n_bins = 16 if x.shape[-1] > 1.1 * info["sfreq"] else round(32 * x.shape[-1] / info["sfreq"])
    x = np.stack([part.mean(-1) for part in np.array_split(x, n_bins, -1)], -1)
    x -= x.mean(-1, keepdims=True)
    return with_lda(x.clip(*np.percentile(x, [1, 99])))


def xdawn(x, info):
    """The covariances of each trial with the classes' xDAWN-filtered averages."""
    x = mne.filter.resample(x, down=info["sfreq"] / 64, verbose="error")

    def decode(training, test, y, groups):
        steps = make_pipeline(
            XdawnCovariances(min(4, x.shape[1] // 2), estimator="oas"), TangentSpace()
        )
        return logistic(steps.fit(x[training], y[training]).transform(x), training, test, y, groups)

    return decode


def csp_lda(x, info):
    """Six spatial patterns of the power at 8–30 Hz."""
    x = band_pass(x, info, 8, 30)

    def decode(training, test, y, _):
        steps = make_pipeline(CSP(6, reg=1e-3, cov_est="epoch", log=True), lda(y))
        return steps.fit(x[training], y[training]).predict(x[test])

    return decode


def eegnet(x, info, max_passes=100, patience=15):
    """EEGNet at 128 Hz, at its best loss on a fifth of the training groups."""
    sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
    import peer  # noqa: F401 (it makes braindecode importable)
    from braindecode.models import EEGNet

    x = mne.filter.resample(x, down=info["sfreq"] / 128, verbose="error")
    x -= x.mean(-1, keepdims=True)

    def decode(training, test, y, groups):
        signals = torch.tensor(x / np.median(x[training].std(-1))).float().clamp(-20, 20)
        classes, codes = np.unique(y, return_inverse=True)
        codes, inner = torch.tensor(codes), GroupKFold(min(5, len(set(groups[training]))))
        fitted, held = (training[r] for r in next(inner.split(training, groups=groups[training])))
        weights = 1 / codes[training].bincount()
        torch.manual_seed(0)
        model = EEGNet(n_chans=x.shape[1], n_outputs=len(classes), n_times=x.shape[2])
        model.to(memory_format=torch.channels_last)  # twice as fast on a CPU
        optimizer, best = torch.optim.AdamW(model.parameters(), 1e-3), (np.inf, 0, model)

        def loss(rows):
            outputs = torch.cat([model(some) for some in signals[rows].split(64)])
            return torch.nn.functional.cross_entropy(outputs, codes[rows], weights)

        for number in range(max_passes):
            model.train()
            for rows in torch.tensor(fitted)[torch.randperm(len(fitted))].split(32):
                optimizer.zero_grad()
                loss(rows).backward()
                optimizer.step()
            model.eval()
            with torch.no_grad():
                best = min(best, (loss(held).item(), number, copy.deepcopy(model)))
            if number - best[1] >= patience and len(fitted) > 640:  # few trials make short passes
                break
        with torch.no_grad():
            return classes[best[2](signals[test]).argmax(1).numpy()]

    return decode


BY_KIND = {
    "rest": {"pyRiemann, filter bank": filter_bank, "LDA, spectrum": spectrum_lda},
    "ssvep": {"pyRiemann, flicker bands": flicker_covariances, "LDA, spectrum": spectrum_lda},
    "motor": {"pyRiemann, 8–30 Hz": motor_covariances, "CSP + LDA": csp_lda},
    "erp": {"pyRiemann, xDAWN": xdawn, "LDA, waveform": waveform_lda},
}
