"""The forms beyond the paper's, deep chains, draws by source, and a verdict for each problem."""

import json
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from simulated import make_bank, make_seed, medians, number_of, play, product
from verl_composition import Bank, CompositionError, Curriculum, GroupOutcome
from verl_composition.chains.record import record_of
from verl_composition.chains.types import RowFormat
from verl_composition.reward.grade import Grade, PartGrade

POLICY = product(lambda number: 0.0 if number % 4 == 0 else 0.97)


def at_depth(mode, depth, **settings):
    return {"mode": mode, "min_depth": depth, "max_depth": depth, **settings}


def reloaded(curriculum, bank, settings):
    resumed = Curriculum(bank, settings)
    resumed.load_state_dict(json.loads(json.dumps(curriculum.state_dict(), allow_nan=False)))
    return resumed


def of_source(seed, source):
    return replace(seed, format=RowFormat("", " Answer after ####.", (), json.dumps({"data_source": source})))


def parts_of(*counts):
    return [{"tried": tried, "right": right} for tried, right in counts]


@pytest.mark.parametrize("mode", ["stages", "adaptive"])
def test_each_setting_reaches_the_chains(mode):
    settings = at_depth(mode, 4, answer="all", shape="tree", relations="mixed", wording="zh", partial_credit=0.5)
    chains = [group.chain for group in play(Curriculum(make_bank(60), settings), POLICY, 2).groups]
    records = [record_of({"chain": chain.record}) for chain in chains]
    assert {(one.label, one.depth, one.wording, one.partial_credit) for one in records} == {("all", 4, "zh", 0.5)}
    sites = [site for one in records for part in one.parts for site in part.sites]
    assert any(len(site.sources) > 1 for site in sites) and len({site.kind for site in sites}) > 2


@pytest.mark.parametrize(
    ("mode", "answer", "label"), [("adaptive", None, "all"), ("adaptive", "tail", "tail"), ("stages", None, "tail")]
)
def test_only_adaptive_asks_for_every_answer_by_default(mode, answer, label):
    curriculum = Curriculum(make_bank(9), at_depth(mode, 2, answer=answer))
    chain = curriculum.draw()
    assert record_of({"chain": chain.record}).label == label and chain.answer == chain.tail.answer
    curriculum.observe(chain.key, 3, 8)
    assert curriculum.end_step()["mixed"] == 1


def test_all_answers_can_use_seeds_with_no_site():
    bank = Bank(make_seed(number, site=False) for number in range(10))
    assert Curriculum(bank, at_depth("adaptive", 3, answer="all")).draw().depth == 3


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"answer": "tail", "partial_credit": 0.5}, "partial_credit must be 0 unless composition.answer=all"),
        ({"answer": "all", "partial_credit": 2}, "less than or equal to 1"),
        ({"shape": "ring"}, "'line' or 'tree'"),
        ({"wording": Path("missing.yaml")}, "missing.yaml"),
        ({"answer": "bound"}, "answer=bound gives a row a new label"),
    ],
)
def test_impossible_settings_are_refused(settings, words):
    with pytest.raises(CompositionError, match=words):
        Curriculum(Bank(of_source(seed, "theirs") for seed in make_bank(10)), settings)


@pytest.mark.parametrize("size", [24, 200])
@pytest.mark.parametrize("mode", ["stages", "adaptive"])
def test_depth_24_is_drawn_and_resumed(mode, size):
    bank, settings = make_bank(size), at_depth(mode, 24)
    running = Curriculum(bank, settings)
    assert {len(set(group.chain.seed_ids)) for group in play(running, POLICY, 1, batch=6).groups} == {24}
    assert play(reloaded(running, bank, settings), POLICY, 1, batch=6) == play(running, POLICY, 1, batch=6)


def test_a_seed_that_does_not_fit_gives_way_to_one_as_easy():
    # One in three shares the tail's answer, so hardly any planned line-up of 14 can be joined as it stands.
    bank = Bank(make_seed(number, answer=5000 + number % 3) for number in range(240))
    curriculum = Curriculum(bank, {"max_depth": 1})
    play(curriculum, POLICY, 4, batch=240)
    run = play(reloaded(curriculum, bank, at_depth("adaptive", 14, uniform_share=0)), POLICY, 1, batch=40)
    assert run.metrics[0]["lenient"] == 0
    assert run.share(lambda group: all(number_of(seed) % 4 for seed in group.chain.seeds[:-1])) > 0.7


def test_a_state_of_the_first_release_goes_deeper_and_back():
    saved = json.loads(Path(__file__).with_name("state_of_0.1.0.json").read_text())
    bank, old = make_bank(24), saved["state"]["adaptive"]
    deep = Curriculum(bank, saved["settings"] | {"max_depth": 20, "length_price": 0})
    deep.load_state_dict(saved["state"])
    state = deep.state_dict()
    assert state["version"] == 4 and state["adaptive"]["beliefs"]["seeds"] == old["beliefs"]["seeds"]
    means = [one[:2] for one in state["adaptive"]["ceiling"]["means"]]
    assert means[2 + 21 : 2 + 21 + 13] == old["ceiling"]["means"][2 + 13 :]
    back = reloaded(deep, bank, saved["settings"]).state_dict()
    back["adaptive"]["ceiling"]["means"] = [one[:2] for one in back["adaptive"]["ceiling"]["means"]]
    assert all(back["adaptive"][part] == old[part] for part in ("exposure", "ceiling"))
    assert back["adaptive"]["beliefs"] | {"moves": None} == old["beliefs"] | {"moves": None}

    groups = play(deep, lambda chain: 1.0 if chain.depth < 14 else 0.5, 25).groups
    assert Counter(group.chain.depth > 12 for group in groups[-100:])[True] > 50
    shallow = reloaded(deep, bank, saved["settings"])
    shallow.observe(max(groups, key=lambda group: group.chain.depth).chain.key, 4, 8)
    assert shallow.end_step()["groups"] == 1


@pytest.mark.parametrize("settings", [{"mode": "static"}, at_depth("stages", 2), at_depth("adaptive", 2), {}])
def test_a_tail_of_any_source_can_be_asked_for(settings):
    bank = Bank(
        [
            *(make_seed(number) for number in range(30)),
            *(of_source(make_seed(number), "gsm") for number in range(30, 40)),
            *(of_source(make_seed(number, site=False), "no sites") for number in range(40, 44)),
        ]
    )

    def step(curriculum):
        drawn = {source: [curriculum.draw(source) for _ in range(20)] for source in ("gsm", "no sites")}
        for chain in drawn["gsm"]:
            curriculum.observe(chain.key, 4, 8)
        return drawn

    settings = settings | {"answer": "tail"}  # Otherwise a tail needs no site.
    running = Curriculum(bank, settings)
    assert running.sources == (bank.style.data_source, "gsm", "no sites")
    drawn = step(running)
    assert {number_of(chain.tail) for chain in drawn["gsm"]} == set(range(30, 40))
    assert {(number_of(chain.tail), chain.depth) for chain in drawn["no sites"]} == {(n, 1) for n in range(40, 44)}
    if settings.get("min_depth"):
        assert any(number_of(chain.seeds[0]) < 30 for chain in drawn["gsm"])
    assert step(reloaded(running, bank, settings)) == step(running)
    with pytest.raises(CompositionError, match=r"No tail has the source 'code'.*gsm"):
        running.draw("code")


def test_a_source_that_is_seldom_drawn_from_piles_up_no_tails():
    bank = make_bank(60)
    curriculum = Curriculum(bank, sources={seed.id: "rare" for seed in list(bank)[:20]})
    for _ in range(120):
        curriculum.draw("rare")
        curriculum.end_step()
    assert len(curriculum.state_dict()["adaptive"]["sources"]["rare"]["retries"]) < 280


def play_with_verdicts(curriculum, steps, told, rng):
    """One Seed in four is hopeless. Returns the share of Chains that held none."""
    sound = []
    for _ in range(steps):
        for chain in [curriculum.draw() for _ in range(32)]:
            counts, left = [], 8
            for seed in chain.seeds:
                right = sum(rng.random() < 0.9 for _ in range(left)) if number_of(seed) % 4 else 0
                counts.append((left, right))
                left = right
            curriculum.observe(chain.key, left, 8, parts=parts_of(*counts) if told else None)
            sound.append(POLICY(chain) > 0)
        curriculum.end_step()
    return sum(sound) / len(sound)


def test_verdicts_find_the_hopeless_seeds_sooner():
    def shares(rng_seed):
        settings = at_depth("adaptive", 6, answer="all", seed=rng_seed)
        runs = [(Curriculum(make_bank(200), settings), told) for told in (False, True)]
        return [play_with_verdicts(one, 6, told, random.Random(rng_seed)) for one, told in runs]

    without, told = medians(shares, 7)
    assert told > without + 0.05


def beliefs_after(correct, parts):
    curriculum = Curriculum(make_bank(20), at_depth("adaptive", 3))
    chain = curriculum.draw()
    curriculum.observe(chain.key, correct, 8, parts=parts)
    # Verdicts that wait to be learnt from are part of the state.
    curriculum = reloaded(curriculum, make_bank(20), curriculum.settings)
    curriculum.end_step()
    seeds = curriculum.state_dict()["adaptive"]["beliefs"]["seeds"]
    return [seeds.get(id_) for id_ in chain.seed_ids]


def test_a_seed_that_nobody_reached_is_not_blamed():
    first, second, tail = beliefs_after(0, parts_of((8, 8), (8, 0), (0, 0)))
    assert first != second and tail is None


def test_silence_leaves_the_outcome_of_the_group():
    assert beliefs_after(3, parts_of((0, 0), (0, 0), (0, 0))) == beliefs_after(3, None)


@pytest.mark.parametrize("answer, lucky, share", [("tail", None, 2 / 8), ("all", 1, 1 / 8), ("all", None, None)])
def test_verdicts_give_metrics(answer, lucky, share):
    curriculum = Curriculum(make_bank(9), at_depth("stages", 2, answer=answer))
    parts = [{"tried": 8, "right": 5, "answers": {"41": 3}}, {"tried": 5, "right": 3, "answers": {"7": 1, "12": 1}}]
    curriculum.observe(curriculum.draw().key, 5 if answer == "tail" else 3, 8, parts=parts, lucky=lucky)
    metrics = curriculum.end_step()
    assert (metrics["position_1/acc"], metrics["position_2/acc"]) == (5 / 8, 3 / 5)
    assert metrics.get("right_after_wrong") == share


@pytest.mark.parametrize("stated, share", [(0, None), (2, 1 / 2)])
def test_skipping_is_measured_only_on_rollouts_that_state_an_earlier_answer(stated, share):
    curriculum = Curriculum(make_bank(9), at_depth("stages", 2))
    chain, tail = curriculum.draw(), PartGrade(True)
    earlier = [PartGrade(True), PartGrade(False, "7")][:stated] + [PartGrade()] * (8 - stated)
    grades = [Grade(True, parts=(one, tail)) for one in earlier]
    curriculum.observe(chain.key, GroupOutcome.from_grades(grades, chain))
    assert curriculum.end_step().get("right_after_wrong") == share


@pytest.mark.parametrize(
    "parts, words",
    [
        (parts_of((8, 5)), "a list of 2"),
        ("ab", "a list of 2"),
        ([[8, 5], [5, 3]], r"parts\[0\] must be like"),
        ([{"tried": 8}, {"tried": 5}], r"parts\[0\]\['right'\] must be a count"),
        (parts_of((8, 5), (5, 6)), r"parts\[1\] needs right \(6\) <= tried \(5\)"),
        (parts_of((9, 5), (5, 3)), r"<= total \(8\)"),
        (parts_of((8, 0.5), (5, 3)), "whole and not negative"),
        ([{"tried": 8, "right": 5, "answers": {"1": 4}}] * 2, "counts 4 wrong answers"),
    ],
)
def test_bad_verdicts_are_refused_and_change_nothing(parts, words):
    curriculum = Curriculum(make_bank(9), at_depth("adaptive", 2))
    key = curriculum.draw().key
    before = curriculum.state_dict()
    with pytest.raises(CompositionError, match=words):
        curriculum.observe(key, 3, 8, parts=parts)
    assert curriculum.state_dict() == before
