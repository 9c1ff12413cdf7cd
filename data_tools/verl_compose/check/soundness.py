"""Verifies a composed row: its prompt against its seeds, its heads against their answers, and its label.

Without the bank, a seed's answer is taken from the row, and a variant's answer or a head in a model's or a user's own
words only gets a note. Nothing here can tell whether a seed's own label is right.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from verl_compose.check.definitions import defined_values
from verl_compose.check.errors import Unsound, require
from verl_compose.check.literals import literal_value
from verl_compose.check.masking import has_stray_dollar
from verl_compose.check.prompts import PromptReader
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.answers.identity import vote_key
from verl_composition.chains.record import ChainRecord, RecordedChange, RecordedHead, RecordedPart
from verl_composition.chains.text import seed_id
from verl_composition.chains.types import Head, RowFormat, Seed
from verl_composition.chains.variants import changed_problem

# Each note follows a count in the report.
_UNCONFIRMED = "head values cannot be derived by rule. Give --bank to compare them with it"
_UNKNOWN_TO_BANK = "head values cannot be derived by rule, and are not in this bank. Give the one they were built from"
_UNCONFIRMED_CHANGE = "problems have a fresh number, and only their bank knows their answers. Give it with --bank"
_UNKNOWN_KIND = "rows have a relation of the kind `{}`, which `check` does not know. Those links were not verified"
_STRAY_DOLLAR = "rows hold a seed whose own `$` signs do not pair up. Composing did not cause it"
_id_of = lru_cache(maxsize=1 << 16)(seed_id)


def verify_row(row: dict[str, Any], record: ChainRecord, bank: Bank | None) -> list[str]:
    """Raise Unsound if anything is wrong. Otherwise return notes on what could not be verified, or looks odd."""
    # In a user's own format, `depth` and `seed_ids` may be theirs.
    info, message = row["extra_info"], row["prompt"][-1]
    ids, depth = (record.seed_ids, record.depth) if record.seed_ids else (info["seed_ids"], info["depth"])
    require(depth == len(ids) == record.depth, "depth, seed_ids and chain disagree")
    require(len(set(ids)) == len(ids), "a seed occurs twice")
    require(message["role"] == "user", "the last message is not the user's")
    reader = PromptReader(message["content"], record)
    problems, answer = reader.read()

    notes, seed = [], None
    heads: Sequence[Head] = ()
    for number, (id_, part, problem) in enumerate(zip(ids, record.parts, problems, strict=True), 1):
        change = part.change
        original = _before_change(problem, change, number) if change else problem
        require(_id_of(original) == id_, f"problem {number}, with its value put back, is not seed {id_}")
        if bank is not None:
            require(id_ in bank, f"seed {id_} is not in the bank")
            seed = bank[id_]
            old_answer = change.old_answer if change else part.answer
            require(seed.answer == old_answer, f"the answer to problem {number} is not the bank's")
            heads = _variant_heads(seed, problem, part, number) if change else seed.heads
        elif change:
            notes.append(_UNCONFIRMED_CHANGE)
        if part.head and not _head_follows(part.head, part.answer, problem, heads):
            notes.append(_UNCONFIRMED if bank is None else _UNKNOWN_TO_BANK)

    label = row["reward_model"]["ground_truth"]
    follows = label == answer
    if not record.own_format:
        require(message["content"][reader.position :][:2] in ("", "\n\n"), "text was added before the instruction")
    else:
        end = record.own_format[1]
        require(
            reader.position <= end and not message["content"][reader.position : end].strip(), "the question was changed"
        )
        follows = follows or _means_the_same(label, answer)
        if seed and seed.format:
            _verify_format(row, record.own_format, seed.format)
            follows = follows or (not change and label == seed.format.row()["reward_model"]["ground_truth"])
    require(follows, f"the label is {label!r}, but {answer!r} follows")
    notes += map(_UNKNOWN_KIND.format, sorted(reader.unknown_kinds))
    if any(map(has_stray_dollar, problems)):
        notes.append(_STRAY_DOLLAR)
    return notes


def _before_change(problem: str, change: RecordedChange, number: int) -> str:
    """`problem` with its original number put back wherever the fresh one stands."""
    for start, end, old in sorted(change.edits, reverse=True):
        values = literal_value(old), literal_value(problem[start:end])
        require(
            values == (abs(change.old_value), abs(change.value)),
            f"problem {number} has {problem[start:end]!r} for {old!r}, not {change.value} for {change.old_value}",
        )
        problem = problem[:start] + old + problem[end:]
    return problem


def _variant_heads(seed: Seed, problem: str, part: RecordedPart, number: int) -> Sequence[Head]:
    """The Heads of the bank's Variant that gives `problem`. Only the bank knows the answer to a changed problem."""
    found = [
        variant
        for site in seed.sites
        for variant in site.variants
        if part.change and variant.value == part.change.value
        if _id_of(changed_problem(seed.problem, site, variant.value)) == _id_of(problem)
    ]
    require(found, f"the bank has no variant that gives problem {number}")
    require(found[0].answer == part.answer, f"the answer to the changed problem {number} is not the bank's")
    return found[0].heads


def _head_follows(head: RecordedHead, answer: str, problem: str, known: Sequence[Head]) -> bool:
    """Whether the head's value could be confirmed. A definition in a model's own words can only be looked up."""
    expected: set[object] = set(defined_values(head.definition, answer, problem))
    if not expected:
        expected = {one.value for one in known if one.definition == head.definition}
    if expected and head.value not in expected:
        values = " or ".join(sorted(f"{value!s:.30}" for value in expected))
        raise Unsound(f"the answer {answer!r} gives {values} by its definition, not {head.value}")
    return bool(expected)


def _means_the_same(label: object, answer: str) -> bool:
    """A user's label keeps its own spelling and type: `025`, `25.0` or `["25"]`."""
    text = answer_in_cell(label)
    return vote_key(text if isinstance(text, str) else str(label)) == vote_key(answer)


def _verify_format(row: dict[str, Any], composed: tuple[int, int], tail: RowFormat) -> None:
    *earlier, (_, text) = ((message["role"], message["content"]) for message in row["prompt"])
    around = text[: composed[0]], text[composed[1] :].lstrip(), tuple(earlier)
    require(around == (tail.opening, tail.ending.lstrip(), tail.earlier), "the other words are not the tail's")
    require(row["data_source"] == tail.row()["data_source"], "`data_source` is not the tail's")
