"""Adaptive mode against small simulated policies."""

import math
import random
from collections import Counter
from itertools import takewhile
from statistics import fmean

import pytest

from simulated import make_bank, make_seed, medians, number_of, play, product
from verl_composition import Bank, Curriculum
from verl_composition.chains.types import PassRate

_rng = random.Random(0)
EASE = [_rng.gauss(4, 3) for _ in range(300)]


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def eases(chain):
    return [EASE[number_of(seed)] for seed in chain.seeds]


POLICIES = {
    "product": product(lambda number: sigmoid(EASE[number]), link=0.92),
    "weakest seed": lambda chain: sigmoid(min(eases(chain)) - 0.7 * (chain.depth - 1)),
    "mean ease": lambda chain: sigmoid(sum(eases(chain)) / chain.depth - 1.5 * (chain.depth - 1)),
    "bimodal": product(lambda number: float(number % 10 > 0), link=0.85),
    "cliff after depth 2": lambda chain: sigmoid(min(eases(chain)) - (0, 2, 12, 12, 12)[chain.depth - 1]),
}


def settled(curriculum, policy, steps=30, rng_seed=0, **options):
    play(curriculum, policy, steps, rng_seed=100 + rng_seed, **options)
    return play(curriculum, policy, steps, rng_seed=rng_seed, **options)


@pytest.mark.parametrize("name", POLICIES)
def test_most_groups_are_mixed_and_the_tails_stay_varied(name):
    def measure(seed):
        curriculum = Curriculum(make_bank(300), {"seed": seed, "length_price": 0, "max_depth": 5, "revisit_laps": 8})
        play(curriculum, POLICIES[name], 30, rng_seed=100 + seed)
        run = play(curriculum, POLICIES[name], 55, rng_seed=seed)
        kept = Counter(group.chain.tail.id for group in run.groups if group.mixed).values()
        uses = Counter(id_ for group in run.groups for id_ in group.chain.seed_ids)
        return (
            play(Curriculum(make_bank(300), {"mode": "static"}), POLICIES[name], 30, rng_seed=seed).mixed,
            run.mixed,
            len({group.chain.tail.id for group in run.groups}),
            sum(kept) ** 2 / sum(count**2 for count in kept),
            sum(count for _, count in uses.most_common(15)) / uses.total(),
            fmean(metrics["predicted_pass_rate"] - metrics["observed_pass_rate"] for metrics in run.metrics),
        )

    # The other policies' runs stand more than five standard deviations from the bound on mixed groups.
    plain, mixed, tails, effective_tails, busiest_share, bias = medians(measure, 3 if name == "mean ease" else 1)
    assert plain < 0.4
    assert mixed > (0.7 if "cliff" in name else 0.85)
    assert tails >= 0.95 * 300
    assert effective_tails >= 0.7 * 300
    assert busiest_share <= 0.25
    assert abs(bias) < 0.06


@pytest.mark.parametrize("rollouts", [1, 8, 64])
def test_depth_follows_the_policy_up_and_down_at_any_group_size(rollouts):
    def depths(seed):
        curriculum = Curriculum(make_bank(200), {"seed": seed, "length_price": 0, "max_depth": 5})
        for rate in (0.5, 0.98, 0.4):
            policy = product(lambda number, rate=rate: rate)
            play(curriculum, policy, 40 if rollouts < 8 else 20, rollouts=rollouts, rng_seed=100 + seed)
            yield play(curriculum, policy, 3, rollouts=rollouts, rng_seed=seed).depth

    weak, strong, weak_again = medians(depths, 3)
    assert weak <= 2 and strong >= 3.5 and weak_again <= 2


def test_a_few_groups_teach_it_about_seeds_that_it_has_not_seen():
    def depth_after(rate):
        curriculum = Curriculum(make_bank(2000))
        play(curriculum, lambda chain: rate, 3, batch=16)
        return play(curriculum, lambda chain: rate, 1).depth

    assert depth_after(0) < 1.2
    assert depth_after(1) > 2.8


def test_steps_may_differ_in_size_or_never_end():
    curriculum, policy = Curriculum(make_bank(300)), POLICIES["product"]
    for batch in (1, 0, 500, 3, 700):
        play(curriculum, policy, 1, batch)
    assert play(curriculum, policy, 10).mixed > 0.85
    endless, depths = Curriculum(make_bank(300)), []
    for _ in range(400):
        chain = endless.draw()
        endless.observe(chain.key, 0, 8)
        depths.append(chain.depth)
    assert sum(depths[-100:]) < 120


def test_a_hopeless_seed_is_found_through_its_chains_and_revisited_now_and_then():
    curriculum = Curriculum(make_bank(100), {"min_depth": 2, "max_depth": 2, "uniform_share": 0, "revisit_laps": 8})
    run = settled(curriculum, product(lambda number: 0.7 * (number >= 10)), 40)
    tails = Counter(number_of(group.chain.tail) for group in run.groups)
    assert all(1 <= tails[number] <= 4 for number in range(10))
    assert all(tails[number] >= 9 for number in range(10, 100))
    assert run.share(lambda group: number_of(group.chain.seeds[0]) < 10) < 0.01


def test_a_hopeless_seed_that_becomes_solvable_comes_back():
    def share(seed):
        curriculum = Curriculum(make_bank(100), {"seed": seed, "revisit_laps": 8})
        play(curriculum, product(lambda number: 0.6 * (number >= 20)), 30, rng_seed=seed)
        run = settled(curriculum, product(lambda number: 0.6), 25, seed)
        yield run.share(lambda group: number_of(group.chain.tail) < 20)

    assert medians(share)[0] > 0.18


def test_known_pass_rates_are_a_warm_start():
    rates = [(0, 1, 1, 0.5)[number % 4] for number in range(400)]
    probed = Bank(make_seed(n, pass_rates=[PassRate("m", int(8 * rate), 8)]) for n, rate in enumerate(rates))
    policy = product(rates.__getitem__, link=0.9)
    assert play(Curriculum(probed), policy, 1, batch=300).mixed > 0.85
    assert play(Curriculum(make_bank(400)), policy, 1, batch=300).mixed < 0.65


def test_the_pass_rates_of_another_model_are_unlearnt():
    probed = Bank(make_seed(n, pass_rates=[PassRate("m", 512 * (n % 2), 512)]) for n in range(200))
    assert settled(Curriculum(probed), POLICIES["product"]).mixed > 0.85


@pytest.mark.parametrize("rate", [0.6, 0.9])
def test_the_uniform_share_measures_progress_while_the_reward_does_not(rate):
    def pass_rates(seed):
        curriculum = Curriculum(make_bank(200), {"uniform_share": 0.2, "seed": seed})
        metrics = settled(curriculum, product(lambda number: rate), 10, seed).metrics[-1]
        return metrics["uniform_pass_rate"], metrics["observed_pass_rate"]

    uniform, observed = medians(pass_rates)
    assert uniform == pytest.approx(rate, abs=0.05)
    assert observed < 0.75


@pytest.mark.parametrize("batch, fitting, lost", [(32, 3, 0.4), (32, 1, 1.0), (256, 1, 0.6)])
def test_cut_offs_cap_the_depth_until_the_limit_is_raised(batch, fitting, lost, caplog):
    def measure(seed):
        curriculum, policy = Curriculum(make_bank(200), {"seed": seed, "max_depth": 5}), product(lambda number: 0.995)
        steps, cut_off = max(400 // batch, 3), lambda chain: lost * (chain.depth > fitting)
        run = settled(curriculum, policy, steps, seed, batch=batch, cut_off=cut_off)
        later = (play(curriculum, policy, 1, batch, rng_seed=step).metrics[0]["depth_cap"] for step in range(20))
        waited = sum(1 for _ in takewhile(lambda cap: cap < 5, later))
        return run.metrics[-1]["depth_cap"], run.share(lambda group: group.chain.depth > fitting), waited

    cap, deeper_share, waited = medians(measure, 3)
    assert cap == fitting and deeper_share < 0.06
    assert "Deeper chains are cut off" in caplog.text
    assert waited < 5


def test_depth_comes_down_within_a_few_steps_of_a_collapse():
    curriculum = Curriculum(make_bank(2000))
    assert settled(curriculum, product(lambda number: 0.97), 10, batch=128).depth > 2.7
    weak = product(lambda number: 0.4)
    play(curriculum, weak, 4, batch=128)
    assert play(curriculum, weak, 1, batch=128).depth < 1.2


def test_it_learns_that_accuracy_falls_faster_than_a_product():
    def crowded(chain):
        return math.prod(sigmoid(ease + 2 - 2.5 * math.log2(chain.depth)) for ease in eases(chain))

    run = settled(Curriculum(make_bank(300), {"min_depth": 2, "max_depth": 4}), crowded, 25)
    errors = [metrics["predicted_pass_rate"] - metrics["observed_pass_rate"] for metrics in run.metrics]
    assert run.mixed > 0.8 and abs(fmean(errors)) < 0.05


@pytest.mark.parametrize("noise", ["cut_off", "timeouts"])
def test_a_seed_that_is_mixed_only_by_noise_is_not_sought_out(noise):
    def share_of_noisy_long_earlier(count_apart):
        curriculum, long_earlier = Curriculum(make_bank(100), {"max_depth": 2}), []
        for _ in range(40):
            for chain in [curriculum.draw() for _ in range(32)]:
                lost = 3 * any(number_of(seed) < 10 for seed in chain.seeds)
                curriculum.observe(chain.key, 8 - lost, 8, **{noise: lost * count_apart})
                long_earlier += [number_of(seed) < 10 for seed in chain.seeds[:-1]]
            curriculum.end_step()
        return sum(long_earlier) / len(long_earlier)

    assert share_of_noisy_long_earlier(True) < 0.65 * share_of_noisy_long_earlier(False)


@pytest.mark.parametrize("max_exposure", [1.5, 3])
def test_half_solved_seeds_are_not_suspect_and_their_exposure_is_capped(max_exposure):
    curriculum = Curriculum(make_bank(100), {"max_exposure": max_exposure})
    run = play(curriculum, product(lambda number: 0.5 if number < 5 else 1), 50)
    earlier = Counter(seed.id for group in run.groups for seed in group.chain.seeds[:-1])
    even_share = run.depth * len(run.groups) / 100
    assert max(earlier.values()) <= max_exposure * even_share + 5
    assert run.metrics[-1]["suspect_seeds"] == 0


def test_it_says_once_when_max_depth_no_longer_suffices(caplog):
    curriculum = Curriculum(make_bank(200), {"max_depth": 3})
    assert not any(
        metrics["needs_more_depth"] for metrics in play(curriculum, product(lambda number: 0.75), 10).metrics
    )
    run = settled(curriculum, lambda chain: 1, 20)
    assert run.depth > 2.8
    assert all(metrics["needs_more_depth"] for metrics in run.metrics)
    assert caplog.text.count("Depth 3 no longer suffices") == caplog.text.count("Raise composition.max_depth") == 1


def test_prompts_that_never_fit_cap_the_depth():
    curriculum = Curriculum(make_bank(200), fits=lambda messages: "Problem 3" not in messages[0]["content"])
    run = settled(curriculum, product(lambda number: 0.97), 5)
    assert run.metrics[-1]["depth_cap"] == 2
    assert run.depth > 1.8
    assert sum(metrics["redrawn"] for metrics in run.metrics) / 5 < 0.1


def runs_long(seed):
    return number_of(seed) % 10 < 3


@pytest.mark.parametrize(
    "size, shortest_cut, deepest_whole, most_cut",
    [(200, 1, 3, 0.1), (200, 2, 3, 0.1), (200, 1, 2, 0.1), (6000, 1, 3, 0.4)],
    ids=["long alone", "long only in chains", "depth 3 is cut off too", "every tail is new"],
)
def test_long_seeds_leave_the_chains_and_do_not_cap_the_depth(size, shortest_cut, deepest_whole, most_cut):
    def cut_off(chain):
        has_long = chain.depth >= shortest_cut and any(map(runs_long, chain.seeds))
        return 0.9 * (has_long or chain.depth > deepest_whole)

    curriculum, policy = Curriculum(make_bank(size)), product(lambda number: 0.95)
    play(curriculum, policy, 20, cut_off=cut_off)
    run = play(curriculum, policy, 10, cut_off=cut_off)
    assert {metrics["depth_cap"] for metrics in run.metrics} == {deepest_whole}
    assert run.depth > deepest_whole - 0.4
    assert run.share(lambda group: group.chain.depth > 1 and cut_off(group.chain) > 0) < most_cut


def two_sources(settings):
    bank = make_bank(120)
    return Curriculum(bank, settings, sources={seed.id: "ab"[number_of(seed) % 2] for seed in bank})


@pytest.mark.parametrize("draws_of_a", [1, 31])
def test_the_measure_of_progress_does_not_follow_the_source_that_is_drawn_most(draws_of_a):
    curriculum, steps = two_sources({}), []
    for _ in range(30):
        for source in "a" * draws_of_a + "b" * (32 - draws_of_a):
            curriculum.observe(curriculum.draw(source).key, 2 if source == "a" else 6, 8)
        steps.append(curriculum.end_step())
    measured = [metrics for metrics in steps if "uniform_pass_rate" in metrics]
    assert 5 < len(measured) < 20 and {metrics["uniform_pass_rate"] for metrics in measured} == {0.5}
    assert (steps[0]["uniform_groups"], steps[0]["source/a/uniform_pass_rate"]) == (2, 0.25)
    assert 4 <= measured[-1]["uniform_groups"] <= 12


@pytest.mark.parametrize("settings", [{"min_depth": 2}, {"mode": "stages", "stage_depths": [2]}], ids=str)
def test_each_source_gets_its_plain_share(settings):
    curriculum = two_sources(settings | {"plain_share": 0.5})
    assert Counter(source for source in "ab" * 40 if curriculum.draw(source).depth == 1) == {"a": 20, "b": 20}
