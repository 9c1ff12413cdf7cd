"""The wording of a prompt. Plain, linked, bound and concatenated Chains all take this one path."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from verl_composition.chains.nouns import ANSWER, Chain, Link, Seed, Site, Variable
from verl_composition.chains.record import ChainRecord, Edit, Question, RecordedHead, RecordedPart, RecordedSite

DEFAULT_INSTRUCTION = "Please reason step by step, and put your final answer within \\boxed{}."
# One of the names under which stock verl scores the last box as 0 or 1.
DEFAULT_DATA_SOURCE = "DigitalLearningGmbH/MATH-lighteval"


@dataclass(frozen=True, slots=True)
class PromptStyle:
    """What a row holds besides its Chain."""

    instruction: str = DEFAULT_INSTRUCTION
    """Ends the user message. May be empty."""
    system: str = ""
    data_source: str = DEFAULT_DATA_SOURCE


def render(
    seeds: Sequence[Seed], variables: Sequence[Variable], links: Sequence[Link], question: Question, style: PromptStyle
) -> Chain:
    """Word the prompt, and record where everything stands in it. `variables` and `links` are in solving order."""
    depth, dollar = len(seeds), "$"
    for seed in seeds:
        if seed.money:
            dollar = ""
    variable_at: list[Variable | None] = [None] * depth
    link_at: list[Link | None] = [None] * depth
    symbols = [""] * (2 * depth)
    for into in links:
        link_at[into.place], symbols[2 * into.place] = into, into.symbol
    for one in variables:
        variable_at[one.place], symbols[2 * one.place + 1] = one, one.symbol
    text = _opening(depth, tuple(symbols), dollar) if depth > 1 else ""
    parts = []
    for place, seed in enumerate(seeds):
        problem, site, head = seed.problem, None, None
        if depth > 1:
            text += f"\n\nProblem {place + 1}. "
        if link := link_at[place]:
            words = link.relation.words([f"{dollar}{one.symbol}{dollar}" for one in link.variables])
            text += f"Here {dollar}{link.symbol}{dollar} is {words}.\n"
            problem, edits = mask(problem, link.site, link.symbol, dollar)
            site = RecordedSite(link.symbol, link.site.value, edits)
        start = len(text)
        text += problem
        if variable := variable_at[place]:
            head = RecordedHead(variable.symbol, variable.head.value, variable.head.definition)
            definition = head.definition.replace(ANSWER, f"the answer to Problem {place + 1}")
            text += f"\nLet {dollar}{head.symbol}{dollar} be {definition}."
        parts.append(RecordedPart(seed.answer, start, start + len(problem), site, head))

    answer = seeds[-1].answer
    if question == "bound":
        total = " + ".join([one.symbol for one in variables])
        text += f"\n\nFinal question: what is {dollar}{total}{dollar}?"
        answer = str(sum([one.head.value for one in variables]))
    elif depth > 1:
        text += f"\n\nThe final answer is the answer to Problem {depth}."
    if style.instruction:
        text += f"\n\n{style.instruction}"

    messages = [{"role": "user", "content": text}]
    if style.system:
        messages.insert(0, {"role": "system", "content": style.system})
    record = ChainRecord(question, tuple(parts)).dump()
    return Chain(tuple(seeds), tuple(variables), tuple(links), question, messages, answer, record)


@lru_cache(maxsize=1 << 12)
def _opening(depth: int, symbols: tuple[str, ...], dollar: str) -> str:
    opening = f"Solve these {depth} problems in order. Each has its own notation"
    shared = [f"{dollar}{symbol}{dollar}" for symbol in symbols if symbol]
    return f"{opening}, except for {', '.join(shared[:-1])} and {shared[-1]}." if shared else f"{opening}."


def mask(problem: str, site: Site, symbol: str, dollar: str) -> tuple[str, tuple[Edit, ...]]:
    """`problem` with `symbol` in the place of `site`, and the edits that would restore it."""
    masked, copied, edits = "", 0, []
    for span in site.spans:
        masked += problem[copied : span.start]
        start, delimiter = len(masked), "" if span.in_math else dollar
        masked += f"{span.before}{delimiter}{symbol}{delimiter}{span.after}"
        edits.append((start, len(masked), problem[span.start : span.end]))
        copied = span.end
    return masked + problem[copied:], tuple(edits)
