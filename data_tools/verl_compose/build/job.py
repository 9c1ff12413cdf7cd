"""One run of `build`: load, select, assemble, write, report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from verl_compose.build.assembler import TOO_LONG, Assembler, Plan
from verl_compose.build.selection import Selection
from verl_compose.build.tokens import TokenCounter
from verl_compose.build.writer import NothingBuiltError, write_chains
from verl_compose.cli.printing.build import say_build
from verl_compose.cli.printing.seeds import counted, say_coverage, say_reading, warn_of_style
from verl_compose.cli.terminal import say
from verl_compose.seeds import Reading, load_seeds
from verl_compose.seeds.drops import write_rejects
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import Seed
from verl_composition.errors import CompositionError


@dataclass(frozen=True)
class Job:
    sources: Sequence[str]
    heads_from: Sequence[str]
    reading: Reading
    selection: Selection
    plan: Plan
    composer: Composer
    style: Mapping[str, str | None]
    """The style's flags. None stands for the bank's own."""
    tokenizer: str | None
    split: str

    def run(self, output: Path, rejects: Path | None) -> None:
        counter = TokenCounter(self.tokenizer) if self.tokenizer else None
        loads = [load_seeds(self.sources, self.reading)]
        if self.heads_from:
            # Columns, conditions and the domain describe the main source. Nothing may leak from either.
            loads.append(load_seeds(self.heads_from, Reading(exclude=self.reading.exclude)))
        if rejects:
            write_rejects(rejects, [reject for loaded in loads for reject in loaded.rejects])
        banks = [loads[0].bank(**self.style)]
        banks += [replace(loaded, styles=set()).bank() for loaded in loads[1:]]
        for loaded, bank in zip(loads, banks, strict=True):
            say_reading(loaded)
            say_coverage(bank)
        style = banks[0].style
        warn_of_style(style)

        pools = self._selected([list(bank) for bank in banks])
        assembler = Assembler(pools[0], pools[-1], replace(self.composer, style=style), self.plan, counter)
        try:
            write_chains(assembler, output, self.split)
        except NothingBuiltError:
            raise self._nothing_built(assembler) from None
        say_build(assembler, self.plan, output, self.split)

    @property
    def _names(self) -> str:
        return ", ".join((*self.sources, *self.heads_from))

    def _selected(self, pools: list[list[Seed]]) -> list[list[Seed]]:
        if not self.selection.active:
            return pools
        model = self.selection.model([seed for pool in pools for seed in pool], self._names)
        chosen = []
        for pool, sources in zip(pools, (self.sources, self.heads_from), strict=False):
            left_out: Counter[str] = Counter()
            chosen.append(self.selection.apply(pool, model, left_out))
            names, reasons = ", ".join(sources), f" ({counted(left_out)})" if left_out else ""
            if not chosen[-1]:
                raise CompositionError(
                    f"{names}: no seed is left by the pass rates of {model}{reasons}. Widen the range."
                )
            say(f"By the pass rates of {model}, {len(chosen[-1]):,} of {len(pool):,} seeds of {names} stay{reasons}.")
        return chosen

    def _nothing_built(self, assembler: Assembler) -> CompositionError:
        reasons = assembler.tally.unused + assembler.tally.short
        if TOO_LONG in reasons or (self.plan.max_prompt_tokens and not assembler.heads):
            remedy = "Raise --max-prompt-tokens."
        elif not assembler.tails and self.composer.answer == "tail":
            remedy = "A tail needs a constant that can be hidden; --answer bound needs none."
        elif not assembler.heads or not assembler.tails:
            remedy = "A problem needs an answer that yields a number; give other seeds."
        else:
            remedy = "Give more seeds" + (", or lower --depth." if self.plan.depth > 2 else ".")
        return CompositionError(
            f"{self._names}: no chain of depth {self.plan.depth} can be built from {len(assembler.tails):,} tails and "
            f"{len(assembler.heads):,} seeds with a head ({counted(reasons)}). {remedy}"
        )
