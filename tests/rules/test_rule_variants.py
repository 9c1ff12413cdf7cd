"""Variants made by rule. Each story has its own formula for the truth, which knows nothing of the worked steps."""

import random
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_composition.analysis.rules import analyse
from verl_composition.analysis.variants import with_variants
from verl_composition.chains.variants import changed_seeds


def changes(problem, solution, answer):
    return list(changed_seeds(with_variants(analyse(problem, str(answer)), solution)))


def changed_values(problem, solution, answer):
    return {one.change.old_value for one in changes(problem, solution, answer)}


def whole(value):
    return value if value == int(value) and value > 0 else None


# Each is a problem, its worked solution, and its answer (None if the story makes no sense with these numbers).
STORIES = {
    "plain steps": (
        "Ida packs {a} crates with {b} jars each, and then sells {c} jars. How many jars are left?",
        lambda a, b, c: f"She packs <<{a}*{b}={a * b}>>{a * b}.\nShe keeps <<{a * b}-{c}={a * b - c}>>{a * b - c}.",
        lambda a, b, c: whole(a * b - c),
    ),
    "a step in prose": (
        "Ida packs {a} crates with {b} jars each, and is given {c} jars. How many jars has she?",
        lambda a, b, c: f"{a} crates x {b} jars/crate = {a * b} jars.\nThat is <<{a * b}+{c}={a * b + c}>>{a * b + c}.",
        lambda a, b, c: a * b + c,
    ),
    "a step with no annotation": (
        "Of {a} guests, {b} are adults. An adult eats {c} buns, and a child eats 2. How many buns are eaten?",
        lambda a, b, c: f"They eat <<{b}*{c}+{a - b}*2={b * c + (a - b) * 2}>>.",
        lambda a, b, c: whole(a - b) and b * c + (a - b) * 2,
    ),
    "a step in the head, beside written ones": (
        "Each of {a} guests pays a fee of {c} coins. {b} are adults, and each child pays a coin more. What is paid?",
        lambda a, b, c: f"The fees are <<{a}*{c}={a * c}>>.\nIn all <<{a * c}+{a - b}={a * c + a - b}>>.",
        lambda a, b, c: whole(a - b) and a * c + a - b,
    ),
    "the host counts too": (
        "Ida invites {a} friends, who bring {b} plums each. She and they all eat {c} plums each. How many are left?",
        lambda a, b, c: f"They bring <<{a}*{b}={a * b}>>.\nLeft: <<{a * b}-{a + 1}*{c}={a * b - (a + 1) * c}>>.",
        lambda a, b, c: whole(a * b - (a + 1) * c),
    ),
    "a value with two meanings": (
        "Ida has {a} red beads and {b} blue beads. She makes {c} times as many rings as beads. How many rings?",
        lambda a, b, c: f"She has <<{a}+{b}={a + b}>> beads.\nShe makes <<{a + b}*{c}={(a + b) * c}>>.",
        lambda a, b, c: (a + b) * c,
    ),
    "a constant that equals a site": (
        "Ida reads {a} poems every day for {b} weeks, and then {c} more poems. How many poems does she read?",
        lambda a, b, c: f"It takes <<{b}*7={b * 7}>> days.\nShe reads <<{b * 7}*{a}+{c}={b * 7 * a + c}>>.",
        lambda a, b, c: b * 7 * a + c,
    ),
    "an unspoken count": (
        "Ida, Jon and Kit each buy {a} pens at {b} coins a pen, and pay {c} coins for one bag. What do they spend?",
        lambda a, b, c: f"They buy <<3*{a}={3 * a}>> pens.\nThey spend <<{3 * a}*{b}+{c}={3 * a * b + c}>>.",
        lambda a, b, c: 3 * a * b + c,
    ),
    "a choice that would flip": (
        "Ida makes {a} trips. A ticket costs ${b}, and a pass for all trips ${c}0. What does the cheaper way cost?",
        lambda a, b, c: f"Tickets cost <<{a}*{b}={a * b}>>.\nShe pays <<{min(a * b, 10 * c)}*1={min(a * b, 10 * c)}>>.",
        lambda a, b, c: min(a * b, 10 * c),
    ),
    "a threshold that would flip": (
        "Ida buys {a} mugs at ${b} each. Postage of $2 is waived on orders of ${c}0 or more. What does she pay?",
        lambda a, b, c: (
            f"Mugs cost <<{a}*{b}={a * b}>>." + f"\nWith postage <<{a * b}+2={a * b + 2}>>." * (a * b < 10 * c)
        ),
        lambda a, b, c: a * b + 2 * (a * b < 10 * c),
    ),
    "a fraction's denominator": (
        "Ida has {a} trays of {b} figs, and sells 1/{c} of the figs. How many figs has she then?",
        lambda a, b, c: f"She has <<{a}*{b}={a * b}>>.\nShe keeps <<{a * b}*{c - 1}/{c}={a * b * (c - 1) // c}>>.",
        lambda a, b, c: whole(Fraction(a * b * (c - 1), c)),
    ),
    "rounding up": (
        "There are {a} classes of {b} pupils, and a van seats {c} pupils. How many vans are needed?",
        lambda a, b, c: f"There are <<{a}*{b}={a * b}>>.\nThey need <<{a * b}/{c}={-(-a * b // c)}>>.",
        lambda a, b, c: -(-a * b // c),
    ),
    "parts of a total": (
        "A box holds {a} fruits: {b} apples, and the pears, which are {c}. If a fruit costs 2 coins, what do all cost?",
        lambda a, b, c: f"They cost <<{a}*2={2 * a}>>.",
        lambda a, b, c: 2 * a if a == b + c else None,
    ),
    "the rest of a percentage": (
        "Ida has {a}0 stamps in each of {b} albums, and {c}0% of them are torn. How many are not torn?",
        lambda a, b, c: f"She has <<{a}0*{b}={a * b}0>>.\nThat leaves <<{a * b}0*.{10 - c}={a * b * (10 - c)}>>.",
        lambda a, b, c: whole(a * b * (10 - c)),
    ),
}


@pytest.mark.parametrize("name", STORIES)
def test_every_variant_has_the_true_answer(name):
    template, solution, truth = STORIES[name]
    # A number that the template ends with a 0 is read in tens.
    pattern = re.sub(r"\\\{[abc]\\\}(0?)", lambda slot: r"(\d+)", re.escape(template))
    scales = {letter: 10 if zero else 1 for letter, zero in re.findall(r"\{([abc])\}(0?)", template)}
    rng, made = random.Random(name), 0
    for _ in range(120):
        numbers = {letter: rng.randint(3, 12) for letter in "abc"}  # so small that values often coincide
        if not (answer := truth(**numbers)):
            continue
        for changed in changes(template.format(**numbers), solution(**numbers), answer):
            read = zip(scales.items(), re.fullmatch(pattern, changed.problem).groups(), strict=True)
            new = {letter: Fraction(int(text), scale) for (letter, scale), text in read}
            assert int(changed.answer) == truth(**new) != answer, (changed.original.problem, changed.problem)
            assert changed.heads[0].value == int(changed.answer)
            made += 1
    assert bool(made) == (name != "parts of a total")  # in which no number can change alone


@pytest.mark.parametrize(
    "problem, solution, answer, values",
    [
        # As SVAMP, ASDiv and MAWPS write their equations.
        ("A shed holds 76 logs. Ida burns 25 logs. How many are left?", "( 76.0 - 25.0 )", 51, {76, 25}),
        ("A shed holds 76 logs. Ida burns 25 logs. How many are left?", "76-25=51", 51, {76, 25}),
        ("A shed holds 76 logs. Ida burns 25 logs. How many are left?", "X = 76 - 25", 51, {76, 25}),
        ("A shed holds 76 logs. Ida burns 25 logs. How many are left?", "76+25=101", 51, set()),
        ("A shed holds 76 logs. Ida burns 25 logs. How many are left?", "25+x=76", 51, set()),
        ("Ida puts 77 eggs in boxes of 6 eggs. How many boxes are full?", "77/6=12 r5", 12, set()),
        ("Ida has 76 logs and burns 26 logs. To the nearest ten, how many are left?", "76-26", 50, set()),
        ("Ida buys 3 dozen eggs and breaks 7 eggs. How many are left?", "She keeps <<36-7=29>>29.", 29, {7}),
        ("Ida has 45 coins, and spends 2/5 of them. How many does she spend?", "<<45*2/5=18>>18", 18, {45}),
        ("Of 80 cars, 35% are red and 65% are blue. How many are red?", "<<80*35/100=28>>28", 28, {80}),
        ("Ida scores 14, 22 and 45 in 3 games. What is her average?", "<<(14+22+45)/3=27>>27", 27, {14, 22, 45}),
        ("A number and its double add up to 57. What is it?", "Let x be it.\nx + 2x = 57\nx = <<57/3=19>>", 19, set()),
    ],
)
def test_only_numbers_whose_whole_role_is_known_change(problem, solution, answer, values):
    found = changed_values(problem, solution, answer)
    assert found <= values and bool(found) == bool(values)


@pytest.mark.parametrize(
    "problem, solution, answer, allowed",
    [
        ("Ida is 84 years old. How old was she 2 years ago?", "<<84-2=82>>", 82, range(61, 96)),
        ("Ida works 11 hours on each of 2 days. How many hours is that?", "<<11*2=22>>", 22, range(3, 13)),
        ("Ida cuts an 18-inch rope in 2 equal parts. How long is each?", "<<18/2=9>>", 9, (8, 11)),
        ("Ida walks 1,400 m and then 2 m. How far does she walk?", "<<1400+2=1402>>", 1402, range(700, 2801, 100)),
    ],
)
def test_a_new_value_stays_plausible(problem, solution, answer, allowed):
    values = [one.change.value for one in changes(problem, solution, answer)]
    assert set(values) <= set(allowed) and (values or "an 18" in problem)


def test_a_formula_is_evaluated_with_the_new_number():
    found = changes("Compute $\\dbinom{9}{2} + \\frac{14}{7}$.", "", 38)
    for one in found:
        n, top, bottom = map(int, re.fullmatch(r".*m\{(\d+)\}.*c\{(\d+)\}\{(\d+)\}.*", one.problem).groups())
        assert int(one.answer) == n * (n - 1) // 2 + Fraction(top, bottom)
    assert len(found) >= 4


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("Compute $17 \\cdot 23$.", 392),
        ("Compute $17 \\cdot 23$ in base 8.", 391),
        ("Find the units digit of $17 \\cdot 23 - 390$.", 1),
        ("Compute $3 + 6 + \\cdots + 27$.", 135),
    ],
)
def test_a_formula_must_be_the_whole_problem_and_give_the_label(problem, answer):
    assert changes(problem, "", answer) == []


PIECES = [
    "<<",
    ">>",
    "=",
    "76",
    "25",
    "51",
    "0",
    ".",
    "-",
    "+",
    "*",
    "/",
    "**",
    "(",
    ")",
    "%",
    " ",
    "\n",
    "x",
    "9" * 99,
]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_solution_raises_or_changes_anything_but_variants(solution):
    seed = analyse("A shed holds 76 logs. Ida burns 25 logs. How many are left?", "51")
    varied = with_variants(seed, solution)
    assert [site.spans for site in varied.sites] == [site.spans for site in seed.sites] and varied.heads == seed.heads
