"""How long and how fast to train. Free of torch, so that ``--help`` can show the defaults."""

import math
from dataclasses import dataclass

from ..utils.checks import check_choice, check_count, check_flag, check_fraction, check_positive

DEFAULT_PASSES = 60
SCRATCH_RATE = 5e-4
CONTINUED_RATE = 1e-4


@dataclass(frozen=True)
class Settings:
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
    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.05
    max_gradient_norm: float = 1.0
    final_rate_share: float = 1 / 500
    patience: int | None = None  # in passes; with it, the starting weights can be the best

    def __post_init__(self) -> None:
        for name in ("max_steps", "batch_size", "accumulate", "validate_every", "patience"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("learning_rate", "max_passes", "max_minutes"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        check_count("seed", self.seed, least=0)
        check_fraction("warmup", self.warmup)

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

    def rate(self, progress: float) -> float:
        """Return the learning rate at this share of the run: a linear rise, then a cosine."""
        if progress < self.warmup or self.warmup == 1:
            return self.learning_rate * progress / self.warmup
        fall = (1 + math.cos(math.pi * min(1, (progress - self.warmup) / (1 - self.warmup)))) / 2
        return self.learning_rate * (self.final_rate_share + (1 - self.final_rate_share) * fall)


@dataclass(frozen=True)
class Tuning:
    """The options of fine-tuning, which the estimators and ``finetune`` share."""

    frozen: bool = False
    pool: str | int = "auto"
    learning_rate: float = CONTINUED_RATE
    max_passes: float = 50
    patience: int = 10
    batch_size: int = 32
    layer_decay: float | None = None
    drop_path: float | None = None
    min_channels: int | None = 16
    class_weight: str | None = "balanced"
    refit: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        check_flag("frozen", self.frozen)
        check_flag("refit", self.refit)
        check_choice("class_weight", self.class_weight, ["balanced", None])
        if isinstance(self.pool, str):
            check_choice("pool", self.pool, ["auto", "mean"])
        else:
            check_count("pool", self.pool)
        if self.min_channels is not None:
            check_count("min_channels", self.min_channels)
        for name in ("layer_decay", "drop_path"):
            if getattr(self, name) is not None:
                check_fraction(name, getattr(self, name))
        check_count("patience", self.patience)
        check_positive("max_passes", self.max_passes)
        self.settings()

    def settings(self) -> Settings:
        """Return the paper's optimiser and schedule."""
        return Settings(
            self.learning_rate,
            max_passes=self.max_passes,
            batch_size=self.batch_size,
            warmup=0.1,
            seed=self.seed,
            betas=(0.9, 0.999),
            final_rate_share=1 / 20,
            patience=self.patience,
        )
