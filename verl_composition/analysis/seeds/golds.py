"""Names the answers in a Bank that rules cannot grade safely. Their Seeds stay."""

from collections import defaultdict

from verl_composition.analysis.bank import Bank
from verl_composition.answers.golds import GOLD_FAULTS
from verl_composition.reward.comparison import gold_fault

_NAMED = 3


def unsafe_golds(bank: Bank) -> list[str]:
    """A sentence for each kind of fault, the commonest first."""
    faults = {answer: gold_fault(answer) for answer in {seed.answer for seed in bank}}
    named = defaultdict(list)
    for seed in bank:
        if fault := faults[seed.answer]:
            named[fault].append(f"`{seed.answer[:40]}` in seed {seed.id}")
    return [
        f"cannot be graded safely, {fault}: {len(seeds):,} ({GOLD_FAULTS[fault]}; {', '.join(seeds[:_NAMED])})"
        for fault, seeds in sorted(named.items(), key=lambda item: -len(item[1]))
    ]
