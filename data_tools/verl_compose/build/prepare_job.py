"""One run of `prepare`. It has two steps, so that the command can say what it read before it calls a model."""

from typing import Any

from verl_compose.build.output import OutputOptions
from verl_compose.llm.connection import Connection, store_beside
from verl_compose.llm.request import DEFAULT_MAX_TOKENS
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.merging import ANALYSERS
from verl_composition.analysis.prepare import PrepareResult, prepare_bank
from verl_composition.analysis.seeds.analysers import Analyse, CustomAnalyser, is_custom
from verl_composition.analysis.seeds.sources import ReadOptions, as_sources
from verl_composition.chains.nouns import RULES
from verl_composition.errors import CompositionError


class PrepareJob:
    def __init__(
        self,
        source: Any,
        read_options: ReadOptions,
        output_options: OutputOptions,
        connection: Connection,
        analyser: str | Analyse = RULES,
        dry_run: bool = False,
        max_tokens: int = DEFAULT_MAX_TOKENS,
    ) -> None:
        self._sources, self._read_options, self._output_options = as_sources(source), read_options, output_options
        self._hybrid, self._dry_run, self._max_tokens = analyser == "hybrid", dry_run, max_tokens
        output_options.check(
            [*self._sources, *read_options.exclude], read_options.domain, keep_format=read_options.keep_format
        )
        self._custom = None if analyser in ANALYSERS else CustomAnalyser.of(analyser)
        self._client = None
        if analyser in ("llm", "hybrid"):
            if not (store := connection.store or (output_options.output and store_beside(output_options.output))):
                raise CompositionError("Replies are kept, so that none is paid for twice. Give --store or --output.")
            if max_tokens < 1:
                raise CompositionError(f"--max-tokens must be 1 or more, got {max_tokens}.")
            self._client = connection.client(store, offline=dry_run)
        elif connection.base_url or connection.model or connection.store or connection.extra_body:
            raise CompositionError("No model is used. Add --analyser llm or hybrid, or leave out the model's flags.")

    def load(self) -> tuple[PrepareResult, Bank]:
        result = prepare_bank(self._sources, self._read_options, self._custom)
        if not self._dry_run or isinstance(self._output_options.rejects, list):
            self._output_options.list_rejects(result.rejects)
        return result, self._output_options.bank_of(result)

    def finish(self, bank: Bank) -> tuple[Bank, str]:
        """Ask the model, if there is one, and write. Returns the Bank, and what the model did and cost."""
        summary = ""
        if self._client:
            from verl_compose.llm.analyser import analyse_bank

            ours = Bank((seed for seed in bank if not is_custom(seed)), bank.style)
            ours, summary = analyse_bank(
                ours, self._client, hybrid=self._hybrid, dry_run=self._dry_run, max_tokens=self._max_tokens
            )
            bank = Bank([*ours, *bank], bank.style)
        if self._output_options.output and not self._dry_run:
            bank.write(self._output_options.output)
        return bank, summary
