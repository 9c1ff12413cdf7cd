"""`length_price` and `plain_share`."""

import random
from collections import Counter

import pytest

from simulated import make_bank, make_seed, number_of, play, product
from verl_composition import Bank, Curriculum

EASY = product(lambda number: 0.995, link=0.9)


def served(settings, policy, tokens, steps=30):
    """The chains of the second half of a run, each with whether its group was mixed."""
    curriculum, rng, groups = Curriculum(make_bank(200), settings), random.Random(0), []
    for _ in range(steps):
        for chain in [curriculum.draw() for _ in range(48)]:
            correct = sum(rng.random() < policy(chain) for _ in range(8))
            curriculum.observe(chain.key, correct, 8, tokens=8 * tokens(chain))
            groups.append((chain, 0 < correct < 8))
        curriculum.end_step()
    return groups[len(groups) // 2 :]


def test_the_price_trades_mixed_groups_for_tokens():
    def measure(price):
        policy = product(lambda number: 0.6 if number % 10 == 0 else 0.99, link=0.94)
        groups = served({"length_price": price, "max_depth": 5}, policy, lambda chain: 500 * chain.depth)
        mixed = sum(mixed for _, mixed in groups)
        return mixed / len(groups), sum(chain.depth for chain, _ in groups) / mixed

    (most_mixed, dear), (fewer_mixed, cheap) = measure(0), measure(1)
    assert most_mixed > fewer_mixed + 0.08 and cheap < 0.75 * dear


def test_the_cost_of_depth_is_learnt_from_the_tokens():
    def depth(power):
        groups = served({"length_price": 1}, product(lambda number: 0.93), lambda chain: int(500 * chain.depth**power))
        return sum(chain.depth for chain, _ in groups) / len(groups)

    assert depth(0) > 2.6 and depth(2) < 1.7


def test_wordy_seeds_come_earlier_less_often_but_are_tails_as_often():
    def tokens(chain):
        return sum(4000 if number_of(seed) % 2 else 400 for seed in chain.seeds)

    groups = served({"min_depth": 2, "max_depth": 2}, product(lambda number: 0.75), tokens)
    wordy = [sum(number_of(chain.seeds[n]) % 2 for chain, _ in groups) / len(groups) for n in (0, 1)]
    assert wordy[0] < 0.15 and wordy[1] > 0.45


@pytest.mark.parametrize("share", [0.25, 1])
@pytest.mark.parametrize("settings", [{}, {"min_depth": 2}, {"mode": "stages", "stage_depths": [3]}])
def test_every_step_has_its_floor_of_plain_prompts(settings, share):
    run = play(Curriculum(make_bank(100), {**settings, "answer": "tail", "plain_share": share}), EASY, 20, batch=40)
    plain = [metrics["depth_1/share"] for metrics in run.metrics]
    assert min(plain) >= share - 2 / 40
    assert sum(plain[4:]) / 16 <= share + 0.1


def test_the_floor_goes_to_the_seeds_that_are_useful_alone():
    policy = product(lambda number: 0.5 if number % 5 == 0 else 0.99, link=0.9)
    groups = served({"plain_share": 0.2}, policy, lambda chain: chain.depth)
    plain = Counter(mixed for chain, mixed in groups if chain.depth == 1)
    assert plain[True] > 0.75 * plain.total()


def test_plain_prompts_of_the_floor_do_not_end_a_deeper_stage():
    settings = {"mode": "stages", "stage_depths": [2, 3], "plain_share": 0.8, "saturation_window": 2}
    run = play(Curriculum(make_bank(40), settings), lambda chain: float(chain.depth == 1), 8)
    assert {metrics["stage"] for metrics in run.metrics} == {1}


def test_the_floor_serves_seeds_that_no_chain_can_hold():
    bank = Bank(make_seed(number, head=number > 4, site=number > 4) for number in range(20))
    run = play(Curriculum(bank, {"min_depth": 2, "plain_share": 0.5}), EASY, 2)
    assert {number_of(group.chain.tail) for group in run.groups} >= set(range(5))
