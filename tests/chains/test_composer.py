import random
import re

import pytest

from verl_composition import CompositionError, Head, PromptStyle, Seed, Site, Span
from verl_composition.chains.composer import Composer, Rejection
from verl_composition.chains.text import dollars_are_money, letters_in_use, numbers_in, seed_id
from verl_composition.reward import Verdict, compare


def seed(problem, answer, *values, heads=None, strict=True):
    """A Seed whose Sites are all copies of each of `values`, in prose."""
    sites = [
        Site(value, tuple(Span(*match.span()) for match in re.finditer(rf"\b{value}\b", problem)), strict)
        for value in values
    ]
    return Seed.create(problem, str(answer), heads=[Head(answer)] if heads is None else heads, sites=sites)


DIVISORS = seed("How many positive divisors does 36 have?", 9, 36)
SQUARE = seed("One square has side 14. What is its area?", 196, 14)
PENS = seed("How many pens are left of 50 when 23 are sold?", 27, 23)


def compose(*seeds, lenient=False, **settings):
    return Composer(**settings).compose(seeds, random.Random(0), lenient=lenient)


def text(chain):
    return chain.messages[-1]["content"]


def test_prompt_links_the_problems_and_keeps_the_tails_answer():
    chain = compose(DIVISORS, SQUARE)
    assert text(chain) == (
        "Solve these 2 problems in order. Each has its own notation, except for $X$ and $Y$.\n\n"
        "Problem 1. How many positive divisors does 36 have?\nLet $X$ be the answer to Problem 1.\n\n"
        "Problem 2. Here $Y$ is 5 more than $X$.\nOne square has side $Y$. What is its area?\n\n"
        "The final answer is the answer to Problem 2.\n\n"
        "Please reason step by step, and put your final answer within \\boxed{}."
    )
    assert (chain.answer, chain.depth, chain.seed_ids) == ("196", 2, [DIVISORS.id, SQUARE.id])


def test_a_chain_of_no_seeds_is_refused():
    with pytest.raises(CompositionError, match="at least one seed"):
        Composer().compose([], random.Random(0))


def test_negative_offset_is_worded_as_less():
    assert "$Y$ is 13 less than $X$" in text(compose(PENS, SQUARE))


def test_no_offset_is_worded_as_equal():
    assert "$Y$ is equal to $X$" in text(compose(seed("What is 9 plus 5?", 14), SQUARE, lenient=True))


@pytest.mark.parametrize("settings", [{}, {"relations": "mixed"}, {"answer": "all"}])
def test_a_hidden_number_is_not_printed_by_any_problem_or_definition_of_a_longer_chain(settings):
    prints_it = seed("What is 14 plus 5?", 19)
    defines_it = seed("What is 100 squared?", 10000, heads=[Head(4, "{answer} modulo 14")])
    assert compose(DIVISORS, PENS, SQUARE, **settings).depth == 3
    for first in (prints_it, defines_it):
        assert compose(first, PENS, SQUARE, **settings) is Rejection.SITE_VALUE_ON_SHOW


def test_bound_answer_adds_every_value_and_takes_a_tail_with_no_site():
    assert compose(DIVISORS, PENS, SQUARE, answer="bound").answer == str(9 + 27 + 196)
    siteless = seed("How many days has the shortest month, in leap years?", 29)
    assert compose(DIVISORS, siteless) is Rejection.NO_SITE
    assert compose(DIVISORS, siteless, answer="bound").answer == "38"


def test_concatenation_keeps_the_seeds_and_drops_the_links():
    chain = Composer().concatenated(compose(DIVISORS, SQUARE))
    assert SQUARE.problem in text(chain) and "$X$" not in text(chain) and chain.answer == "196"


def test_symbols_avoid_every_letter_of_every_seed_in_either_case():
    head = seed("In triangle XYZ, find $w + uv$ if it is 20 more than 21.", 41)
    chain = compose(head, SQUARE)
    assert (chain.variables[0].symbol, chain.links[0].symbol) == ("P", "Q")


def test_symbols_take_subscripts_when_letters_run_out():
    crowded = seed("Polygon ABCDEFGHIJKLMNOPQRSTUVWXY has 20 sides and how many more?", 5)
    assert "$Z_{2}$ is 9 more than $Z_{1}$" in text(compose(crowded, SQUARE))
    full = seed("Polygon ABCDEFGHIJKLMNOPQRSTUVWXYZ has 20 sides and how many more?", 6)
    assert compose(full, SQUARE, lenient=True) is Rejection.NO_FREE_SYMBOL


def test_prompt_with_money_uses_no_dollar_for_mathematics():
    assert text(compose(seed("Lena has $73 and spends $28. What is left?", 45), SQUARE)).count("$") == 2


@pytest.mark.parametrize(
    "head, rejection",
    [
        (SQUARE, Rejection.SAME_SEED),
        (seed("Is 391 prime?", "no", heads=[]), Rejection.NO_HEAD),
        (seed("What is 200 minus 4?", 196), Rejection.LABEL_IS_INTERMEDIATE),
    ],
)
def test_unsound_pairs_are_refused_even_when_lenient(head, rejection):
    assert compose(head, SQUARE, lenient=True) is rejection


@pytest.mark.parametrize(
    "head, rejection",
    [
        (seed("What is 8 minus 7?", 1), Rejection.GUESSABLE_HEAD),
        (seed("Which is larger, 31 or 30?", 31), Rejection.GUESSABLE_HEAD),
        (seed("What is 14 plus 5?", 19), Rejection.SITE_VALUE_ON_SHOW),
        (seed("What is 100 squared?", 10000), Rejection.OFFSET_LEAKS),
        (seed("What is 4 times 7?", 28), Rejection.OFFSET_LEAKS),
        (seed("What is 9 plus 5?", 14), Rejection.OFFSET_LEAKS),
    ],
)
def test_shortcuts_are_refused_unless_lenient(head, rejection):
    assert compose(head, SQUARE) is rejection
    assert compose(head, SQUARE, lenient=True).answer == "196"


@pytest.mark.parametrize(
    "earlier, label",
    [
        ("0.3", r"\frac{3}{10}"),
        (r"30\%", "0.3"),
        ("3:4", "0.75"),
        (r"x = 1\frac12", r"1.5 \text{ cm}"),
        (r"\sqrt{12}", r"2\sqrt3"),
        ("0.333333", "1/3"),
        ("1, 2", "2,1"),
        (r"2 \text{ million}", "2,000,000"),
    ],
)
def test_an_earlier_answer_that_the_reward_would_pay_is_refused(earlier, label):
    assert compare(earlier, label) is Verdict.RIGHT
    head, tail = seed("Work it out.", earlier, heads=[Head(9)]), seed(SQUARE.problem, label, 14, heads=[])
    assert compose(head, tail, lenient=True) is Rejection.LABEL_IS_INTERMEDIATE
    assert compose(DIVISORS, tail).answer == label


def test_second_head_serves_where_the_first_would_leak():
    large = seed("What is 100 squared?", 10000, heads=[Head(10000), Head(9, "{answer} modulo 97")])
    assert "Let $X$ be the answer to Problem 1 modulo 97." in text(compose(large, SQUARE))


def test_strict_sites_come_first_and_strict_allows_no_other():
    loose = seed("One rope of 43 feet loses 17 feet. What is left?", 26, 43, strict=False)
    both = Seed.create(loose.problem, "26", sites=[*loose.sites, *seed(loose.problem, 26, 17).sites])
    assert {Composer().compose([DIVISORS, both], random.Random(n)).links[0].site.value for n in range(20)} == {17}
    assert compose(DIVISORS, loose).links[0].site.value == 43
    assert compose(DIVISORS, loose, sites="strict") is Rejection.NO_STRICT_SITE


def test_style_sets_the_system_message_and_the_ending():
    chain = Composer(PromptStyle(instruction="", system="Be brief.")).plain(SQUARE)
    assert chain.messages == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": SQUARE.problem}]


def test_unknown_setting_is_named():
    with pytest.raises(CompositionError, match="sites must be safe or strict, got 'loose'"):
        Composer(sites="loose")


def test_id_is_fixed_and_blind_to_spacing():
    assert seed_id(" What is\n2 +\u00a02? ") == seed_id("What is 2 + 2?") == "38d46ad3618826cf"
    assert seed_id("What is 2 + 3?") != seed_id("What is 2 + 2?")


@pytest.mark.parametrize(
    "problem, money",
    [
        ("It costs $5.", True),
        ("$5 and $.75", True),
        ("50$ or 60$", True),
        ("$5$ and $7$", False),
        (r"$\$5$ or \$6", False),
        ("No sign", False),
    ],
)
def test_dollars(problem, money):
    assert dollars_are_money(problem) is money


def test_letters_are_names_and_not_words_or_commands():
    assert letters_in_use(r"Tom's point P has $\sin xy = 3\text{ feet}$ on line QR.") == "PQRXY"
    assert letters_in_use("They're in triangle $A'X'Y'$.") == "AXY"


def test_numbers_are_read_both_grouped_and_apart():
    assert numbers_in(r"(3,125) and 10,\!000") == {3, 125, 3125, 10, 0, 10000}
