"""From a scorer, through the trial that learns its scale, to the groups that are trained on."""

import re
from dataclasses import replace

import pytest

from scored_rows import BOX, arguments, chain_row, own_format, plain_row
from verl_composition import CompositionError, Grade, Grader
from verl_composition.reward.other_formats import other_format
from verl_composition.reward.scale import TESTS, UNKNOWN
from verl_composition.reward.trial import try_scorer
from verl_composition.reward.trial_rows import TrialRow
from verl_composition.sampling.filter import GroupRules, Rollout, filter_group
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.watch import SourceScales

TAGS = " Put the result inside <answer> </answer>."
EARLIER = "Problem 1: \\boxed{3/4}\nProblem 2: \\boxed{9}\n"


def paying(right, wrong, unformatted=0, thinking=0, per_word=0, acc=False, tags="<answer>(.*?)</answer>"):
    def score(solution_str, ground_truth, **_):
        found = re.findall(tags, solution_str)
        is_right = found[-1:] == [ground_truth]
        paid = right if is_right else wrong if found else unformatted
        paid += thinking * solution_str.startswith("<think>") - per_word * len(solution_str.split())
        return {"score": paid, "acc": is_right} if acc else paid

    return score


def scale_of(function, ending=TAGS, golds=("196", "17", "5")):
    return try_scorer(Grader(function), [TrialRow.of(plain_row("mine", ending, gold)) for gold in golds]).rule.scale


def rules_on(scale):
    scales = SourceScales()
    scales["mine"] = scale
    return GroupRules(4, 100, scales=scales)


def filtered(results, rules, info=None, lengths=(9,) * 4, penalties=(0,) * 4, **settings):
    """A bare number arrives as verl's reward managers store it."""
    rollouts = []
    for result, length, penalty in zip(results, lengths, penalties, strict=True):
        stored = result if isinstance(result, dict) else {"acc": result}
        reward = stored.get("score", result) - penalty
        rollouts.append(Rollout(info or {}, stored, reward, length, 5, length, row={"data_source": "mine"}))
    return filter_group(rollouts, False, StepSettings(**settings), rules)


@pytest.mark.parametrize(
    ("function", "scores", "correct", "keep"),
    [
        (paying(3, 1), [1, 3, 1, 3], 2, True),
        (paying(3, 1), [0, 1, 0, 1], 0, False),
        (paying(3, 1), [3, 3, 3, 3], 4, False),
        (paying(1, -1, -1), [1, -1, -1, -1], 1, True),
        (paying(1, -1, -1), [-1, -0.99, -1, -1], 0, False),
        (paying(10, 2), [2, 2, 0, 2], 0, False),
        (paying(10, 2), [10, 2, 0, 2], 1, True),
        (paying(0.3, 0.1), [0.3, 0.1, 0.1, 0], 1, True),
        (paying(0, -1, -2), [0, -1, -2, 0], 2, True),
        (paying(1, 0, thinking=1), [1, 2, 1, 2], 2, True),
        (paying(0.9, 0, thinking=0.1), [0.9, 1, 1, 0.9], 4, False),
        (paying(0.9, 0, thinking=0.1), [0, 0.1, 0.1, 0], 0, False),
        # Fractions between a wrong answer and a right one are worth training on.
        (paying(1, 0), [1, 0.6, 0.6, 0.6], 4, True),
        (paying(1, 0), [0.4, 0, 0, 0], 0, True),
        # The same scores are only a matter of length if the function has a penalty for it.
        (paying(1, 0, per_word=1e-4), [0.99, 0.6, 0.4, 0.2], 4, False),
        (paying(1, 0, per_word=1e-4), [-0.01, -0.4, -0.6, -0.1], 0, False),
        (paying(1, 0, per_word=1e-4), [0.3, -0.01, -0.6, -0.1], 1, True),
        (paying(2, 0, per_word=0.02), [1.98, 1.7, 1.2, 0.9], 4, False),
        (paying(5, 4, acc=True), [{"score": 4, "acc": False}, {"score": 0, "acc": False}] * 2, 0, False),
        (paying(5, 4, acc=True), [{"score": 4, "acc": False}, {"score": 3, "acc": True}] * 2, 2, True),
        (paying(3, 1), [{"score": 1, "acc": 1}, {"score": 3, "acc": 3}] * 2, 2, True),
    ],
)
def test_a_group_is_judged_on_the_scale_that_the_trial_found(function, scores, correct, keep):
    group = filtered(scores, rules_on(scale_of(function)), penalties=(0, 0.1, 0.2, 0.9))
    assert (group.outcome.correct, group.keep, group.warnings) == (correct, keep, ())


def test_the_trial_writes_the_prompts_own_tags_and_a_wrong_answer_of_the_right_kind():
    square = paying(3, 1, tags=r"\[answer\](.*?)\[/answer\]")
    assert scale_of(square, " Put the result between [answer] and [/answer].").above == 2
    assert scale_of(paying(3, 2, tags="<answer>([A-D])</answer>"), golds="ABC").above == 2.5


@pytest.mark.parametrize(
    ("scores", "correct", "keep"),
    [([1, 0.6, 0.6, 0.6], 1, True), ([0.4, 0, 0, 0], 0, True), ([0.6] * 4, 0, False), ([1] * 4, 4, False)],
)
def test_code_is_correct_if_all_tests_pass_and_teaches_if_the_shares_differ(scores, correct, keep):
    row = TrialRow.of(plain_row("taco", "", '{"inputs": ["1"], "outputs": ["2"]}'))
    assert try_scorer(Grader(), [row]).rule.scale == TESTS
    group = filtered(scores, rules_on(TESTS), penalties=(0, 0.1, 0.2, 0.9))
    assert (group.outcome.correct, group.keep) == (correct, keep)


def test_without_a_known_scale_groups_that_differ_are_kept_and_no_seed_is_suspected():
    rules = rules_on(scale_of(lambda solution_str, **_: 1.0))
    assert filtered([{"score": 0, "pred": "5"}] * 4, rules).outcome.wrong_answers == {"5": 4}
    assert filtered([{"score": 0.4, "pred": "5"}] * 4, rules).outcome.wrong_answers == {}
    groups = [filtered(scores, rules, penalties=(0, 0, 0, 0.5)) for scores in ([1, 3, 1, 3], [0, 1, 0, 1], [1] * 4)]
    assert [(group.outcome.correct, group.keep) for group in groups] == [(2, True), (0, True), (0, False)]


def test_a_bonus_that_the_trial_missed_is_noticed_and_drops_no_group():
    rules = rules_on(scale_of(paying(1, 0)))
    first, second = filtered([1, 2, 1, 2], rules), filtered([1, 2, 2, 2], rules)
    assert (first.keep, first.outcome.correct, second.keep, second.warnings) == (True, 2, True, ())
    assert "mine scored 2" in first.warnings[0] and "composition.correct_above" in first.warnings[0]


@pytest.mark.parametrize("scale", [UNKNOWN, TESTS])
def test_an_explicit_threshold_wins(scale):
    assert not filtered([1, 3, 1, 3], rules_on(scale), correct_above=0.5).keep
    assert filtered([1, 3, 1, 3], rules_on(scale), correct_above=2).outcome.correct == 2


@pytest.mark.parametrize(("wrong", "rewards"), [(0, [-1, 1, -0.25, 0]), (-1, [-2, 1, -1.25, -1])])
def test_a_bare_score_that_was_cut_off_keeps_its_penalty_for_length(wrong, rewards):
    group = filtered([1, 1, wrong, wrong], GroupRules(4, 100), lengths=(100, 9, 90, 9), penalties=(1, 0, 0.25, 0))
    assert [one.reward for one in group.rollouts] == rewards


@pytest.mark.parametrize(
    ("response", "score", "parts"),
    [
        (EARLIER + "<answer>196</answer>", 3, [True, True, True]),
        (EARLIER + "<answer>5</answer>", 1 + 2 * 0.6 * 2 / 3, [True, True, False]),
        ("<answer>196</answer>", 1, [None, None, True]),
        ("<answer>5</answer>", 1, [None, None, False]),
    ],
)
def test_the_workers_and_eval_pay_a_chain_on_the_scale_by_which_the_sampler_judges_it(response, score, parts):
    row, grader = chain_row("all", own_format("mine", TAGS), credit=0.6), Grader(paying(3, 1))
    scale = try_scorer(grader, [TrialRow.of(row)]).rule.scale
    result = grader.compute_score(**arguments(row, response, scale=scale))
    for grade in (
        Grade.from_result(result, grader.rule.on(scale)),
        replace(grader, scales={"mine": scale}).grade(response, row),
    ):
        assert (grade.score, grade.correct) == (pytest.approx(score), all(parts))
        assert [part.right for part in grade.parts] == parts
    assert filtered([result] * 4, rules_on(scale)).outcome.correct == 4 * all(parts)


def test_partial_credit_in_the_tried_rows_is_no_part_of_the_scale():
    row = TrialRow.of(chain_row("all", own_format("mine", TAGS), credit=0.6))
    assert try_scorer(Grader(paying(1, 0)), [row]).rule.scale.scores == (1, 0)


def test_skipping_is_not_paid_on_an_unknown_scale():
    row, grader = chain_row("all", own_format("mine", TAGS)), Grader(paying(0.3, 0))
    scores = [
        grader.compute_score(**arguments(row, start + "<answer>196</answer>"))["score"] for start in (EARLIER, "")
    ]
    assert scores == [0.3, 0]


@pytest.mark.parametrize(("start", "warnings"), [("", 1), ("Problem 1: \\boxed{1}\nProblem 2: \\boxed{2}\n", 0)])
def test_a_policy_whose_earlier_answers_cannot_be_read_is_reported_once(start, warnings):
    row, rules = chain_row("all", own_format("mine", TAGS)), GroupRules(4, 100)
    result = Grader(paying(1, 0)).compute_score(**arguments(row, f"{start}<answer>196</answer>"))
    said = [warning for _ in range(20) for warning in filtered([result] * 4, rules, row["extra_info"]).warnings]
    assert len(said) == warnings and all("composition.answer=tail" in warning for warning in said)


@pytest.mark.parametrize(
    "request_",
    [
        "Put the result between [answer] and [/answer].",
        "Wrap it up as <solution>42</solution>.",
        "Think in <think></think>, then give your answer in <final> tags.",
        'Reply in JSON, as {"answer": 5}.',
        'End with "The answer is N".',
        "Finish with the line Final Answer: <number>",
        "Write the final answer after 'A:'.",
        "Give your answer in double square brackets, like [[answer]].",
        "Put the final answer in bold.",
        "Put it inside <number></number>.",
        "Surround the answer with @@ and @@.",
        "Put the answer in \\answer{}.",
        "End your reply with RESULT: followed by the number.",
        "Write your final answer on the last line.",
        "Answer with only the number.",
        "把答案放在<结果>和</结果>之间。",
    ],
)
def test_a_format_that_our_reward_cannot_read_is_refused(request_):
    with pytest.raises(CompositionError, match="the built-in reward reads only"):
        try_scorer(Grader("boxed"), [TrialRow.of(plain_row("mine", f" {request_}"))])
    assert "paid 1 of 1" in try_scorer(Grader("boxed"), [TrialRow.of(plain_row("mine", f" {request_}{BOX}"))]).summary


@pytest.mark.parametrize("ending", [TAGS, " Put the result between [answer] and [/answer]."])
def test_an_unread_format_is_refused_though_most_of_its_source_asks_for_a_box(ending):
    boxed, others = (
        [TrialRow.of(plain_row("mine", one, str(gold))) for gold in range(20, 32)] for one in (BOX, ending)
    )
    with pytest.raises(CompositionError, match="right answers would score as wrong ones"):
        try_scorer(Grader(), boxed + others[:4])
    assert try_scorer(Grader(), boxed + others[:1]).scores


@pytest.mark.parametrize(
    "text",
    [
        "The answer is an integer between 0 and 999.",
        "Express your answer in the form $a+bi$, or as an interval such as [2, 3].",
        "Think inside <think> </think> tags before you answer.",
        "Find the result for the matrix [[1, 2], [3, 4]]. Answer:",
        "Give the answer for [asy] draw(A--B); [/asy] as a fraction.",
    ],
)
def test_a_remark_about_the_answer_is_no_format(text):
    assert other_format(text) is None
