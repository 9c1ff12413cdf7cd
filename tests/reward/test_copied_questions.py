"""A copy of the question, or a light rewrite of it, is not paid. An answer that is worked out is."""

import json
import re
from dataclasses import replace

import pytest

from verl_compose import compose, prepare
from verl_composition import Bank, Grader, Seed, compute_score
from verl_composition.reward import Verdict, compare

# The problem, its gold, answers that are not worked out, and answers that are. Model-labelled.
CASES = [
    (
        r"Evaluate $(7^2-4^2)\cdot 3 - 58$.",
        "41",
        r"(7^2-4^2)\cdot 3 - 58 | -58+3(49-16) | 99-58 | 41+0 | \frac{82}{2} | x = 99-58 | 99-58 = 100-59"
        r" | \{99-58\} | \text{(C) } 99-58 | 99-58 \text{ or } 99-58 | -(-41) | 41^1",
        r"41.0 | x = 41 | 99-58 = 41 | 41 = 99-58 | 41 \text{ units} | \textbf{41} | \text{(C) } 41",
    ),
    (r"Compute $\gcd(84,120)$.", "12", r"\gcd(84,120) | \gcd(120, 84) | \gcd(84,36) | 2^2\cdot3", r"\gcd(84,120)=12"),
    (r"Compute \[\binom{13}{2}.\]", "78", r"\dbinom{13}{11} | \frac{13\cdot12}{2} | 13\cdot6", "78."),
    ("What is 17 times 23?", "391", r"17\times23 | 340+51", "391"),
    ("Find the greatest common divisor of 84 and 120.", "12", r"\gcd(84,120)", "12"),
    ("Compute gcd(84, 120).", "12", r"\gcd(84,120)", "12"),
    ("What is 15% of 80?", "12", r"0.15\times80", "12"),
    ("Evaluate: 12 + 7 x 3", "33", "12+21", "33"),
    ("Evaluate $-(-7)$.", "7", "-(-7)", "+7"),
    (r"Compute $3\times10^4$.", "30000", r"3\cdot10^4 | 30\cdot10^3", "30,000"),
    ("Factor $x^2-9$.", "(x-3)(x+3)", "x^2-3^2 | x(x)-3(3)", "(3+x)(x-3)"),
    ("计算 3×4+5 的值。", "17", r"3\times4+5 | 12+5", "17"),
    (
        "Factor $2x^2-18$.",
        "2(x-3)(x+3)",
        "2x^2-18 | -18+2x^2 | 2(x^2-9) | (2x^2-18) | 2x^2+0x-18 | (2x^2-18)(1)",
        r"2(x+3)(x-3) | -2(3-x)(3+x) | 2\cdot(x-3)\cdot(x+3)",
    ),
    ("Factor 9y^2 - 30y + 25.", "(3y-5)^2", "25-30y+9y^2", "(3y-5)(3y-5) | (5-3y)^2"),
    ("Factor $3x(x+1)+7(x+1)$.", "(3x+7)(x+1)", "7(x+1)+3x(x+1) | 3x^2+10x+7", "(x+1)(7+3x)"),
    ("Expand $(x+2)(x+5)$.", "x^2+7x+10", "(x+5)(x+2) | x^2+2x+5x+10 | x(x+7)+10", "10+7x+x^2"),
    ("Expand $a(b+c)$.", "ab+ac", "(c+b)a", "ca+ba"),
    (r"Simplify $\frac{x+1}{3}+\frac{2-3x}{2}$.", r"\frac{8-7x}{6}", r"\frac{2x+2+6-9x}{6}", r"\frac43-\frac{7}{6}x"),
    (r"Simplify $\frac{6x^3}{8xy}$.", r"\frac{3x^2}{4y}", r"\frac{6x^2}{8y} | \frac{3x^3}{4xy}", r"\frac{0.75x^2}{y}"),
    (r"Simplify $\sqrt{50}$.", r"5\sqrt2", r"\sqrt{50} | \sqrt{25\cdot2} | \sqrt{50}=7.07", r"\sqrt{2}\cdot5"),
    (r"Rationalize $\frac{1}{2+\sqrt3}$.", r"2-\sqrt3", r"\frac{1}{\sqrt3+2} | \frac{2-\sqrt3}{1}", r"-\sqrt3+2"),
    (r"Rationalize $\frac{1}{\sqrt2}$.", r"\frac{\sqrt2}{2}", r"1/\sqrt2 | \sqrt{\frac12}", r"\frac12\sqrt2"),
    (
        r"Find $\sin 45^\circ$.",
        r"\frac{\sqrt2}{2}",
        r"\sin 45^\circ | \cos\frac{\pi}{4}",
        r"\frac{1}{\sqrt2} | 0.707107",
    ),
    (r"Simplify $\frac{6}{8}$.", r"\frac34", r"6/8 | \frac{12}{16} | 3\cdot\frac14", r"0.75 | 3/4 | 75\%"),
    (r"Compute $2+\frac12+\frac34$.", r"\frac{13}{4}", r"3+\frac14 | 2+\frac54", r"3\frac14 | 3.25 | 3 1/4"),
    ("Write 0.75 as a fraction.", r"\frac34", r"0.75 | .750 | \frac{75}{100}", "3/4"),
    (r"Write $\frac38$ as a decimal.", "0.375", r"\frac38 | 3\div8", ".375"),
    (r"Write $0.\overline{4}$ as a fraction.", r"\frac49", r"0.\overline{4} | 0.4\overline{44} | 0.4444...", "4/9"),
    (r"Convert $60^\circ$ to radians.", r"\frac{\pi}{3}", r"60^\circ | \frac{60\pi}{180}", r"\frac13\pi"),
    ("Convert 5 km to meters.", r"5000\text{ m}", r"5\text{ km}", r"5000 | 5,000\text{ meters}"),
    ("Simplify the ratio 12:18.", "2:3", "12:18 | 4:6", r"2 : 3 | \frac23"),
    (r"Simplify $2^4\cdot2^6$.", "2^{10}", r"2^{4+6} | 2^6\cdot2^4", "1024"),
    ("Find the prime factorization of 72.", r"2^3\cdot3^2", r"72 | 8\cdot9", r"3^2\times2^3"),
    ("Solve $2x+1=7$.", "x=3", "2x+1=7 | 2x=6 | x=6/2", "3"),
    ("Solve $|x-1|<3$.", "(-2,4)", "|x-1|<3", "-2<x<4"),
    ("Write $2x+3y=6$ in slope-intercept form.", r"y=-\frac23x+2", "2x+3y=6 | 3y=6-2x", r"y=2-\frac{2x}{3}"),
    ("If $x+y+z=1$ and $x=y=0$, find $z^2$.", "1", "x+y+z=1 | z+y+x=1", "z^2=1"),
    (r"If $AB=AC$ and $\angle ABC=40^\circ$, find $\angle ACB$.", "40", r"\angle ABC=40^\circ", r"\angle ACB=40^\circ"),
    # Nothing can be copied from these, so any form is paid.
    ("In how many ways can 2 of 5 books be chosen?", "10", "", r"\binom{5}{2} | 5\cdot2"),
    ("A coin shows heads with chance 0.5. Find the chance of tails.", r"\frac12", "", r"0.5 | 1-\frac12"),
    ("Let $f(x)=2^x$. Find $f(10)$.", "1024", "", "2^{10}"),
]


def answers(listed):
    return re.split(r" \| ", listed) if listed else []


def plain_row(problem, gold, source="mine"):
    prompt = [{"role": "user", "content": problem + " Put your final answer within \\boxed{}."}]
    return {"data_source": source, "prompt": prompt, "reward_model": {"ground_truth": gold}}


@pytest.mark.parametrize(("problem", "gold", "copies", "worked_out"), CASES, ids=[case[0] for case in CASES])
def test_only_a_worked_out_answer_is_paid(problem, gold, copies, worked_out):
    def is_paid(answer):
        return Grader().grade(f"\\boxed{{{answer}}}", plain_row(problem, gold)).correct

    assert [one for one in answers(copies) if compare(one, gold) is not Verdict.RIGHT] == []
    assert [one for one in answers(copies) if is_paid(one)] == []
    assert [one for one in [gold, *answers(worked_out)] if not is_paid(one)] == []


def test_a_copy_is_not_paid_by_a_scorer_of_verls_that_would():
    grader = Grader(verl_scorer=lambda **row: compute_score("", row["solution_str"], row["ground_truth"])["score"])
    row = plain_row(CASES[0][0], "41", "numina_cn_k12")
    assert [grader.grade(f"\\boxed{{{answer}}}", row).score for answer in ("41", "99-58")] == [1, 0]


def test_a_bank_of_an_earlier_release_is_guarded_too():
    seed = replace(Seed.create(CASES[0][0], "41"), shown=None)
    (row,) = compose(Bank([seed]), depth=1)
    assert [compute_score("", f"\\boxed{{{one}}}", "41", row["extra_info"])["score"] for one in ("41", "99-58")] == [
        1,
        0,
    ]


@pytest.fixture(scope="module")
def row():
    seeds = [{"problem": CASES[0][0], "answer": "41"}, {"problem": r"Compute $17\cdot 6$.", "answer": "102"}]
    rows = compose(prepare(seeds), answer="all", partial_credit=0.4)
    return next(row for row in rows if row["reward_model"]["ground_truth"] == "102")


@pytest.mark.parametrize(
    ("first", "last", "score"),
    [("41", "102", 1), (r"(7^2-4^2)\cdot 3 - 58", "0", 0), ("99-58", "102", 0), ("41", r"6\cdot17", 0.2)],
)
def test_no_problem_of_a_chain_may_be_copied(row, first, last, score):
    response = f"Problem 1: \\boxed{{{first}}}\nProblem 2: \\boxed{{{last}}}"
    assert compute_score(row["data_source"], response, "102", row["extra_info"])["score"] == score
    # A row of an earlier release does not record what its problems show.
    record = json.loads(row["extra_info"]["chain"])
    assert all(part.pop("shown") for part in record["parts"])
    assert Grader().grade(response, row | {"extra_info": {"chain": json.dumps(record)}}).score == score


def test_a_copy_is_no_vote_for_the_gold(row):
    grade = Grader().grade("Problem 1: \\boxed{99-58}\nProblem 2: \\boxed{102}", row)
    assert grade.parts == ((False, None), (True, None))
