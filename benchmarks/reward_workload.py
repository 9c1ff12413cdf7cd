"""Responses and pairs of answers for `reward_scorers.py`, made from public data."""

import json
import random
import re
from collections.abc import Iterable
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Tokenizer


class Case(NamedTuple):
    response: str
    gold: str
    correct: bool


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def boxed(answer: str) -> str:
    return f"The final answer is $\\boxed{{{answer}}}$."


def math_golds(data: Path) -> list[str]:
    return [row["answer"] for row in json.loads((data / "math_train.json").read_text()) if row["answer"]]


def model_solutions(data: Path) -> list[tuple[str, str, str, bool]]:
    """GSM8K's model solutions: working, answer, gold, and GSM8K's own label."""
    solutions = []
    for row in read_lines(data / "gsm8k_model_solutions.jsonl"):
        gold = row["ground_truth"].rpartition("A: ")[2]
        for sample in row.values():
            if isinstance(sample, dict) and "\nA: " in sample["solution"]:
                working, _, answer = sample["solution"].rpartition("\nA: ")
                solutions.append((working, answer, gold, sample["is_correct"]))
    return solutions


def another_form(gold: str) -> str:
    """The same answer, written differently."""
    if re.fullmatch(r"-?\d+", gold):
        return f"{int(gold):,}" if len(gold) > 3 else f"{gold}.0" if int(gold) % 2 else f"x = {gold}"
    if fraction := re.fullmatch(r"\\d?frac\{(\d+)\}\{(\d+)\}", gold):
        top, bottom = int(fraction[1]), int(fraction[2])
        return str(top / bottom) if 1000 % bottom == 0 else f"\\dfrac{{{2 * top}}}{{{2 * bottom}}}"
    if re.fullmatch(r"\d*\.\d+", gold):
        return f"\\frac{{{Fraction(gold).numerator}}}{{{Fraction(gold).denominator}}}"
    if root := re.fullmatch(r"(\d+) ?\\sqrt\{(\d+)\}", gold):
        return f"\\sqrt{{{int(root[1]) ** 2 * int(root[2])}}}"
    terms = re.fullmatch(r"([^-+(),=]+)\+([^-+(),=]+)", gold)
    if terms and terms[1].count("{") == terms[1].count("}") and "text" not in gold:
        return f"{terms[2]} + {terms[1]}"
    return "\\displaystyle " + gold.replace("\\frac", "\\dfrac")


def near_miss(gold: str) -> str:
    """The same shape with its first number changed, so that a wrong answer is as hard to read as a right one."""
    changed = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), gold, count=1)
    return changed if changed != gold else "17"


def responses(data: Path, count: int) -> list[Case]:
    """Half MATH and half GSM8K, half of each wrong. Half of the right MATH answers are in another form."""
    rng = random.Random(0)
    solutions = model_solutions(data)
    cases = []
    for label in (True, False):
        for working, answer, gold, _ in rng.sample([s for s in solutions if s[3] == label], count // 4):
            cases.append(Case(f"{working}\n{boxed(answer)}", gold, label))
    for index, gold in enumerate(rng.sample(math_golds(data), count // 2)):
        answer = near_miss(gold) if index % 2 else another_form(gold) if index % 4 else gold
        cases.append(Case(f"{rng.choice(solutions)[0]}\n{boxed(answer)}", gold, index % 2 == 0))
    rng.shuffle(cases)
    return cases


def padding(data: Path, tokenizer: str, tokens: int) -> str:
    """Text with no box in it: MATH problems for the LaTeX, and model solutions for the prose, in turn."""
    problems = [row["problem"] for row in json.loads((data / "math_train.json").read_text())]
    pairs = zip(problems[:400], model_solutions(data), strict=False)
    text = "\n".join(f"{problem}\n{solution[0]}" for problem, solution in pairs if "box" not in problem)
    return text[: Tokenizer.from_pretrained(tokenizer).encode(text).offsets[tokens][0]] + "\n"


def zeroeval_pairs(data: Path) -> list[tuple[str, str]]:
    """(answer, gold) from 44 models on MATH level 5 and GSM8K."""
    rows = [row for name in ("math_l5", "gsm8k_test") for row in read_lines(data / f"zeroeval_{name}_answers.jsonl")]
    return _telling((str(answer), row["answer"]) for row in rows for answer in row["model_answers"].values() if answer)


def real_pairs(data: Path) -> list[tuple[str, str]]:
    """(answer, gold), both written by others: model answers, Minerva's spellings, and golds that sort side by side."""
    minerva = [
        [text.strip() for text in row["answer"]] for row in json.loads((data / "minerva_science.json").read_text())
    ]
    pairs = [(answer, gold) for _, answer, gold, _ in model_solutions(data)]
    pairs += [(other, texts[0]) for texts in minerva for other in texts[1:]]
    aime = [str(row["answer"]) for row in json.loads((data / "aime24.json").read_text())]
    pairs += [(str(int(gold)), gold) for gold in aime]
    for golds in (math_golds(data), [texts[0] for texts in minerva]):
        pairs += pairwise(sorted({gold.strip() for gold in golds}))
    return _telling(pairs)


def _telling(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Equal texts tell nothing, and nor do two different plain integers."""
    plain = re.compile(r"-?[1-9]\d*")
    return sorted({(a, g) for a, g in pairs if a != g and not (plain.fullmatch(a) and plain.fullmatch(g))})
