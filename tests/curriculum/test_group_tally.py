import pytest

from verl_composition import GroupOutcome
from verl_composition.curriculum.metrics import GroupTally


def test_metrics_are_shares_of_all_groups():
    tally = GroupTally(depths=[1, 2, 3])
    tally.add(GroupOutcome(8, 8, tokens=100), 1)
    tally.add(GroupOutcome(0, 8, tokens=100), 1)
    tally.add(GroupOutcome(4, 8, cut_off=1, tokens=300), 2)
    tally.add(GroupOutcome(5, 8, cut_off=1, timeouts=2, tokens=500), 2)
    assert tally.end_step() == pytest.approx(
        {
            "groups": 4,
            "solve_all": 0.25,
            "solve_none": 0.25,
            "mixed": 0.5,
            "mixed_by_noise": 0.25,
            "pass_rate": 17 / 32,
            "cut_off": 2 / 32,
            "timeout": 2 / 32,
            "mean_depth": 1.5,
            "rollouts_per_kept_group": 16,
            "tokens_per_kept_group": 500,
            **{"depth_1/share": 0.5, "depth_2/share": 0.5, "depth_3/share": 0},
            **{"depth_1/solve_all": 0.5, "depth_1/solve_none": 0.5, "depth_1/mixed": 0, "depth_1/cut_off": 0},
            **{"depth_2/solve_all": 0, "depth_2/solve_none": 0, "depth_2/mixed": 1, "depth_2/cut_off": 2 / 16},
        }
    )
    assert tally.end_step() == {"groups": 0}


def test_unknown_depth_and_the_trainers_own_count_of_kept_groups():
    tally = GroupTally()
    for correct in (0, 1, 1, 1):
        tally.add(GroupOutcome(correct, 1), None)
    metrics = tally.end_step(kept=4)
    assert (metrics["pass_rate"], metrics["rollouts_per_kept_group"]) == (0.75, 1)
    assert not [name for name in metrics if "depth" in name or "tokens" in name]
