"""Intervals on groups whose rollouts go together, and the advice that follows from given figures."""

import random
from dataclasses import replace

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from verl_compose.forecast.advice import advise
from verl_compose.forecast.figures import rollout_share, tokens_for_a_kept_group
from verl_compose.forecast.result import DepthForecast, Figure, ForecastSettings
from verl_compose.llm.request import SamplingParams
from verl_composition.curriculum.settings import CurriculumSettings

SETTINGS = ForecastSettings("m", SamplingParams(max_tokens=1000), (1, 2, 4), 64, 8, 10, 10, None, {})
ADAPTIVE, LONGER = "+composition=adaptive", "data.max_response_length=2000"


def coverage(draw, truth):
    """Itself an estimate, with a standard error of about 0.01."""
    rng = random.Random(0)
    return sum(one.low <= truth <= one.high for one in (draw(rng) for _ in range(400))) / 400


@pytest.mark.parametrize("rates", [[0.5], [0, 1], [0] * 29 + [1], [0.1, 0.9, 1, 1]])
def test_a_share_of_rollouts_is_covered_however_they_cluster(rates):
    def draw(rng):
        return rollout_share([sum(rng.random() < rate for _ in range(8)) for rate in rng.choices(rates, k=64)], 8)

    assert coverage(draw, sum(rates) / len(rates)) >= 0.92


def test_groups_that_agree_are_worth_fewer_rollouts():
    apart, together = rollout_share([3, 5] * 32, 8), rollout_share([0, 8] * 32, 8)
    assert 2.5 * (apart.high - apart.low) < together.high - together.low < 0.25


@pytest.mark.parametrize("share, longer", [(0.1, 1), (0.5, 3), (0.5, 0.3), (0.95, 1)])
def test_tokens_for_a_kept_group_are_covered(share, longer):
    def draw(rng):
        kept = [rng.random() < share for _ in range(64)]
        tokens = [round(rng.gammavariate(2, 4000) * (longer if one else 1)) for one in kept]
        return tokens_for_a_kept_group(tokens, kept) or Figure(0, 0, 0)

    assert 0.92 <= coverage(draw, 8000 * (share * longer + 1 - share) / share) < 0.995


def about(value):
    return Figure(value, 0.8 * value, 1.2 * value)


def measured(depth, all_right, cost, cut_off=0.0, groups=64):
    kept, rest = cost and about(cost), about(0.1)
    return DepthForecast(depth, groups, about(all_right), rest, rest, rest, about(cut_off), None, rest, kept, kept, 0)


@pytest.mark.parametrize(
    "depths, verdict, overrides",
    [
        ([(1, 0.9, 90), (2, 0.7, 60), (4, 0.4, 50)], "compose", [ADAPTIVE]),
        ([(1, 1, None), (2, 0.9, 90), (4, 0.4, 50)], "compose", [ADAPTIVE, "composition.max_depth=4"]),
        ([(1, 1, None), (2, 0.9, 90, 0.15), (4, 0, 9, 0.5)], "compose", [ADAPTIVE, LONGER]),
        ([(1, 0.3, 90), (2, 0.1, 30)], "compose", [ADAPTIVE]),
        ([(1, 0.2, 10), (2, 0.1, 30)], "not_yet_easy", []),
        ([(1, 0, None), (2, 0, None)], "not_yet_easy", []),
        ([(1, 0.1, 10, 0.4), (2, 0, 30, 0.7)], "undecided", [LONGER]),
        ([(1, 0.9, 90), (2, 0, 30, 0.7)], "undecided", [LONGER]),
        ([(1, 1, None), (2, 1, None)], "undecided", []),
        ([(1, 0.9, 90, 0, 5), (2, 0.5, 30, 0, 5)], "undecided", []),
    ],
)
def test_advice(depths, verdict, overrides):
    advice = advise([measured(*one) for one in depths], about(0.02), SETTINGS)
    assert (advice.verdict, advice.overrides) == (verdict, overrides)


def test_overrides_are_settings_as_hydra_reads_them():
    composing = {"sites": "strict", "wording": 'my "words" (v2)/中文.yaml'}
    advice = advise([measured(1, 0.9, 90), measured(2, 0.5, 30)], about(0.3), replace(SETTINGS, composing=composing))
    _, *keys = OverridesParser.create().parse_overrides(advice.overrides)
    settings = CurriculumSettings.from_mapping({one.key_or_group.partition(".")[2]: one.value() for one in keys})
    assert settings == CurriculumSettings(**composing)


@pytest.mark.parametrize(
    "no_answer, groups, verdict",
    [((0.6, 0), 64, "unreadable"), ((0.6, 0), 4, "unreadable"), ((0.22, 0), 4, "undecided"), ((0.1, 0), 64, "compose")],
)
def test_advice_when_answers_cannot_be_read(no_answer, groups, verdict):
    depths = [measured(1, 0.4, 90, groups=groups), measured(2, 0.2, 30, groups=groups)]
    depths = [replace(one, no_answer=about(share)) for one, share in zip(depths, no_answer, strict=True)]
    assert advise(depths, None, SETTINGS).verdict == verdict
