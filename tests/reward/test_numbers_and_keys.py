import json
import os
import subprocess
import sys

import pytest

from verl_composition.analysis.rules import analyse, candidate_sites
from verl_composition.answers.numbers import writes_number
from verl_composition.chains.types import Seed


@pytest.mark.parametrize(
    "value, texts",
    [
        (25, ["25", "025", "Twenty-five", "twenty five", "25.00", "$25", r"\$ 25", r"$\$$25", "25$"]),
        (1200, ["$1,200", r"1,\!200", "1{,}200", r"1\,200", "twelve hundred", "one thousand, two hundred"]),
        (206, ["two hundred and six", "Two hundred six"]),
        (100, ["a hundred"]),
        (3_100_002, ["three million one hundred thousand and two"]),
        (0, ["0", "zero"]),
        (-4, ["-4", "−4"]),
    ],
)
def test_a_text_writes_its_number_and_no_other(value, texts):
    for text in texts:
        assert [n for n in {value - 1, value, -value, value + 1} if writes_number(text, n)] == [value], text


@pytest.mark.parametrize(
    "text", ["2+3", r"\frac{10}{2}", "x=5", "5%", "5.1", "0,5", "two three", "five apples", "five hundred", "$", ""]
)
def test_a_formula_or_a_phrase_is_no_number(text):
    assert not writes_number(text, 5)


@pytest.mark.parametrize("name", ["math_train.json", "gsm8k_train.jsonl", "minerva_science.json"])
def test_a_seed_can_be_created_from_what_the_rules_find(shared, name):
    text = (shared / "data" / name).read_text()
    rows = json.loads(text) if name.endswith(".json") else [json.loads(line) for line in text.splitlines()]
    created = 0
    for row in rows[:: 1 + len(rows) // 1000]:
        problem, answer = row.get("problem") or row["question"], str(row["answer"]).rpartition("#### ")[2]
        seed = analyse(problem, answer)
        for sites in (seed.sites, tuple(candidate_sites(problem, answer))):
            created += len(Seed.create(problem, answer, heads=seed.heads, sites=sites).sites)
    assert created > 100


def test_a_vote_key_is_the_same_in_every_process():
    answer = r"2+3 = 5 \text{ big red apples kg m/s}"
    code = f"from verl_composition.reward import vote_key; print(vote_key({answer!r}))"
    keys = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}, timeout=60)
        for seed in "123"
    }
    assert len(keys) == 1
