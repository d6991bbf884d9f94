"""A linear model on fixed features: the encoder's, or a baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ..dataset import WindowSet
from ..model.losses import supervised_loss

# The penalty on the squared weights, for each feature. The first suits a few hundred trials.
PENALTIES = (1 / 4, 10 / 4, 1 / 40, 1 / 400)
# A few validation subjects are a noisy judge, so a later candidate must win clearly.
CLEARLY_BETTER = 0.9

Rows = tuple[np.ndarray, np.ndarray]  # float32 features, in which NaN is unknown, and their windows


@dataclass(frozen=True, eq=False)
class Probe:
    """Weights on standardised features."""

    centre: np.ndarray
    spread: np.ndarray
    weight: np.ndarray  # (outputs, features)
    bias: np.ndarray
    penalty: float
    loss: float = 0.0  # on the validation rows
    view: slice = field(default_factory=lambda: slice(None))  # the columns that it reads

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return the outputs."""
        x = _standardised(features[:, self.view], self.centre, self.spread)
        # einsum, because the threads of numpy's matrix product would fight with torch's
        return np.einsum("nf,of->no", x, self.weight) + self.bias


@dataclass(frozen=True)
class Prober:
    """Fits probes under the loss of fine-tuning: logistic, or least squares."""

    windows: WindowSet
    balanced: bool

    def best(self, rows: Rows, held: np.ndarray, views: Sequence[slice], *, refit: bool) -> Probe:
        """Choose the view and the penalty on the held rows; then perhaps fit on those too."""
        features, which = rows
        pairs = (
            ((features[~held, v], which[~held]), (features[held, v], which[held])) for v in views
        )
        probes = [self._choose(*pair) for pair in pairs]
        best = _preferred(probes)
        view = views[probes.index(best)]
        return replace(
            self.fit((features[:, view], which), best.penalty) if refit else best, view=view
        )

    def _choose(self, training: Rows, validation: Rows) -> Probe:
        """Fit on the training rows, with the penalty that the validation rows prefer."""
        (features, which), kind = validation, self.windows.targets.kind
        if not len(which):
            return self.fit(training, PENALTIES[0])
        # Each at its best confidence, or easy validation subjects would favour the boldest.
        scales = [1.0] if kind == "values" else np.geomspace(1 / 8, 8, 13).tolist()
        probes: list[Probe] = []
        for penalty in PENALTIES:
            probe = self.fit(training, penalty)
            outputs, truth = torch.from_numpy(probe(features)), self._truth(which)
            loss = min(float(supervised_loss(kind, scale * outputs, *truth)) for scale in scales)
            probes.append(replace(probe, loss=loss))
            if len(probes) > 2 and _preferred(probes) is not probes[-1]:
                break  # still less of a penalty would not help
        return _preferred(probes)

    def fit(self, rows: Rows, penalty: float, offsets: np.ndarray | float = 0.0) -> Probe:
        """Fit a probe whose outputs add to ``offsets``, which scikit-learn's models cannot."""
        (features, which), kind = rows, self.windows.targets.kind
        centre, spread = features.mean(0), features.std(0)
        if (gaps := np.isnan(centre)).any():
            known = np.ma.masked_invalid(features[:, gaps])
            centre[gaps], spread[gaps] = known.mean(0).filled(0), known.std(0).filled(0)
        spread = np.where(spread > 1e-5 * np.abs(centre), spread, 1)
        x, truth = torch.from_numpy(_standardised(features, centre, spread)), self._truth(which)
        n_outputs, n_features = len(self.windows.targets.names), x.shape[1]
        unit = n_features**-0.5  # puts the weights on the scale of the biases, for the optimiser
        weight, bias = x.new_zeros(n_outputs, n_features), x.new_zeros(n_outputs)
        search = {"tolerance_change": 1e-7, "history_size": 10, "line_search_fn": "strong_wolfe"}
        parameters = [weight.requires_grad_(), bias.requires_grad_()]
        optimizer = torch.optim.LBFGS(parameters, max_iter=200, **search)  # type: ignore[arg-type]

        def objective() -> torch.Tensor:
            optimizer.zero_grad()
            outputs = unit * (weight @ x.T).T + bias + torch.as_tensor(offsets, dtype=x.dtype)
            loss = (
                supervised_loss(kind, outputs, *truth)
                + penalty / truth[1].numel() * weight.square().sum()
            )
            loss.backward()
            return loss.detach()

        optimizer.step(objective)
        return Probe(centre, spread, unit * weight.detach().numpy(), bias.detach().numpy(), penalty)

    def _truth(self, which: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        y = self.windows.targets.encode(self.windows.label[which])
        weights = self.windows.weights(which, balanced=self.balanced)
        return torch.from_numpy(y), torch.from_numpy(weights)


def _preferred(probes: Sequence[Probe]) -> Probe:
    """Return the first probe, unless a later one is clearly better."""
    best = probes[0]
    for probe in probes[1:]:
        if probe.loss < CLEARLY_BETTER * best.loss:
            best = probe
    return best


def _standardised(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    x = features - centre
    x /= spread
    x[np.isnan(x)] = 0
    return x
