"""Trees, mixed relations and `answer=all`. tests/check has the solver that reads such prompts."""

import random
from collections import Counter

import pytest

from verl_compose import compose
from verl_composition import Bank, Chain, CompositionError, Head, Seed, Site, Span
from verl_composition.chains import relations
from verl_composition.chains.composer import Composer, Rejection, Role
from verl_composition.chains.record import record_of


def crates(number, sites=2, strict=True):
    a, b = 101 + 7 * number, 23 + number
    problem = f"Crates hold {a} and {b} jars. How many in all, in shed {'q' * (number + 2)}?"
    both = [Site(a, (Span(12, 15),), strict), Site(b, (Span(20, 22),), strict)]
    return Seed.create(problem, str(a + b), heads=[Head(a + b)], sites=both[:sites])


SEEDS = [crates(number) for number in range(70)]


def draw(depth, rng, **settings):
    composer, spare = Composer(**settings), lambda place, role: rng.choice(SEEDS)
    return composer.compose(rng.sample(SEEDS, depth), rng, spare=spare)


@pytest.mark.parametrize("depth", [3, 4, 9, 24])
def test_in_a_tree_every_problem_feeds_one_later_one_and_some_problem_has_several_sources(depth):
    built = 0
    for rng_seed in range(50):
        chain = draw(depth, random.Random(rng_seed), shape="tree")
        if isinstance(chain, Chain):
            built += 1
            edges = [(variable.place, link.place) for link in chain.links for variable in link.variables]
            assert sorted(source for source, _ in edges) == list(range(depth - 1))
            assert all(source < target for source, target in edges)
            assert 2 <= max(Counter(target for _, target in edges).values()) <= 3
    assert built > 25


@pytest.mark.parametrize("depth", [3, 6, 24])
def test_trees_have_every_relation_no_leak_and_nothing_dangling(depth):
    rng, kinds, two_sites, guesser = random.Random(0), Counter(), 0, Composer().guesser
    for _ in range(60):
        chain = draw(depth, rng, shape="tree", relations="mixed")
        if isinstance(chain, Rejection):
            continue
        assert len(set(chain.seed_ids)) == depth
        assert record_of({"chain": chain.record}).needs(depth - 1) == set(range(depth - 1))
        for link in chain.links:
            inputs = [one.head.value for one in link.variables]
            assert link.relation.value(inputs) == link.site.value and guesser.chance(link.relation, inputs)
            kinds[link.relation.kind] += 1
        two_sites += len({link.place for link in chain.links}) < len(chain.links)
    assert two_sites and {"offset", "multiple", "quotient", "remainder", "sum"} <= set(kinds)


@pytest.mark.parametrize(
    "kind, value, target", [(relations.Multiple, 13, 52), (relations.Quotient, 52, 13), (relations.Remainder, 5063, 13)]
)
def test_a_relation_does_without_a_constant_where_it_can(kind, value, target):
    assert {kind.giving(target, [value], by).amount for by in kind.candidates(target, [value])} == {0}


def test_all_answers_take_a_seed_with_no_site_or_a_weak_one_but_not_one_with_nothing():
    composer, rng = Composer(answer="all", sites="strict"), random.Random(0)
    siteless, weak = crates(71, sites=0), crates(72, strict=False)
    assert not any(composer.lacks(seed, role) for seed in (siteless, weak) for role in Role)
    chain = composer.compose([SEEDS[0], siteless, SEEDS[9], weak], rng)
    assert [(link.variables[0].place, link.place) for link in chain.links] == [(1, 2)]
    assert [one.place for one in chain.variables] == [1]
    assert "in order:\nProblem 1: \\boxed{...}\nProblem 2: \\boxed{...}\n" in chain.messages[0]["content"]
    assert composer.compose([SEEDS[0], Seed.create("Is it so?", "yes")], rng) is Rejection.NO_HEAD


def test_nothing_dangles_from_a_tree_that_asks_for_all_answers():
    composer, rng, pool = Composer(answer="all", shape="tree"), random.Random(0), SEEDS[:30]
    pool += [crates(number, sites=0) for number in range(30, 70)]
    assert composer.lacks(pool[-1], Role.TAIL) is Rejection.NO_SITE and not composer.lacks(pool[-1], Role.FIRST)
    chains = [
        composer.compose([*rng.sample(pool, 5), tail], rng, spare=lambda *_: rng.choice(pool)) for tail in pool[:30]
    ]
    chains = [chain for chain in chains if isinstance(chain, Chain)]
    assert len(chains) > 20 and any(not seed.sites for chain in chains for seed in chain.seeds)
    assert all(record_of({"chain": chain.record}).needs(5) == set(range(5)) for chain in chains)


def test_the_last_seed_is_never_replaced_and_without_spares_none_is():
    guessable = Seed.create("What is 8 minus 7?", "1", heads=[Head(1)])
    composer, rng = Composer(relations="mixed"), random.Random(0)
    assert composer.compose([guessable, SEEDS[1]], rng) is Rejection.GUESSABLE_HEAD
    assert composer.compose([guessable, SEEDS[1]], rng, lenient=True).seeds == (guessable, SEEDS[1])
    chain = composer.compose([guessable, SEEDS[1]], rng, spare=lambda place, role: rng.choice(SEEDS))
    assert isinstance(chain, Chain) and chain.tail is SEEDS[1] and chain.seeds[0] is not guessable


@pytest.mark.parametrize("anchor, place", [("tail", -1), ("head", 0)])
def test_a_small_bank_gives_each_anchor_its_own_rows_and_no_list_of_seeds_twice(anchor, place):
    data = compose(Bank(SEEDS[:5]), depth=3, per_seed=50, shape="tree", anchor=anchor)
    lineups = [tuple(info["seed_ids"]) for info in data["extra_info"]]
    assert len(set(lineups)) == len(lineups) and max(Counter(ids[place] for ids in lineups).values()) <= 12
    assert len({ids[place] for ids in lineups}) == 5


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"shape": "ring"}, "--shape must be 'line' or 'tree'"),
        ({"partial_credit": 0.5}, "needs answer=all"),
        ({"answer": "all", "partial_credit": 2}, "--partial-credit must be less than or equal to 1"),
    ],
)
def test_bad_flags_are_named(flags, message):
    with pytest.raises(CompositionError, match=message):
        compose(Bank(SEEDS), **flags)
