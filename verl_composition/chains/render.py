"""Writes the prompt and the record of a Chain, whatever its shape, question and wording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter, or_
from typing import Any

from verl_composition.answers.copies import shown_spellings
from verl_composition.chains.record import Question
from verl_composition.chains.relations import Relation
from verl_composition.chains.text import asks_for_box
from verl_composition.chains.types import Chain, Link, Seed, Site, Variable
from verl_composition.chains.wording import ANSWER, ENGLISH, Wording
from verl_composition.formats import Format

Fields = dict[str, Any]
"""A piece of the record in its stored form, which is quicker to build than the typed one."""

DEFAULT_INSTRUCTION = ENGLISH.phrases["instruction"]
# One of the names under which stock verl scores the last box as 0 or 1.
DEFAULT_DATA_SOURCE = "DigitalLearningGmbH/MATH-lighteval"
_CHANGE, _MONEY, _PLACE, _SYMBOL = map(attrgetter, ("change", "money", "place", "symbol"))


@dataclass(frozen=True, slots=True)
class PromptStyle:
    """What a row holds besides its Chain, unless the tail has a format of its own."""

    instruction: str = DEFAULT_INSTRUCTION
    """Ends the user message. May be empty."""
    system: str = ""
    data_source: str = DEFAULT_DATA_SOURCE


def render(
    seeds: Sequence[Seed],
    variables: Sequence[Variable],
    links: Sequence[Link],
    question: Question,
    style: PromptStyle,
    wording: Wording = ENGLISH,
    partial_credit: float = 0.0,
) -> Chain:
    """Word the prompt, and record where everything stands in it. `variables` and `links` are in solving order."""
    depth, own = len(seeds), seeds[-1].format
    if own:
        text, ending, earlier = own.opening, own.ending, own.earlier
    else:
        instruction = wording.phrases["instruction"] if style.instruction == DEFAULT_INSTRUCTION else style.instruction
        text, ending = "", instruction and f"\n\n{instruction}"
        earlier = (("system", style.system),) if style.system else ()
    start, answer, boxed = len(text), seeds[-1].answer, False
    if depth == 1:
        text += seeds[0].problem
        parts: list[Fields] = [{"answer": answer, "at": (start, len(text))}]
    else:
        dollar = "" if any(map(_MONEY, seeds)) else "$"
        text, parts = _problems(text, seeds, variables, links, wording, dollar)
        if question == "bound":
            total = " + ".join([one.symbol for one in variables])
            text += "\n\n" + wording.say("ask_bound", sum=f"{dollar}{total}{dollar}")
            answer = str(sum([one.head.value for one in variables]))
        else:
            # The built-in reward reads a box. If the instruction asks for another form, the tail takes that.
            boxed = question == "all" and (_asks_for_box(text[:start] + ending, earlier) or not (own or ending))
            if boxed and not own and style.instruction == DEFAULT_INSTRUCTION:
                ending = wording.phrases["instruction_all"]  # A request for one final box would invite a summary.
            names_final = not boxed or _asks_for_box(text[:start] + ending, earlier)
            text += _closing(wording, depth, question == "all", boxed, names_final)
            if boxed and ending and not ending.startswith("\n"):  # keep it apart from the last answer line
                ending = f"\n\n{ending.lstrip()}"
    for part, seed in zip(parts, seeds, strict=True):
        if shown := shown_spellings(seed.problem, seed.answer) if seed.shown is None else seed.shown:
            part["shown"] = " ".join(shown)
    if any(map(_CHANGE, seeds)):
        for part, seed in zip(parts, seeds, strict=True):
            if seed.change:
                original, old_value, value, edits = seed.change
                part["change"] = {"old_value": old_value, "old_answer": original.answer, "value": value, "edits": edits}
    record: Fields = {"label": question, "parts": parts}
    if wording is not ENGLISH:
        record["wording"] = wording.name or wording.phrases
    if own or (style.data_source != DEFAULT_DATA_SOURCE and ending and not (boxed or _asks_for_box(ending, earlier))):
        record["own_format"] = (start, len(text))
    if own:
        record["seed_ids"] = [seed.id for seed in seeds]
    if partial_credit and question == "all":
        record["partial_credit"] = partial_credit
    stored = Format.CHAIN_RECORD.dump(record)
    messages = [{"role": role, "content": content} for role, content in earlier] if earlier else []
    messages.append({"role": "user", "content": text + ending})
    return Chain(tuple(seeds), tuple(variables), tuple(links), question, messages, answer, stored)


def _asks_for_box(instruction: str, earlier: Sequence[tuple[str, str]]) -> bool:
    return asks_for_box(instruction) or any(asks_for_box(content) for _, content in earlier)


def _problems(
    text: str,
    seeds: Sequence[Seed],
    variables: Sequence[Variable],
    links: Sequence[Link],
    wording: Wording,
    dollar: str,
) -> tuple[str, list[Fields]]:
    """`text` with the opening and each problem added, and the `parts` of the record."""
    symbols = tuple(map(_SYMBOL, sorted((*links, *variables), key=_PLACE)))
    text += _opening(wording, len(seeds), symbols, dollar)
    parts = []
    for index, seed in enumerate(seeds):
        text += _heading(wording, index)
        problem = seed.problem
        part: Fields = {"answer": seed.answer}
        hidden: tuple[tuple[str, Site], ...] = ()
        sites: list[Fields] = []
        for link in links:
            if link.place == index:
                sources, relation, _, site, symbol = link
                text += _link_sentence(wording, symbol, relation, tuple(map(_SYMBOL, sources)), dollar)
                hidden += ((symbol, site),)
                # The record leaves out the usual Link, an offset from the problem just before.
                is_usual = relation.kind == "offset" and sources[0].place == index - 1
                sites.append({} if is_usual else {"sources": list(map(_PLACE, sources)), "kind": relation.kind})
        if hidden:
            problem, edits = _masked(problem, hidden, dollar)
            if len(sites) == 1:
                part["site"] = edits[0] | sites[0]
            else:
                part["sites"] = list(map(or_, edits, sites))
        start = len(text)
        text += problem
        part["at"] = (start, len(text))
        for variable in variables:
            if variable.place == index:
                symbol, _, head = variable
                sentence, words = _definition(wording, head.definition, index, symbol, dollar)
                text += sentence
                part["head"] = {"symbol": symbol, "value": head.value, "definition": head.definition}
                if words:
                    part["head"]["words"] = words
        parts.append(part)
    return text, parts


@lru_cache(maxsize=1 << 14)
def _link_sentence(wording: Wording, symbol: str, relation: Relation, sources: tuple[str, ...], dollar: str) -> str:
    words = relation.words([f"{dollar}{source}{dollar}" for source in sources], wording)
    return wording.say("link", symbol=f"{dollar}{symbol}{dollar}", relation=words) + "\n"


@lru_cache(maxsize=1 << 12)
def _opening(wording: Wording, depth: int, symbols: tuple[str, ...], dollar: str) -> str:
    if symbols:
        return wording.say("opening", count=depth, symbols=wording.listing([dollar + one + dollar for one in symbols]))
    return wording.say("opening_unlinked", count=depth)


@lru_cache(maxsize=1 << 8)
def _heading(wording: Wording, index: int) -> str:
    return "\n\n" + wording.say("heading", number=index + 1)


@lru_cache(maxsize=1 << 12)
def _definition(wording: Wording, definition: str, index: int, symbol: str, dollar: str) -> tuple[str, str]:
    """The sentence, and the wording's own words for `definition` if it has any."""
    words = wording.define(definition) or definition
    filled = words.replace(ANSWER, wording.say("answer", number=index + 1))
    sentence = wording.say("variable", symbol=f"{dollar}{symbol}{dollar}", definition=filled)
    return "\n" + sentence, "" if words == definition else words


@lru_cache(maxsize=1 << 8)
def _closing(wording: Wording, depth: int, every_answer: bool, boxed: bool, names_final: bool) -> str:
    """With `names_final`, it says which answer is "the final answer" that an instruction asks for."""
    ask_tail = "\n\n" + wording.say("ask_tail", count=depth) if names_final else ""
    if not every_answer:
        return ask_tail
    lines = "\n".join(wording.say("line", number=index + 1) for index in range(depth if boxed else depth - 1))
    return "\n\n" + wording.say("ask_all" if boxed else "ask_earlier", lines=lines) + ask_tail


def mask(problem: str, site: Site, symbol: str, dollar: str) -> str:
    """`problem` with `site` replaced by `symbol`."""
    return _masked(problem, ((symbol, site),), dollar)[0]


@lru_cache(maxsize=1 << 10)  # the rows of one tail are built together
def _masked(problem: str, hidden: tuple[tuple[str, Site], ...], dollar: str) -> tuple[str, list[Fields]]:
    """`problem` with each Site replaced by its symbol, and each Site's record, with the edits that restore the text."""
    masked, copied = "", 0
    sites: dict[str, Fields] = {symbol: {"symbol": symbol, "value": site.value, "edits": []} for symbol, site in hidden}
    for _, symbol, span in sorted([(span.start, symbol, span) for symbol, site in hidden for span in site.spans]):
        masked += problem[copied : span.start]
        start, delimiter = len(masked), "" if span.in_math else dollar
        masked += f"{span.before}{delimiter}{symbol}{delimiter}{span.after}"
        sites[symbol]["edits"].append((start, len(masked), problem[span.start : span.end]))
        copied = span.end
    return masked + problem[copied:], list(sites.values())
