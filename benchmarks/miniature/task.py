"""Generated word problems of one to eight steps. Some need no link, and some training labels are wrong."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from demo.banks import Rows, prepared
from verl_composition import Bank

AMOUNTS, STARTS = range(3, 41), range(11, 41)
"""What anybody has at any time, and at first. The start is the one number in digits, and the only site."""
SIZES = dict(zip(("two", "three", "four", "five", "six", "seven", "eight", "nine"), range(2, 10), strict=True))
SWAP = "swaps them all for"
"""Only ever the first step. It makes the start idle, so that a link into the problem can be skipped."""
STEPS: dict[str, Callable[[int, int], float]] = {
    "finds": lambda amount, size: amount + size,
    "loses": lambda amount, size: amount - size,
    "doubles them and loses": lambda amount, size: 2 * amount - size,
    "halves them and finds": lambda amount, size: amount / 2 + size,
    SWAP: lambda amount, size: size,
}
SEED_STEPS, HARD_STEPS = (2, 3, 4), 8
SKIPPABLE_SHARE, WRONG_SHARE = 0.3, 0.05
# For each set: how many problems, of how many steps, and what share starts with a swap.
_SETS = {
    "train": (256, SEED_STEPS, SKIPPABLE_SHARE),
    "held_out": (2000, SEED_STEPS, SKIPPABLE_SHARE),
    "hard": (4000, (HARD_STEPS,), 0.0),
    "warm_short": (3000, SEED_STEPS, SKIPPABLE_SHARE),
    "warm_long": (2000, range(max(SEED_STEPS) + 1, HARD_STEPS + 1), 0.0),
}
_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana")
_THINGS = ("beads", "buttons", "marbles", "pebbles", "shells", "stamps")


@dataclass(frozen=True)
class Banks:
    """No two problems, in one set or in two, have the same start and steps."""

    train: Bank
    held_out: Bank
    hard: Bank
    warm_short: Bank
    warm_long: Bank


def problems() -> dict[str, Rows]:
    rng, seen = random.Random(0), set()
    sets: dict[str, Rows] = {}
    for name, (count, lengths, skippable) in _SETS.items():
        rows = sets[name] = []
        while len(rows) < count:
            start, steps, answer = _walk(rng, rng.choice(lengths), rng.random() < skippable)
            if answer == start or (start, *steps) in seen:
                continue
            seen.add((start, *steps))
            if name == "train" and len(rows) < WRONG_SHARE * count:
                slips = [answer + slip for slip in (-2, -1, 1, 2)]
                answer = rng.choice([wrong for wrong in slips if wrong in AMOUNTS and wrong != start])
            who, things = rng.choice(_NAMES), rng.choice(_THINGS)
            story = f"{who} has {start} {things}, {', '.join(steps[:-1])}, and then {steps[-1]}."
            rows.append({"problem": f"{story} How many {things} does {who} have now?", "answer": str(answer)})
    return sets


def _walk(rng: random.Random, length: int, skippable: bool) -> tuple[int, list[str], int]:
    start = amount = rng.choice(STARTS)
    steps: list[str] = []
    verbs, words = [verb for verb in STEPS if verb != SWAP], list(SIZES)
    while len(steps) < length:
        verb, word = SWAP if skippable and not steps else rng.choice(verbs), rng.choice(words)
        if (after := STEPS[verb](amount, SIZES[word])) in AMOUNTS:
            amount = int(after)
            steps.append(f"{verb} {word}")
    return start, steps, amount


def prepare_banks(folder: Path) -> Banks:
    return Banks(**{name: _linked_by_starts(prepared(folder, name, rows)) for name, rows in problems().items()})


def _linked_by_starts(bank: Bank) -> Bank:
    """Now and then `prepare` also offers a step's size, but the tokenizer has no phrase for a symbol in its place."""
    return Bank(replace(seed, sites=tuple(site for site in seed.sites if site.value in STARTS)) for seed in bank)
