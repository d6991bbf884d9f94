"""How long and how fast to train. Free of torch, so that ``--help`` can show the defaults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..model.config import SIZES, LunaConfig
from ..utils.checks import (
    check_choice,
    check_count,
    check_flag,
    check_fraction,
    check_positive,
    listing,
)

OBJECTIVES = "spectral", "paper"
OPTIMIZERS = "adamw", "muon"
DEFAULT_PASSES = 60
SCRATCH_LEARNING_RATE = 5e-4
CONTINUED_LEARNING_RATE = 1e-4
MAX_CONTEXT = 50
LUNA = "luna"
STANDARD = "spectrum", "covariance", "waveform"
FEATURES = LUNA, *STANDARD


@dataclass(frozen=True)
class TrainingOptions:
    """The options of the training loop."""

    learning_rate: float
    max_steps: int | None = None
    max_passes: float | None = None
    max_minutes: float | None = None
    batch_size: int = 32
    accumulate: int = 1
    warmup: float = 0.05
    validate_every: int | None = None
    seed: int = 0
    optimizer: str = OPTIMIZERS[0]
    betas: tuple[float, float] = (0.9, 0.98)
    final_share: float = 1 / 500  # of the peak learning rate
    patience: int | None = None  # in passes; with it, the starting weights can be the best

    def __post_init__(self) -> None:
        for name in ("max_steps", "batch_size", "accumulate", "validate_every", "patience"):
            check_count(name, getattr(self, name), optional=True)
        for name in ("learning_rate", "max_passes", "max_minutes"):
            check_positive(name, getattr(self, name), optional=True)
        check_count("seed", self.seed, least=0)
        check_fraction("warmup", self.warmup)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that a pretraining run stores."""
        names = "learning_rate", "max_steps", "max_passes", "max_minutes", "batch_size"
        others = "accumulate", "warmup", "validate_every", "seed", "optimizer"
        return {name: getattr(self, name) for name in (*names, *others)}

    @property
    def follows_clock(self) -> bool:
        """Whether minutes are the only limit, and so set the schedule."""
        return bool(self.max_minutes and not (self.max_steps or self.max_passes))

    def n_steps(self, steps_per_pass: float) -> int | None:
        """Return the length of the schedule, or None if it follows the clock."""
        if self.follows_clock:
            return None
        passes = self.max_passes or (None if self.max_steps else DEFAULT_PASSES)
        limits = [self.max_steps, passes and math.ceil(round(passes * steps_per_pass, 6))]
        return int(min(limit for limit in limits if limit))

    def learning_rate_at(self, progress: float) -> float:
        """Return the learning rate at this share of the run: a linear rise, then a cosine."""
        if progress < self.warmup or self.warmup == 1:
            return self.learning_rate * progress / self.warmup
        fall = (1 + math.cos(math.pi * min(1, (progress - self.warmup) / (1 - self.warmup)))) / 2
        return self.learning_rate * (self.final_share + (1 - self.final_share) * fall)


@dataclass(frozen=True)
class FinetuningOptions:
    """The options of fine-tuning, which the estimators and ``finetune`` share."""

    features: str | Sequence[str] = FEATURES
    align: bool = False
    context: int = 0
    frozen: bool = False
    pool: str | int = "auto"
    tune: str | int = "auto"
    learning_rate: float | None = None
    max_passes: float = 10
    patience: int = 5
    batch_size: int = 32
    layer_decay: float | None = None
    drop_path: float | None = None
    min_channels: int | None = 16
    class_weight: str | None = "balanced"
    refit: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.features, str | list | tuple) or not self.features:
            raise ValueError(
                f"features must be some of {listing(FEATURES)}, got {self.features!r}."
            )
        for name in [self.features] if isinstance(self.features, str) else self.features:
            check_choice("features", name, FEATURES)
        check_flag("align", self.align)
        check_count("context", self.context, least=0)
        if self.context > MAX_CONTEXT:
            raise ValueError(
                f"context must be at most {MAX_CONTEXT} windows on each side, got {self.context}."
            )
        check_flag("frozen", self.frozen)
        check_flag("refit", self.refit)
        check_choice("class_weight", self.class_weight, ["balanced", None])
        if isinstance(self.pool, str):
            check_choice("pool", self.pool, ["auto", "mean"])
        else:
            check_count("pool", self.pool)
        if self.tune not in ("auto", "all", "lora", *range(257)) or isinstance(
            self.tune, bool | float
        ):
            raise ValueError(
                f"tune must be 'auto', 'all', 'lora' or a number of blocks, got {self.tune!r}. "
                "For no fine-tuning, pass frozen=True."
            )
        check_count("min_channels", self.min_channels, optional=True)
        for name in ("layer_decay", "drop_path"):
            if getattr(self, name) is not None:
                check_fraction(name, getattr(self, name))
        check_count("patience", self.patience)
        check_positive("max_passes", self.max_passes)
        self.training()

    @property
    def kinds(self) -> list[str]:
        """The sets of features, each once and in the usual order."""
        chosen = [self.features] if isinstance(self.features, str) else self.features
        return [name for name in FEATURES if name in chosen]

    @property
    def tunes(self) -> bool:
        """Whether the network may be fine-tuned."""
        return LUNA in self.kinds and not self.frozen

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that runs and estimators store, but for the seed."""
        names = "frozen", "pool", "learning_rate", "max_passes", "patience", "batch_size"
        more = "layer_decay", "drop_path", "min_channels", "class_weight", "refit"
        stored = {name: getattr(self, name) for name in (*names, *more, "align", "context", "tune")}
        return stored | {"features": self.kinds}

    def for_network(self, config: LunaConfig) -> "FinetuningOptions":
        """Fill in what depends on the network: the paper's values for its sizes, or else mini's."""
        usual = {"learning_rate": 1e-3, "layer_decay": 1.0, "drop_path": 0.1}
        if config.depth >= SIZES["base"].depth and self.tune != "lora":
            decay = 0.5 if config.depth == SIZES["base"].depth else 0.8
            usual |= {"learning_rate": CONTINUED_LEARNING_RATE, "layer_decay": decay}
        if config.depth >= SIZES["huge"].depth:
            usual["drop_path"] = 0.2
        unset: dict[str, Any] = {k: v for k, v in usual.items() if getattr(self, k) is None}
        return replace(self, **unset)

    def training(self) -> TrainingOptions:
        """Return the paper's optimiser and schedule."""
        return TrainingOptions(
            CONTINUED_LEARNING_RATE if self.learning_rate is None else self.learning_rate,
            max_passes=self.max_passes,
            batch_size=self.batch_size,
            warmup=0.1,
            seed=self.seed,
            betas=(0.9, 0.999),
            final_share=1 / 20,
            patience=self.patience,
        )
