"""The wording of a prompt. Plain, linked, bound and concatenated Chains all take this one path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from verl_composition.chains.nouns import ANSWER, Chain, Part, Site
from verl_composition.chains.record import dump_versioned

DEFAULT_INSTRUCTION = "Please reason step by step, and put your final answer within \\boxed{}."
# One of the names under which stock verl scores the last box as 0 or 1.
DEFAULT_DATA_SOURCE = "DigitalLearningGmbH/MATH-lighteval"

Label = Literal["tail", "bound", "concatenated"]


@dataclass(frozen=True, slots=True)
class PromptStyle:
    """What a row holds besides its Chain."""

    instruction: str = DEFAULT_INSTRUCTION
    """Ends the user message. May be empty."""
    system: str = ""
    data_source: str = DEFAULT_DATA_SOURCE


def render(parts: Sequence[Part], label: Label, style: PromptStyle) -> Chain:
    """Word the prompt for `parts`, and record where everything stands in it."""
    depth = len(parts)
    dollar = "$"
    symbols: list[str] = []
    for part in parts:
        symbols += part.site_symbol, part.head_symbol
        if part.seed.money:
            dollar = ""
    text = _opening(depth, tuple(symbols), dollar) if depth > 1 else ""
    entries = []
    for number, part in enumerate(parts, 1):
        entry: dict[str, Any] = {"answer": part.seed.answer}
        problem = part.seed.problem
        if depth > 1:
            text += f"\n\nProblem {number}. "
        if part.site:
            text += _relation(parts[number - 2], part, dollar)
            problem, edits = mask(problem, part.site, part.site_symbol, dollar)
            entry["site"] = {"symbol": part.site_symbol, "value": part.site.value, "edits": edits}
        entry["at"] = (len(text), len(text) + len(problem))
        text += problem
        if part.head:
            definition = part.head.definition.replace(ANSWER, f"the answer to Problem {number}")
            text += f"\nLet {dollar}{part.head_symbol}{dollar} be {definition}."
            entry["head"] = {"symbol": part.head_symbol, "value": part.head.value, "definition": part.head.definition}
        entries.append(entry)

    answer = parts[-1].seed.answer
    if label == "bound":
        total = " + ".join([part.head_symbol for part in parts])
        text += f"\n\nFinal question: what is {dollar}{total}{dollar}?"
        answer = str(sum([part.head.value for part in parts if part.head]))
    elif depth > 1:
        text += f"\n\nThe final answer is the answer to Problem {depth}."
    if style.instruction:
        text += f"\n\n{style.instruction}"

    messages = [{"role": "user", "content": text}]
    if style.system:
        messages.insert(0, {"role": "system", "content": style.system})
    return Chain(tuple(parts), messages, answer, dump_versioned({"label": label, "parts": entries}))


@lru_cache(maxsize=1 << 12)
def _opening(depth: int, symbols: tuple[str, ...], dollar: str) -> str:
    opening = f"Solve these {depth} problems in order. Each has its own notation"
    shared = [f"{dollar}{symbol}{dollar}" for symbol in symbols if symbol]
    return f"{opening}, except for {', '.join(shared[:-1])} and {shared[-1]}." if shared else f"{opening}."


def _relation(earlier: Part, later: Part, dollar: str) -> str:
    assert earlier.head and later.site
    offset = later.site.value - earlier.head.value
    words = f"{offset} more than" if offset > 0 else f"{-offset} less than" if offset else "equal to"
    return f"Here {dollar}{later.site_symbol}{dollar} is {words} {dollar}{earlier.head_symbol}{dollar}.\n"


def mask(problem: str, site: Site, symbol: str, dollar: str) -> tuple[str, list[tuple[int, int, str]]]:
    """`problem` with `symbol` in the place of `site`, and the edits that would restore it."""
    masked, copied, edits = "", 0, []
    for span in site.spans:
        masked += problem[copied : span.start]
        start, delimiter = len(masked), "" if span.in_math else dollar
        masked += f"{span.before}{delimiter}{symbol}{delimiter}{span.after}"
        edits.append((start, len(masked), problem[span.start : span.end]))
        copied = span.end
    return masked + problem[copied:], edits
