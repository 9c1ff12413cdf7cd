"""What is paid and what is not, through the real reward and its real workers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from verl_composition.answers.boxes import after_thinking, opens_thinking
from verl_composition.reward import RESULT_KEYS, Verdict, compare, compute_score, final_answer, vote_key
from verl_composition.reward.comparison import UNPAYABLE, gold_fault

HERE = Path(__file__).parent
CASES = [
    re.split(" (==>|=/=) ", line)
    for line in (HERE / "answer_cases.txt").read_text(encoding="utf-8").splitlines()
    if line and not line.startswith("#")
]


def score(answer, gold):
    return compute_score("any", f"So the answer is $\\boxed{{{answer}}}$.", gold)


@pytest.mark.parametrize("answer, sign, gold", CASES, ids=[" ".join(case) for case in CASES])
def test_answer(answer, sign, gold):
    result = score(answer, gold)
    assert (result["score"], result["timeout"], result["no_answer"]) == (sign == "==>", 0, 0)


def test_whole_responses():
    cases = [json.loads(line) for line in (HERE / "responses.jsonl").read_text(encoding="utf-8").splitlines()]
    # Those that run into the time limit are left to the tests of the workers and to the benchmark.
    cases = [case for case in cases if case["kind"] != "hang" or case["correct"]]
    missed = [c["id"] for c in cases if compute_score("", c["response"], c["gold"])["score"] != c["correct"]]
    assert len(cases) > 50
    assert missed == []


@pytest.mark.parametrize(
    "response, answer",
    [
        (r"\boxed{1} then \boxed{2}", "2"),
        (r"\boxed {\frac{1}{2}}", r"\frac{1}{2}"),
        (r"\boxed{\{1, 2\}} and a stray }", r"\{1, 2\}"),
        (r"\boxed{\left\{ x \right.}", r"\left\{ x \right."),
        (r"\boxed{\boxed{3}}", "3"),
        (r"\boxed{1} \fbox{2}", "2"),
        (r"$\boxed 12$", "12"),
        ("\\boxed{\n 5\n}", "5"),
        (r"<think>\boxed{1}</think>\boxed{2}", "2"),
        (r"the prompt opened it \boxed{1}</think>\boxed{2}", "2"),
        (r"<think>\boxed{1}</think> It is 1.", None),
        (r"<think>so \boxed{1} and then", None),
        (r"<thinking>so \boxed{1} and then", None),
        (r"<think></think>\boxed{1}<think>or not", None),
        (r"[THINK]so \boxed{1} and then", None),
        (r"<seed:think>I think \boxed{1}", None),
        (r"[THINK]\boxed{1}[/THINK] I think \boxed{2}", "2"),
        (r"The roots are $\boxed{1}$, $\boxed{2}$.", "1, and 2"),
        (r"So $\boxed{1}$, $\boxed{2}$, and $\boxed{3}$.", "1, 2, 3"),
        (r"\[ x_1 = \boxed{1} \quad \text{and} \quad x_2 = \boxed{2} \]", "x_1 = 1, x_2 = 2"),
        (r"It is $\boxed{1}$ and $\boxed{2}$.", "1, and 2"),
        (r"所以 $x=\boxed{-4}$ 或 $x=\boxed{7}$。", "x = -4 or x = 7"),
        (r"解得 $\boxed{1}$、$\boxed{2}$ 和 $\boxed{3}$。", "1, 2, 3"),
        (r"方程的根为 $\boxed{1}$，$\boxed{2}$。", "1, and 2"),
        (r"Итак, $\boxed{1}$ или $\boxed{2}$.", "1 or 2"),
        (r"两道题的答案分别是 $\boxed{1}$ 和 $\boxed{2}$。", "2"),
        (r"It is $\boxed{1}$ or $\boxed{2}$.", "1 or 2"),
        (r"$\boxed{2}$ and $\boxed{2}$", "2"),
        (r"We get $\boxed{1}$, $\boxed{2}$.", "2"),
        (r"The answers to the two problems are $\boxed{1}$ and $\boxed{2}$.", "2"),
        (r"$X = \boxed{1}$ and $Y = \boxed{2}$", "2"),
        (r"The roots are $\boxed{1}$ and so the sum is $\boxed{2}$.", "2"),
        (r"The roots are $\boxed{1}$ and $\boxed{2", None),
        (r"\boxed{1} \boxed{2", None),
        (r"\boxed{1} \boxed{", None),
        (r"\boxed{1} \boxed", None),
        (r"\boxed{1} \boxed{ }", None),
        (r"\boxed{1\}", None),
        ("The answer is 1.", None),
        ("", None),
    ],
)
def test_final_answer(response, answer):
    assert final_answer(response) == answer


@pytest.mark.parametrize("response", [r"The roots are $\boxed{-1}$, $\boxed{6}$.", r"解为 $\boxed{-1}$，$\boxed{6}$"])
def test_two_roots_in_separate_boxes_are_no_interval(response):
    scores = [
        compute_score("any", response, gold)["score"] for gold in ("6, -1", r"\{-1, 6\}", "(-1, 6)", "-1 < x < 6")
    ]
    assert scores == [1, 1, 0, 0]


def test_a_whole_root_and_a_fraction_in_separate_boxes_are_no_mixed_number():
    response = r"The roots are $\boxed{3}$ and $\boxed{\frac{1}{2}}$."
    assert [compute_score("any", response, gold)["score"] for gold in (r"\frac12, 3", r"\frac72")] == [1, 0]


@pytest.mark.parametrize(
    "answer, gold, right",
    [
        ("25", 25, True),
        ("25", 25.0, True),
        ("25", np.int64(25), True),
        ("0.3", 0.1 + 0.2, True),
        (r"10^{-7}", 1e-7, True),
        (r"10^{22}", 1e22, True),
        ("0", 0, True),
        ("25", ["$25$\n"], True),
        ("25", np.array(["25"], dtype=object), True),
        ("0.02", ["0.01", "0.02"], True),
        (r"\frac12", r"['\\frac{1}{2}\n']", True),
        ("4, 3", [3, 4], True),
        ("3", [3, 4], False),
        ("3", "[3, 4]", False),
        ("26", 25, False),
        ("None", None, False),
        ("nan", float("nan"), False),
        ("0", "", False),
        (".", "$$", False),
        ("$", "$", False),
        ("0", [], False),
        ("None", [None], False),
        ("1", {"answer": 1}, False),
        ("1", "['1", False),
        ("1", "['a', {[1]}, 'b']", False),
        ("9" * 6000, "9" * 6000, True),
        ("9" * 6000, "9" * 5999, False),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_odd_golds(answer, gold, right):
    assert compare(answer, gold) is (Verdict.RIGHT if right else Verdict.WRONG)


@pytest.mark.parametrize(
    "response, gold, ones",
    [
        (r"\boxed{1}", "1", {"score", "acc"}),
        (r"\boxed{2}", "1", set()),
        (r"\boxed{2}", None, set()),
        ("1", "1", {"no_answer"}),
        (None, "1", {"no_answer"}),
    ],
)
def test_result_has_the_same_keys_and_types(response, gold, ones):
    result = compute_score(data_source="x", solution_str=response, ground_truth=gold, extra_info={}, unknown=1)
    assert tuple(result) == RESULT_KEYS
    assert {type(value) for value in result.values()} == {float}
    assert {key for key, value in result.items() if value} == ones


def test_vote_key_joins_equal_answers_and_no_others():
    camps = [
        ["0.5", r"\frac12", r"\dfrac{2}{4}", "1/2", "x = .50", r"50\%"],
        ["1000", "1,000", r"\$1{,}000", "10^3", r"1000 \text{ apples}"],
        [r"\sqrt8", r"2\sqrt{2}"],
        ["C", "(C)", r"\textbf{(C)}", "C.", "C. some option text", r"\text{(C) } 12"],
        ["A or C"],
        ["1, 2", r"\{2, 1\}"],
        ["(1, 2)", r"\left(1,2\right)"],
        ["(2, 1)"],
        ["x=1, y=2"],
        ["x=2, y=1"],
        [r"5\text{ km}", "5000 m"],
        [r"5\text{ m}"],
        [r"\text{Monday}", "monday"],
        [r"7^{7^{7^{7}}}", r"7 ^{7^{7^7}}"],
    ]
    keys = [{vote_key(answer) for answer in camp} for camp in camps]
    assert [len(camp) for camp in keys] == [1] * len(camps)
    assert len(set.union(*keys)) == len(camps)


def test_every_real_answer_equals_itself(shared):
    golds = [
        row["answer"]
        for name in ("math_train", "aime24")
        for row in json.loads((shared / "data" / f"{name}.json").read_text())
    ]
    # In bold, so that the two texts differ and are really read.
    assert [gold for gold in golds if gold and not score(f"\\mathbf{{{gold}}}", gold)["score"]] == []


def test_thinking_that_the_template_opens():
    assert opens_thinking("<|User|>Add.<|Assistant|><think>\n")
    assert not opens_thinking("Reason between <think> and </think>.<|Assistant|>")
    assert not opens_thinking("<|Assistant|><think>\n\n</think>\n\n")
    assert final_answer(r"so \boxed{1}, but", thinking_open=True) is None
    assert after_thinking(r"\boxed{1}</think> So 2.", thinking_open=True) == " So 2."


@pytest.mark.parametrize(
    "fault, golds",
    [
        ("", [7, "2.5", "0.125", r"\frac12", "(0, 1]", r"\text{no solution}", r"5 \text{ sq ft}", ["0.33", "1/3"]]),
        ("", ["A, B, C, D", "x = 1 or x = 2", r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", "]0,1[", "C) 12", "0^+"]),
        ("empty", [None, "", "$$", []]),
        ("unbalanced_braces", [r"\frac{1}{2", "3}"]),
        ("broken_latex", [r"\frac{1}", "rac{1}{2}", "2 +", "(1, 2", r"\begin{pmatrix} 1"]),
        ("prose", ["The sequence converges to a limit", r"\text{all of the odd primes}"]),
        ("short_rounding", ["0.33", "0.667", "3.14", r"x \approx 8.2", "4.5e33"]),
        ("too_long", ["1+" * 600 + "1"]),
    ],
)
def test_gold_faults(fault, golds):
    assert [gold_fault(gold) for gold in golds] == [fault] * len(golds)
    assert {score(gold, gold)["score"] for gold in golds if isinstance(gold, str)} == {fault not in UNPAYABLE}


def test_reported_cases(shared):
    cases = map(json.loads, (shared / "cases" / "reward_reported.jsonl").read_text(encoding="utf-8").splitlines())
    assert [c["id"] for c in cases if compute_score("", c["response"], c["gold"])["score"] != c["correct"]] == []
