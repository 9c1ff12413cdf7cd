"""A short run of the search in benchmarks/master_keys.py."""

import runpy
from collections import Counter
from pathlib import Path

from verl_composition.answers import exact
from verl_composition.reward import Verdict, comparison
from verl_composition.reward.amounts import Amounts

search = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "master_keys.py"))["search"]
GOLDS = ["204", "7", "12", "60", "-5", r"\frac{3}{4}", r"2\sqrt{3}", "x+1", "(1,2)", "[0,3)", "x+y=6", "2:3", r"3\pi"]


def test_no_answer_is_paid_for_two_values():
    verdicts = Counter()
    assert list(search(GOLDS, 200, 0, verdicts)) == []
    assert verdicts[Verdict.RIGHT] > 10


def test_the_search_finds_a_planted_key(monkeypatch):
    def cross_multiplied(self, answer, gold):
        return len(answer) == len(gold) == 2 and exact.same(f"({answer[0]})*({gold[1]})", f"({gold[0]})*({answer[1]})")

    monkeypatch.setattr(Amounts, "ratios", cross_multiplied)
    monkeypatch.setattr(comparison.POOL, "ask", lambda answer, gold: False)
    assert ":" in next(search(GOLDS, 5000, 0, Counter()))[0]
