"""Worked steps and equations reach the rules from the layouts of the public sets."""

import pytest

from verl_compose import prepare
from verl_composition.chains.variants import changed_seeds

STORY, QUESTION = "A shed holds 76 logs. Ida burns 25 logs.", "How many logs are left?"
PROBLEM, STEPS = f"{STORY} {QUESTION}", "She has 76 - 25 = <<76-25=51>>51 logs left.\n#### 51"
VERL_ROW = {
    "data_source": "openai/gsm8k",
    "prompt": [
        {"role": "user", "content": f'{PROBLEM} Let\'s think step by step and output the final answer after "####".'}
    ],
    "reward_model": {"style": "rule", "ground_truth": "51"},
    "extra_info": {"index": 0, "answer": STEPS, "question": PROBLEM},
}


@pytest.mark.parametrize(
    "row, flags",
    [
        ({"question": PROBLEM, "answer": STEPS}, {}),
        ({"problem": PROBLEM, "answer": "51", "solution": STEPS}, {}),
        (VERL_ROW, {}),
        (VERL_ROW, {"keep_format": True}),
        ({"Body": STORY, "Question": QUESTION, "Equation": "( 76.0 - 25.0 )", "Answer": 51.0}, {}),
        ({"body": STORY, "question": QUESTION, "formula": "76-25=51", "answer": "51 (logs)"}, {}),
    ],
)
def test_prepare_makes_variants_from_a_rows_solution(row, flags):
    (seed,) = prepare([row], **flags)
    changed = list(changed_seeds(seed))
    assert len(changed) == 8
    for one in changed:
        held, burnt = (int(word) for word in one.problem.split() if word.isdigit())
        assert int(one.answer) == held - burnt


def test_a_row_without_a_solution_has_no_variant():
    (seed,) = prepare([{"question": PROBLEM, "answer": "51"}])
    assert seed.sites and not seed.has_variants


def test_a_bank_gains_variants_from_its_source_file():
    bank = prepare([{"question": PROBLEM, "answer": "51"}])
    assert list(prepare([bank, {"question": PROBLEM, "answer": STEPS}])) == list(prepare([VERL_ROW]))


def test_a_number_of_thousands_of_digits_does_not_stop_prepare():
    (seed,) = prepare([{"problem": f"{STORY} It has {'9' * 5000} twigs. {QUESTION}", "answer": STEPS}])
    assert seed.sites and not seed.has_variants
