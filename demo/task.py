"""Generated word problems of two steps, and worked responses to any Chain of them."""

import itertools
import random
import re
from dataclasses import dataclass
from pathlib import Path

from demo.banks import Rows, prepared
from verl_composition import Bank, Chain

AMOUNTS = range(3, 25)
"""What anybody has at any time."""
CHANGES = {
    f"{verb} {word}": sign * size
    for verb, sign in (("finds", 1), ("loses", -1))
    for size, word in enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine"), 2)
}
_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana")
_THINGS = ("beads", "buttons", "marbles", "pebbles", "shells", "stamps")
_FIRST_STEP = re.compile(r"has (\d+) \w+, (\w+ \w+)")
_SPLIT_SIZES = {"train": 600, "held_out": 600}


@dataclass(frozen=True)
class Banks:
    """No two of these share a seed, or even a seed's three numbers."""

    warm_start: Bank
    train: Bank
    held_out: Bank


def problems() -> dict[str, Rows]:
    """Every sum of the task, worded once and dealt to one split."""
    rng = random.Random(0)
    rows = []
    for start, first, second in itertools.product(AMOUNTS, CHANGES, CHANGES):
        middle = start + CHANGES[first]
        answer = middle + CHANGES[second]
        if middle in AMOUNTS and answer in AMOUNTS and answer != start:
            name, thing = rng.choice(_NAMES), rng.choice(_THINGS)
            story = f"{name} has {start} {thing}, {first} and then {second}."
            rows.append({"problem": f"{story} How many {thing} does {name} have now?", "answer": str(answer)})
    rng.shuffle(rows)
    remaining = iter(rows)
    splits = {split: list(itertools.islice(remaining, size)) for split, size in _SPLIT_SIZES.items()}
    return {**splits, "warm_start": list(remaining)}


def prepare_banks(folder: Path) -> Banks:
    return Banks(**{split: prepared(folder, split, rows) for split, rows in problems().items()})


def worked_response(chain: Chain) -> list[str]:
    """The right response, token by token: `12; then X = 9. Y = 6; then 11; then \\boxed{14}`."""
    words: list[str] = []
    bound, total = chain.question == "bound", 0
    for part in chain.parts:
        start, change = _FIRST_STEP.findall(part.seed.problem)[0]
        if part.site:
            words += [f". {part.site_symbol} = ", str(part.site.value), "; then "]
        words.append(str(int(start) + CHANGES[change]))
        if part.head:
            words += [f"; then {part.head_symbol} = ", part.seed.answer]
        if bound and total:
            words += ["; add ", str(total)]
            if part.seed is not chain.tail:
                words += ["; total ", str(total + int(part.seed.answer))]
        total += int(part.seed.answer)
    return [*words, "; total \\boxed{" if bound else "; then \\boxed{", chain.answer, "}"]
