"""Generated word problems of one to eight steps. Some need no link, and some training labels are wrong."""

import random
from collections.abc import Callable, Iterable

Rows = list[dict[str, str]]

AMOUNTS, STARTS = range(3, 41), range(11, 41)
"""The amounts that can occur, and those that a problem can start with. Only the start is in digits, and a site."""
SIZES = dict(zip(("two", "three", "four", "five", "six", "seven", "eight", "nine"), range(2, 10), strict=True))
SWAP = "swaps them all for"
"""This is only ever the first step. It makes the start irrelevant, so that a link into the problem can be skipped."""
STEPS: dict[str, Callable[[int, int], float]] = {
    "finds": lambda amount, size: amount + size,
    "loses": lambda amount, size: amount - size,
    "doubles them and loses": lambda amount, size: 2 * amount - size,
    "halves them and finds": lambda amount, size: amount / 2 + size,
    SWAP: lambda amount, size: size,
}
SEED_STEPS, HARD_STEPS = (2, 3, 4), 8
"""How many steps a training seed has, and how many a hard held-out problem has."""
SKIPPABLE_SHARE, WRONG_SHARE = 0.3, 0.05
"""The share of short problems that start with a swap, and the share of training seeds with a wrong label."""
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


def answer_of(start: int, steps: Iterable[tuple[str, int]]) -> int | None:
    """The amount after each verb and size in `steps`, or None if some amount on the way cannot occur."""
    amount = start
    for verb, size in steps:
        if (after := STEPS[verb](amount, size)) not in AMOUNTS:
            return None
        amount = int(after)
    return amount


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
