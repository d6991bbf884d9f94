"""From the predictions of a cross-validation to its metrics, and to their tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...decoding.combination import COMBINED
from ...decoding.controls import label_level, varying_setup
from ...decoding.fitting import Fitted, reason_not_to_tune
from ...decoding.metrics import MIN_UNITS, Bootstrap, unit_means
from ...decoding.validation import ALL, CHANCE, SETUP, TOGETHER, CrossValidation, Predictions
from ...runtime.weights import model_name
from ...utils.checks import listing
from ...utils.files import as_json
from ...utils.logs import versions, warn

FORMAT_VERSION = 2
TIME_BLOCKS = 10
LEVELS = "subjects", "recordings", "windows"


@dataclass(frozen=True, eq=False)
class Level:
    """The test windows, or their means by recording or by subject."""

    rows: np.ndarray  # the first window of each
    predicted: Predictions


def by_level(validation: CrossValidation, predicted: Predictions) -> dict[str, Level]:
    """Return the predictions at each level that has a label of its own, the headline's first."""
    windows, rows = validation.windows, np.flatnonzero(validation.fold)
    if windows.targets.kind == "classes":  # guessing a class that is never right is no fair rival
        tested = np.isin(range(len(windows.targets.names)), windows.label[rows])
        predicted = predicted | {CHANCE: predicted[CHANCE] * tested}
    units, level = {}, label_level(windows, validation.recording)
    if level == "subjects":
        units["subjects"] = windows.subject
    units["windows"] = validation.splitter.everything
    if len(windows.subjects) > 1 and windows.label_is_constant_in(validation.recording).all():
        units["recordings"] = validation.recording
    found = {}
    for name, unit in units.items():
        first, mean = unit_means(unit[rows])
        found[name] = Level(
            rows[first], {k: (mean @ x[rows]).round(12) for k, x in predicted.items()}
        )
    return found


def measure(
    validation: CrossValidation,
    levels: dict[str, Level],
    fits: Sequence[Fitted],
    n_permutations: int,
    *,
    target: str,
    notes: list[str],
) -> dict[str, Any]:
    """Return the content of metrics.json."""
    windows, rows, headline = validation.windows, levels["windows"].rows, next(iter(levels))
    units, is_alone = windows.subject.copy(), len(windows.subjects) == 1
    if is_alone:
        units[rows] = validation.splitter.blocks_of_time(rows, TIME_BLOCKS)
    n_test = {name: len(level.rows) for name, level in levels.items()}
    metrics: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "target": target,
        "classes": windows.targets.names if windows.targets.kind == "classes" else None,
        "folds": len(validation.splits),
        "split_by": sorted(validation.splitter.by),
        "resampled": "blocks of time" if is_alone else "people",
        "n_test": n_test | {"resampled": len(set(units[rows]))},
        "headline": headline,
        "settings": _settings(validation),
        "fits": [
            {"tuned": one.predictor.is_tuned, "weights": one.combination.shares} for one in fits
        ],
        "permutations": _permutation_test(validation, headline, n_permutations),
    }
    for name, level in levels.items():
        truth = windows.label[level.rows], units[level.rows], level.predicted[CHANCE]
        bootstrap = Bootstrap(*truth, in_folds=len(validation.splits) > 1)
        draws = {
            method: bootstrap.draws(x, is_main=method == COMBINED)
            for method, x in level.predicted.items()
        }
        metrics[name] = {method: bootstrap.scores(some) for method, some in draws.items()}
        if name == headline:
            main = {method: some[bootstrap.main] for method, some in draws.items()}
            added = bootstrap.summary(main.get(ALL, main[COMBINED]) - main[TOGETHER])
            metrics["luna_added"] = {"metric": bootstrap.main, **added}
            confound = _confound(varying_setup(windows), bootstrap, main[SETUP], main[CHANCE])
            metrics["confounded"], notes = bool(confound), confound + notes
    if (n_sampled := len(validation.sample.rows)) < len(windows):
        notes = [*notes, f"To limit memory use, the linear models used {n_sampled} of the windows."]
    return as_json(metrics | {"notes": notes + _on_tuning(validation, fits)})


def words(metric: str) -> str:
    """Return a metric's name for a sentence."""
    return "mean absolute error" if metric == "mae" else metric.replace("_", " ")


def score_tables(metrics: dict[str, Any], *, narrow: bool = False) -> dict[str, list[list[str]]]:
    """Return a table of methods by metrics for each level, under its title; the headline first.

    A ``narrow`` one fits a terminal, as only its first two metrics have intervals.
    """
    tables = {}
    for level in dict.fromkeys([metrics.get("headline", "windows"), *LEVELS]):
        is_repeat = level == "recordings" and metrics["n_test"].get(level) == metrics["n_test"].get(
            "subjects"
        )
        if (methods := metrics.get(level)) and not is_repeat:
            title = f"Scores of {metrics['n_test'][level]} test {level}"
            if metrics["n_test"]["resampled"] >= MIN_UNITS:
                title += f", with 95 % intervals over {_resampled(metrics)}"
            rows = [
                [name, *(_cell(x, brief=narrow and i > 1) for i, x in enumerate(scores.values()))]
                for name, scores in methods.items()
            ]
            tables[f"{title}:"] = [["", *methods[CHANCE]], *rows]
    return tables


def findings(metrics: dict[str, Any]) -> list[str]:
    """Return the sentences that go with the tables: what LUNA added, the p-value, and the notes."""
    lines = []
    if (added := metrics.get("luna_added")) and added["value"] is not None:
        line = f"LUNA added {added['value']:+z.3f} to the {words(added['metric'])}"
        line += " of the standard features"
        if (interval := added["interval"]) and interval[0] == interval[1] == 0:
            line += f": it changed the score for none of the {_resampled(metrics)}"
        elif interval:
            line += " (95 % interval {:+z.3f} to {:+z.3f}".format(*interval)
            line += f" over {_resampled(metrics)})"
            line += ", which is not distinguishable from zero" * (interval[0] <= 0 <= interval[1])
        lines.append(f"{line}.")
    if test := metrics.get("permutations"):
        level = test["level"].replace("windows", "trials or stretches of time")
        lines.append(
            f"p = {test['p']:.3g}, from {test['n']} permutations of the labels of {level}. "
            f"With the network frozen, the decoder scored {test['score']:.3f} on the true labels, "
            f"and {np.mean(test['scores']):.3f} on the permuted ones."
        )
    if len(classes := metrics["classes"] or []) == 2:
        lines.append(f"The positive class, for f1 and auc_pr, is {classes[1]!r}.")
    return lines + metrics["notes"]


def _settings(validation: CrossValidation) -> dict[str, Any]:
    options, runner, common = validation.options, validation.runner, validation.windows.conditions
    settings = {"model": model_name(runner.model), "model_sha256": runner.digest}
    settings |= {k: getattr(common, k) for k in ("passband", "reference", "duration", "tmin")}
    return settings | options.to_dict() | {"seed": options.seed, **runner.describe(), **versions()}


def _confound(
    aspects: dict[str, list[str]], bootstrap: Bootstrap, setup: np.ndarray, chance: np.ndarray
) -> list[str]:
    """Warn if the set-up alone beats chance, by all of its interval."""
    gains = (setup - chance) * (-1 if bootstrap.main == "mae" else 1)
    if not (aspects and (bootstrap.summary(gains)["interval"] or gains)[0] > 1e-6):
        return []
    details = "; ".join(f"{aspect} {listing(values)}" for aspect, values in aspects.items())
    note = (
        f"The set-up alone ({', '.join(aspects)}) predicts the label, with a "
        f"{words(bootstrap.main)} of {setup[0]:.2f}. The decoder may be telling amplifiers or "
        f"sites apart. Score it on recordings that share one set-up; these differ in {details}."
    )
    warn(note)
    return [note]


def _on_tuning(validation: CrossValidation, fits: Sequence[Fitted]) -> list[str]:
    windows, options = validation.windows, validation.options
    reasons = [reason_not_to_tune(windows, one.validation, options) for one in validation.splits]
    if all(reasons) or not options.tunes:
        return [*filter(None, reasons[:1])]
    n_tuned = sum(one.predictor.is_tuned for one in fits)
    return [
        f"Fine-tuning helped on validation data, and was kept, in {n_tuned} of {len(fits)} fits."
    ]


def _permutation_test(validation: CrossValidation, headline: str, n: int) -> dict[str, Any] | None:
    if not n:
        return None
    windows = validation.windows
    unit = windows.subject if headline == "subjects" else validation.splitter.everything
    scores = validation.runner.ranks.on_first(lambda: validation.under_permutations(n, unit))
    gains = (scores[1:] - scores[0]) * (1 if windows.targets.kind == "classes" else -1)
    p = (1 + np.sum(~(gains < -1e-12))) / (n + 1)
    level = label_level(windows, validation.recording)
    return {"n": n, "level": level, "p": float(p), "score": scores[0], "scores": scores[1:]}


def _resampled(metrics: dict[str, Any]) -> str:
    return f"{metrics['n_test']['resampled']} {metrics['resampled'].replace('people', 'subjects')}"


def _cell(score: dict[str, Any], *, brief: bool) -> str:
    if score["value"] is None:
        return "n/a"
    if brief or not score["interval"]:
        return f"{score['value']:z.3f}"
    return "{:z.3f} ({:z.2f} to {:z.2f})".format(score["value"], *score["interval"])
