"""Checks one file from end to end and gathers what was found."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from verl_compose.check.errors import Unsound
from verl_compose.check.parquet import VerlFile
from verl_compose.check.soundness import verify_row
from verl_compose.check.verl_requirements import join_fault, row_fault, schema_faults
from verl_composition.analysis.bank import Bank
from verl_composition.chains.record import RECORD_KEYS, record_of
from verl_composition.chains.rows import ROW_SCHEMA, ROWS_PER_GROUP
from verl_composition.chains.types import Messages
from verl_composition.errors import CompositionError
from verl_composition.progress import progress
from verl_composition.reward.routing import stock_verl_scores

VERL_DEFAULT_PROMPT_TOKENS = 512
# For estimating lengths. Competition mathematics rarely has fewer, so the estimate errs on the long side.
_CHARACTERS_PER_TOKEN = 2.5
# How many faulty rows are explained, and how many more are listed by number.
_ROWS_EXPLAINED, _ROWS_NAMED = 20, 500
_EVERY_ANSWER = "rows ask for every answer, and stock verl grades only the last. Train with `+composition=static`"

CountTokens = Callable[[list[Messages]], Sequence[int]]


@dataclass
class Findings:
    rows: int = 0
    composed: int = 0
    """Rows that verl-compose wrote."""
    file_faults: list[str] = field(default_factory=list)
    row_faults: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What may matter, depending on how the file is used. Notes do not fail the check."""

    @property
    def passed(self) -> bool:
        return not (self.file_faults or self.row_faults)

    def __str__(self) -> str:
        if self.passed:
            verified = (
                f"{self.composed:,} of them verified against their chain records"
                if self.composed
                else "none with a chain record"
            )
            lines = [f"OK. {self.rows:,} rows, {verified}."]
        else:
            lines = [
                f"FAILED. {len(self.row_faults):,} of {self.rows:,} rows are faulty." if self.row_faults else "FAILED."
            ]
        lines += [f"  {fault}." for fault in self.file_faults]
        numbers = sorted(self.row_faults)
        lines += [f"  row {number}: {self.row_faults[number]}." for number in numbers[:_ROWS_EXPLAINED]]
        if rest := numbers[_ROWS_EXPLAINED:]:
            unnamed = f", and {len(rest) - _ROWS_NAMED:,} more" if len(rest) > _ROWS_NAMED else ""
            lines.append(f"  also rows {', '.join(map(str, rest[:_ROWS_NAMED]))}{unnamed}.")
        if numbers:
            lines.append("  Rows count from 0. Read one with `verl-compose show FILE --row N`; remove or rebuild them.")
        return "\n".join(lines + [f"  note: {note}." for note in self.notes])


def check_file(file: VerlFile, bank: Bank | None, count_tokens: CountTokens | None, max_tokens: int | None) -> Findings:
    found = Findings(rows=len(file), file_faults=list(schema_faults(file.schema)))
    if found.file_faults:
        return found
    if file.path.suffix != ".parquet":
        found.file_faults.append("verl reads parquet only from a name that ends in .parquet. Rename the file")
    if not len(file):
        found.file_faults.append("it has no rows")
    if fault := join_fault(file.schema, ROW_SCHEMA):
        found.notes.append(f"verl cannot list it beside a file from verl-compose: {fault}")

    lengths: dict[int, float] = {}
    sources: Counter[tuple[str, bool]] = Counter()
    notes: Counter[str] = Counter()
    rows = enumerate(progress(file, f"Checking {file.path.name}", len(file)))
    while group := list(islice(rows, ROWS_PER_GROUP)):
        readable: dict[int, Messages] = {}
        for number, row in group:
            if fault := row_fault(row):
                found.row_faults[number] = fault
                continue
            readable[number] = row["prompt"]
            sources[row["data_source"], _check_chain(number, row, bank, found, notes)] += 1
        prompts = list(readable.values())
        lengths.update(zip(readable, count_tokens(prompts) if count_tokens else map(_estimate, prompts), strict=True))

    _check_sources(sources, found)
    _check_lengths(lengths, count_tokens is not None, max_tokens, found)
    found.notes += [f"{count:,} {note}" for note, count in notes.items() if count]
    return found


def _check_chain(number: int, row: dict[str, Any], bank: Bank | None, found: Findings, notes: Counter[str]) -> bool:
    """Verify the row if verl-compose wrote it, and return whether it did."""
    info = row.get("extra_info") or {}
    try:
        record = record_of(info)
        if record is None:
            filled = {key for key in info if info[key] is not None}
            if not {"seed_ids", "depth"} <= filled or filled.isdisjoint(RECORD_KEYS):
                return False
            raise Unsound("its `chain` record is damaged")
        notes.update(verify_row(row, record, bank))
        notes[_EVERY_ANSWER] += record.label == "all"
    except (Unsound, CompositionError) as error:
        found.row_faults[number] = str(error)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        found.row_faults[number] = f"the row or its `chain` record is damaged ({error!r})"
    found.composed += 1
    return True


def _estimate(messages: Messages) -> float:
    return sum(len(str(message["content"])) for message in messages) / _CHARACTERS_PER_TOKEN


def _check_sources(sources: Counter[tuple[str, bool]], found: Findings) -> None:
    for (source, composed), count in sources.most_common():
        if not stock_verl_scores(source):
            # In a file that verl-compose wrote, the name was chosen on purpose, for the plugin's reward.
            (found.notes if composed else found.file_faults).append(
                f"stock verl has no scorer for data_source {source!r} ({count:,} rows) and would raise. "
                "Train with `+composition=static` or a reward function of your own"
            )


def _check_lengths(lengths: dict[int, float], counted: bool, max_tokens: int | None, found: Findings) -> None:
    limit = max_tokens or VERL_DEFAULT_PROMPT_TOKENS
    over = {number: length for number, length in lengths.items() if length > limit}
    if counted and max_tokens:
        for number, length in over.items():
            found.row_faults.setdefault(number, f"the prompt has {length} tokens, and verl would cut it to {limit}")
    elif over:
        longest = max(over.values())
        found.notes.append(
            f"{len(over):,} prompts {'are' if counted else 'may be'} over verl's default limit of {limit} tokens, "
            "beyond which it cuts a prompt's start. "
            + (
                f"Set data.max_prompt_length={longest} or more"
                if counted
                else f"The longest may have {longest:,.0f}: raise data.max_prompt_length, or count with --tokenizer"
            )
        )
