"""Which scorer a row goes to, and the check of scorers before a run. The scorers are verl's own."""

import asyncio
import json
import socket

import pytest
from omegaconf import OmegaConf

from scored_rows import BOX, DAPO, HASHES, arguments, chain_row, own_format, plain_row
from verl_composition import CompositionError, Grader, PromptStyle
from verl_composition.plugin.settings import TrainingSettings
from verl_composition.reward import RESULT_KEYS
from verl_composition.reward.context import AnswerFormat
from verl_composition.reward.grade import CorrectnessRule
from verl_composition.reward.routing import CODE_SOURCES, format_read_by_verl
from verl_composition.reward.trial import try_scorer
from verl_composition.reward.trial_rows import TrialRow
from verl_composition.sampling.source_rows import FileRows, JoinedRows

pytestmark = pytest.mark.slow

OURS = {"chain": '{"version":1,"label":"tail","parts":[{"answer":"4","at":[0,5]}]}'}
EARLIER = "Problem 1: \\boxed{3/4}\nProblem 2: \\boxed{9}\n"
GSM8K = own_format("openai/gsm8k", HASHES)
ASKS_HASHES = PromptStyle(HASHES, data_source="openai/gsm8k")
CATCHES = "question = f'Is it {{ground_truth}}?'\n try: return {}\n except Exception: return 0"
AUTO = "pkg://verl_composition.plugin.reward.auto"


@pytest.fixture(scope="module")
def auto():
    from verl_composition.plugin.reward.auto import compute_score

    return compute_score


@pytest.mark.parametrize(
    ("source", "response", "extra_info", "score", "acc"),
    [
        ("openai/gsm8k", "So #### 4", {}, 1, 1),
        ("openai/gsm8k", "\\boxed{4}", None, 0, 0),
        ("openai/gsm8k", "\\boxed{4}", OURS, 1, 1),
        ("openai/gsm8k", "So #### 4", OURS, 0, 0),
        ("openai/gsm8k", "So #### 4", {"chain": "their own field", "composition": "theirs"}, 1, 1),
        ("openai/gsm8k", "So #### 4", {"chain": None}, 1, 1),
        ("math_dapo", "Answer: 4", {}, 1, 1),
        ("math_dapo", "Answer: 5", {}, -1, 0),
        ("aime24", "**Final Answer:** \\boxed{4}", {}, 1, 1),
        ("unknown to verl", "\\boxed{4.0}", {}, 1, 1),
        (None, "\\boxed{5}", {}, 0, 0),
    ],
)
def test_each_row_has_its_own_scorer_and_the_same_keys(auto, source, response, extra_info, score, acc):
    result = auto(source, response, "4", extra_info)
    assert (result["score"], result["acc"]) == (score, acc)
    assert tuple(result) == (*RESULT_KEYS, "pred", "parts")
    assert [type(value) for value in result.values()] == [float] * len(RESULT_KEYS) + [str, str]


@pytest.mark.parametrize(
    ("row", "paid", "unpaid", "low"),
    [
        (plain_row("aime_mine", BOX), "**Final Answer:** \\boxed{196}", "Answer: 196", 0),
        (plain_row("aime_mine", DAPO), "Answer: 196", "**Final Answer:** \\boxed{196}", -1),
        (plain_row("openai/gsm8k", BOX), "\\boxed{196}", "#### 196", 0),
        (plain_row("lighteval/MATH", BOX), "\\boxed{196}", "\\boxed{14^2}", 0),
        (chain_row("tail", style=ASKS_HASHES), "#### 196", "\\boxed{196}", 0),
        (chain_row("tail", style=PromptStyle("Go.", data_source="aime24")), "\\boxed{14^2}", "Answer: 196", 0),
        (chain_row("tail", GSM8K), "#### 196", "\\boxed{196}", 0),
        (chain_row("tail", GSM8K), "<think></think>#### 196", "<think>#### 196", 0),
        (chain_row("all", GSM8K), EARLIER + "#### 196", "#### 196", 0),
        (chain_row("all", GSM8K), EARLIER + "The final answer is \\boxed{196}.\n#### 196", EARLIER + "\\boxed{196}", 0),
        (chain_row("all", style=ASKS_HASHES), EARLIER + "#### 196", EARLIER + "\\boxed{196}", 0),
        (chain_row("all", own_format("math_dapo", DAPO)), EARLIER + "Answer: 196", "Answer: 196", -1),
        (chain_row("all", own_format("mine", BOX)), EARLIER + "Problem 3: \\boxed{14^2}", "\\boxed{196}", 0),
    ],
)
def test_a_row_is_scored_in_the_format_that_it_asks_for(auto, row, paid, unpaid, low):
    results = [auto(**arguments(row, response)) for response in (paid, unpaid)]
    assert [(result["score"], result["acc"]) for result in results] == [(1, 1), (low, 0)]


def test_partial_credit_keeps_the_scale_of_verls_scorer(auto):
    row = chain_row("all", own_format("math_dapo", DAPO), credit=0.6)
    result = auto(**arguments(row, EARLIER + "Answer: 7"))
    assert (result["score"], result["acc"]) == (pytest.approx(-1 + 2 * 0.6 * 2 / 3), 0)
    assert json.loads(result["parts"]) == [[True, None], [True, None], [False, "7"]]


def test_verl_reports_a_majority_vote_for_every_source(auto):
    from verl.trainer.ppo.metric_utils import process_validation_metrics

    cases = [(plain_row("openai/gsm8k", HASHES), "#### {}"), (plain_row("mine", BOX), "\\boxed{{{}}}")]
    rollouts = [(row, form.format(answer)) for row, form in cases for answer in (196, 196, 196, 5)]
    results = [auto(**arguments(*rollout)) for rollout in rollouts]
    sources = [row["data_source"] for row, _ in rollouts]
    metrics = process_validation_metrics(sources, sources, {k: [one[k] for one in results] for k in ("acc", "pred")})
    assert all(metrics[source]["acc"]["maj@4/mean"] > 0.8 for source in sources)


def test_our_table_of_verls_scorers_is_true():
    import inspect
    import re

    from verl.utils.reward_score import default_compute_score

    body = (
        inspect.getsource(default_compute_score).partition("if data_source ==")[2].partition("else:\n        raise")[0]
    )
    named = set(re.findall(r'"([\w/-]+)"', body))
    assert {name for name in named if not format_read_by_verl(name)} == set(CODE_SOURCES)
    for name in ("openai/gsm8k", "math_dapo", "aime", "lighteval/MATH", "searchR1_nq"):
        form, gold = format_read_by_verl(name), {"target": ["4"]} if "search" in name else "4"
        result = default_compute_score(name, form.write("4"), gold)
        assert (result["score"] if isinstance(result, dict) else result) == 1
        assert form is AnswerFormat.BOX or form.read(form.write("4")) == "4"


def config_with(path=AUTO, **kwargs):
    hook = {"path": str(path), "name": "compute_score", **({"reward_kwargs": kwargs} if kwargs else {})}
    reward = {"reward_model": {"enable": False}, "reward_manager": {"source": "register", "name": "naive"}}
    config = OmegaConf.create({"data": {"prompt_key": "prompt"}, "reward": reward | {"custom_reward_function": hook}})
    OmegaConf.set_struct(config, True)
    return config


def own_function(tmp_path, body, start="def", imports=""):
    path = tmp_path / "mine.py"
    path.write_text(
        f"{imports}\n{start} compute_score(data_source, solution_str, ground_truth, extra_info, low=0):\n {body}"
    )
    return path


SHAPED = "return (2 if solution_str.endswith('#### ' + ground_truth) else low) + 0.01 * extra_info['level']"


@pytest.mark.parametrize("start", ["def", "async def"])
def test_a_users_function_grades_the_tail_and_we_grade_the_rest(tmp_path, start):
    from verl.trainer.ppo.reward import get_custom_reward_fn

    from verl_composition.plugin.reward.custom import note_on_parts, wrap_to_grade_parts

    config = config_with(own_function(tmp_path, f"assert 'composition' not in extra_info\n {SHAPED}", start), low=-1)
    assert "mine.py" in note_on_parts(config)
    wrap_to_grade_parts(config, CorrectnessRule())
    wrap_to_grade_parts(config, CorrectnessRule())
    function = get_custom_reward_fn(config)

    def score(response, **context):
        result = function(**arguments(chain_row("all", GSM8K), response, **context))
        return asyncio.run(result) if start != "def" else result

    assert score(EARLIER + "#### 196") == {"score": 2.03, "acc": 2.03, "parts": "[[true,null],[true,null],[true,null]]"}
    assert score("#### 196")["score"] == score(EARLIER + "#### 196", thinking_open=True)["score"] == -0.97
    partly = score(EARLIER + "#### 5", partial_credit=0.9)
    assert (partly["score"], partly["acc"]) == (pytest.approx(-0.97 + 0.6 * 1.97), -0.97)


@pytest.mark.parametrize("start", ["def", "async def"])
def test_a_function_wrapped_only_for_verdicts_keeps_its_scores(tmp_path, start):
    from verl.trainer.ppo.reward import get_custom_reward_fn

    from verl_composition.plugin.reward.custom import wrap_to_report_parts

    config = config_with(own_function(tmp_path, SHAPED, start), low=-1)
    wrap_to_report_parts(config, CorrectnessRule())
    wrap_to_report_parts(config, CorrectnessRule())

    def score(response, **context):
        result = get_custom_reward_fn(config)(**arguments(chain_row("tail", GSM8K), response, **context))
        return asyncio.run(result) if start != "def" else result

    assert score("#### 5") == {"score": -0.97, "acc": -0.97, "parts": '[[null,null],[null,null],[false,"5"]]'}
    assert score("#### 196", thinking_open=True)["score"] == 2.03


@pytest.mark.parametrize(
    ("gold", "response", "score"),
    [
        ("196", EARLIER + "Problem 3: \\boxed{196}", 1),
        ("196", "Problem 3: \\boxed{196}\n" + EARLIER, 1),
        ("196", EARLIER + "Problem 3: \\boxed{5} or \\boxed{196}", 0),
        ("9", EARLIER, 0),
        ("9", "Problem 3: \\boxed{5}\n" + EARLIER, 0),
    ],
)
def test_a_scorer_that_reads_the_last_box_grades_the_last_problems(auto, gold, response, score):
    row = chain_row("all", own_format("lighteval/MATH", BOX, gold))
    assert auto(**arguments(row, response))["score"] == score


def test_unfinished_thinking_gets_no_part_marks_and_escapes_no_penalty():
    for marks, expected in ((0.3, 0), (-0.3, -0.3)):
        given = arguments(plain_row("mine", BOX), "Hm", thinking_open=True)
        result = Grader(lambda solution_str, m=marks, **row: m * bool(solution_str)).compute_score(**given)
        assert result["score"] == expected


def checked(row, config=None):
    from verl_composition.plugin.scorers import try_scorers

    table = JoinedRows([FileRows("rows", [row] * 2, ["x"] * 2, list(row))])
    return f"training x: {try_scorers(config or config_with(), TrainingSettings(), 'training', table)['x']}"


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (chain_row("all"), "the built-in reward; paid 2 of 2 golds written as `\\boxed{...}`"),
        (chain_row("all", GSM8K), "verl's scorer; paid 2 of 2 golds written as `#### ...`"),
        (plain_row("math_dapo", DAPO), "verl's scorer; paid 2"),
        (plain_row("aime_mine", BOX), "the built-in reward; paid 2"),
        (plain_row("mine", "", 196), "the built-in reward; paid 2 of 2 golds, but the prompts name no format"),
        (plain_row("mine", BOX, "Paris"), "the built-in reward; paid 2"),
        (plain_row("searchR1_nq", " Use <answer> tags.", {"target": ["Paris"]}), "verl's scorer; paid 2"),
        (plain_row("taco", "", '{"inputs": ["1"], "outputs": ["2"]}'), "verl's scorer; not tried"),
    ],
)
def test_the_check_names_the_scorer_of_a_sound_source(row, said):
    assert checked(row).startswith(f"training x: {said}")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (
            chain_row("tail", style=PromptStyle(HASHES)),
            r"the built-in reward paid 0 of 2 golds written as `#### ...`.*It pays `.boxed",
        ),
        (chain_row("all", style=PromptStyle(HASHES)), "paid 0 of 2"),
        (plain_row("gsm8k", HASHES), "paid 0 of 2"),
        (plain_row("mine", " Put it between [answer] and [/answer]."), r"reads only `.boxed.*\[answer\]"),
        (plain_row("openai/gsm8k", " Reply in JSON."), "verl's scorer reads only `####.*JSON"),
        (plain_row("openai/gsm8k", DAPO), "It pays `####"),
        (plain_row("openai/gsm8k", HASHES, 196), r"their type \(one is 196\)"),
        (plain_row("mine", BOX, ""), "Nobody can score the data_source `mine`"),
        (plain_row("ifeval", "", "3"), "Nobody can score the data_source `ifeval`"),
        (plain_row("rules", "", '{"func_name": "lowercase"}'), "Nobody can score the data_source `rules`"),
        (plain_row("rules", "", "no_comma"), "Nobody can score"),
        (plain_row("chat", "", "It depends on what you would like to cook."), "Nobody can score"),
        (plain_row("mbpp", "", ["assert f(1) == 2"]), "Nobody can score"),
    ],
)
def test_the_check_stops_a_source_whose_golds_are_not_paid(row, reason):
    with pytest.raises(CompositionError, match=f"training x: .*{reason}"):
        checked(row)


def test_a_row_that_nobody_can_score_is_never_graded_as_mathematics(auto):
    with pytest.raises(CompositionError, match="`ifeval`"):
        auto("ifeval", "\\boxed{3}", '{"func_name": "lowercase"}', {})


@pytest.mark.parametrize(
    ("body", "options", "said"),
    [
        (SHAPED, {}, "paid 2 of 2"),
        ("return -0.5 if ground_truth in solution_str else -1", {}, "paid 2 of 2"),
        ("return '</think>' in solution_str and ground_truth in solution_str", {}, "paid 2 of 2"),
        ("return len(solution_str) > 9000", {}, "WARNING: paid 0 of 2"),
        (SHAPED, {"start": "async def"}, "paid 2 of 2"),
        (SHAPED, {"imports": "import urllib.request"}, "paid 2 of 2"),
        ("del ground_truth\n return 0.1", {}, "WARNING: paid 0 of 2"),
        ("return os.environ['UNSET_JUDGE_URL']", {"imports": "import os"}, "not tried, because it raised KeyError"),
        ("return os.getenv('UNSET_JUDGE_URL') + '/v1'", {"imports": "import os"}, "not tried, because it raised"),
        ("subprocess.run(['true'])", {"imports": "import subprocess"}, "not tried, because it calls a service"),
        (CATCHES.format("os.environ['UNSET_JUDGE_URL']"), {"imports": "import os"}, "WARNING: paid 0 of 2"),
        (CATCHES.format("requests.post(URL)"), {"imports": "import requests\nURL = None"}, "WARNING: paid 0 of 2"),
        ("return URL + '/v1'", {"imports": "URL = None"}, "not tried, because it raised TypeError"),
        ("raise SystemExit", {}, "not tried, because it ended its process"),
        ("raise RuntimeError('no GPU')", {}, "not tried, because it raised RuntimeError('no GPU')"),
    ],
)
def test_the_check_lets_a_users_sound_function_through(tmp_path, body, options, said):
    assert said in checked(chain_row("all", GSM8K), config_with(own_function(tmp_path, body, **options)))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (SHAPED, "It pays `####"),
        ("return extra_info['unit']", "KeyError"),
        ("return solution_str == ground_truth", "paid 0"),
        ("return __import__('re').search('#### (.*)', solution_str).group(1) == ground_truth", "AttributeError"),
        (CATCHES.format("float(solution_str) == float(ground_truth)"), "paid 0"),
        ("return solution_str.startswith(ground_truth)", "paid 0"),
    ],
)
def test_the_check_stops_a_users_function_that_pays_no_gold(tmp_path, body, reason):
    with pytest.raises(CompositionError, match=reason):
        checked(plain_row("mine", BOX), config_with(own_function(tmp_path, body)))


def test_the_trial_returns_the_scores_of_a_right_and_a_wrong_answer():
    row = TrialRow.of(plain_row("mine", BOX))
    grader = Grader(
        lambda solution_str, ground_truth, **_: ("boxed" in solution_str) + 2 * (ground_truth in solution_str)
    )
    assert try_scorer(grader, [row, row]).scores == [(3, 1), (3, 1)]


def test_the_check_never_reaches_a_judge_and_does_not_refuse_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as judge:
        ask = f"socket.create_connection({judge.getsockname()}).recv(1) == ground_truth"
        body = f"while True:\n  try: return {ask}\n  except BaseException: pass"
        config = config_with(own_function(tmp_path, body, imports="import socket"))
        assert "not tried, because it calls a service" in checked(plain_row("mine", BOX), config)
        judge.setblocking(False)
        with pytest.raises(BlockingIOError):
            judge.accept()


def test_a_function_that_hangs_does_not_hang_the_check(tmp_path, monkeypatch):
    monkeypatch.setattr("verl_composition.reward.isolation.TRIAL_SECONDS", 0.2)
    config = config_with(own_function(tmp_path, "time.sleep(600)", imports="import time"))
    assert "not tried, because it gave no scores" in checked(plain_row("mine", BOX), config)
