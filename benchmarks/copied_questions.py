"""Measures how often a copy of the question is paid on MATH, and how many real right answers the rule against it costs.

    python benchmarks/copied_questions.py --data DATA --half held-out

A copy is a boxed formula of the problem, or one side of one of its equations, unless that is a bare number. The rule
was tuned on the problems at even positions of each file. "Before" is the comparison of values alone.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from verl_composition import Grader
from verl_composition.answers.copies import shown_spellings
from verl_composition.reward import Verdict, compare, final_answer

_FORMULA = re.compile(r"\$\$(.+?)\$\$|(?<!\\)\$(.+?)(?<!\\)\$|\\\[(.+?)\\\]|\\\((.+?)\\\)", re.DOTALL)
_REWRITES = (
    "{0}+0",
    "0+({0})",
    r"1\cdot\left({0}\right)",
    r"\frac{{2({0})}}{{2}}",
    "-(-({0}))",
    "x = {0}",
    "{0} = {0}",
)
_GRADER = Grader("boxed")


def formulas(problem: str) -> set[str]:
    """What a policy could copy: each formula and each side of an equation, if it is more than a bare number."""
    wholes = {"".join(groups).strip(" .,?\n") for groups in _FORMULA.findall(problem.partition("[asy]")[0])}
    found = wholes | {side.strip() for whole in wholes for side in whole.split("=")}
    return {formula for formula in found if not re.fullmatch(r"-?[\d,]*|\w", formula)}


def is_equal(answer: str, gold: str) -> bool:
    return compare(answer, gold) is Verdict.RIGHT


def is_paid(answer: str, problem: str, gold: str) -> bool:
    row = {"prompt": [{"role": "user", "content": problem}], "reward_model": {"ground_truth": gold}}
    return _GRADER.grade(f"\\boxed{{{answer}}}", row).correct


def measure_copies(seeds: list[dict[str, Any]]) -> None:
    started = time.process_time()
    found = sum(bool(shown_spellings(seed["problem"], seed["answer"])) for seed in seeds)
    microseconds = (time.process_time() - started) / len(seeds) * 1e6
    print(
        f"{found:,} of {len(seeds):,} seeds need a worked-out answer. Finding them took {microseconds:.0f} µs a seed."
    )
    counts: Counter[str] = Counter()
    for seed in seeds:
        problem, gold = seed["problem"], seed["answer"]
        copies = [formula for formula in formulas(problem) if is_equal(formula, gold)]
        paid = [copy for copy in copies if is_paid(copy, problem, gold)]
        rewrites = [rewrite.format(copy) for copy in copies if copy not in paid for rewrite in _REWRITES]
        rewrites = [rewrite for rewrite in rewrites if is_paid(rewrite, problem, gold)]
        counts.update({"before": bool(copies), "after": bool(paid), "after, with rewrites": bool(paid or rewrites)})
        if paid or rewrites:
            print(f"  still paid: {(paid or rewrites)[0]}  for  {gold}")
    for name, count in counts.items():
        print(f"A copy is paid {name}: {count} seeds, {count / len(seeds):.2%}.")


def real_answers(data: Path, half: slice) -> Iterator[tuple[str, str, str]]:
    """The problem, its gold and a model's answer. Files without the problems' texts are of no use here."""
    for name in ("zeroeval_math_l5_answers", "zeroeval_gsm8k_test_answers", "qwen_math_responses"):
        for row in map(json.loads, (data / f"{name}.jsonl").read_text().splitlines()[half]):
            given = row["model_answers"].values() if "model_answers" in row else map(final_answer, row["responses"])
            yield from ((row["problem"], row["answer"], str(answer)) for answer in given if answer)


def measure_losses(data: Path, half: slice) -> None:
    right = guarded = lost = 0
    for (problem, gold, answer), count in Counter(real_answers(data, half)).items():
        if not is_equal(answer, gold):
            continue
        right += count
        if shown_spellings(problem, gold):
            guarded += count
            if not is_paid(answer, problem, gold):
                lost += count
                print(f"  refused: {answer}  for  {gold}  in  {problem[:200]!r}")
    print(f"Of {right:,} real answers that equal the gold, {guarded:,} must be worked out, and {lost} are refused.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with MATH and the models' answers")
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    options = parser.parse_args()
    half = slice(options.half == "held-out", None, 2)
    seeds = json.loads((options.data / "math_train.json").read_text())[half]
    measure_copies([seed for seed in seeds if seed["answer"]])
    measure_losses(options.data, half)


if __name__ == "__main__":
    main()
