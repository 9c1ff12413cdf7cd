"""Measures how often a model solves each Seed, and writes that into the bank."""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from verl_compose.llm.client import Client
from verl_compose.llm.request import Reply, Request, Sampling
from verl_compose.progress import progress
from verl_composition.banks.bank import ANALYSIS_COLUMN, Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.nouns import PassRate
from verl_composition.chains.rows import ROWS_PER_GROUP
from verl_composition.chains.text import seed_id
from verl_composition.files import atomic_path
from verl_composition.formats import Format
from verl_composition.reward import Verdict, compare, final_answer


class Outcome(Enum):
    """What became of one sample."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no boxed answer"
    CUT_OFF = "cut off unsolved"
    # These two say nothing about the model, so they are no part of a pass rate.
    FAILED = "request failed (not counted)"
    UNGRADED = "grading timed out (not counted)"


def requests(bank: Bank, sampling: Sampling) -> Iterator[Request]:
    """Each Seed, worded as training words it."""
    composer = Composer(bank.style)
    return (Request(composer.plain(seed).messages, sampling) for seed in bank)


def measure(bank: Bank, client: Client, sampling: Sampling, n: int) -> tuple[dict[str, PassRate], Counter[Outcome]]:
    """The pass rate of each Seed that has one, by id, and the outcomes of all samples."""
    seeds, rates, outcomes = list(bank), {}, Counter[Outcome]()
    for position, replies in progress(client.sample(requests(bank, sampling), n), "Probing", len(seeds)):
        seed = seeds[position]
        counts = Counter(_grade(reply, seed.answer) for reply in replies)
        outcomes += counts
        if total := n - counts[Outcome.FAILED] - counts[Outcome.UNGRADED]:
            rates[seed.id] = PassRate(client.model, counts[Outcome.RIGHT], total, counts[Outcome.CUT_OFF])
    return rates, outcomes


def _grade(reply: Reply, gold: str) -> Outcome:
    if reply.failure:
        return Outcome.FAILED
    # As in training, a reply that boxes the right answer and then runs on to the limit is right.
    answer = final_answer(reply.text)
    verdict = None if answer is None else compare(answer, gold)
    if verdict is Verdict.RIGHT:
        return Outcome.RIGHT
    if verdict is Verdict.TIMEOUT:
        return Outcome.UNGRADED
    if reply.cut_off:
        return Outcome.CUT_OFF
    return Outcome.NO_ANSWER if answer is None else Outcome.WRONG


def record(bank: Path, rates: Mapping[str, PassRate], output: Path) -> None:
    """Copy the file `bank` to `output`, changing nothing but these pass rates: a user's own columns stay.

    The file is read afresh, because another model's probe may have finished while this one ran.
    """
    with pq.ParquetFile(bank) as file:
        table = file.read()
    cells = []
    for cell in table[ANALYSIS_COLUMN].to_pylist():
        fields = Format.BANK.load(cell, f"{bank}: `{ANALYSIS_COLUMN}`")
        if rate := rates.get(seed_id(fields["problem"])):
            fields["pass_rates"] = [*(old for old in fields["pass_rates"] if old["model"] != rate.model), rate]
        cells.append(Format.BANK.dump(fields))
    column = table.schema.field(ANALYSIS_COLUMN)
    table = table.set_column(table.schema.get_field_index(ANALYSIS_COLUMN), column, pa.array(cells, column.type))
    with atomic_path(output.resolve()) as temporary:  # through a link, not over it
        pq.write_table(table, temporary, row_group_size=ROWS_PER_GROUP)
