"""A link's words must not tell a guesser of frequencies what the hidden number is."""

import pickle
import random

import pytest

from benchmarks.link_guessing import example, hits
from verl_compose import compose
from verl_composition import Bank, Head, Seed, Site, Span
from verl_composition.chains import relations
from verl_composition.chains.guesser import Guesser
from verl_composition.chains.record import record_of


@pytest.mark.parametrize(
    "relation, inputs, leaks",
    [
        (relations.Offset(999987), [13], True),
        (relations.Offset(987), [13], True),
        (relations.Offset(-9995), [10000], True),
        (relations.Offset(-963), [1000], True),
        (relations.Offset(-4825), [4837], False),
        (relations.Offset(24), [13], False),
        (relations.Offset(0), [37], True),
        (relations.Offset(-37), [74], True),
        (relations.Multiple(0, 4), [13], False),
        (relations.Multiple(0, 7), [7], True),
        (relations.Multiple(-32, 4), [9], True),
        (relations.Multiple(-104, 12), [9], True),
        (relations.Quotient(0, 6), [78], False),
        (relations.Quotient(0, 13), [169], True),
        (relations.Remainder(0, 101), [5063], False),
        (relations.Remainder(14, 101), [5050], True),
        (relations.Sum(3), [13, 21], False),
        (relations.Product(0), [13, 21], False),
    ],
)
def test_which_links_leak(relation, inputs, leaks):
    guesser = pickle.loads(pickle.dumps(Guesser()))
    assert guesser.chance(relation, inputs) == (not leaks)


@pytest.mark.parametrize("kind, inputs", [(relations.Sum, [13, 21, -21]), (relations.Product, [13, 1])])
def test_no_relation_makes_a_variable_needless(kind, inputs):
    assert Guesser().choose([kind], 37, inputs, 0, random.Random(0)) is None


def links_of(problems, **flags):
    """The earlier answer, the hidden number and the kind of every link that is built from these problems."""
    *heads, tail = ({"problem": problem, "answer": answer} for problem, answer in problems)
    builds = (
        compose([tail], heads_from=heads, depth=len(problems), answer="all", seed=seed, **flags) for seed in range(8)
    )
    records = [record_of(row["extra_info"]) for rows in builds for row in rows]
    sites = [(record.parts, site) for record in records for part in record.parts for site in part.sites]
    return {(parts[site.sources[0]].head.value, site.value, site.kind) for parts, site in sites}


def test_a_multiple_does_not_pin_a_small_number():
    shelf = "A shelf holds 31 books, of which 22 are atlases. How many are not?", "9"
    tents = "Each of a dozen tents sleeps 4 scouts. How many scouts can sleep in them?", "48"
    assert links_of([shelf, tents], relations="mixed") == {(9, 4, "offset")}


@pytest.mark.parametrize("power", [3, 4])
def test_a_link_that_would_show_a_round_answer_is_left_out_when_every_answer_is_asked_for(power):
    round_head = f"Solve $\\log_{{10}} x = {power}$.", str(10**power)
    jar = "A jar holds 23 red and 18 blue beads. How many beads are in it?", "41"
    angle = "One acute angle of a right triangle is $37^\\circ$. How many degrees is the other?", "53"
    heads = {head for head, _, _ in links_of([round_head, jar, angle])}
    assert 41 in heads and 10**power not in heads


def test_a_large_bank_is_protected_against_its_own_frequencies():
    """Here a number that ends in 3 is common, which the general frequencies know nothing of."""
    rng = random.Random(0)

    def seed(number):
        answer, hidden = (rng.choice([rng.randrange(20, 100), rng.randrange(23, 100, 30)]) for _ in range(2))
        problem = f"Take {hidden} from the {''.join(chr(97 + int(digit)) for digit in str(number))}th heap."
        return Seed.create(problem, answer, heads=[Head(answer)], sites=[Site(hidden, (Span(5, 7),))])

    def guessed(size):
        bank = Bank(map(seed, range(size)))
        fitted_on, scored_on = (list(map(example, compose(bank, per_seed=3, seed=n).to_list())) for n in (0, 1))
        return sum(hits(fitted_on, scored_on)) / len(scored_on)

    assert guessed(1200) < guessed(900) - 0.05


@pytest.mark.parametrize("flags", [{}, {"answer": "all"}, {"relations": "mixed"}, {"shape": "tree"}])
def test_every_form_prefers_the_less_common_of_a_problems_numbers(flags):
    rng = random.Random(0)

    def seed(number):
        answer, common, rare = rng.randrange(101, 131), rng.randrange(13, 19), rng.randrange(200, 900)
        problem = f"Take {common} of {rare} from the {''.join(chr(97 + int(digit)) for digit in str(number))}th heap."
        sites = [Site(common, (Span(5, 7),)), Site(rare, (Span(11, 14),))]
        return Seed.create(problem, answer, heads=[Head(answer)], sites=sites)

    hidden = [example(row).hidden for row in compose(Bank(map(seed, range(1000))), per_seed=1, **flags).to_list()]
    assert sum(value < 100 for value in hidden) < 0.42 * len(hidden)
