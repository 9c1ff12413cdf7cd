"""Synthetic seeds, and a solver that is given only a prompt's text, and shares no code with the package."""

import math
import random
import re
from dataclasses import replace
from fractions import Fraction

from verl_composition import Chain
from verl_composition.analysis.rules import analyse

_NAME = r"[A-Z](?:_\{\d+\})?"
_VALUE = rf"(\d+|{_NAME})"
# A problem about three numbers, and its answer.
_PROBLEMS = {
    "A farm has {} pens of {} hens. It sells {} hens. How many hens are left?": lambda a, b, c: a * b - c,
    "Compute ${} + {} - {}$.": lambda a, b, c: a + b - c,
    "Ann has {} red, {} green and {} blue beads. What fraction of them is red?": lambda a, b, c: Fraction(a, a + b + c),
    "Bo buys {} pears and {} plums for $7 each, and a bag for {} dollars. How much does he pay?": (
        lambda a, b, c: 7 * (a + b) + c
    ),
    "仓库里有 {} 袋米，又运来 {} 袋，再运来 {} 袋。现在共有多少袋？": lambda a, b, c: a + b + c,
}
_DEFINITIONS = {
    r"the answer to Problem (\d+)|第 (\d+) 题的答案": lambda x: x,
    r"the remainder when the answer to Problem (\d+) is divided by 97|第 (\d+) 题的答案除以 97 的余数": lambda x: (
        x % 97
    ),
    r"the sum of the numerator and the denominator when the answer to Problem (\d+) is written as a fraction .*"
    r"|把第 (\d+) 题的答案写成分母为正的最简分数后，分子与分母之和": lambda x: x.numerator + x.denominator,
    r"the numerator plus twice the denominator when the answer to Problem (\d+) is written as a fraction .*"
    r"|把第 (\d+) 题的答案写成分母为正的最简分数后，分子加上分母的两倍所得的数": lambda x: (
        x.numerator + 2 * x.denominator
    ),
}
# Each turns a phrase into arithmetic.
_REWRITES = (
    (r"(?:equal to|等于) (.+)", r"\1"),
    (r"(\d+) more than (.+)", r"(\2) + \1"),
    (r"(\d+) less than (.+)", r"(\2) - \1"),
    (r"比 (.+) 大 (\d+)", r"(\1) + \2"),
    (r"比 (.+) 小 (\d+)", r"(\1) - \2"),
    (r" times | 的 (?=\d+ 倍)", " * "),
    (r" 倍", ""),
    (rf"the result of dividing ({_NAME}) by (\d+)|({_NAME}) 除以 (\d+) 的结果", r"\1\3 / \2\4"),
    (rf"the remainder when ({_NAME}) is divided by (\d+)|({_NAME}) 除以 (\d+) 的余数", r"\1\3 % \2\4"),
    (r"the sum of ([^)]+)|([^(]+) 之和", r"sum([\1\2])"),
    (r"the product of ([^)]+)|([^(]+) 之积", r"prod([\1\2])"),
    (" and | 和 |、", ", "),
)


def synthetic_seeds(count, money=False):
    """Analysed by the real rules. With `money`, some write `$7`, so that symbols stand bare."""
    rng, seeds = random.Random(0), {}
    templates = [template for template in _PROBLEMS if money or "$7" not in template]
    while len(seeds) < count:
        template = rng.choice(templates)
        numbers = [rng.randint(13, rng.choice((60, 200, 900))) for _ in range(3)]
        answer = _PROBLEMS[template](*numbers)
        written = str(answer) if answer.denominator == 1 else rf"\frac{{{answer.numerator}}}{{{answer.denominator}}}"
        seed = analyse(template.format(*numbers), written)
        if seed.heads and (sites := tuple(site for site in seed.sites if site.value in numbers)):
            seeds[seed.id] = replace(seed, sites=sites)
    return list(seeds.values())


def draw_chain(composer, seeds, depth, rng):
    for _ in range(500):
        if isinstance(
            chain := composer.compose(rng.sample(seeds, depth), rng, spare=lambda *_: rng.choice(seeds)), Chain
        ):
            return chain
    raise AssertionError(f"{composer} joins no {depth} seeds")


def as_number(answer):
    return Fraction(re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", r"\1/\2", answer))


def evaluate_phrase(phrase, values):
    """The value of what follows "Here Y is", given the symbols' `values`."""
    for pattern, replacement in _REWRITES:
        phrase = re.sub(pattern, replacement, phrase)
    phrase = re.sub(_NAME, lambda name: f"values[{name[0]!r}]", phrase)
    return eval(phrase, {"values": {name: Fraction(value) for name, value in values.items()}, "prod": math.prod})


def links_in(prompt):
    """Each symbol that a line of the prompt gives a value, and the phrase that does."""
    return re.findall(rf"(?:Here |本题中，)({_NAME}) (?:is )?(.+)[.。]\n", prompt.replace("$", ""))


def solve(prompt):
    """Every problem's answer, the final answer, and the numbers of the problems that the prompt wants a line for."""
    values, answers, final, lines = {}, [], None, []
    for paragraph in prompt.replace("$", "").split("\n\n"):
        if heading := re.match(r"Problem \d+\. |第 \d+ 题：", paragraph):
            for line in paragraph[heading.end() :].split("\n"):
                _read_line(line, values, answers)
        elif asked := re.fullmatch(
            r"The final answer is the answer to Problem (\d+)\.|最终答案是第 (\d+) 题的答案。", paragraph
        ):
            final = answers[int(asked[asked.lastindex]) - 1]
        elif asked := re.fullmatch(r"Final question: what is (.+)\?|最后的问题：(.+) 等于多少？", paragraph):
            final = evaluate_phrase(asked[asked.lastindex], values)
        elif numbers := re.findall(r"\n(?:Problem|第) (\d+)(?:: | 题：)\\boxed", paragraph):
            lines = list(map(int, numbers))
            final = answers[lines[-1] - 1]
    return answers, final, lines


def _read_line(line, values, answers):
    if link := links_in(line + "\n"):
        values[link[0][0]] = evaluate_phrase(link[0][1], values)
    elif variable := re.fullmatch(rf"(?:Let|记) ({_NAME}) (?:be |为)(.+)[.。]", line):
        [values[variable[1]]] = [
            apply(answers[int(match[match.lastindex]) - 1])
            for pattern, apply in _DEFINITIONS.items()
            if (match := re.fullmatch(pattern, variable[2]))
        ]
    else:
        [answer] = [
            formula(*(values[one] if one in values else Fraction(one) for one in match.groups()))
            for template, formula in _PROBLEMS.items()
            if (match := re.fullmatch(re.escape(template.replace("$", "")).replace(r"\{\}", _VALUE), line))
        ]
        answers.append(answer)
