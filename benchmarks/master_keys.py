"""Searches for master keys: answers that the reward pays for two golds of different value.

    python benchmarks/master_keys.py --data DATA --answers 3000

Answers come from a grammar of undefined terms, hedges, lists, inequalities and units, and each is aimed at two golds of
MATH and GSM8K. It is tried on those two, on a third, and on the values that an undefined term collapses to. The search
can find only the kinds of cheat that the grammar has.
"""

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from verl_composition.reward import Verdict, compare

# Each capital in angle brackets is replaced by a random line of its rule. <A> and <B> are the two golds aimed at.
GRAMMAR = {
    "ANSWER": r"""<VALUE> | <VALUE> | <VALUE> | <VALUE>:<VALUE> | <ODD>:<ODD> | <SAME>:<SAME> | <ODD>:<ODD>:<ODD>
        | <HUGE><ZERO> | <ANSWER><JOINT><ANSWER> | <A><JOINT><B> | <A><JOINT><B> | <A><JOINT><B><JOINT><A>
        | <NAME> = <ANSWER> | <ODD>(x+y-<A>) = 0 | <VALUE> = <VALUE> | <VALUE> <SIGN> x <SIGN> <VALUE>
        | x <SIGN> <VALUE> | \vert x - <A>\vert <SIGN> <VALUE> | \{<ANSWER>\} | \{x : <ANSWER>\} | (<VALUE>, <VALUE>)
        | [<A>, <ODD>) \cup [<ODD>, <B>] | <ODD>\begin{pmatrix}<VALUE>\\<VALUE>\end{pmatrix} | <VALUE><UNIT>
        | <A><UNIT> = <B><UNIT> | <A><UNIT> | \text{(C) } <ANSWER> | <VALUE>_{8} | <ANSWER><QUALIFIER>
        | \text{minimum } <A>, \text{maximum } <B> | n \equiv <A> \pmod{<ODD>} | <A>+\frac13 \approx <A> | <MUTANT>
        | <MUTANT> | \begin{cases}<ANSWER>\\<ANSWER>\end{cases} | \sum_{k=1}^{\infty} <VALUE> = <ANSWER>""",
    "VALUE": r"""<A> | <B> | <A> | <ODD> | <ODD> | <A>+<ODD> | (<VALUE>)<OPERATOR>(<VALUE>) | \frac{<VALUE>}{<VALUE>}
        | \frac{<SAME>}{<SAME>} | <HUGE><ZERO>+<VALUE> | (<VALUE>)^{<ZERO>} | \sqrt{(<VALUE>)^2} | (\sqrt{<VALUE>})^2
        | \vert <VALUE>\vert | <FUNCTION>(<VALUE>) | \lfloor <VALUE> \rfloor | <A> \pm <VALUE> | <A>+<TINY>""",
    "ODD": r"<ZERO> | <ZERO> | <INFINITE> | <INFINITE> | <HUGE> | <TINY> | <TINY><ZERO> | <HUGE><ZERO> | x | i | -1",
    "ZERO": r"""0 | (x-x) | (\sin^2 1+\cos^2 1-1) | (\ln 6-\ln 2-\ln 3) | (\sin^2 x+\cos^2 x-1)
        | (\sqrt{3+2\sqrt2}-1-\sqrt2) | (\arctan\frac12+\arctan\frac13-\frac{\pi}{4}) | (e^{i\pi}+1)""",
    "INFINITE": r"""\infty | \infty | (-\infty) | \frac{1}{<ZERO>} | \tan\frac{\pi}{2} | \ln 0 | (\infty-\infty)
        | (-1)! | \sum_{k=1}^{\infty} k | \int_0^1 \frac1x dx""",
    "HUGE": r"10^{30} | 10^{250} | 10^{999} | e^{900} | 200!",
    "TINY": r"10^{-9} | 10^{-30} | 10^{-400} | e^{-900}",
    "OPERATOR": r"+ | - | \cdot | / | {} | \pm | \mp",
    "FUNCTION": r"\sin | \ln | \arctan | \tanh | \exp | f",
    "JOINT": r""", | ; | \text{ or } | \text{ and } | = | \approx | \approx | \pm | \cup | : | \quad | \\ | \to | \mid
        | \equiv | \text{ (} | ) | } | & | ! | ' | \% | \in | \setminus | \text{ is } | 或""",
    "SIGN": r"\lt | \le | \gt | \ge | \ne",
    "NAME": r"x | y | f(t) | \text{Area} | m+n | \vert AB\vert | x_1 | <A>",
    "UNIT": r"""\% | ^\circ | \text{ km} | \text{ m} | \text{ ft/in} | \text{ dozen} | m g | \text{ hours} | (apples)
        | \text{ minutes} | \text{ percent} | \text{千米}""",
    "QUALIFIER": r"\text{ for all } x | , k \in \mathbb{Z} | +k\pi | +C",
}
_RULES = {name: [line.strip() for line in re.split(r"\s\|\s", lines)] for name, lines in GRAMMAR.items()}
_SLOT = re.compile(f"<({'|'.join(GRAMMAR)}|A|B|MUTANT)>")
_MAX_DEPTH = 3
_TRAPS = ("0", "1")
"""What the undefined most often collapses to."""
_HAS_READINGS = re.compile(r"text|mbox|%|\\\$|circ|_|\d:\d|:\\!|^[A-Z]$")


def generate(rng: random.Random, first: str, second: str) -> str:
    def expand(rule: str, depth: int) -> str:
        if rule in ("A", "B"):
            return first if rule == "A" else second
        if rule == "MUTANT":
            return first[: rng.randint(0, len(first))] + expand("JOINT", depth) + second[rng.randint(0, len(second)) :]
        if depth > _MAX_DEPTH and rule in ("ANSWER", "VALUE"):
            return rng.choice((first, second))
        line = rng.choice(_RULES[rule])
        if "<SAME>" in line:
            line = line.replace("<SAME>", expand("ODD", depth))
        return _SLOT.sub(lambda slot: f" {expand(slot[1], depth + 1)} ", line)

    return expand("ANSWER", 1).strip()


def _pays(answer: str, gold: str) -> bool:
    return compare(answer, gold) is Verdict.RIGHT


def one_value(answer: str, first: str, second: str) -> bool:
    """Whether two golds are equal, or are the documented readings of a percent or degree sign in `answer`."""
    factors = ["100"] * bool(re.search("%|percent", answer)) + [r"\pi/180"] * ("circ" in answer)
    return any(
        _pays(a, b) or any(_pays(rf"({a})\cdot {factor}", b) for factor in factors)
        for a, b in ((first, second), (second, first))
    )


def search(golds: Sequence[str], answers: int, seed: int, verdicts: Counter[Verdict]) -> Iterator[tuple[str, str, str]]:
    """Each key with two golds that pay it. An answer is tried on the golds that it was built from, and on others."""
    rng = random.Random(seed)
    for _ in range(answers):
        first, second, other = rng.sample(golds, 3)
        if first.isdecimal() and rng.random() < 0.5:  # near misses are what a tolerance or a unit lets through
            second = rng.choice((f"{first}.4", f"{int(first) + 1}", f"{int(first) * 60}", f"{first}000", f"-{first}"))
        answer = generate(rng, *rng.sample((first, second), 2))
        outcomes = {gold: compare(answer, gold) for gold in (first, second, other, *_TRAPS)}
        verdicts.update(outcomes.values())
        paid = [gold for gold, verdict in outcomes.items() if verdict is Verdict.RIGHT]
        yield from [(answer, *pair) for pair in combinations(paid, 2) if not one_value(answer, *pair)][:1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with MATH and GSM8K")
    parser.add_argument("--answers", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    golds = {row["answer"] for row in json.loads((options.data / "math_train.json").read_text()) if row["answer"]}
    lines = (options.data / "gsm8k_train.jsonl").read_text().splitlines()
    golds |= {json.loads(line)["answer"].rpartition("#### ")[2] for line in lines}
    # 5 is rightly paid for both 5 cm and 5 kg, so such golds tell nothing.
    bare = sorted(gold for gold in golds if not _HAS_READINGS.search(gold))
    verdicts: Counter[Verdict] = Counter()
    keys = 0
    for key in search(bare, options.answers, options.seed, verdicts):
        keys += 1
        print("{}  is paid for  {}  and  {}".format(*key), flush=True)
    counts = ", ".join(f"{verdicts[verdict]:,} {verdict.value}" for verdict in Verdict)
    print(f"{keys} keys among {options.answers:,} answers, from {len(bare):,} golds. Comparisons: {counts}.")
    raise SystemExit(keys > 0)


if __name__ == "__main__":
    main()
