"""Sorts the seeds of a bank by the positions that they can take in a chain."""

from collections.abc import Mapping, Sequence

from verl_composition.analysis.bank import Bank
from verl_composition.chains import MAX_DEPTH
from verl_composition.chains.composer import Composer, Role, unguessable_head
from verl_composition.chains.types import Seed
from verl_composition.curriculum import constants as tuned
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.errors import CompositionError


class SeedPools:
    """Each pool is a list of indices into `seeds`.

    `tails` may be served alone, and `ends` may end a deeper chain. `starts` may come first, and `middles` in between.
    """

    def __init__(
        self, bank: Bank, composer: Composer, settings: CurriculumSettings, sources: Mapping[str, str]
    ) -> None:
        self.seeds = list(bank)
        if not self.seeds:
            raise CompositionError("The bank has no seeds. Make one with `verl-compose prepare SEEDS -o bank.parquet`.")
        self.index_of = {seed.id: index for index, seed in enumerate(self.seeds)}
        self.tails = self._of_domains(settings.tail_domains, "tail_domains")
        self.ends = [index for index in self.tails if not composer.lacks(self.seeds[index], Role.TAIL)]
        self.source_of = {
            index: sources.get(self.seeds[index].id) or _source(self.seeds[index], bank) for index in self.tails
        }
        earlier = self._of_domains(settings.head_domains, "head_domains")
        starts = [index for index in earlier if not composer.lacks(self.seeds[index], Role.FIRST)]
        good = [index for index in starts if unguessable_head(self.seeds[index])]
        self._start_with(good, composer)
        if len(good) < tuned.ENOUGH_GOOD_HEADS * len(starts) or self.deepest < max(settings.depths):
            self._start_with(starts, composer)
        self._check(settings)

    def tails_at(self, depth: int, source: str | None = None) -> list[int]:
        indices = self.tails if depth == 1 else self.ends
        return indices if source is None else [index for index in indices if self.source_of[index] == source]

    def indices(self, ids: Sequence[str]) -> list[int]:
        """A seed that is not in the bank has the index -1."""
        return [self.index_of.get(id_, -1) for id_ in ids]

    def ids(self, indices: Sequence[int]) -> list[str]:
        return [self.seeds[index].id if index >= 0 else "" for index in indices]

    def pool(self, role: Role) -> list[int]:
        """The seeds that can be an earlier problem in this `role`."""
        return self.starts if role is Role.FIRST else self.middles

    def _start_with(self, starts: list[int], composer: Composer) -> None:
        self.starts = starts
        self.middles = [index for index in starts if not composer.lacks(self.seeds[index], Role.MIDDLE)]
        self.deepest = self._deepest()

    def _of_domains(self, domains: Sequence[str], key: str) -> list[int]:
        present = {seed.domain for seed in self.seeds}
        for domain in domains:
            if domain not in present:
                raise CompositionError(
                    f"composition.{key} names {domain!r}, but no seed of the bank has that domain. "
                    f"Choose among: {', '.join(sorted(map(str, present))[:20])}."
                )
        return [index for index, seed in enumerate(self.seeds) if not domains or seed.domain in domains]

    def _deepest(self) -> int:
        """The greatest depth at which every position can have a seed of its own."""
        if not self.ends:
            return 1
        ends = set(self.ends)
        limits = (
            len(self.middles) + 2,
            len(self.starts) + 1,
            len(ends.union(self.middles)) + 1,
            len(ends.union(self.starts)),
        )
        return min(MAX_DEPTH, *limits)

    def _check(self, settings: CurriculumSettings) -> None:
        if settings.has_stages:
            needed, key = max(settings.depths), "stage_depths" if settings.stage_depths else "max_depth"
        else:
            needed = max(settings.min_depth, min(max(settings.depths), 2))
            key = "min_depth" if settings.min_depth > 1 else "max_depth"
        if needed > self.deepest:
            raise CompositionError(
                f"The bank cannot make a chain of depth {needed}: of its {len(self.seeds)} seeds, {len(self.starts)} "
                f"can come first (that takes a head), {len(self.middles)} between (a head and a site) and "
                f"{len(self.ends)} last, and no seed may come twice. Add seeds, loosen composition.sites, head_domains "
                f"or tail_domains, or lower composition.{key} to {self.deepest}."
            )


def _source(seed: Seed, bank: Bank) -> str:
    return str((seed.format and seed.format.row().get("data_source")) or bank.style.data_source)
