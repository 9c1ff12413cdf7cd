"""One run of `build`, split into steps so that the command can print what happened after each."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa

from verl_compose.build.assembler import TOO_LONG, RowAssembler
from verl_compose.build.output import OutputOptions
from verl_compose.build.plan import BuildPlan
from verl_compose.build.selection import Selection
from verl_compose.build.tokens import token_counter
from verl_compose.build.writer import draw_rows
from verl_compose.overwriting import TRAINING_FILE
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.prepare import PrepareResult, prepare_bank
from verl_composition.analysis.seeds.drops import counted
from verl_composition.analysis.seeds.sources import ReadOptions, as_sources
from verl_composition.chains.composer import Composer
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.seed_options import guesser_of
from verl_composition.chains.types import Seed
from verl_composition.chains.wording import load_wording
from verl_composition.errors import CompositionError
from verl_composition.files import parquet_writer


class BuildJob:
    def __init__(
        self, source: Any, reading: ReadOptions, writing: OutputOptions, selection: Selection, plan: BuildPlan
    ) -> None:
        self._sources, self._reading, self._writing = as_sources(source), reading, writing
        self._selection, self._plan = selection, plan
        self._names = ", ".join(map(str, (*self._sources, *plan.heads_from)))
        writing.check([*self._sources, *plan.heads_from], reading, plan.split, kind=TRAINING_FILE)
        self._composer = Composer(
            PromptStyle(),
            plan.sites,
            plan.answer,
            plan.shape,
            plan.relations,
            load_wording(plan.wording),
            plan.partial_credit,
            plan.numbers,
        )
        self._counter = token_counter(plan.tokenizer, plan.max_prompt_tokens)

    def load(self) -> list[tuple[PrepareResult, Bank]]:
        """The main source, and then that of `heads_from` if there is one."""
        loads = [prepare_bank(self._sources, self._reading)]
        if self._plan.heads_from:
            # Columns, conditions and the domain describe the main source. These apply to both.
            shared = {name: getattr(self._reading, name) for name in ("exclude", "force", "encoding")}
            loads.append(prepare_bank(self._plan.heads_from, ReadOptions(**shared)))
        self._writing.list_rejects([reject for loaded in loads for reject in loaded.rejects])
        banks = [self._writing.bank_of(loads[0]), *(replace(loaded, styles=set()).bank() for loaded in loads[1:])]
        return list(zip(loads, banks, strict=True))

    def select(self, loads: Sequence[tuple[PrepareResult, Bank]]) -> tuple[RowAssembler, list[str]]:
        """An assembler for the Seeds that take part, and sentences that say which were left out by pass rate."""
        pools: list[list[Seed]] = [list(bank) for _, bank in loads]
        choices = []
        if self._selection.active:
            model = self._selection.model([seed for pool in pools for seed in pool], self._names)
            for (loaded, bank), pool in zip(loads, pools, strict=True):
                left_out: Counter[str] = Counter()
                pool[:] = self._selection.apply(pool, model, left_out)
                names, reasons = loaded.sources, f" ({counted(left_out)})" if left_out else ""
                if not pool:
                    raise CompositionError(
                        f"{names}: no seed is left by the pass rates of {model}{reasons}. Widen the range."
                    )
                choices.append(
                    f"By the pass rates of {model}, {len(pool):,} of {len(bank):,} seeds of {names} stay{reasons}."
                )
        guesser = guesser_of((seed for pool in pools for seed in pool), self._plan.numbers)
        composer = replace(self._composer, style=loads[0][1].style, guesser=guesser)
        return RowAssembler(pools[0], pools[-1], composer, self._plan, self._counter), choices

    def draw(self, assembler: RowAssembler, batches: list[pa.RecordBatch] | None = None) -> None:
        """Stream the rows to the output, if there is one, and into `batches`, if that is given."""
        sinks = [] if batches is None else [batches.append]
        schema = assembler.schema()
        with ExitStack() as stack:
            if self._writing.output:
                writer = parquet_writer(self._writing.output, schema, use_dictionary=False)  # prompts never repeat
                sinks.append(stack.enter_context(writer).write_batch)
            draw_rows(assembler, schema, self._plan.split, sinks)
            if not assembler.tally.rows:
                raise self._nothing_built(assembler)

    def _nothing_built(self, assembler: RowAssembler) -> CompositionError:
        reasons = assembler.tally.unused + assembler.tally.short
        if TOO_LONG in reasons or (self._plan.max_prompt_tokens and not assembler.earlier):
            remedy = "Raise --max-prompt-tokens."
        elif not assembler.tails and self._plan.answer == "tail":
            remedy = "A tail needs a constant that can be hidden; --answer all and bound need none."
        elif not assembler.earlier or not assembler.tails:
            remedy = "A problem needs an answer that yields a number; give other seeds."
        else:
            remedy = "Give more seeds" + (", or lower --depth." if self._plan.depth > 2 else ".")
        return CompositionError(
            f"{self._names}: no chain of depth {self._plan.depth} can be built from {len(assembler.tails):,} tails and "
            f"{len(assembler.earlier):,} seeds with a head ({counted(reasons)}). {remedy}"
        )
