"""Which scorer a row goes to under `composition.reward=auto`."""

import pytest

from verl_composition.reward import RESULT_KEYS

pytestmark = pytest.mark.slow

OURS = {"chain": '{"version":1,"label":"tail","parts":[{"answer":"4","at":[0,5]}]}'}


@pytest.mark.parametrize(
    ("source", "response", "extra_info", "score", "acc"),
    [
        ("openai/gsm8k", "So #### 4", {}, 1, 1),
        ("openai/gsm8k", "\\boxed{4}", None, 0, 0),
        ("openai/gsm8k", "\\boxed{4}", OURS, 1, 1),
        ("openai/gsm8k", "So #### 4", OURS, 0, 0),
        ("openai/gsm8k", "So #### 4", {"chain": "their own field"}, 1, 1),
        ("openai/gsm8k", "So #### 4", {"chain": None}, 1, 1),
        ("math_dapo", "Answer: 4", {}, 1, 1),
        ("math_dapo", "Answer: 5", {}, -1, 0),
        ("unknown to verl", "\\boxed{4.0}", {}, 1, 1),
        (None, "\\boxed{5}", {}, 0, 0),
    ],
)
def test_each_row_has_its_own_scorer_and_the_same_keys(source, response, extra_info, score, acc):
    from verl_composition.plugin.reward.auto import compute_score

    result = compute_score(source, response, "4", extra_info)
    assert (result["score"], result["acc"]) == (score, acc)
    assert tuple(result) == RESULT_KEYS and {type(value) for value in result.values()} == {float}
