"""Measures how often a model solves each seed, either unchanged or with one of its sites hidden."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from verl_compose.llm.groups import GradedGroup, GroupSampler, PromptGroup
from verl_compose.llm.request import SamplingParams
from verl_composition.analysis.bank import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.render import mask
from verl_composition.chains.rows import to_row
from verl_composition.chains.seed_options import free_symbols
from verl_composition.chains.types import PassRate, Seed, Site, SiteTrial
from verl_composition.curriculum.outcome import GroupOutcome

REQUEST_FAILED = "request failed (not counted)"


class Measurements:
    """Collects one model's outcomes, and turns them into the pass rates and site trials that a bank stores."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._counts: dict[tuple[str, Site | None], Counter[str]] = defaultdict(Counter)

    def add(self, seed_id: str, hidden: Site | None, outcome: GroupOutcome) -> None:
        if outcome.total:
            self._counts[seed_id, hidden].update(correct=outcome.correct, total=outcome.total, cut_off=outcome.cut_off)

    def pass_rates(self) -> dict[str, PassRate]:
        return {id_: PassRate(self._model, **counts) for (id_, hidden), counts in self._counts.items() if not hidden}

    def site_trials(self) -> dict[str, list[SiteTrial]]:
        trials = defaultdict(list)
        # Of two sites with the same value a bank keeps the last trial, so the one that leaks more goes last.
        for (id_, hidden), counts in sorted(self._counts.items(), key=lambda item: item[1]["correct"]):
            if hidden:
                trials[id_].append(SiteTrial(self._model, hidden.value, counts["correct"], counts["total"]))
        return dict(trials)


class _SeedGroups(Sequence[PromptGroup]):
    """Builds each group when it is needed, because all the rows of a large bank would take gigabytes."""

    def __init__(self, bank: Bank, sampling: SamplingParams, n: int, sites: bool) -> None:
        self.questions = [(seed, site) for seed in bank for site in (seed.sites if sites else [None])]
        self._composer, self._data_source = Composer(bank.style), bank.style.data_source
        self._sampling, self.indexes = sampling, range(n)

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, index: int) -> PromptGroup:  # type: ignore[override]
        seed, site = self.questions[index]
        chain = self._composer.plain(masked(seed, [site]) if site else seed)
        return PromptGroup(to_row(chain, self._data_source, index), self._sampling, self.indexes)


class Probe:
    """Asks each seed `n` times. With `sites`, it instead hides each site in turn and asks that problem `n` times."""

    def __init__(self, bank: Bank, sampling: SamplingParams, n: int, sites: bool = False) -> None:
        self.groups = _SeedGroups(bank, sampling, n, sites)

    def run(self, sampler: GroupSampler) -> tuple[Measurements, Counter[str]]:
        """Return what was measured, and how many samples ended in each way."""
        sampler.check(self.groups)
        sampler.sample_all(self.groups)
        measurements, endings = Measurements(sampler.client.model), Counter[str]()
        for (seed, site), graded in zip(self.groups.questions, sampler.grade_all(self.groups), strict=True):
            measurements.add(seed.id, site, graded.outcome)
            endings.update(_count_endings(graded, len(self.groups.indexes)))
        return measurements, endings


def _count_endings(graded: GradedGroup, requested: int) -> dict[str, int]:
    outcome = graded.outcome
    wrong = [grade for grade in graded.grades if not (grade.correct or grade.cut_off or grade.timed_out)]
    return {
        "right": outcome.correct,
        "wrong": sum(grade.answered for grade in wrong),
        "no final answer": sum(not grade.answered for grade in wrong),
        "cut off": outcome.cut_off,
        "grading timed out": outcome.timeouts,
        REQUEST_FAILED: requested - outcome.total,
    }


def masked(seed: Seed, sites: Sequence[Site]) -> Seed:
    """Replace each of `sites` with a symbol, without saying what it stands for. The seed keeps its id."""
    symbols = free_symbols(seed.letters, len(sites)) or [f"X_{{{index}}}" for index in range(len(sites))]
    pieces = [
        (replace(site, spans=(span,)), symbol)
        for site, symbol in zip(sites, symbols, strict=True)
        for span in site.spans
    ]
    problem = seed.problem
    # From the right, so that no edit moves a span that is still to come.
    for piece, symbol in sorted(pieces, key=lambda one: -one[0].spans[0].start):
        problem = mask(problem, piece, symbol, "" if seed.money else "$")
    return replace(seed, problem=problem, sites=tuple(sites))
