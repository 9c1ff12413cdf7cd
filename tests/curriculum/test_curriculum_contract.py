"""What holds in every mode: drawing, observing, awkward banks and prompts that do not fit."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulated import make_bank, make_seed, number_of, play, product
from verl_composition import Bank, CompositionError, Curriculum
from verl_composition.chains.render import PromptStyle

DEEP = [{"min_depth": 2}, {"mode": "stages", "stage_depths": [3]}]
MODES = [{}, {"mode": "static"}, *DEEP]
EASY = product(lambda number: 0.97, link=0.95)


@pytest.mark.parametrize("mode", MODES)
def test_the_seed_decides_the_draws(mode):
    def prompts(seed):
        run = play(Curriculum(make_bank(50), {**mode, "seed": seed}), EASY, 3)
        return [group.chain.messages for group in run.groups]

    assert prompts(1) == prompts(1) != prompts(2)


@pytest.mark.parametrize("mode", MODES)
def test_without_feedback_every_seed_is_a_tail_in_turn(mode):
    curriculum = Curriculum(make_bank(100), mode)
    tails = Counter(curriculum.draw().tail.id for _ in range(1000))
    assert len(tails) == 100
    assert 8 <= min(tails.values()) <= max(tails.values()) <= 12


@pytest.mark.parametrize("mode", DEEP)
def test_style_sites_and_answer_reach_the_prompt(mode):
    bank = Bank(make_bank(20), PromptStyle(instruction="Box it.", system="Be brief."))
    chain = Curriculum(bank, {**mode, "answer": "bound", "sites": "strict"}).draw()
    assert chain.messages[0]["content"] == "Be brief."
    assert chain.messages[1]["content"].endswith("Box it.")
    assert int(chain.answer) == sum(int(seed.answer) for seed in chain.seeds)


@pytest.mark.parametrize("mode", [{}, *DEEP])
def test_domains_are_restricted_by_role(mode):
    bank = Bank(make_seed(number, domain=("physics", "math", "law")[number % 3]) for number in range(60))
    run = play(Curriculum(bank, {**mode, "head_domains": ["physics"], "tail_domains": ["math"]}), EASY, 5)
    assert {group.chain.tail.domain for group in run.groups} == {"math"}
    assert {seed.domain for group in run.groups for seed in group.chain.seeds[:-1]} == {"physics"}


def test_seeds_without_a_head_or_a_site_are_served():
    bank = Bank(make_seed(number, head=number % 2 == 0, site=number % 3 > 0) for number in range(60))
    chains = [group.chain for group in play(Curriculum(bank), EASY, 10).groups]
    assert len({chain.tail.id for chain in chains}) == 60
    assert any(not chain.seeds[0].sites and chain.depth > 1 for chain in chains)


@pytest.mark.parametrize(
    "seeds, mode, words",
    [
        ([], {}, "no seeds"),
        ([make_seed(0)], {}, "lower composition.max_depth to 1"),
        ([make_seed(n, head=False) for n in range(9)], {}, "0 can come first"),
        ([make_seed(n, site=False) for n in range(9)], {"answer": "tail"}, "0 last"),
        ([make_seed(0), make_seed(1)], {"mode": "stages"}, "cannot make a chain of depth 3"),
        ([make_seed(0), make_seed(1)], {"min_depth": 3}, "lower composition.min_depth to 2"),
        ([make_seed(0), make_seed(1)], {"tail_domains": ["maths"]}, "tail_domains names 'maths'.*among: math"),
        ([make_seed(n, answer=77) for n in range(3)], {"mode": "stages"}, "label_is_intermediate"),
    ],
)
def test_an_impossible_bank_is_refused_at_the_start(seeds, mode, words):
    with pytest.raises(CompositionError, match=words):
        Curriculum(Bank(seeds), mode).draw()


@pytest.mark.parametrize(
    "size, mode, depths",
    [
        (1, {"max_depth": 1}, {1}),
        (1, {"mode": "static"}, {1}),
        (2, {"min_depth": 2}, {2}),
        (3, {"mode": "stages", "stage_depths": [3]}, {3}),
        (12, {"min_depth": 12, "max_depth": 12}, {12}),
    ],
)
def test_a_bank_no_larger_than_its_chains_works(size, mode, depths):
    run = play(Curriculum(make_bank(size), mode), EASY, 3, batch=16)
    assert {group.chain.depth for group in run.groups} == depths


def test_guessable_heads_are_the_last_resort():
    bank = Bank(make_seed(number, answer=number % 3) for number in range(12))
    for mode in ({"min_depth": 2, "max_depth": 2}, {"mode": "stages", "stage_depths": [2]}):
        assert play(Curriculum(bank, mode), EASY, 1).metrics[0]["lenient"] == 1
        assert play(Curriculum(Bank([*bank, *map(make_seed, range(20, 40))]), mode), EASY, 1).metrics[0]["lenient"] == 0


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 9)), min_size=1, max_size=7),
    st.integers(1, 3),
    st.integers(0, 3),
    st.sampled_from(["stages", "adaptive"]),
    st.sampled_from(["tail", "bound"]),
)
def test_any_small_bank_is_refused_at_once_or_never(seeds, min_depth, extra, mode, answer):
    bank = Bank(make_seed(n, head=head, site=site, answer=value) for n, (head, site, value) in enumerate(seeds))
    try:
        curriculum = Curriculum(
            bank, {"mode": mode, "min_depth": min_depth, "max_depth": min_depth + extra, "answer": answer}
        )
        curriculum.draw()
    except CompositionError:
        return
    for group in play(curriculum, EASY, 2, batch=8).groups:
        assert min_depth <= group.chain.depth == len(set(group.chain.seed_ids)) <= min_depth + extra


@pytest.mark.parametrize("mode", MODES)
def test_a_prompt_that_does_not_fit_is_drawn_again_and_counted(mode):
    def fits(messages):
        return "Take 1003" not in messages[-1]["content"] and "Take 1004" not in messages[-1]["content"]

    run = play(Curriculum(make_bank(10), mode, fits), EASY, 1, batch=100)
    assert all(fits(group.chain.messages) for group in run.groups)
    assert 0.05 < run.metrics[0]["redrawn"] < 0.6


@pytest.mark.parametrize("mode", MODES)
def test_when_nothing_fits_the_draw_fails(mode):
    with pytest.raises(CompositionError, match=r"fits the length limit.*max_prompt_length"):
        Curriculum(make_bank(10), mode, lambda messages: False).draw()


def test_a_later_stage_that_cannot_fit_fails_at_the_first_draw():
    with pytest.raises(CompositionError, match="depth 3"):
        Curriculum(make_bank(10), {"mode": "stages"}, lambda messages: "Problem 3" not in str(messages)).draw()


@pytest.mark.parametrize("mode", MODES)
def test_outcomes_come_late_twice_or_from_another_bank(mode):
    elsewhere = Curriculum(Bank(map(make_seed, range(15, 45))), {"min_depth": 4, "max_depth": 7})
    curriculum = Curriculum(make_bank(20), mode)
    keys = [source.draw().key for source in (curriculum, elsewhere) for _ in range(100)] * 2
    random.Random(0).shuffle(keys)
    curriculum.end_step()
    for key in keys:
        curriculum.observe(np.str_(key), np.float32(3), np.int64(8), tokens=np.int64(80))
    metrics = curriculum.end_step()
    assert (metrics["groups"], metrics["mixed"], metrics["tokens_per_kept_group"]) == (400, 1, 80)
    assert all(type(value) is float and math.isfinite(value) for value in metrics.values())
    assert all(number_of(seed) < 20 for seed in curriculum.draw().seeds)


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"correct": 9}, "exceeds total"),
        ({"correct": 0.625}, "correct must be a count"),
        ({"correct": float("nan")}, "correct must be"),
        ({"total": None}, "total must be"),
        ({"cut_off": -1}, "cut_off must be"),
        ({"tokens": None}, "tokens must be"),
        ({"key": "abc"}, "not the key of a chain"),
        ({"key": "[1,[],0,false,null]"}, "not the key of a chain"),
    ],
)
def test_a_bad_outcome_is_refused_and_changes_nothing(arguments, words):
    curriculum = Curriculum(make_bank(10))
    good = {"key": curriculum.draw().key, "correct": 4, "total": 8}
    before = curriculum.state_dict()
    with pytest.raises(CompositionError, match=words):
        curriculum.observe(**good | arguments)
    assert curriculum.state_dict() == before


def test_a_group_whose_rollouts_all_failed_is_not_wrong():
    curriculum = Curriculum(make_bank(10))
    key, before = curriculum.draw().key, curriculum.state_dict()
    curriculum.observe(key, 0, 0)
    assert curriculum.state_dict() == before
