"""Each source's share of the groups trained on, through real steps with a scripted policy."""

import random
from collections import Counter

import pytest

from instant_queue import InstantQueue
from verl_composition import CompositionError
from verl_composition.sampling.filter import GroupRules, Rollout
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import FilePrompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.source_mix import SourceMix, source_weights
from verl_composition.sampling.source_rows import FileRows, JoinedRows
from verl_composition.sampling.sync_step import SyncStep


class Training(InstantQueue):
    """A source's yield is the chance of a mixed group; with None, its groups fail."""

    def __init__(self, yields, size, rows=None, long=(), **settings):
        super().__init__()
        self.yields, self.size, self.settings = yields, size, StepSettings(**settings)
        files = [self.file(name, (rows or {}).get(name, 50), name in long) for name in yields]
        limit = LengthLimit(len, 1, "the limit", "prompt", (), 0.9)
        mix = SourceMix(self.settings.weights or {}, size, self.settings.budget(size))
        self.prompts = FilePrompts(JoinedRows(files), limit, mix, 0, True)
        self.rng = random.Random(0)

    @staticmethod
    def file(name, count, is_long):
        row = {"data_source": name, "prompt": [{"role": "user", "content": ""}] * (1 + is_long), "reward_model": {}}
        return FileRows(name, [row] * count, [name] * count, list(row))

    def submit(self, count):
        for _ in range(count):
            row, self.outputs = self.prompts[0], self.outputs + 1
            chance = self.yields[row["data_source"]]
            rewards = () if chance is None else (0, self.rng.random() < chance)
            self.groups[str(self.outputs)] = [Rollout(row["extra_info"], {}, one, 3, 5, 3) for one in rewards]
            self.sources[str(self.outputs)] = row["data_source"]

    def step(self):
        self.groups, self.sources = {}, {}
        self.submit(self.size)
        step = SyncStep(1, self.size, self.prompts, self, self.settings, GroupRules(2, 8))
        step.gather(self.size, self.submit)
        chosen = step.take(self.size)
        self.metrics = step.finish()
        assert len(chosen) == self.size and set(chosen) == set(self.groups)
        return Counter(self.sources[uid] for uid in chosen)

    def shares(self, steps):
        trained = sum((self.step() for _ in range(steps)), Counter())
        return {name: trained[name] / trained.total() for name in self.yields}


@pytest.mark.parametrize("size", [4, 32, 256])
@pytest.mark.parametrize("filtering", ["on", "off"])
def test_shares_hold_after_filtering_whatever_the_yields(size, filtering, capsys):
    weights = {"a": 0.6, "b": 0.35, "c": 0.05}
    run = Training({"a": 0.9, "b": 0.25, "c": 0.5}, size, weights=weights, filter=filtering)
    assert run.shares(max(8, 400 // size)) == pytest.approx(weights, abs=0.02)
    assert "vanishing" not in capsys.readouterr().out or size == 4


def test_the_default_is_the_share_of_the_rows_and_each_source_is_logged():
    run = Training({"a": 1, "b": 0.3}, 16, rows={"a": 25, "b": 75})
    assert [run.step() for _ in range(3)] == [{"a": 4, "b": 12}] * 3
    logged = {name: run.metrics[f"source/a/{name}"] for name in ("share", "weight", "yield", "pass_rate")}
    assert logged == {"share": 0.25, "weight": 0.25, "yield": 1, "pass_rate": 0.5}
    assert run.metrics["source/b/yield"] < 0.6
    assert run.metrics["source/a/prompts"] + run.metrics["source/b/prompts"] == run.metrics["prompts"]


@pytest.mark.parametrize("fault", ["hard", "failing", "long"])
def test_a_source_that_cannot_fill_its_share_costs_little_and_is_named_once(fault, capsys):
    yields = {"a": 0.8, "b": 0.8, "dead": {"hard": 0, "failing": None, "long": 1}[fault]}
    weights = {"a": 0.5, "b": 0.25, "dead": 0.25}
    run = Training(yields, 32, long=["dead"] * (fault == "long"), weights=weights)
    assert run.shares(12) == pytest.approx({"a": 2 / 3, "b": 1 / 3, "dead": 0}, abs=0.02)
    assert 0 < run.metrics["source/dead/prompts"] <= 16 and run.metrics["prompts"] < 2.5 * 32
    assert capsys.readouterr().out.count("the source dead is vanishing") == 1


def test_a_source_that_recovers_gets_its_share_back_and_no_more():
    run = Training({"a": 0.8, "b": 0}, 32)
    run.shares(10)
    run.yields["b"] = 0.5
    assert max(run.step()["b"] for _ in range(3)) <= 18
    assert run.shares(5)["b"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("batches", [3, 5, 20])
def test_a_dead_source_with_most_of_the_weight_leaves_the_budget_that_the_others_need(batches):
    run = Training({"a": 0.9, "b": 0}, 32, weights={"b": 0.95}, max_gen_batches=batches)
    assert run.shares(6) == {"a": 1, "b": 0}


def test_weights_are_relative_and_the_unnamed_divide_the_rest():
    rows = {"a": 10, "b": 10, "c": 30}
    assert source_weights({"a": 3, "b": 1, "c": 0}, rows) == {"a": 0.75, "b": 0.25}
    assert source_weights({"a": 0.2}, rows) == pytest.approx({"a": 0.2, "b": 0.2, "c": 0.6})
    with pytest.raises(CompositionError, match="leaves no share for b, c"):
        source_weights({"a": 2}, rows)
    with pytest.raises(CompositionError, match="is 0 for all"):
        source_weights(dict.fromkeys(rows, 0), rows)


@pytest.mark.parametrize("weights", [[1, 2], "a", {"a": -1}, {"a": "x"}, {"a": True}, {"a": float("nan")}, {"a": {}}])
def test_weights_that_are_no_shares_are_refused(weights):
    with pytest.raises(CompositionError, match=r"composition\.weights must be "):
        StepSettings(weights=weights)
