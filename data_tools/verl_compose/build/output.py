"""The options that say what `prepare` and `build` write, and where."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from verl_compose.overwriting import BANK, REJECTS, OutputKind, refuse_overwrite
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.seeds.drops import Reject, write_rejects
from verl_composition.analysis.seeds.sources import ReadOptions, Source
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath
from verl_composition.options import Options, option
from verl_composition.tables.sources import require_text

if TYPE_CHECKING:
    from verl_composition.analysis.prepare import PrepareResult


@dataclass(frozen=True)
class OutputOptions(Options):
    """None means no file, or the style of the source banks. In Python, `rejects` may also be a list to fill."""

    output: StrPath | None = option(None, "The parquet file to write.", "FILE", "-o")
    rejects: Any = option(None, "List each dropped row and the reason, as JSON, JSONL, CSV or TSV.", "FILE")
    instruction: str | None = option(
        None, "The text that ends each prompt. [default: the bank's, or a request for a box]"
    )
    system: str | None = option(None, "A system message. [default: the bank's, or none]")
    data_source: str | None = option(
        None, "The name that picks verl's scorer. [default: the bank's, or MATH's]", "NAME"
    )

    @property
    def style_flags(self) -> str:
        given = {"--instruction": self.instruction, "--system": self.system, "--data-source": self.data_source}
        return " and ".join(flag for flag, text in given.items() if text is not None)

    def check(self, sources: Iterable[Source], reading: ReadOptions, *texts: str, kind: OutputKind = BANK) -> None:
        """Refuse at once what would otherwise fail only after the work is done."""
        if reading.keep_format and self.style_flags:
            raise CompositionError(
                f"--keep-format keeps each row's own instruction, system prompt and data source, so "
                f"{self.style_flags} would have no effect. Leave out one or the other."
            )
        output, rejects = self.output, None if isinstance(self.rejects, list) else self.rejects
        if not isinstance(rejects, str | os.PathLike | None):
            raise CompositionError(f"--rejects must name a file, got {rejects!r}.")
        inputs = [one for one in (*sources, *reading.exclude) if isinstance(one, str)]
        refuse_overwrite([(output, kind), (rejects, REJECTS)], inputs, reading.force)
        if output is not None and Path(output).suffix != ".parquet":
            raise CompositionError(
                f"{output}: the output is parquet, and verl tells the format from the name. End it in .parquet."
            )
        if rejects and Path(rejects).suffix.lower() in (".parquet", ".xlsx", ".xls"):
            raise CompositionError(
                f"--rejects {rejects}: the list is text. End its name in .jsonl, .json, .csv or .tsv."
            )
        require_text(self.instruction, self.system, self.data_source, reading.domain, *texts)
        if self.data_source is not None and not self.data_source.strip():
            raise CompositionError("--data-source is empty. Give a name, or leave the flag out.")

    def list_rejects(self, rejects: Sequence[Reject]) -> None:
        if isinstance(self.rejects, list):
            self.rejects.extend(rejects)
        elif self.rejects:
            write_rejects(Path(self.rejects), rejects)

    def bank_of(self, result: "PrepareResult") -> Bank:
        if self.style_flags and any(seed.format for seed in result.seeds):
            raise CompositionError(
                f"{result.sources}: seeds that were prepared with --keep-format keep their own format, so "
                f"{self.style_flags} would have no effect on them. Leave that out, or prepare them without the flag."
            )
        return result.bank(instruction=self.instruction, system=self.system, data_source=self.data_source)
