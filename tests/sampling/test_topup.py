import json
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_composition.sampling.topup import TopUp


def run_step(topup, batch, keep, rng, lag=0.0):
    """A step in which kept groups take `lag` longer. Returns the surplus as a share of the batch, and the top-ups."""
    running, top_ups, kept, now, wanted = {}, [], 0, 0.0, batch
    while wanted or running:
        new = {
            object(): (rng.random() + now + lag * good, good) for good in [rng.random() < keep for _ in range(wanted)]
        }
        running |= new
        topup.submitted(new)
        wanted = topup.wanted(batch)
        if wanted:
            top_ups.append((now, wanted))
            continue
        now += 0.05
        for group in sorted((group for group in running if running[group][0] <= now), key=running.get):
            kept += running[group][1]
            topup.finished(group, running.pop(group)[1])
        wanted = topup.wanted(batch) if not running else 0
        top_ups += [(now, wanted)] * bool(wanted)
    topup.end_step()
    return kept / batch - 1, top_ups


@given(batch=st.integers(1, 40), keeps=st.lists(st.floats(0.05, 1), min_size=1, max_size=4), seed=st.integers(0, 99))
def test_the_batch_always_fills(batch, keeps, seed):
    topup, rng = TopUp(), random.Random(seed)
    assert all(run_step(topup, batch, keep, rng)[0] >= 0 for keep in keeps)


@pytest.mark.parametrize("keep", [0.25, 0.5, 0.9])
@pytest.mark.parametrize("lag", [0, 1])
def test_little_is_thrown_away_even_if_the_dropped_groups_all_finish_first(keep, lag):
    topup, rng = TopUp(), random.Random(0)
    steps = [run_step(topup, 256, keep, rng, lag) for _ in range(50)][2:]
    assert fmean(surplus for surplus, _ in steps) <= 0.1
    assert all(top_ups[0][0] == 0 for _, top_ups in steps)
    assert fmean(len(top_ups) for _, top_ups in steps) < 2


def test_with_no_history_nothing_is_added_until_a_group_is_dropped():
    assert run_step(TopUp(), 64, 1.0, random.Random(0)) == (0, [])


@pytest.mark.parametrize(("before", "after"), [(0.2, 0.8), (0.8, 0.2)])
def test_a_sudden_change_of_yield_is_followed_within_two_steps(before, after):
    topup, rng = TopUp(), random.Random(0)
    for keep in [before] * 5 + [after] * 2:
        run_step(topup, 256, keep, rng)
    _, top_ups = run_step(topup, 256, after, rng)
    assert 256 + top_ups[0][1] == pytest.approx(1.06 * 256 / after, rel=0.12)


def test_state_survives_json_and_can_be_forgotten():
    topup, restored = TopUp(), TopUp()
    run_step(topup, 64, 0.3, random.Random(0))
    restored.load_state_dict(json.loads(json.dumps(topup.state_dict())))
    assert run_step(restored, 64, 0.3, random.Random(1)) == run_step(topup, 64, 0.3, random.Random(1))
    topup.forget()
    assert run_step(topup, 64, 1.0, random.Random(2)) == (0, [])
