"""The Grader as another trainer calls it, and the rule for a correct response."""

import re

import numpy as np
import pytest

from scored_rows import BOX, DAPO, HASHES, arguments, chain_row, own_format, plain_row
from verl_compose import prepare
from verl_composition import CompositionError, Curriculum, Grade, Grader
from verl_composition.reward.grade import CorrectnessRule

EARLIER = "Problem 1: \\boxed{3/4}\nProblem 2: \\boxed{9}\n"


def test_a_drawn_chain_gets_a_verdict_for_each_problem():
    seeds = [
        {"problem": f"A crate holds {n} jars. How many are in 17 crates?", "answer": 17 * n} for n in range(23, 43)
    ]
    chain = Curriculum(prepare(seeds), {"mode": "stages", "stage_depths": [2], "answer": "all"}).draw()
    response = f"Problem 1: \\boxed{{{chain.seeds[0].answer}}}\nProblem 2: \\boxed{{ANSWER}}"

    right = Grader().grade(response.replace("ANSWER", chain.answer), chain, tokens=40)
    assert (right.correct, right.score, right.tokens, right.parts) == (True, 1, 40, ((True, None), (True, None)))
    wrong = Grader().grade(response.replace("ANSWER", "5.0"), chain)
    assert (wrong.correct, wrong.parts[1].right, wrong.parts[1].answer) == (False, False, "5")


@pytest.mark.parametrize("options", [{"cut_off": True}, {"thinking_open": True}])
def test_an_unfinished_response_is_wrong(options):
    row = plain_row("mine", BOX)
    assert Grader().grade("\\boxed{196}", row).correct
    grade = Grader().grade("\\boxed{196}", row, **options)
    assert (grade.correct, grade.score) == (False, 0)


def plus_or_minus_two(solution_str, ground_truth, **row):
    return 2 if solution_str.endswith(f"#### {ground_truth}") else -2


async def async_plus_or_minus_two(**row):
    return plus_or_minus_two(**row)


@pytest.mark.parametrize("function", [plus_or_minus_two, async_plus_or_minus_two])
@pytest.mark.parametrize(
    ("response", "correct", "score"),
    [(EARLIER + "#### 196", True, 2), (EARLIER + "#### 5", False, -2), ("#### 196", False, -2)],
)
def test_a_result_from_a_reward_worker_gives_the_same_verdicts(function, response, correct, score):
    grader, row = Grader(function), chain_row("all", own_format("mine", HASHES))
    direct = grader.grade(response, row)
    queued = Grade.from_result(grader.compute_score(**arguments(row, response)))
    assert (direct.correct, direct.score) == (queued.correct, queued.score) == (correct, score)
    assert direct.parts == queued.parts and len(direct.parts) == 3


@pytest.mark.parametrize(
    ("result", "metric", "reward", "correct"),
    [
        ({"score": 0.9, "acc": 0.0}, "auto", 0.9, False),
        ({"score": -0.2, "acc": np.True_}, "auto", -0.2, True),
        ({"score": 1.0}, "auto", 0.1, True),
        ({}, "auto", 1.0, True),
        ({"score": 1.0, "acc": 1.0}, "reward", 0.1, False),
        ({"score": 0.2, "acc": 1.0}, "reward", None, False),
        ({"score": 0.0, "passed": 1}, "passed", 0.0, True),
        ({"score": 1.0, "passed": float("nan")}, "passed", 1.0, False),
    ],
)
def test_the_rule_reads_the_metric_that_the_user_chose(result, metric, reward, correct):
    assert Grade.from_result(result, CorrectnessRule(metric), reward=reward).correct is correct


def first_marked_answer(solution_str, ground_truth, **row):
    """It also wants thinking of some length, followed by a line with the answer."""
    is_formatted = re.fullmatch(r"(?s)(<think>)?.{9,}</think>.*#### .*", solution_str)
    return float(bool(is_formatted) and re.search(r"#### (\S*)", solution_str)[1] in (ground_truth, "14^2"))


@pytest.mark.parametrize("opening", ["<think>", ""])
@pytest.mark.parametrize(
    ("reward", "row", "form", "ending"),
    [
        ("auto", plain_row("openai/gsm8k", HASHES), "#### {}", "It is 55."),
        ("auto", chain_row("all", own_format("openai/gsm8k", HASHES)), "#### {}", "It is 55."),
        ("auto", plain_row("math_dapo", DAPO), "Answer: {}", "It is 55."),
        ("auto", plain_row("lighteval/MATH", BOX), "\\boxed{{{}}}", ""),
        (first_marked_answer, plain_row("mine", HASHES), "#### {}", "#### 55"),
        (lambda solution_str, **row: float("196" in solution_str), plain_row("mine", ""), "{}", "I give up."),
    ],
)
def test_an_answer_that_stands_only_in_the_thinking_is_not_paid(reward, row, form, ending, opening):
    thinking = f"{opening}Perhaps\n{form.format(196)}\n</think>" + EARLIER * ("chain" in row["extra_info"])
    assert Grader(reward).grade(thinking + form.format(196), row).score == 1
    assert Grader(reward).grade(thinking + ending, row).score <= 0


@pytest.mark.parametrize(
    ("reward", "ending"),
    [
        (first_marked_answer, "#### 14^2"),
        (lambda solution_str, **row: float("because</think>Yes" in solution_str), "Yes"),
    ],
)
def test_a_function_that_needs_the_thinking_still_pays(reward, ending):
    assert Grader(reward).grade(f"<think>It is so because</think>{ending}", plain_row("mine", "")).correct


def test_the_earlier_answers_do_not_break_a_strict_format():
    def strict(solution_str, ground_truth, **row):
        return float(bool(re.fullmatch(rf"<think>.*</think>\n<answer>{ground_truth}</answer>", solution_str)))

    row = chain_row("all", own_format("mine", " Answer in <answer></answer> tags."))
    lines = (EARLIER, "", EARLIER.replace("9", "8"), "Well.\n" + EARLIER)
    scores = [Grader(strict).grade(f"<think>Hm</think>\n{one}<answer>196</answer>", row).score for one in lines]
    assert scores == [1, 0, 0, 0]


def test_a_users_own_key_named_parts_is_not_taken_for_verdicts():
    for parts in ("two", "[1, 2]", 3, None):
        assert Grade.from_result({"score": 1, "parts": parts}).parts == ()


def test_bad_input_is_named():
    with pytest.raises(CompositionError, match="choose among score, reward"):
        Grade.from_result({"score": 1}, CorrectnessRule("passed"))
    with pytest.raises(CompositionError, match="got 'boxes'"):
        Grader("boxes")
    with pytest.raises(CompositionError, match="score None to a row of mine"):
        Grader(lambda **row: None).grade("\\boxed{1}", plain_row("mine", BOX))
