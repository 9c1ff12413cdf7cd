"""The decisions of an async step, on a queue in memory whose clock moves only when the step waits or trains."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_composition import CompositionError
from verl_composition.sampling.async_step import AsyncStep, Window
from verl_composition.sampling.filter import GroupRules, Rollout
from verl_composition.sampling.lengths import LengthLimit
from verl_composition.sampling.prompts import FilePrompts
from verl_composition.sampling.settings import StepSettings
from verl_composition.sampling.source_mix import SourceMix
from verl_composition.sampling.source_rows import FileRows, JoinedRows

MIXED, WRONG, FAILED = (0, 1), (0, 0), ()


class Training:
    """`script(number, source)` gives a group's rewards and how long it takes."""

    def __init__(self, script, size=4, window=None, parts=1, sources="a", **settings):
        self.script, self.size, self.parts = script, size, parts
        self.window, self.settings = window or Window(size), StepSettings(**settings)
        rows = [
            {"data_source": name, "prompt": [{"role": "user", "content": ""}], "reward_model": {}} for name in sources
        ]
        files = [FileRows(name, [row] * 9, [name] * 9, list(row)) for name, row in zip(sources, rows, strict=True)]
        mix = SourceMix(self.settings.weights or {}, size, self.settings.budget(size))
        self.prompts = FilePrompts(JoinedRows(files), LengthLimit(len, 1, "", "prompt", (), 0.9), mix, 0, True)
        self.all, self.held, self.observed, self.failed = {}, {}, [], set()
        self.now, self.number, self.look_takes = 0, 1, 0
        self.submit(self.window.ahead)

    def submit(self, count):
        for uid in range(len(self.all), len(self.all) + count):
            row = self.prompts[0]
            rewards, takes = self.script(uid, row["data_source"])
            group = SimpleNamespace(row=row, rewards=rewards, ends=self.now + takes, step=self.number)
            self.all[uid] = self.held[uid] = group

    def refresh(self):
        self.now += self.look_takes
        self.steps = {uid: group.step for uid, group in self.held.items()}
        self.uids, self.finished = list(self.held), {uid for uid, one in self.held.items() if one.ends <= self.now}
        self.outputs = len(self.finished)

    def extra_infos(self, uids):
        return [self.held[uid].row["extra_info"] for uid in uids]

    def read(self, uids):
        infos = zip(uids, self.extra_infos(uids), strict=True)
        return {uid: [Rollout(info, {}, one, 3, 5, 3) for one in self.held[uid].rewards] for uid, info in infos}

    def discard(self, uids):
        for uid in uids:
            del self.held[uid]

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += 1

    def step(self):
        step = AsyncStep(self.number, self.size, self.prompts, self, self.settings, GroupRules(2, 8), self.window)
        self.submit(self.size)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("verl_composition.sampling.step.time", self)
            for _ in range(self.parts):
                step.gather(self.size // self.parts, self.submit)
                self.discard(step.take(self.size // self.parts))
                self.now += 1
        self.metrics, self.number = step.finish(), self.number + 1
        self.observed += step.observed
        return step.trained


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    window=st.builds(Window, st.integers(0, 9), st.none() | st.integers(1, 3), st.booleans()),
    parts=st.sampled_from([1, 2, 4]),
    chance=st.sampled_from([0, 0.2, 0.9]),
    batches=st.sampled_from([1, 2.5, 20]),
)
def test_batches_are_full_and_a_group_is_observed_when_it_leaves(seed, window, parts, chance, batches):
    rng = random.Random(seed)

    def script(number, source):
        rewards = FAILED if number % 7 == 6 else MIXED if rng.random() < chance else WRONG
        return rewards, rng.choice([0, 1, 2, 12])

    run = Training(script, 4, window, parts, "ab", max_gen_batches=batches, on_starved="fill", max_failed=0.9)
    for number in range(1, 6):
        trained = [run.all[uid] for uid in run.step()]
        assert len(trained) == 4 and all(group.rewards for group in trained)
        assert run.metrics["filled"] == sum(group.rewards == WRONG for group in trained) / 4
        assert sorted([*run.observed, *run.held]) == list(run.all)
        assert run.metrics["running"] + run.metrics["waiting"] == len(run.held) <= window.ahead
        if window.max_span and not window.waits:
            assert max(number - group.step + 1 for group in trained) <= window.max_span


def test_a_step_does_not_wait_for_its_slowest_group_and_trains_on_it_later():
    run = Training(lambda number, source: (MIXED, 4 if number == 0 else 1))
    assert [run.step(), run.step(), run.step()] == [[1, 2, 3, 4], [5, 6, 7, 8], [0, 9, 10, 11]]


def test_a_group_that_spans_too_many_steps_is_observed_and_replaced_or_else_awaited():
    def script(number, source):
        return MIXED, 5 if number == 0 else 0

    dropping = Training(script, window=Window(4, max_span=2))
    assert 0 not in [uid for _ in range(6) for uid in dropping.step()]
    assert 0 in dropping.observed and (dropping.metrics["stale"], len(dropping.held)) == (1 / 5, 4)

    waiting = Training(script, window=Window(4, max_span=2, waits=True))
    assert [waiting.step(), waiting.step()] == [[1, 2, 3, 4], [0, 5, 6, 7]]


def test_training_does_not_wait_for_a_pause_in_the_dropping():
    """A group is dropped between any two looks at the queue, as on a large cluster."""
    run = Training(lambda number, source: (MIXED if number < 4 else WRONG, 0), max_gen_batches=100)
    run.look_takes = 1
    assert run.step() == [0, 1, 2, 3] and run.metrics["top_ups"] == 1


def test_the_budget_bounds_a_step_and_the_message_counts_all_that_it_saw():
    run = Training(lambda number, source: (WRONG, number % 3), max_gen_batches=3)
    with pytest.raises(CompositionError, match=r"Step 1 has kept 0 of 4 groups from 16 prompts.*too hard"):
        run.step()
    assert len(run.all) == 4 + 3 * 4


def test_groups_that_never_end_stop_the_run_once_they_leave_no_room_for_a_batch():
    run = Training(lambda number, source: (MIXED, math.inf if number % 4 == 0 else 1), stall_timeout=50)
    with pytest.raises(CompositionError, match=r"Step 4 .* no rollout of the 5 still running"):
        while True:
            run.step()


def test_stalling_is_measured_from_the_last_rollout_and_not_from_the_start_of_the_step():
    run = Training(lambda number, source: (MIXED, 40 * (number + 1)), stall_timeout=50)
    assert run.step() == [0, 1, 2, 3]


@pytest.mark.parametrize(("size", "parts", "ahead"), [(8, 1, 8), (32, 4, 32), (32, 1, 96), (32, 4, 0)])
def test_weights_hold_over_the_steps_whatever_the_yields_and_the_speeds(size, parts, ahead, capsys):
    rng, weights = random.Random(0), {"a": 0.6, "b": 0.3, "c": 0.1}

    def script(number, source):
        chance, takes = {"a": (0.9, 1), "b": (0.25, 2), "c": (0.5, 8)}[source]
        return MIXED if rng.random() < chance else WRONG, takes * rng.uniform(0.5, 1.5)

    run = Training(script, size, Window(ahead), parts, "abc", weights=weights)
    trained = Counter(run.all[uid].row["data_source"] for _ in range(1280 // size) for uid in run.step())
    assert {name: trained[name] / 1280 for name in weights} == pytest.approx(weights, abs=0.03)
    assert "vanishing" not in capsys.readouterr().out


def test_a_dead_source_is_named_and_costs_little(capsys):
    run = Training(lambda number, source: (MIXED if source == "a" else WRONG, 1), 32, sources="ab")
    for _ in range(12):
        run.step()
    assert run.metrics["source/a/share"] == 1
    assert 0 < sum(group.row["data_source"] == "b" for group in run.all.values() if group.step > 6) / 6 < 32
    assert capsys.readouterr().out.count("the source b is vanishing") == 1
