"""Analyses each problem, by the rules or by a user's function. An analysis that a user made is never overwritten."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from verl_composition.analysis.merging import ANALYSERS, SeedCopy, marked_as_custom
from verl_composition.analysis.rules import analyse
from verl_composition.analysis.variants import with_variants
from verl_composition.chains.types import RULES, Seed
from verl_composition.errors import CompositionError
from verl_composition.progress import data_log, progress
from verl_composition.tables.table import GLOBAL_SETTINGS
from verl_composition.workers import worker_map

Analyse = Callable[[str, str, str], Seed]
# Problems are sent to a worker in chunks of this size, and there is at most one worker for every two chunks.
_CHUNK = 200


@dataclass(frozen=True)
class CustomAnalyser:
    """A user's `function(problem, answer, domain)`, and the name under which a bank records it."""

    name: str
    function: Analyse

    @classmethod
    def of(cls, given: str | Analyse) -> "CustomAnalyser":
        if callable(given):
            named = given if hasattr(given, "__qualname__") else type(given)
            return cls(f"{named.__module__}:{named.__qualname__}", given)
        if ":" not in str(given):
            raise CompositionError(f"--analyser must be {', '.join(ANALYSERS)} or MODULE:FUNCTION, got {given!r}.")
        with GLOBAL_SETTINGS:
            sys.path.insert(0, folder := str(Path.cwd()))
            try:
                return cls(given, pkgutil.resolve_name(given))
            except Exception as error:  # whatever the user's module raises
                raise CompositionError(
                    f"--analyser {given} cannot be loaded ({error!r}). Write MODULE:FUNCTION, without .py, for a "
                    "module that is installed or in the current folder."
                ) from error
            finally:
                sys.path.remove(folder)

    def seed_of(self, copy: SeedCopy) -> Seed:
        try:
            found = self.function(copy.problem, copy.answer, copy.domain)
            if not isinstance(found, Seed) or (found.problem, found.answer) != (copy.problem, copy.answer):
                raise CompositionError(f"It must return a Seed with the row's problem and answer, not {found!r:.200}")
            checked = Seed.create(copy.problem, copy.answer, copy.domain, heads=found.heads, sites=found.sites)
        except Exception as error:  # whatever the user's function raises
            raise CompositionError(
                f"{copy.source}, {copy.location}: the analyser {self.name} failed. {type(error).__name__}: {error}"
            ) from error
        return replace(checked, no_head=found.no_head, no_site=found.no_site, analyser=self.name)


def is_custom(seed: Seed) -> bool:
    """Whether a user may have made the analysis. One marked "rules" is ours only if today's rules reproduce it."""
    if (marked := marked_as_custom(seed)) or seed.analyser != RULES or not (seed.heads or seed.sites):
        return marked
    again = _by_rules(seed.problem, seed.answer, seed.domain, trusted=True)
    return (again.heads, again.sites) != (seed.heads, tuple(replace(site, variants=()) for site in seed.sites))


def analyse_copies(copies: Sequence[SeedCopy], custom: CustomAnalyser | None) -> list[Seed]:
    """Return the Seed of each copy. A copy keeps the analysis that it came with, unless that is ours and outdated."""
    copies = _without_outdated(copies, custom is not None)
    fresh = [copy for copy in copies if copy.seed is None]

    def analyse_chunk(start: int) -> list[Seed]:
        chunk = fresh[start : start + _CHUNK]
        if custom:
            return [custom.seed_of(one) for one in chunk]
        return [
            with_variants(_by_rules(one.problem, one.answer, one.domain, one.trusted), one.solution) for one in chunk
        ]

    # A user's function may hold a model or a connection, which a fork would break.
    with worker_map(analyse_chunk, most=1 if custom else len(fresh) // (2 * _CHUNK)) as run:
        seeds = chain.from_iterable(run(range(0, len(fresh), _CHUNK)))
        pairs = list(zip(fresh, progress(seeds, "Analysing", len(fresh)), strict=True))
    pairs += [(copy, _with_late_variants(copy.seed, copy.solution)) for copy in copies if copy.seed]
    return [copy.apply_to(seed) for copy, seed in pairs]


def _with_late_variants(seed: Seed, solution: str) -> Seed:
    """A bank that is prepared together with its source file gains the variants that the file's solutions give."""
    return with_variants(seed, solution) if solution and not (seed.has_variants or is_custom(seed)) else seed


def _by_rules(problem: str, answer: str, domain: str, trusted: bool) -> Seed:
    """A row that keeps its format keeps its no-break spaces, which the rules must read as spaces."""
    seed = analyse(problem.replace("\xa0", " "), answer, domain, trusted=trusted)
    return seed if seed.problem == problem else replace(seed, problem=problem)


def _without_outdated(copies: Sequence[SeedCopy], custom: bool) -> list[SeedCopy]:
    """Discard our analysis if a user's analyser is given or the domain changed: science answers count as rounded."""
    current, own = [], 0
    for copy in copies:
        if (seed := copy.seed) and (custom or (seed.analyser == RULES and seed.domain != copy.domain)):
            if is_custom(seed):
                own += 1
            else:
                copy = replace(copy, seed=None)
        current.append(copy)
    if own:
        data_log.warning(
            f"{own:,} seeds keep their analysis, which is a user's own or not what the rules give now. "
            "To replace it, prepare them from their source."
        )
    return current
