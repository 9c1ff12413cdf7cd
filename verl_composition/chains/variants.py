"""Writes a problem, and a user's own row, with one of its numbers changed to that of a Variant."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from verl_composition.answers.numbers import rewritten
from verl_composition.chains.record import Edit
from verl_composition.chains.text import letters_in_use, numbers_in
from verl_composition.chains.types import Change, Seed, Site, Span, Variant

_PLAIN_INTEGER = re.compile(r"-?\d+")
# verl passes these to tools and interactions, which may reward a response by their own copy of the gold.
_TOOL_KEYS = ("tools_kwargs", "interaction_kwargs")
# These cells name a row. They are no copy of its answer, even where they equal it.
_NAMING_CELL = re.compile(r"(?:.*_)?(?:index|idx|u?u?id|split|source|ability|style|level)")


def changed_problem(problem: str, site: Site, value: int) -> str:
    """`problem` with `value` in place of every copy of the Site's number, written as that number was."""
    return _changed(problem, site, value)[0]


def changed_seed(seed: Seed, site: Site, variant: Variant) -> Seed:
    """The Seed as it is asked with `variant`. It keeps its id, and only the changed number can be hidden."""
    problem, spans, edits = _changed(seed.problem, site, variant.value)
    is_leaky = any(leak.value == site.value for leak in seed.leaks)
    return replace(
        seed,
        problem=problem,
        answer=variant.answer,
        letters="".join(sorted({*seed.letters, *letters_in_use(f"\\({variant.answer}\\)")})),
        numbers=tuple(sorted(numbers_in(problem))),
        heads=variant.heads,
        sites=() if is_leaky else (Site(variant.value, spans, site.strict and variant.value not in seed.numbers),),
        leaks=(),
        shown=None,
        change=Change(seed, site.value, variant.value, edits),
    )


def changed_seeds(seed: Seed) -> Iterator[Seed]:
    """The Seed with each of its Variants in turn."""
    return (changed_seed(seed, site, variant) for site in seed.sites for variant in site.variants)


def seed_with(seed: Seed, variant: str) -> Seed | None:
    """The Seed whose `variant` has this name, or None if there is no such Variant. "" names the original."""
    return next((one for one in changed_seeds(seed) if one.variant == variant), None) if variant else seed


def can_be_relabelled(changed: Seed) -> bool:
    """Whether a new `ground_truth` is enough for a scorer that reads nothing else to grade this Seed's own row."""
    assert changed.format
    row, old = changed.format.row(), changed.original.answer
    gold, info = row["reward_model"]["ground_truth"], row.get("extra_info") or {}
    has_tools = any(map(info.get, _TOOL_KEYS)) or row.get("agent_name") not in (None, "single_turn_agent")
    # A scorer for whole numbers, such as verl's for GSM8K, cannot read any other answer.
    keeps_form = _PLAIN_INTEGER.fullmatch(changed.answer) or not _PLAIN_INTEGER.fullmatch(old)
    return type(gold) in (str, int) and str(gold).replace(",", "") == old and bool(keeps_form) and not has_tools


def relabelled(row: dict[str, Any], changed: Seed) -> dict[str, Any]:
    """A user's row for the changed problem. Copies of the problem and its gold are updated, and solutions emptied."""
    old = changed.original
    mentions_answer = re.compile(rf"(?<![\d.]){re.escape(old.answer)}(?!\.?\d)").search

    def updated(name: str, cell: Any) -> Any:
        if _NAMING_CELL.fullmatch(name):
            return cell
        if isinstance(cell, dict):
            return {key: updated(key, value) for key, value in cell.items()}
        if isinstance(cell, list):
            return [updated(name, value) for value in cell]
        if type(cell) in (int, float) and _PLAIN_INTEGER.fullmatch(old.answer) and cell == int(old.answer):
            return type(cell)(changed.answer)
        if not isinstance(cell, str):
            return cell
        if old.answer in (cell, cell.replace(",", "")):
            return changed.answer
        rest = cell.replace(old.problem, "")
        is_solution = mentions_answer(rest) or mentions_answer(rest.replace(",", ""))
        return "" if is_solution else cell.replace(old.problem, changed.problem)

    return updated("", row)


def _changed(problem: str, site: Site, value: int) -> tuple[str, tuple[Span, ...], tuple[Edit, ...]]:
    """The new text, the Site's spans in it, and the edits that restore `problem`."""
    text, copied, spans, edits = "", 0, [], []
    for span in site.spans:
        text += problem[copied : span.start]
        old, start, copied = problem[span.start : span.end], len(text), span.end
        new = rewritten(old, value)
        # A bare argument, as in `\frac34` or `x^3`, needs braces as soon as it has two digits.
        if len(old) == 1 < len(new) and (span.before == "{" or text.rstrip().endswith(("^", "_", "\\sqrt"))):
            text += f"{{{new}}}"
            spans.append(Span(start + 1, len(text) - 1, True))
        else:
            text += new
            spans.append(replace(span, start=start, end=len(text)))
        edits.append((start, len(text), old))
    return text + problem[copied:], tuple(spans), tuple(edits)
