"""The exact path against the symbolic one, and both against text that means nothing."""

import contextlib

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from verl_composition.answers import exact
from verl_composition.reward import compute_score, final_answer, vote_key
from verl_composition.reward.matching import Matcher
from verl_composition.reward.symbolic.pool import POOL

EXACT = Matcher(exact)
ATOMS = st.sampled_from(
    [
        *"0123xyRri",
        "12",
        "0.5",
        "1.25",
        r"\pi",
        r"\sqrt{2}",
        r"\sqrt{12}",
        r"\sqrt{-3}",
        r"2\frac{1}{3}",
        "3!",
        "10^{-19}",
    ]
)
SHAPES = ["A+B", "A-(B)", "(A)(B)", r"(A)\cdot(B)", r"\frac{A}{B}", "(A)^2+B", "-(A)/(B)"]
# Pairs that are equal, and pairs that only look it.
LAWS = [
    ("A+B", "B+A"),
    ("(A+B)^2", "(A)^2+2(A)(B)+(B)^2"),
    (r"\frac{A}{2}+B", r"0.5(A+2(B))"),
    ("(A, B)", r"\left(A+0, B\right)"),
    ("A, B", "B, A"),
    ("z = A", "2z - 2(A) = 0"),
    ("A", "B"),
    ("A-(B)", "B-(A)"),
    ("(A+B)^2", "(A)^2+(B)^2"),
    ("A", "A+10^{-30}"),
]


def fill(shape, a, b):
    return shape.replace("A", a).replace("B", b)


FORMULAS = st.recursive(ATOMS, lambda parts: st.builds(fill, st.sampled_from(SHAPES), parts, parts), max_leaves=3)
PIECES = st.sampled_from(
    [*"0123.,;:=<>+-*/^_!|&%$()[]{}xCeiπ√²½°٣\\ ", "00", " or ", " m", "km", "...", "X = ", "pm", "\\\\", "\ud800"]
    + [f"\\{name}" for name in ("frac", "sqrt", "text{", "pm ", "in ", "cup", "le ", "{", "}", "overline{", "approx ")]
    + [r"\begin{pmatrix}", r"\end{pmatrix}", r"\infty", r"\boxed{", r"\$"]
)
NOISE = st.lists(PIECES, max_size=9).map("".join)
RECORD = {
    "chain": '{"version":1,"label":"tail","parts":[{"answer":"9","at":[0,1],'
    '"head":{"symbol":"X","value":9,"definition":"{answer}"}}]}'
}


@settings(max_examples=120)
@given(st.sampled_from(LAWS), FORMULAS, FORMULAS)
def test_the_exact_path_agrees_with_the_symbolic_one(law, a, b):
    answer, gold = (fill(side, a, b) for side in law)
    try:
        verdict = EXACT.answers(answer, gold)
    except exact.Undecided:
        assume(False)
    assert POOL.ask(answer, gold) is verdict  # a worker never uses the exact engine


@settings(max_examples=600)
@given(NOISE, NOISE | FORMULAS)
def test_noise_never_raises(answer, gold):
    for pair in ((answer, gold), (gold, answer)):
        with contextlib.suppress(exact.Undecided):
            assert EXACT.answers(*pair) in (True, False)
    assert isinstance(vote_key(answer), str)
    assert final_answer(answer) != ""
    assert compute_score("", f"X = {answer}", "1", RECORD)["links"] == 1


def test_large_work_is_never_done_in_the_caller():
    large = ["9^{9^{9}}", "(10^{9})!", "(x+y+z+1)^{900}", r"\binom{10^{9}}{10^{8}}", r"\sqrt{10^{900}+7}", "999!" * 9]
    decided = []
    for text in large:
        with contextlib.suppress(exact.Undecided):
            decided.append((text, EXACT.answers(text, "1")))
    assert decided == []


def test_nested_labels_and_ranges_are_read_in_linear_time():
    for opening, closing in ((r"1 < x < [", "]"), ("min [", "], 1"), (r"|x| \le (", ")"), (r"\text{area}: [", ", 1]")):
        with contextlib.suppress(exact.Undecided):
            assert not EXACT.answers(opening * 23 + "5" + closing * 23, "7")


def test_deep_or_repetitive_text_is_wrong_without_an_error():
    for piece in ("(", "{", r"\frac{1}{", r"\sqrt{", r"\text{", "x=", "1,", "-", r"\pm ", "1 m ", "0.", "2^{"):
        with contextlib.suppress(exact.Undecided):
            count = 990 // (len(piece) + 1)
            assert not EXACT.answers(piece * count + "5" + "}" * count * piece.endswith("{"), "7")
