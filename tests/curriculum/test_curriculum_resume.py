import json
from pathlib import Path

import pytest

from simulated import make_bank, make_seed, number_of, play, product
from verl_composition import Bank, CompositionError, Curriculum

POLICY = product(lambda number: 0.0 if number % 4 == 0 else 0.97, link=0.9)


def reloaded(curriculum, bank, settings):
    resumed = Curriculum(bank, settings)
    resumed.load_state_dict(json.loads(json.dumps(curriculum.state_dict(), allow_nan=False)))
    return resumed


@pytest.mark.parametrize("in_flight", [0, 21])
@pytest.mark.parametrize("steps", [0, 2, 5])
@pytest.mark.parametrize(
    "settings",
    [
        {"plain_share": 0.3},
        {"min_depth": 2},
        {"mode": "stages", "stage_steps": [2, 6], "plain_share": 0.3},
        {"mode": "stages", "saturation_window": 2},
    ],
)
def test_a_resumed_curriculum_draws_what_the_uninterrupted_one_does(settings, steps, in_flight):
    bank = Bank(make_seed(number, site=number % 9 > 0, answer=5000 + number % 7) for number in range(64))
    running = Curriculum(bank, settings)
    play(running, POLICY, steps)
    keys = [running.draw().key for _ in range(in_flight)]
    for key in keys[:10]:
        running.observe(key, 3, 8, cut_off=1, tokens=9)
    resumed = reloaded(running, bank, settings)
    for key in keys[10:]:
        running.observe(key, 8, 8)
        resumed.observe(key, 8, 8)
    assert play(resumed, POLICY, 4) == play(running, POLICY, 4)
    assert resumed.state_dict() == running.state_dict()


@pytest.mark.parametrize("changes", [{}, {"length_price": 1}, {"seed": 4}])
def test_a_state_of_version_1_keeps_its_planned_chains(changes):
    saved = json.loads(Path(__file__).with_name("state_of_0.1.0.json").read_text())
    curriculum = Curriculum(make_bank(24), saved["settings"] | changes)
    curriculum.load_state_dict(saved["state"])
    assert curriculum.state_dict()["adaptive"]["plans"] == saved["state"]["adaptive"]["plans"] != []
    assert play(curriculum, POLICY, 1).metrics[0]["groups"] >= 32


@pytest.mark.parametrize("min_depth", [1, 3])
def test_no_planned_chain_is_served_with_a_seed_that_is_gone_or_has_lost_its_site(min_depth):
    old, strong = Curriculum(make_bank(120), {"answer": "tail"}), product(lambda number: 0.99)
    play(old, strong, 4)
    old.draw()
    assert len(old.state_dict()["adaptive"]["plans"]) > 20
    bank = Bank(make_seed(number, site=number % 3 > 0) for number in range(4, 120))
    resumed = reloaded(old, bank, {"min_depth": min_depth, "answer": "tail"})
    assert resumed.state_dict()["adaptive"]["plans"]
    for chain in (resumed.draw() for _ in range(60)):
        assert chain.depth >= min_depth and all(number_of(seed) >= 4 for seed in chain.seeds)
        assert all(number_of(seed) % 3 for seed in chain.seeds[1:])


def test_a_run_that_had_the_former_default_depth_keeps_its_tails_and_obeys_the_new_one():
    former, strong = Curriculum(make_bank(60), {"max_depth": 5}), product(lambda number: 0.99)
    assert play(former, strong, 6).depth > 3
    former.draw()
    resumed = reloaded(former, make_bank(60), {})
    assert resumed.state_dict()["adaptive"] == former.state_dict()["adaptive"]
    assert max(group.chain.depth for group in play(resumed, strong, 1).groups) == 3


def test_an_irrelevant_setting_may_change_from_any_value():
    running = Curriculum(make_bank(40), {"max_cut_off": 0.3})
    play(running, POLICY, 2)
    running.draw()
    resumed = reloaded(running, make_bank(40), {"max_cut_off": 0.4})
    assert play(resumed, POLICY, 2) == play(running, POLICY, 2)


def test_a_state_is_a_snapshot_that_rewinds_a_used_curriculum():
    curriculum = Curriculum(make_bank(40))
    play(curriculum, POLICY, 2)
    curriculum.observe(curriculum.draw().key, 2, 8)
    state = curriculum.state_dict()
    first = play(curriculum, POLICY, 4)
    for _ in range(2):
        curriculum.load_state_dict(state)
        assert play(curriculum, POLICY, 4) == first


def test_known_seeds_keep_their_state_in_a_new_bank_with_new_settings():
    old = Curriculum(make_bank(120))
    play(old, POLICY, 25)
    old.draw()
    bank, settings = Bank(map(make_seed, range(20, 130))), {"max_depth": 3, "seed": 5}

    def hopeless(curriculum):
        return play(curriculum, POLICY, 1, batch=100).share(lambda group: POLICY(group.chain) == 0)

    assert hopeless(reloaded(old, bank, settings)) < 0.15 < 0.3 < hopeless(Curriculum(bank, settings))
    tails = {number_of(group.chain.tail) for group in play(reloaded(old, bank, settings), POLICY, 5).groups}
    assert tails >= set(range(120, 130))


@pytest.mark.parametrize(
    "before, after, depths",
    [
        ({"mode": "stages", "stage_steps": [1, 2]}, {"min_depth": 4, "max_depth": 4}, {4}),
        ({"mode": "stages", "stage_steps": [1, 2]}, {"mode": "stages", "max_depth": 2}, {2}),
        ({}, {"mode": "stages", "stage_steps": [2, 9]}, {2}),
        ({"min_depth": 4}, {"max_depth": 1}, {1}),
    ],
)
def test_the_new_settings_win(before, after, depths):
    old = Curriculum(make_bank(40), before)
    play(old, POLICY, 3)
    old.draw()
    assert {group.chain.depth for group in play(reloaded(old, make_bank(40), after), POLICY, 1).groups} == depths


@pytest.mark.parametrize(
    "damage, words",
    [
        (lambda state: state.update(version=99), "version 99.*Upgrade"),
        (lambda state: state.clear(), "not what `state_dict` returns"),
        (lambda state: state["adaptive"].pop("exposure"), "damaged"),
        (lambda state: state["adaptive"]["beliefs"]["moves"].update(weights=[1]), "damaged"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(damage, words):
    curriculum = Curriculum(make_bank(40))
    state = curriculum.state_dict()
    damage(state)
    play(curriculum, POLICY, 2)
    before = curriculum.state_dict()
    with pytest.raises(CompositionError, match=words):
        curriculum.load_state_dict(state)
    assert curriculum.state_dict() == before


def as_before_version_4(adaptive, saved):
    """Without what version 4 added. Its sums of uniform draws are not those of `saved`, which mixed the sources."""
    adaptive = {name: part for name, part in adaptive.items() if name not in ("uniform", "long_seeds")}
    lap, served = adaptive["turn"]
    return adaptive | {
        "turn": 24 * lap + len(served),
        "ceiling": adaptive["ceiling"] | {"means": [one[:2] for one in adaptive["ceiling"]["means"]]},
        "sums": adaptive["sums"] | {name: total for name, total in saved["sums"].items() if "uniform" in name},
    }


def test_a_deep_state_of_version_2_opens_whole(root):
    saved = json.loads((root / "tests/release/formats/v2/deep_adaptive.json").read_text())
    curriculum = Curriculum(make_bank(24), saved["settings"])
    curriculum.load_state_dict(saved["state"])
    before = saved["state"]["adaptive"]
    loaded = as_before_version_4(json.loads(json.dumps(curriculum.state_dict()))["adaptive"], before)
    # The calibration is no longer used, and the moves of all ages are pooled.
    del before["calibration"]
    pooled, by_age = loaded["beliefs"].pop("moves"), before["beliefs"].pop("moves")
    assert {name: loaded[name] for name in before} == before
    assert pooled["evidence"] == [sum(by_age["evidence"][first:8:2]) for first in (0, 1)] + by_age["evidence"][8:]
    assert pooled["weights"][2] == pytest.approx(by_age["weights"][8])
    curriculum.observe(saved["key"], correct=3, total=8)
    metrics = curriculum.end_step()
    assert (metrics["groups"], metrics["position_1/acc"]) == (2, 3 / 8)


def test_a_state_of_version_3_opens_whole(root):
    saved = json.loads((root / "tests/release/formats/v3/priced_adaptive.json").read_text())
    curriculum = Curriculum(make_bank(24), saved["settings"])
    curriculum.load_state_dict(saved["state"])
    loaded = json.loads(json.dumps(curriculum.state_dict()))
    assert as_before_version_4(loaded["adaptive"], saved["state"]["adaptive"]) == saved["state"]["adaptive"]
    assert loaded["plain_owed"] == {"": saved["state"]["plain_owed"]} and loaded["adaptive"]["lengths"]["seeds"]


def test_a_state_of_version_4_opens_whole(root):
    saved = json.loads((root / "tests/release/formats/v4/fresh_adaptive.json").read_text())
    curriculum = Curriculum(Bank(make_seed(number, variants=2) for number in range(24)), saved["settings"])
    curriculum.load_state_dict(saved["state"])
    assert json.loads(json.dumps(curriculum.state_dict())) == saved["state"]
    assert saved["state"]["absent"] and saved["state"]["adaptive"]["long_seeds"]["seeds"]
    curriculum.observe(saved["key"], correct=3, total=8)
    metrics = curriculum.end_step()
    assert (metrics["groups"], metrics["suspect_variants"]) == (1, 1)


@pytest.mark.parametrize("settings", [{}, {"mode": "stages"}], ids=str)
def test_absent_seeds_keep_their_state_through_later_saves(settings, caplog):
    bank, other = make_bank(40), Bank(map(make_seed, range(100, 130)))
    first = Curriculum(bank, settings)
    play(first, POLICY, 6)
    away = reloaded(first, other, settings)
    assert away.match == (0, 0, 40, 30) and "Of the 40 seeds that it knew, 0 matched" in caplog.text
    play(away, POLICY, 3)
    assert {row["id"] for row in away.seeds()} == {seed.id for seed in other}
    back = reloaded(reloaded(away, other, settings), bank, settings)
    assert back.match == (40, 0, 30, 0) and back.seeds() == first.seeds()


@pytest.mark.parametrize("settings", [{"mode": "static"}, {"uniform_share": 0, "max_depth": 1}], ids=str)
def test_no_seed_repeats_on_an_edited_bank_while_others_are_unseen(settings):
    first = Curriculum(make_bank(60), settings)
    seen = {number_of(first.draw().tail) for _ in range(25)}
    resumed = reloaded(first, Bank(map(make_seed, range(10, 66))), settings)
    unseen = set(range(10, 66)) - seen
    assert {number_of(resumed.draw().tail) for _ in unseen} == unseen
