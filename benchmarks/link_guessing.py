"""How often the words of a link give the hidden number away, to a guesser that has counted them in other rows.

    python benchmarks/link_guessing.py --data FOLDER --per-seed 4

The guesser reads only the link of a row of depth 2, and names the number that most often went with those words in
another build of the same bank. The rule for links was tuned on the same two sets, with another random seed.
"""

import argparse
import re
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from verl_compose import compose, prepare
from verl_composition.chains.record import record_of

FILES = {"MATH": "math_train.json", "GSM8K": "gsm8k_train.jsonl"}
FORMS = [("relations", "offset"), ("answer", "all"), ("relations", "mixed")]
_LINK = re.compile(r"Here \$?\w\$? is (?:(\d+) (more|less) than|equal to) ([^\n]*)")


class Example(NamedTuple):
    clues: tuple[object, ...]
    """What the guesser reads in the link, from the most telling to the least."""
    hidden: int
    kind: str


def example(row: dict[str, Any]) -> Example:
    message, record = row["prompt"][-1]["content"], record_of(row["extra_info"])
    said = _LINK.search(message, record.parts[0].end, record.parts[1].start) if record else None
    assert record and said
    amount, term = int(said[1] or 0) * (-1 if said[2] == "less" else 1), re.sub(r"\$?\b[A-Z]\b\$?", "", said[3])
    (site,) = record.parts[1].sites
    # A multiple pins the hidden number down to one remainder, which rows with other constants show too.
    residue = amount % int(re.findall(r"\d+", term)[0]) if site.kind == "multiple" else None
    return Example(((term, amount), (term, residue), ()), site.value, site.kind)


def hits(fitted_on: list[Example], scored_on: list[Example]) -> list[bool]:
    """Guess the number that most often went with the first clue that is known."""
    seen: dict[object, Counter[int]] = defaultdict(Counter)
    for one in fitted_on:
        for level, clue in enumerate(one.clues):
            seen[level, clue][one.hidden] += 1
    best = {clue: counts.most_common(1)[0][0] for clue, counts in seen.items()}
    return [next(best[clue] for clue in enumerate(one.clues) if clue in best) == one.hidden for one in scored_on]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=f"a folder with {' and '.join(FILES.values())}")
    parser.add_argument("--per-seed", type=int, default=10, help="rows for each tail, in each of the two builds")
    parser.add_argument("--seed", type=int, default=100, help="the first build's random seed; the rule was tuned on 0")
    arguments = parser.parse_args()
    print("| seeds | form | guessed | under `multiple` | always the commonest number | CPU µs a row |")
    print("|---|---|--:|--:|--:|--:|")
    for name, file in FILES.items():
        bank = prepare(arguments.data / file)
        for flag, value in FORMS:
            began = time.process_time()
            flags = {"per_seed": arguments.per_seed, flag: value}
            builds = [compose(bank, seed=arguments.seed + n, **flags).to_list() for n in (0, 1)]
            cost = 1e6 * (time.process_time() - began) / sum(map(len, builds))
            fitted_on, scored_on = ([example(row) for row in rows if _has_link(row)] for rows in builds)
            right = hits(fitted_on, scored_on)
            multiples = [hit for hit, one in zip(right, scored_on, strict=True) if one.kind == "multiple"]
            under = f"{sum(multiples) / len(multiples):.1%}" if multiples else ""
            blind = max(Counter(one.hidden for one in scored_on).values()) / len(scored_on)
            print(
                f"| {name} | `--{flag} {value}` | {sum(right) / len(right):.1%} | {under} | {blind:.1%} | {cost:.0f} |"
            )


def _has_link(row: dict[str, Any]) -> bool:
    record = record_of(row["extra_info"])
    return bool(record and record.parts[1].sites)


if __name__ == "__main__":
    main()
