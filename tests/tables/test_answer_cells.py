"""Answer cells that would give a wrong label, or one that nothing is paid for."""

import openpyxl
import pytest

from verl_composition.analysis.prepare import prepare_bank
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.analysis.seeds.drops import Drop


@pytest.mark.parametrize(
    "cell, number",
    [
        ("9 (apples)", "9"),
        ("9(apples)", "9"),
        ("2.5 (square feet)", "2.5"),
        ("3/4 (cup)", "3/4"),
        ("1,200 ($)", "1,200"),
        ("60 (km/h)", "60"),
        ("5(m/s)", "5"),
        ("12 (m^2)", "12"),
        ("12(cm^2)", "12"),
        ("14 (ice-cream cones)", "14"),
        ("-4 (°C)", "-4"),
        ("7 (Äpfel)", "7"),
        ("9（个）", "9"),
        ("4 + 5 = 9\n#### 9 (apples)", "9"),
    ],
)
def test_a_unit_in_brackets_is_taken_off(cell, number):
    assert answer_in_cell(cell) == number


@pytest.mark.parametrize(
    "cell",
    [
        *("2(x)", "2 (x)", "2(m)", "2 (a+b)", "2(π)", "3 (mod 7)", "3 (or 4)", "5 (million)", "5（万）", "2 (pi)"),
        *("2(m-h)", "2(N-K)", "3(l*h)", "4(s^2)"),
    ],
)
def test_brackets_that_change_the_value_stay(cell):
    assert answer_in_cell(cell) == cell


@pytest.mark.parametrize(
    "cell",
    [
        [7, 7],
        [1.0, 1],
        ["7", "7"],
        '["7", "7"]',
        ["7", "it falls to the ground and then it stops"],
        r"x=\boxed{3} or x=\boxed{-5}",
        r"So the roots are $\boxed{3}$ and $\boxed{-5}$.",
        r"$\boxed{3}, \boxed{-5}$",
        r"$x=\boxed{7}$ and $y=\boxed{7}$",
        r"If $x>0$ then $\boxed{3}$; if not, then $\boxed{-5}$.",
        "(a) $\\boxed{3}$\n(b) We add 2, so it is $\\boxed{5}$.",
        r"The least is $\boxed{3}$. The greatest is $\boxed{9}$.",
        r"$x=\boxed{3}$ 或 $x=\boxed{-5}$",
    ],
)
def test_one_part_is_not_taken_for_the_answer(cell):
    assert answer_in_cell(cell, worked=True) is Drop.SEVERAL_ANSWERS


@pytest.mark.parametrize(
    "cell",
    [
        [12],
        ["12", "12.0"],
        r"It is $\boxed{12}$. In another way, it is 3 times 4, and so $\boxed{12}$.",
        r"Each has $\boxed{3}$, so the four have $\boxed{12}$.",
        r"\boxed{\boxed{12}}",
    ],
)
def test_one_answer_said_twice_is_one(cell):
    assert answer_in_cell(cell, worked=True) == "12"


@pytest.mark.parametrize("cell", [r"\frac{9}{2^{9}", "3}", "}{", [r"\sqrt{2"]])
def test_an_answer_that_no_box_can_hold_is_dropped(cell):
    assert answer_in_cell(cell) is Drop.UNPAYABLE_ANSWER


@pytest.mark.parametrize(
    "texts, kept",
    [
        (["1.234,5", "3,75", "23.400"], []),
        (["23.400"], []),
        (["1.250.000", "1.275"], []),
        (["3,75 €", "12,5 %", r"\frac{1}{2}", "0.125"], ["0.125", r"\frac{1}{2}"]),
        (["3.142", "1,250", "1, 2"], ["1, 2", "1,250", "3.142"]),
    ],
)
def test_european_numbers_stored_as_text_in_a_workbook(tmp_path, texts, kept):
    book = openpyxl.Workbook()
    book.active.append(["problem", "answer"])
    for number, cell in enumerate([*texts, 2.125]):
        book.active.append([f"What is entry {number + 20}?", cell])
    book.save(tmp_path / "s.xlsx")
    loaded = prepare_bank([tmp_path / "s.xlsx"])
    assert sorted(seed.answer for seed in loaded.seeds) == sorted([*kept, "2.125"])
    assert [reject.reason for reject in loaded.rejects] == [Drop.AMBIGUOUS_NUMBER] * (len(texts) - len(kept))
