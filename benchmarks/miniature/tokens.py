"""The tokenizer, which reads a phrase of the product's prompt as one token, and worked responses in its tokens."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.miniature.task import SIZES, STEPS, SWAP
from verl_composition import Chain

MAX_DEPTH, MAX_SLOT, MAX_NUMBER, MAX_ANSWER = 5, 12, 120, 49
_RESPONSE_KINDS = ("end", "idle", "heading", "value", "answer")
_STEP_KINDS = (*STEPS, *(f"and then {verb}" for verb in STEPS))
KINDS = (*_RESPONSE_KINDS, *_STEP_KINDS, "has", "from", "plus", "offset", "let", "stop", "ask tail", "ask all")
WORDS = (
    ("end", 0),
    ("idle", 0),
    *(("heading", number) for number in range(1, MAX_DEPTH + 1)),
    *(("value", number) for number in range(MAX_NUMBER + 1)),
    *(("answer", number) for number in range(MAX_ANSWER + 1)),
)
"""What the policy can say. A response is a sequence of indices into this list."""
WORD_IDS = {word: index for index, word in enumerate(WORDS)}
END = WORD_IDS["end", 0]

_PHRASE = re.compile(
    r"^Problem (?P<heading>\d+)\. "
    r"|Here \$\w\$ is (?:equal to|(?P<amount>\d+) (?P<way>more|less) than) (?P<term>[^.]+)"
    r"|has (?P<start>\d+)"
    rf"|, (?P<verb>{'|'.join(_STEP_KINDS)}) (?P<size>\w+)"
    r"|Let \$(?P<symbol>\w)\$ be the answer",
    re.MULTILINE,
)


class Token(NamedTuple):
    """`problem` is the number of the problem that the token belongs to, and `slot` its position in that problem."""

    kind: str
    number: int
    problem: int
    slot: int


def prompt_of(chain: Chain) -> str:
    return chain.messages[-1]["content"]


def read(prompt: str) -> list[Token]:
    """Tokenize a prompt. Names and fixed wording are skipped, and a symbol becomes the problem that defines it."""
    tokens: list[Token] = []
    defined: dict[str, int] = {}
    problem, slot = 1, 0
    for found in _PHRASE.finditer(prompt):
        phrases = []
        if found["heading"]:
            problem, slot = int(found["heading"]), 0
        elif found["term"]:
            sources = [defined[symbol] for symbol in re.findall(r"\$(\w)\$", found["term"])]
            if sources != [problem - 1]:
                phrases = [("from", sources[0]), *(("plus", source) for source in sources[1:])]
            phrases.append(("offset", int(found["amount"] or 0) * (-1 if found["way"] == "less" else 1)))
        elif found["start"]:
            phrases = [("has", int(found["start"]))]
        elif found["verb"]:
            phrases = [(found["verb"], SIZES[found["size"]])]
        else:
            defined[found["symbol"]], phrases = problem, [("let", 0)]
        for kind, number in phrases:
            slot += 1
            tokens.append(Token(kind, number, problem, slot))
    question = "ask all" if "Every answer counts" in prompt else "ask tail"
    return [*tokens, Token("stop", 0, problem, slot + 1), Token(question, 0, 0, 0)]


def write(response: Sequence[int]) -> str:
    """Turn a response into text, such as `Problem 1. 18, 14, so the answer to Problem 1 is \\boxed{21}.`"""
    text, problem = "", 1
    for kind, number in (WORDS[word] for word in response):
        if kind == "heading":
            text, problem = f"{text}Problem {number}. ", number
        elif kind == "answer":
            text += f"so the answer to Problem {problem} is \\boxed{{{number}}}.\n\n"
        elif kind != "end":
            text += "Any start will do, " if kind == "idle" else f"{number}, "
    return text


def skips(response: Sequence[int]) -> bool:
    """Whether the response starts with a later problem than the first."""
    kind, number = WORDS[response[0]]
    return kind == "heading" and number > 1


def skip_to(prompt: Sequence[Token]) -> int:
    """The first problem that the last answer depends on, in a line that asks for that answer alone. Otherwise 1."""
    if any(token.kind in ("from", "ask all") for token in prompt):
        return 1
    return max((token.problem for token in prompt if token.kind == SWAP), default=1)


def worked_response(prompt: Sequence[Token], first: int = 1) -> list[int]:
    """The right response from the problem `first` on: a value for each phrase, found from the tokens alone."""
    words: list[tuple[str, int]] = []
    answers: dict[int, int] = {}
    amount = 0
    for kind, number, problem, slot in prompt:
        if problem < first or kind in ("let", "stop"):
            continue
        if slot == 1:
            words.append(("heading", problem))
        if kind == "offset" and problem == first:
            words.append(("idle", 0))
            continue
        if kind in ("from", "plus"):
            amount = answers[number] + (amount if kind == "plus" else 0)
        elif kind in ("has", "offset"):
            amount = number + (amount if kind == "offset" else 0)
        else:
            amount = int(STEPS[kind.removeprefix("and then ")](amount, number))
        # Only a misread prompt leads out of this range.
        amount = answers[problem] = min(max(amount, 0), MAX_NUMBER if kind == "plus" else MAX_ANSWER)
        words.append(("answer" if kind.startswith("and then") else "value", amount))
    return [*(WORD_IDS[word] for word in words), END]
