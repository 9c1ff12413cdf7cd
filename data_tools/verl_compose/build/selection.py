"""Chooses Seeds by their measured pass rates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from verl_composition.chains.types import PassRate, Seed
from verl_composition.errors import CompositionError
from verl_composition.options import Options, option


@dataclass(frozen=True)
class Selection(Options):
    drop_unsolved: bool = option(False, "Leave out seeds with a pass rate of 0, such as `probe` records.")
    min_pass_rate: float | None = option(None, "Use only seeds with at least this pass rate.", ge=0, le=1)
    max_pass_rate: float | None = option(None, "Use only seeds with at most this pass rate.", ge=0, le=1)
    rated_by: str | None = option(None, "The model whose pass rates count, if there are several.", "MODEL")

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self._bounds
        if low > high:
            raise CompositionError(f"--min-pass-rate must not be above --max-pass-rate, got {low} and {high}.")
        if self.rated_by is not None and not self.active:
            raise CompositionError(
                "--rated-by selects nothing alone. Add --drop-unsolved, --min-pass-rate or --max-pass-rate."
            )

    @property
    def active(self) -> bool:
        return self.drop_unsolved or self._bounded

    def model(self, seeds: Sequence[Seed], sources: str) -> str:
        """The model whose pass rates to use. Rates of different models are not comparable, so this never guesses."""
        models = sorted({rate.model for seed in seeds for rate in seed.pass_rates})
        if not models:
            raise CompositionError(
                f"{sources}: no seed has a pass rate to select on. Run `verl-compose probe` on the bank."
            )
        if self.rated_by in models or (self.rated_by is None and len(models) == 1):
            return self.rated_by or models[0]
        cause = "several models have pass rates" if self.rated_by is None else f"`{self.rated_by}` has no pass rates"
        raise CompositionError(f"{sources}: {cause}. Give --rated-by with one of: {', '.join(models)}.")

    def apply(self, seeds: Sequence[Seed], model: str, left_out: Counter[str]) -> list[Seed]:
        """The Seeds that stay. If `model` rated none of them all stay, so that one of two sources can be filtered."""
        rates = [next((r for r in seed.pass_rates if r.model == model and r.total), None) for seed in seeds]
        if not any(rates):
            return list(seeds)
        reasons = [self._reason(rate) for rate in rates]
        left_out.update(filter(None, reasons))
        return [seed for seed, reason in zip(seeds, reasons, strict=True) if not reason]

    @property
    def _bounded(self) -> bool:
        return self.min_pass_rate is not None or self.max_pass_rate is not None

    @property
    def _bounds(self) -> tuple[float, float]:
        return self.min_pass_rate or 0.0, 1.0 if self.max_pass_rate is None else self.max_pass_rate

    def _reason(self, rate: PassRate | None) -> str:
        if rate is None:
            return "no_pass_rate" if self._bounded else ""
        if self.drop_unsolved and rate.correct == 0:
            return "never_solved"
        low, high = self._bounds
        return "pass_rate_too_low" if rate.rate < low else "pass_rate_too_high" if rate.rate > high else ""
