"""From real responses, through the real reward, to a group's outcome."""

import random

import pytest

from simulated import make_seed
from verl_composition.chains.composer import Composer
from verl_composition.reward.grader import Grader
from verl_composition.sampling.filter import GroupRules, Rollout, filter_group
from verl_composition.sampling.settings import StepSettings

RULES = GroupRules(n=4, response_length=100)
A, B, C = 5000, 5001, 5002


def outcome(responses, lengths=None, **form):
    chain = Composer(answer="all", **form).compose([make_seed(number) for number in range(3)], random.Random(0))
    info, rollouts = {"chain": chain.record}, []
    for answers, length in zip(responses, lengths or [9] * len(responses), strict=True):
        text = "\n".join(rf"Problem {n}: \boxed{{{answer}}}" for n, answer in enumerate(answers, 1))
        result = Grader("boxed").compute_score("math", text, chain.answer, info)
        rollouts.append(Rollout(info, result, result["score"], length, 5, length))
    return filter_group(rollouts, False, StepSettings(), RULES).outcome


def counts(group):
    return [(part["tried"], part["right"], sorted(part["answers"].values())) for part in group.parts]


def test_a_problem_is_tried_only_after_all_that_it_depends_on():
    responses = [(A, B, C), (41, B, C), ("41.0", 7, 7), (A, 7, 7), (A, B, 7)]
    line = outcome(responses)
    assert counts(line) == [(5, 3, [2]), (3, 2, [1]), (2, 1, [1])]
    assert (line.correct, line.lucky) == (1, 1)
    assert counts(outcome(responses, shape="tree")) == [(5, 3, [2]), (5, 3, [2]), (2, 1, [1])]


def test_a_response_that_was_cut_off_gives_no_verdict():
    group = outcome([(A, B, C), (A, B, C)], [9, 100])
    assert (group.correct, group.cut_off, counts(group)) == (1, 1, [(1, 1, [])] * 3)


@pytest.mark.parametrize(
    "responses, lengths, credit, teaches",
    [
        ([(A, 7, 7), (7, 7, 7)], None, 0.5, True),
        ([(A, 7, 7), (7, 7, 7)], None, 0, False),
        ([(A, 7, 7), (A, 8, C)], None, 0.5, False),
        ([(A, 7, 7), (7, 7, 7)], [100, 9], 0.5, False),
        ([(A, 7, 7), (A, B, C)], None, 0.5, False),
    ],
)
def test_only_unequal_partial_credit_sets_a_wrong_group_apart(responses, lengths, credit, teaches):
    assert outcome(responses, lengths, partial_credit=credit).partly_paid == teaches


@pytest.mark.parametrize("parts", [3, "two", "[1, 2, 3]", None, "[[true, null]]"])
def test_a_users_own_parts_are_no_verdicts(parts):
    chain = Composer().compose([make_seed(number) for number in range(3)], random.Random(0))
    rollout = Rollout({"chain": chain.record}, {"score": 1.0, "parts": parts}, 1.0, 9, 5, 9)
    assert filter_group([rollout], False, StepSettings(), RULES).outcome.parts is None
