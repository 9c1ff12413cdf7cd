"""Merges copies of a problem. Which copy survives depends on their content and never on their order."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields, replace

from verl_composition.analysis.spelling import fingerprint, same_answer
from verl_composition.chains.render import PromptStyle, mask
from verl_composition.chains.types import RULES, PassRate, RowFormat, Seed, Site, SiteTrial
from verl_composition.errors import CompositionError

ANALYSERS = (RULES, "llm", "hybrid")
_MEANINGLESS = re.compile(r"(?<!\d) | (?!\d)|\$")


@dataclass(frozen=True, slots=True)
class SeedCopy:
    """A usable row, before duplicates are merged."""

    source: str
    location: str
    """Where a person finds the row, such as "line 7"."""
    problem: str
    answer: str
    domain: str
    pass_rates: tuple[PassRate, ...] = ()
    seed: Seed | None = None
    """The analysis, if the row comes with one."""
    format: RowFormat | None = None
    leaks: tuple[SiteTrial, ...] = ()
    row: int = 0
    """The index of the row in its table."""
    data_source: str | None = None
    """The row's own name for its source. It is None if we wrote the row, in which case nothing needs trimming."""
    needs_instruction: bool = False
    """The row keeps its format, but is only a problem and an answer, so our scorer will grade it."""
    solution: str = ""
    """The row's worked steps or equation, from which Variants may be made."""
    varied: tuple[Seed, ...] = ()
    """The analyses with Variants that this copy, and those merged into it, came with. Variants survive a new one."""
    trusted: bool = False
    """The user has asked for the row's source to be composed, whatever it looks like."""

    @classmethod
    def of(cls, seed: Seed, source: str, row: int = 0) -> "SeedCopy":
        content = seed.problem, seed.answer, seed.domain, seed.pass_rates
        varied = (seed,) if seed.has_variants else ()
        return cls(source, f"seed {seed.id}", *content, seed, seed.format, seed.leaks, row, varied=varied)

    def apply_to(self, seed: Seed) -> Seed:
        """Return `seed` with this copy's domain, pass rates, format, leaks and Variants."""
        if any(other is not seed for other in self.varied):
            seed = replace(seed, sites=tuple(_with_variants(site, seed, self.varied) for site in seed.sites))
        notes = (self.pass_rates, self.domain, self.format, self.leaks)
        if (seed.pass_rates, seed.domain, seed.format, seed.leaks) == notes:
            return seed
        return replace(seed, pass_rates=self.pass_rates, domain=self.domain, format=self.format, leaks=self.leaks)


def _with_variants(site: Site, seed: Seed, varied: Iterable[Seed]) -> Site:
    """`site` with the Variants of the same number in other copies. One whose answer is disputed is dropped."""

    def masked(one: Site, problem: str) -> str:
        """Which numbers of the problem the Site covers, however the copy is spaced."""
        return fingerprint(mask(problem, one, "?hidden?", ""))

    by_value = {variant.value: [variant] for variant in site.variants}
    for copy in varied:
        for other in copy.sites:
            if other.value == site.value and masked(other, copy.problem) == masked(site, seed.problem):
                for variant in other.variants:
                    by_value.setdefault(variant.value, []).append(variant)
    agreed = (
        first if seed.heads else replace(first, heads=())
        for first, *others in by_value.values()
        if all(one.answer == first.answer or same_answer(one.answer, first.answer) for one in others)
    )
    return replace(site, variants=tuple(agreed))


def marked_as_custom(seed: Seed) -> bool:
    """Whether the seed's own fields show that a user analysed it.

    Older banks mark a user's seeds as "rules" too. But the rules always say why a head or a site is missing.
    """
    unexplained = (seed.heads and not (seed.sites or seed.no_site)) or (seed.sites and not (seed.heads or seed.no_head))
    return seed.analyser not in ANALYSERS or (seed.analyser == RULES and bool(unexplained))


def common_style(styles: Collection[PromptStyle], sources: str, **chosen: str | None) -> PromptStyle:
    """Combine the `chosen` fields with those of `styles`, which must agree on every field that is not chosen."""
    style: dict[str, str] = {}
    for name in (one.name for one in fields(PromptStyle)):
        inherited = {getattr(one, name) for one in styles or [PromptStyle()]}
        given = chosen.get(name)
        if given is None and len(inherited) > 1:
            flag = "--" + name.replace("_", "-")
            raise CompositionError(
                f"{sources}: the banks were prepared with different {flag}. "
                f"Give {flag} to `verl-compose prepare`, which joins banks into one, or to `build`."
            )
        style[name] = inherited.pop() if given is None else given
    return PromptStyle(**style)


def merge(
    entries: Iterable[SeedCopy], is_custom: Callable[[Seed], bool] = marked_as_custom
) -> tuple[list[SeedCopy], list[SeedCopy]]:
    """Return one entry for each problem, and the entries whose copies disagree about the answer."""
    by_text = defaultdict(list)
    for entry in entries:
        by_text[_normalised(entry.problem)].append(entry)

    conflicting: list[SeedCopy] = []
    by_fingerprint = defaultdict(list)
    for copies in by_text.values():
        first = _merge_copies(copies, is_custom)
        if all(same_answer(answer, first.answer) for answer in {copy.answer for copy in copies} - {first.answer}):
            by_fingerprint[fingerprint(first.problem)].append(first)
        else:
            conflicting += copies

    # Near copies are merged too, because in one chain each would show the number that the other hides. If their
    # answers differ they are different problems: the fingerprint ignores brackets, which can matter.
    kept: list[SeedCopy] = []
    for alike in by_fingerprint.values():
        by_answer = defaultdict(list)
        for entry in alike:
            by_answer[fingerprint(entry.answer) if len(alike) > 1 else ""].append(entry)
        kept += [_merge_copies(copies, is_custom) for copies in by_answer.values()]
    return kept, conflicting


def confirmed_leaks(trials: Iterable[SiteTrial]) -> tuple[SiteTrial, ...]:
    """Keep the trials that show a leak. For each model and site, the latest trial with the most samples decides."""
    deciding = {(one.model, one.value): one for one in sorted(trials, key=lambda one: one.total)}
    return tuple(trial for _, trial in sorted(deciding.items()) if trial.leaks)


def _normalised(problem: str) -> str:
    """Normalise case and spacing. Texts with one seed id are equal here too, so merged seeds have distinct ids."""
    return _MEANINGLESS.sub("", " ".join(unicodedata.normalize("NFKC", problem).casefold().split()))


def _merge_copies(copies: list[SeedCopy], is_custom: Callable[[Seed], bool]) -> SeedCopy:
    if len(copies) == 1:
        return copies[0]
    ranked = sorted(copies, key=_rank)
    if len({_rank(copy)[:2] for copy in copies if copy.seed}) > 1:  # `is_custom` may be slow, so only where it decides
        ranked.sort(key=lambda copy: not (copy.seed and is_custom(copy.seed)))
    rates: dict[str, PassRate] = {}
    for copy in reversed(ranked):
        for rate in copy.pass_rates:
            earlier = rates.pop(rate.model, rate)
            rates[rate.model] = max(rate, earlier, key=lambda one: one.total)
    leaks = confirmed_leaks(leak for copy in reversed(ranked) for leak in copy.leaks)
    varied = tuple(seed for copy in ranked for seed in copy.varied)
    solution = next((copy.solution for copy in ranked if copy.solution), "")
    return replace(ranked[0], pass_rates=tuple(rates.values()), leaks=leaks, solution=solution, varied=varied)


def _rank(entry: SeedCopy) -> tuple[object, ...]:
    """The sort key for the copy to keep: one that is already analysed comes first, and of those the most useful."""
    seed = entry.seed
    analysis = (
        (-bool(seed.heads) - bool(seed.sites), repr((seed.heads, seed.sites, seed.analyser))) if seed else (1, "")
    )
    notes = repr((entry.pass_rates, entry.format, entry.leaks))
    return (*analysis, entry.problem, len(entry.answer), entry.answer, entry.domain, notes, entry.solution)
