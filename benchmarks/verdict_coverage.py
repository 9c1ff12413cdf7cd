"""How often the interval of `report BASELINE RUN` holds the true difference, over many scripted pairs of runs.

Each problem has a difficulty, and gains from the second method to its own degree. Accuracy rises quickly and then
levels off. The second run's steps cost more, so its validations never fall at the baseline's token counts.
"""

from typing import NamedTuple

import numpy as np

from verl_compose.report.runs import TrainingRun
from verl_compose.report.verdict import compare
from verl_composition.sampling.run_folder import ValidationResult

TRIALS, BUDGET = 500, 1_000_000


class Scenario(NamedTuple):
    name: str
    problems: int
    samples: int
    repeats: int = 1
    spacings: tuple[float, float] = (0.1, 0.23)
    """The tokens between two validations of the baseline and of the other run, as shares of the budget."""
    luck: float = 0.0
    """The deviation, in logits, of what one run learns."""


SCENARIOS = (
    Scenario("30 problems, 1 sample", 30, 1),
    Scenario("30 problems, 8 samples", 30, 8),
    Scenario("200 problems, 1 sample", 200, 1),
    Scenario("200 problems, 8 samples", 200, 8),
    Scenario("30 problems, 8 samples, 3 runs each", 30, 8, repeats=3),
    Scenario("200 problems, 8 samples, 2 validations", 200, 8, spacings=(0.5, 0.8)),
    Scenario("200 problems, 8 samples, lucky runs", 200, 8, luck=0.15),
)


def draw_problems(count: int, rng: np.random.Generator) -> np.ndarray:
    return np.array([rng.normal(-1, 2, count), rng.normal(1, 1, count)])


def pass_rates(problems: np.ndarray, tokens: float, gain: float, luck: float = 0.0) -> np.ndarray:
    ease, benefit = problems
    progress = 1 - np.exp(-3 * tokens / BUDGET)
    return 1 / (1 + np.exp(-ease - progress * (1 + luck + gain * benefit)))


def scripted_run(
    label: str, scenario: Scenario, problems: np.ndarray, spacing: float, gain: float, rng: np.random.Generator
) -> TrainingRun:
    run, luck = TrainingRun(label, label=label, results={"set": {}}), rng.normal(0, scenario.luck)
    possible = [ValidationResult("", "set", count, scenario.samples, 0.0, 0) for count in range(scenario.samples + 1)]
    for step in range(int(np.ceil(1 / spacing)) + 1):
        tokens = round(step * spacing * BUDGET)
        counts = rng.binomial(scenario.samples, pass_rates(problems, tokens, gain, luck)).tolist()
        run.steps[step] = {"composition/tokens_total": tokens}
        run.results["set"][step] = {str(key): possible[count] for key, count in enumerate(counts)}
    return run


def measure(scenario: Scenario, gain: float, truth: float, rng: np.random.Generator) -> np.ndarray:
    """How often the interval held the truth, the run was called better, and the baseline's best was missed."""
    outcomes = []
    for _ in range(TRIALS):
        problems = draw_problems(scenario.problems, rng)
        runs = [
            scripted_run(label, scenario, problems, spacing, own_gain, rng)
            for label, spacing, own_gain in zip(("baseline", "run"), scenario.spacings, (0, gain), strict=True)
            for _ in range(scenario.repeats)
        ]
        (verdict,) = compare(runs).verdicts
        assert verdict.interval and verdict.tokens == BUDGET
        is_covered = verdict.interval[0] <= truth <= verdict.interval[1]
        outcomes.append((is_covered, verdict.outcome == "better", verdict.run.tokens_to_baseline_best is None))
    return np.mean(outcomes, axis=0)


def main() -> None:
    rng, gain = np.random.default_rng(0), 0.35
    everyone = draw_problems(2_000_000, rng)
    truth = float(np.mean(pass_rates(everyone, BUDGET, gain) - pass_rates(everyone, BUDGET, 0)))
    print(f"| scenario | equal runs called equal | they miss the best | {100 * truth:+.1f} points covered | found |")
    print("|---|--:|--:|--:|--:|")
    for scenario in SCENARIOS:
        (equal, _, missed), (covered, found, _) = measure(scenario, 0, 0, rng), measure(scenario, gain, truth, rng)
        print(f"| {scenario.name} | {equal:.1%} | {missed:.0%} | {covered:.1%} | {found:.0%} |", flush=True)


if __name__ == "__main__":
    main()
