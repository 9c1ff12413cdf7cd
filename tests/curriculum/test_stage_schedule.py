import pytest

from simulated import make_bank, play
from verl_composition import CompositionError, Curriculum, GroupOutcome
from verl_composition.curriculum.policies.stages import StageSchedule
from verl_composition.curriculum.settings import CurriculumSettings


def schedule(**settings):
    return StageSchedule(CurriculumSettings(mode="stages", **settings), 3)


def switches(stages, steps):
    """The steps after which the stage changed, given each step's numbers of right rollouts among 8."""
    found = []
    for groups in steps:
        for correct in groups:
            stages.observe(GroupOutcome(correct, 8))
        if stages.end_step():
            found.append(stages.step)
    return found


def test_given_steps_switch_the_depth_whatever_the_outcomes(caplog):
    run = play(Curriculum(make_bank(20), {"mode": "stages", "stage_steps": [2, 3]}), lambda chain: 0, 5, batch=1)
    assert [group.chain.depth for group in run.groups] == [1, 1, 2, 3, 3]
    assert [metrics["stage"] for metrics in run.metrics] == [1, 1, 2, 3, 3]
    assert "Stage 2 of 3 begins after step 2" in caplog.text


def test_given_steps_turn_saturation_off():
    assert switches(schedule(stage_steps=(8, 9), saturation_window=2), [[8]] * 12) == [8, 9]


def test_the_number_of_steps_must_match_the_stages():
    with pytest.raises(CompositionError, match=r"composition.stage_steps .* 2 for 3 stages, got \[5\]"):
        schedule(stage_steps=(5,))


@pytest.mark.parametrize(
    "steps, expected",
    [
        pytest.param([[8, 8, 8, 4]] * 12, [3, 6], id="mostly all right, and the last stage never ends"),
        pytest.param([[8, 4, 4, 4]] * 12, [6, 12], id="plateau"),
        pytest.param([[8, 1 + step // 2, 4, 4] for step in range(12)], [], id="still improving"),
        pytest.param([[0, 0, 4, 8]] * 12, [], id="plateau because it is too hard"),
        pytest.param([[8]] + [[]] * 11, [], id="steps without groups"),
    ],
)
def test_saturation(steps, expected):
    assert switches(schedule(saturation_window=3), steps) == expected


def test_late_groups_of_an_earlier_stage_do_not_saturate_this_one():
    curriculum = Curriculum(make_bank(20), {"mode": "stages", "saturation_window": 1})
    early = curriculum.draw()
    for _ in range(4):
        curriculum.observe(early.key, 8, 8)
        curriculum.end_step()
    assert curriculum.draw().depth == 2


def test_a_warm_start_counts_the_trainers_steps():
    curriculum = Curriculum(make_bank(20), {"mode": "stages", "stage_steps": [100, 151]})
    curriculum.set_step(150)
    assert [group.chain.depth for group in play(curriculum, lambda chain: 0.5, 2, batch=1).groups] == [2, 3]


def test_an_early_advance_lasts_through_a_resume():
    stages, resumed = schedule(stage_steps=(5, 9)), schedule(stage_steps=(5, 9))
    assert stages.advance()
    resumed.load_state_dict(stages.state_dict())
    assert switches(resumed, [[4]] * 10) == [9]
    assert not resumed.advance()


def test_new_steps_overrule_the_saved_stage():
    stages, resumed = schedule(stage_steps=(1, 2)), schedule(stage_steps=(5, 9))
    switches(stages, [[4]] * 3)
    resumed.load_state_dict(stages.state_dict())
    assert switches(resumed, [[4]] * 7) == [5, 9]


@pytest.mark.parametrize("fallen", [[8] * 16 + [3] * 48, [8] * 32 + [1] * 32])
@pytest.mark.parametrize("good_steps", [4, 7, 9])
def test_a_collapse_is_no_plateau(good_steps, fallen):
    rising = [[8] * (36 + step) + [6] * (28 - step) for step in range(good_steps)]
    assert switches(schedule(saturation_window=5), rising + [fallen] * 40) == []


def test_after_a_collapse_the_stage_can_still_end():
    good, fallen = [8] * 40 + [6] * 24, [8] * 16 + [3] * 48
    stages = schedule(saturation_window=5)
    assert switches(stages, [good] * 7 + [fallen] * 20) == []
    assert switches(stages, [good] * 15)
