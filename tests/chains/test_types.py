import random
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from verl_composition import Bank, CompositionError, Head, Seed, Site, Span
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import record_of

PROBLEM = "Mix 14 cups, 3.5 spoons and 14 drops. How much is that?"
SEEDS = [
    Seed.create("How many positive divisors does 36 have?", "9", heads=[Head(9)]),
    Seed.create("Take 23 from 50.", "27", heads=[Head(27)], sites=[Site(23, (Span(5, 7),))]),
    Seed.create(PROBLEM, "31.5", sites=[Site(14, (Span(4, 6), Span(28, 30)))]),
]


@pytest.fixture
def chain():
    return Composer().compose(SEEDS, random.Random(0))


def test_each_link_computes_its_site_from_its_variables(chain):
    assert [(one.symbol, one.place, one.head.value) for one in chain.variables] == [("X", 0, 9), ("Z", 1, 27)]
    assert [(link.symbol, link.place, link.variables) for link in chain.links] == [
        ("Y", 1, chain.variables[:1]),
        ("W", 2, chain.variables[1:]),
    ]
    assert [link.relation.value([one.head.value for one in link.variables]) for link in chain.links] == [23, 14]


def test_a_chain_is_frozen(chain):
    with pytest.raises(FrozenInstanceError):
        chain.answer = "0"
    assert chain.with_key("k") == replace(chain, key="k") != chain


def test_the_record_gives_the_seeds_back(chain):
    record = record_of({"chain": chain.record})
    assert [part.problem(chain.messages[-1]["content"]) for part in record.parts] == [seed.problem for seed in SEEDS]
    assert [record.needs(place) for place in range(3)] == [set(), {0}, {0, 1}]


@pytest.mark.parametrize("old, new", [('"tail"', '"tale"'), ('"value":9', '"value":"9"'), ("[[5,", '[["5",')])
def test_a_record_with_a_wrong_field_is_damaged(chain, old, new):
    assert old in chain.record
    with pytest.raises(CompositionError, match="damaged"):
        record_of({"chain": chain.record.replace(old, new)})


@pytest.mark.parametrize(
    "site, message",
    [
        (Site(15, (Span(4, 6),)), "does not match its text: 4:6 is '14'"),
        (Site(14, (Span(5, 7),)), "does not match its text"),
        (Site(14, (Span(4, 6), Span(13, 16))), "does not match its text"),
        (Site(4, (Span(5, 6),)), "piece of a number"),
        (Site(3, (Span(13, 14),)), "piece of a number"),
        (Site(5, (Span(15, 16),)), "piece of a number"),
        (Site(4, (Span(5, 6, before=" "),)), "piece of a number"),
        (Site(1, (Span(4, 5, before=" "),)), "piece of a number"),
        (Site(14, (Span(28, 30), Span(4, 6))), "in order"),
        (Site(14, (Span(400, 402),)), "must lie in the text"),
        (Site(14, ()), "at least one span"),
        (Site(3.5, (Span(13, 16),)), "whole number"),
    ],
)
def test_a_site_that_does_not_match_its_text_is_refused(site, message):
    with pytest.raises(CompositionError, match=message):
        Seed.create(PROBLEM, "31.5", sites=[site])


def test_the_base_of_a_logarithm_is_no_part_of_the_number_after_it():
    problem = r"Find $\log_5625$."
    assert Seed.create(problem, "4", sites=[Site(625, (Span(12, 15, True, " "),))]).sites
    with pytest.raises(CompositionError, match="piece of a number"):
        Seed.create(problem, "4", sites=[Site(62, (Span(12, 14, True, " "),))])


def test_an_answer_is_text_or_a_whole_number():
    assert Seed.create(PROBLEM, np.int64(31)).answer == "31"
    with pytest.raises(CompositionError, match="must be text"):
        Seed.create(PROBLEM, None)


@pytest.mark.parametrize("head", [Head(31.5), Head(31, "the whole part")])
def test_a_head_needs_an_integer_and_a_definition_that_names_the_answer(head):
    with pytest.raises(CompositionError, match="needs a whole number"):
        Seed.create(PROBLEM, "31.5", heads=[head])


def test_a_composer_does_not_confuse_two_analyses_of_one_problem():
    composer, other = Composer(), replace(SEEDS[0], heads=(Head(8),))
    values = [
        composer.compose([first, SEEDS[2]], random.Random(0)).variables[0].head.value for first in (SEEDS[0], other)
    ]
    assert values == [9, 8]


def test_values_from_numpy_can_be_stored(tmp_path):
    site = Site(np.int64(23), (Span(np.int64(5), np.int64(7)),))
    Bank([Seed.create("Take 23 from 50.", "27", heads=[Head(np.int64(27))], sites=[site])]).write(
        tmp_path / "b.parquet"
    )
    assert list(Bank.read(tmp_path / "b.parquet")) == [SEEDS[1]]
