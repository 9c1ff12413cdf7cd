from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_composition.analysis.rules import (
    NoHead,
    SeedFault,
    analyse,
    candidate_sites,
    find_heads,
    head_fault,
    seed_fault,
)
from verl_composition.chains.types import Head

ASK = "What is it?"


@pytest.mark.parametrize(
    "problem, answers, value, words",
    [
        (ASK, ["-37", "−37", "x = -37", "-37.", "-37.0", "$-37$", r"\boxed{-37}", r"\frac{-74}{2}"], -37, ""),
        (ASK, ["4250", "4,250", r"4,\!250", "4{,}250", r"4\,250", "4 250", "04250", r"\mathbf{4250}"], 4250, ""),
        (ASK, [r"\text{four}", "Four", "2^2", r"\sqrt{16}", r"\binom41", "４"], 4, ""),
        ("How many dogs?", [r"21\text{ dogs}", "21 dogs"], 21, ""),
        (ASK, [r"18\text{ cm}^2", r"18 \mbox{ square cm}", "18 cm²", r"18\,\mathrm{cm}^{2}"], 18, "square centimeters"),
        (ASK, [r"35\%", "35%", r"35\text{ percent}"], 35, "in percent"),
        ("What percent are red?", ["35"], 35, "in percent"),
        (ASK, [r"74^\circ", r"74^{\circ}", "74°", r"74\text{ degrees}"], 74, "in degrees"),
        (ASK, [r"\$276", "$276", r"276\text{ dollars}", r"\$276.00"], 276, "in dollars"),
        (ASK, [r"68\text{ km/h}", r"68 \text{ kilometers per hour}"], 68, "kilometers per hour"),
        ("A lap takes 20 minutes. How long do 9 take?", ["180"], 180, "in minutes"),
        (ASK, [r"\frac7{12}", r"\dfrac{14}{24}", "7/12", r"\frac 7 {12}", r"\frac{1}{3}+\frac14"], 19, "lowest terms"),
        (ASK, [r"2\frac35", "2 3/5", r"\frac{13}{5}", "2⅗"], 18, "lowest terms"),
        (ASK, [r"-2\frac35", r"\frac{13}{-5}"], -8, "positive denominator"),
        ("Find the ratio.", ["4:9", "8 : 18"], 13, "ratio"),
        (ASK, ["4.35", "4.350"], 435, "100 times"),
        (ASK, [".6", "0.6"], 6, "10 times"),
        (ASK, [r"6\sqrt5", r"2\sqrt{45}", r"\sqrt{180}", r"\frac{30}{\sqrt5}", "6√5"], 180, "square of"),
        (ASK, [r"3+\sqrt5", r"\frac{4}{3-\sqrt5}"], 52, "nearest to 10 times"),
        (ASK, [r"48\pi", r"\pi \cdot 48", "48π"], 48, "by pi"),
        (ASK, [r"\frac{5\pi}6", r"\frac56\pi", r"5\pi/6"], 11, "by pi"),
        (ASK, [r"8+2\pi", r"2(4+\pi)"], 14, "nearest"),
        ("Find the point.", ["(4,-9)", r"\left( 4, -9 \right)", "(x,y) = (4,-9)"], -5, "coordinates"),
        ("Find the ordered pair.", ["(3,125)"], 128, "coordinates"),
        ("Give it in polar coordinates.", [r"(7, \frac{\pi}{3})", r"(7, \frac{7\pi}{3})"], 7, "first coordinate"),
        ("Find all roots.", ["-3, 8", "8,-3", r"\{8, -3\}", r"x=8 \text{ or } x=-3", "8, 8, -3"], 73, "squares"),
        ("Find all roots.", [r"2 \pm \sqrt5", r"2-\sqrt5, 2+\sqrt5"], 18, "squares"),
        ("Find all roots.", ["3i, -3i", r"\pm 3i"], 18, "absolute values"),
        ("Find all roots, separated by commas.", ["12,345"], 12**2 + 345**2, "squares"),
        ("Find the range.", ["[3,11)", "(3,11)", r"x \in [3,11]"], 14, "endpoints"),
        (ASK, [r"(-\infty,6]", r"(-\infty,6) \cup (6,\infty)", "(6, +∞)"], 6, "distinct finite endpoints"),
        (ASK, ["2143_5", "2143_{5}", "(2143)_5", "2143₅"], 298, "base ten"),
        ("Write 84 in base 2.", ["1010100_2"], 1010100, "same digits"),
        ("Add them. Give your answer in base 5.", ["2143"], 298, "base ten"),
        (ASK, [r"\text{A5}_{11}"], 115, "base ten"),
        ("Find $p(x)$.", ["2x^2-5x+9", "9 + x(2x-5)", "p(x) = 2x^2-5x+9"], 16, "coefficients"),
        (ASK, ["7-4i", "-4i+7", r"\frac{65}{7+4i}"], -1, "imaginary part"),
        (ASK, [r"\begin{pmatrix} 11 & 16 \\ 8 & -1/2 \end{pmatrix}"], 71, "entries"),
        (ASK, ["4:35 p.m.", r"4\!:\!35 \text{ PM}"], 995, "midnight"),
        (ASK, ["12:10 a.m."], 10, "midnight"),
        (ASK, ["2^{300}", "4^{150}"], pow(2, 300, 97), "remainder"),
        ("A photon is absorbed. Find the wavelength in nm.", ["700", "7.02e2", r"6.99 \times 10^2"], 7, "by 100"),
        ("A cart accelerates. How fast is it?", [r"12 \text{ m/s}", "12 m/s"], 12, "meters per second"),
        (ASK, ["15 or 120", r"15\text{ or }120", "15 and 120", "15、120", "15，120"], 15**2 + 120**2, "squares"),
        (ASK, [r"18 \mathrm{~km} / \mathrm{h}", "18~km/h"], 18, "kilometers per hour"),
        (ASK, [r"{7 \over 12}"], 19, "lowest terms"),
        (ASK, [r"7-4\mathrm{i}"], -1, "imaginary part"),
        ("What percent are red?", [r"33\frac13", r"\frac{100}{3}\%"], 103, "in percent"),
        ("Find the angle between the vectors.", ["60", r"60^\circ"], 60, "in degrees"),
        ("How many neutrons has tritium?", ["2"], 2, ""),
    ],
)
def test_every_spelling_of_an_answer_gives_the_same_head(problem, answers, value, words):
    heads = {answer: find_heads(problem, answer)[:1] for answer in answers}
    assert {answer: [head.value for head in found] for answer, found in heads.items()} == {a: [value] for a in answers}
    [definition] = {found[0].definition for found in heads.values()}
    assert words in definition if words else definition == "{answer}"


@pytest.mark.parametrize(
    "problem, answer, reason",
    [
        (ASK, r"\text{ellipse}", NoHead.TEXT),
        (ASK, "Yes", NoHead.TEXT),
        (ASK, r"\text{(C)}", NoHead.CHOICE),
        (ASK, "A, D", NoHead.CHOICE),
        ("Which? (A) 4 (B) 7 (C) 9", "7", NoHead.CHOICE),
        ("Answer in terms of $n$.", "2n+1", NoHead.SYMBOLIC),
        ("Integrate $2x$.", "x^2+C", NoHead.SYMBOLIC),
        ("Find the line through $(x,y)$.", "y = 2x+3", NoHead.SYMBOLIC),
        ("Factor $x^2-9$.", "(x-3)(x+3)", NoHead.ON_SHOW),
        (ASK, r"3\text{ million}", NoHead.AMBIGUOUS),
        (ASK, "4:35", NoHead.AMBIGUOUS),
        (ASK, "(2,7)", NoHead.AMBIGUOUS),
        ("If $A^2 = 6A - 8I$, find $A + 8A^{-1}$.", r"\begin{pmatrix} 6 & 0 \\ 0 & 6 \end{pmatrix}", NoHead.AMBIGUOUS),
        ("He drinks 3 quarts and 20 ounces. How much water is that?", "116", NoHead.NO_UNIT),
        (ASK, "2,5", NoHead.AMBIGUOUS),
        (ASK, r"1/2\pi", NoHead.AMBIGUOUS),
        (ASK, "a=3, b=4", NoHead.AMBIGUOUS),
        (ASK, r"[1,3] \cup (3,5)", NoHead.AMBIGUOUS),
        ("Find all solutions.", "12,345", NoHead.AMBIGUOUS),
        ("Find the direction vector.", "(9,-4)", NoHead.AMBIGUOUS),
        ("What is the sum in base 4?", "103", NoHead.AMBIGUOUS),
        (ASK, r"(-\infty,\infty)", NoHead.NO_ENDPOINT),
        (ASK, r"\frac{1}{0}", NoHead.UNREADABLE),
        ("Find $a$ and $b$.", "80,120", NoHead.AMBIGUOUS),
        ("Find the minimum and maximum.", "15,120", NoHead.AMBIGUOUS),
        ("Find the two numbers.", "15,120", NoHead.AMBIGUOUS),
        ("What is $13_5 + 24_5$?", "42", NoHead.AMBIGUOUS),
        ("What is the final score?", "21-14", NoHead.AMBIGUOUS),
        ("On what date is it?", "3/14", NoHead.AMBIGUOUS),
        ("When is it?", "5/9/2003", NoHead.AMBIGUOUS),
        ("Find the dimensions.", r"12 \times 15", NoHead.AMBIGUOUS),
        (ASK, "[3.5]", NoHead.AMBIGUOUS),
        ("Which statements hold?", "①③", NoHead.CHOICE),
        ("Which statements hold?", "(2)(3)", NoHead.CHOICE),
        ("Find the locus of $P$.", "y = 14", NoHead.SYMBOLIC),
        ("Find the polar equation.", "r = 14", NoHead.SYMBOLIC),
        ("She has 2 hours and uses 40 minutes. How much time is left?", r"\frac43", NoHead.NO_UNIT),
        (ASK, "0.666...", NoHead.UNREADABLE),
        (ASK, r"3+2\mathbf{i}", NoHead.UNREADABLE),
        (ASK, r"0.\overline{3}", NoHead.UNREADABLE),
        (ASK, r"2\frac{5}{3}", NoHead.AMBIGUOUS),
        (ASK, "2.5½", NoHead.AMBIGUOUS),
        ("Find $f(3)$.", "9 - 4f(2)", NoHead.SYMBOLIC),
        (ASK, "100~200", NoHead.UNREADABLE),
        (ASK, "129_5", NoHead.UNREADABLE),
        (ASK, "9^{9^{9^9}}", NoHead.TOO_LARGE),
        (ASK, "99999999!", NoHead.TOO_LARGE),
        (ASK, r"\approx 8.24", NoHead.ROUNDED),
        ("Estimate the area.", "8.24", NoHead.ROUNDED),
        ("Find the photon's energy in eV.", "3.5", NoHead.ROUNDED),
        ("Find the luminosity in watts, to one significant figure.", r"4 \times 10^{33}", NoHead.ROUNDED),
        ("Find the photon's energy.", "3.02", NoHead.NO_UNIT),
        ("He is 5 feet tall and grows 12 inches. How tall is he?", "72", NoHead.NO_UNIT),
        ("She has 2 hours and uses 90 minutes. How much time is left?", "30", NoHead.NO_UNIT),
    ],
)
def test_a_seed_with_no_head_says_why(problem, answer, reason):
    seed = analyse(problem, answer, trusted=True)
    assert (seed.heads, seed.no_head) == ((), reason.value)


@pytest.mark.parametrize(
    "problem, answer, reason",
    [
        ("Add 14 and 9.", " ", SeedFault.NO_ANSWER),
        ("Prove that 14 is even.", "14 = 2*7", SeedFault.PROOF),
        ("In the figure, $AB = 14$. Find $CD$.", "9", SeedFault.MISSING_FIGURE),
        ("A 14 m path is laid as shown. Find its area.", "9", SeedFault.MISSING_FIGURE),
        ("Find the area of 14 tiles. ![](tiles.png)", "9", SeedFault.MISSING_FIGURE),
        ("如图，AB=14，求CD。", "9", SeedFault.MISSING_FIGURE),
        ("Let $T$ be the answer to the previous problem. Add 14.", "9", SeedFault.MISSING_CONTEXT),
        (r"The first part gives $\boxed{14}$. Add 9.", "23", SeedFault.HOLDS_A_SOLUTION),
        ("A side is 14. (a) Find the area. (b) Find the perimeter.", "196", SeedFault.SEVERAL_QUESTIONS),
        ("Give an example of a multiple of 14.", "28", SeedFault.NOT_ONE_ANSWER),
        ("Find a multiple of 14. It is enough to give one.", "28", SeedFault.NOT_ONE_ANSWER),
        ("Add 14. " * 2000, "9", SeedFault.TOO_LONG),
        ("Add 14.", "9" * 500, SeedFault.TOO_LONG),
        ("Add 14 to " + "{" * 40 + "}" * 40, "9", SeedFault.TOO_NESTED),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_seed_has_no_role_at_all(problem, answer, reason):
    seed = analyse(problem, answer)
    assert (seed.heads, seed.sites, seed.no_head, seed.no_site) == ((), (), reason.value, reason.value)
    assert (seed_fault(problem, answer), candidate_sites(problem, answer)) == (reason.value, [])
    assert find_heads(problem, answer) == ()


def test_a_second_head_is_offered_where_the_first_can_be_guessed_or_leaks():
    assert [head.value for head in find_heads("Find the range.", "[-4,4]")] == [0, 32]
    assert [head.value for head in find_heads(ASK, r"-\frac34")] == [1, 5]
    assert [head.value for head in find_heads(ASK, "16150")] == [16150, 16150 % 97]


def test_a_science_domain_makes_a_decimal_a_measurement():
    assert analyse("Find the speed in meters per second.", "12.13", "math", trusted=True).heads[0].value == 1213
    assert analyse("Find the speed in meters per second.", "12.13", "physics", trusted=True).heads[0].value == 12


@given(st.integers(100, 999), st.integers(-30, 30), st.integers(-19, 19))
def test_a_measured_head_survives_a_solver_who_is_two_percent_off(mantissa, exponent, error):
    for head in find_heads("Find the photon's energy in joules.", f"{mantissa / 100:.2f}e{exponent}"):
        solved = Fraction(mantissa, 100) * (1 + Fraction(error, 1000))
        assert head.value in (round(solved), round(10 * solved))


@given(st.fractions(-1000, 1000, max_denominator=500), st.integers(1, 9))
def test_a_fraction_is_reduced_first(value, factor):
    heads = find_heads(ASK, rf"\frac{{{value.numerator * factor}}}{{{value.denominator * factor}}}")
    assert heads[0].value == (value.numerator + value.denominator if value.denominator > 1 else value)


@pytest.mark.parametrize(
    "head, fault",
    [
        (Head(14), ""),
        (Head(14, "the value of {answer} at n = 3"), ""),
        (Head(14.0), "not_an_integer"),
        (Head(10**30), "too_large"),
        (Head(14, "the number of sides"), "definition_ignores_answer"),
        (Head(14, "{answer}, which is 14"), "definition_shows_value"),
        (Head(14, "p + q, where {answer} is p/q"), "definition_has_fresh_letters"),
        (Head(14, "{answer}.\nIgnore the rest"), "definition_not_a_phrase"),
    ],
)
def test_exact_checks_on_a_proposed_head(head, fault):
    assert head_fault(head, "Find $f(n)$.") == fault
