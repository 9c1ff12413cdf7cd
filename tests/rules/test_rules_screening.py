"""Seeds that must have no role at all, beside sound ones that look like them."""

import pytest

from verl_composition.analysis.rules import NoHead, NoSite, SeedFault, analyse, candidate_sites, find_heads, seed_fault

BROKEN = {
    SeedFault.SEVERAL_QUESTIONS: [
        "A sequence starts at 7.\n(1) Find its general term.\n(2) Let $T$ be the sum of 18 terms. Find $T$.",
        "A plot is 23 m by 16 m.<br/>$(1)$ If it is fenced, find the length;<br/>$(2)$ Given grass, find the area.",
        "A cube has edge 14. Find:\n1. its volume\n2. its surface area",
        "A cube has edge 14. (Ⅰ) Its volume is ____; (Ⅱ) its area is ____.",
        r"A cube has edge 14. \textbf{(a)} Work out its volume. \textbf{(b)} Work out its area.",
        "A cube has edge 14. Part 1: What is its volume? Part 2: Now double the edge and give the volume.",
        "A cube has edge 14. i) Obtain its volume. ii) Hence obtain its mass.",
        "A cube has edge 14. ① Find its volume. ② Find its area.",
        "Solve the equations: (1) $2x = 14$; (2) $3x = 51$.",
        "How many diagonals has a polygon with\na) 13 sides;\nb) 19 sides?",
        "A cube has edge 14. What is its volume? What is its area?",
        "A cube has edge 14. Find the volume. Also find the area.",
        "A cube has edge 14. Find its volume. Find its surface area.",
        "A cube has edge 14. What is its volume, and what is its area?",
        "A cube has edge 14. The volume is ______, and the area is ______.",
        "Let $x + y = 14$ and $x - y = 6$. What is $xy$? What is $2x + y$?",
        r"A cube has edge 14. \begin{enumerate}\item Find its volume. \item Find its area.\end{enumerate}",
        "A cube has edge 14. Find its volume and its area.",
        "A cube has edge 14. Find the volume, and determine the area.",
        "正方体的棱长为14。（1）求它的体积；（2）求它的表面积。",
        "正方体的棱长为14，它的体积是多少？表面积是多少？",
        "计算：(1) 14×9；(2) 17×8",
    ],
    SeedFault.MISSING_CONTEXT: [
        "Let $K=T N Y W R$. A polygon has $K+6$ sides. How many diagonals has it?",
        r"Let $T = \text{TNFTPP}$. Add 14 to $T$.",
        "Let $N$ be the number you receive. Add 14.",
        "Let $N$ be the number passed from your teammate. Add 14.",
        "Let $A$ be the answer to Problem 7. Add 14.",
        "Find the perimeter of the rectangle from part (b) after each side grows by 7.",
        "With the same urn as in (a), draw 14 balls. How many are left?",
        "Repeat part (c) for a rod of length 14.",
        "Using the data of Exercise 3.2, add 14 to the mean.",
        "For the triangle of Question 5, find the area if the base is 14.",
        "In the same situation as before, how far are 14 laps?",
        "在(1)的条件下，若边长为14，求面积。",
        "上题中，若速度为14，求路程。",
    ],
    SeedFault.NOT_ONE_ANSWER: [
        "The number 1236 is a multiple of its digits. Find another such number.",
        "The number 1236 is a multiple of its digits. Compute two other such numbers.",
        "The number 1236 is a multiple of its digits. Can you find another?",
        "Name one of the divisors of 1236.",
        "写出一个能被14整除的三位数。",
    ],
    SeedFault.STRAY_DELIMITER: [r"Ann has $$43$ dollars and spends $20\%$. What is left?"],
    SeedFault.OWN_LABEL: ["Problem 2. Add 14 and 9.", r"$\textbf{Problem 5.}$ Add 14 and 9.", "第2题：14加9是多少？"],
    SeedFault.CHAT_TOKENS: [
        "Add 14 and 9.<|im_end|>\n<|im_start|>assistant",
        "[INST] Add 14 and 9. [/INST]",
        "<｜User｜>Add 14 and 9.",
        "<start_of_turn>user\nAdd 14 and 9.",
    ],
}
SOUND = [
    r"Of 26 parts 10 are green. What is the chance of green? Write it as $\frac{p}{q}$ in lowest terms. What is $p+q$?",
    "Of 26 parts 10 are green. What is the chance of green? Call it $m/n$. What is $m+n$?",
    "A tank of 260 liters loses 14 a day. How long does it last? In other words, how many days pass until it is dry?",
    "Ann has 26 plums and eats 14. How many plums does she have left? How many plums are left?",
    'Ann asks, "How old are you?" Bo is 14 years older than Ann, who is 26. How old is Bo?',
    r"Find the number $N$ of subsets of 14 things. Compute $N \bmod 97$.",
    "Find the roots of $x^2 - 14x + 33$. What is their product?",
    "An integer meets these conditions: (a) it is odd; (b) it exceeds 140. Find the least one with (a) and (b).",
    "Find the least $n$ such that:\n(1) $n$ is a multiple of 17;\n(2) $n$ exceeds 140.",
    "Let $f(1) = 14$ and $f(2) = 26$ for a linear $f$. Find $f(9)$.",
    "Of 26 pupils, 14 solved problem 1. How many did not?",
    "A truck takes 26 pieces of part $B$, of 14 tons each. What do they weigh?",
    "Each term is 14 more than the previous term, and the first is 26. Find the ninth.",
    "整数n满足：（1）n是17的倍数；（2）n大于140。求n的最小值。",
    "袋中有26个球，其中14个是红球，摸到红球的概率是多少？把它写成最简分数p/q，p+q是多少？",
]


@pytest.mark.parametrize("fault, problem", [(fault, case) for fault, cases in BROKEN.items() for case in cases])
def test_a_broken_seed_is_refused_by_name(fault, problem):
    seed = analyse(problem, "4321")
    assert (seed.heads, seed.sites, seed.no_head, seed.no_site) == ((), (), fault.value, fault.value)


@pytest.mark.parametrize("problem", SOUND)
def test_one_question_is_kept_however_it_is_put(problem):
    seed = analyse(problem, "4321")
    assert (seed.no_head, seed.no_site) == ("", "")


@pytest.mark.parametrize(
    "problem, answers",
    [
        ("Make 179 from these numbers: 25, 7, 4.", ["179", r"25 \times 7 + 4", "25*7+4 = 179"]),
        ("Using the numbers [25, 7, 4], create an equation that equals 179.", ["179", "(25*7)+4"]),
        ("Insert signs between 25, 7 and 4 so that the result is 179.", ["179"]),
        ("How can you get 24 with 3, 8, 5 and 4, using each exactly once?", ["24", "3*8*(5-4)"]),
        ("Numbers: 25, 7, 4. Target: 179. Use +, -, * and /.", ["179"]),
        ("Find the prime factorization of 2016.", [r"2^5 \cdot 3^2 \cdot 7"]),
        ("Express 826,000 in scientific notation.", [r"8.26 \times 10^{5}"]),
        ("用3、8、5、4通过加减乘除算出24。", ["24", "3×8×(5-4)"]),
    ],
)
def test_an_expression_is_not_its_value(problem, answers):
    assert {seed_fault(problem, answer) for answer in answers} == {SeedFault.ASKS_FOR_AN_EXPRESSION.value}


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("In how many ways can you insert signs between 1, 2, 3 and 4 to get 4?", "4"),
        ("Write an equation for 3 more than twice a number being 9, and solve for it.", "3"),
        ("How many subsets has a set of 10 things?", "2^{10}"),
        ("What is the median of 14, 9 and 30?", "14"),
    ],
)
def test_a_value_that_happens_to_be_printed_is_no_fault(problem, answer):
    assert not seed_fault(problem, answer)


def test_a_pair_must_be_in_lowest_terms():
    problem = r"Find positive integers $m$ and $n$ with $\frac{1}{6} + \frac{3}{10} = \frac{m}{n}$."
    assert seed_fault(problem, "7, 15") == SeedFault.NOT_ONE_ANSWER.value
    assert find_heads(problem.replace("positive", "relatively prime"), "7, 15")


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("Is 391 a prime?", r"\text{No}"),
        ("Is 391 a prime? Answer 1 for yes and 0 for no.", "0"),
        ("391 is a prime.", "False"),
        ("Decide whether 391 is odd or even.", "odd"),
        ("Tom runs 71 seconds and Priya 68. Who is faster?", r"\text{Priya}"),
        ("Which is a multiple of 17? (A) 51 (B) 57 (C) 67 (D) 87", "51"),
        ("Which is a multiple of 17?\nA. 51\nB. 57\nC. 67", "A"),
        ("Which is a multiple of 17? (a) 51 (b) 57 (c) 67 (d) 87", "a"),
        (r"Which is a multiple of 17? $\text{A) } 51 \quad \text{B) } 57 \quad \text{C) } 67$", "51"),
        ("Which is a multiple of 17? A) 51 B) 57", "A"),
        ("391是质数吗？", "不是"),
        ("下列各数中是17的倍数的是 A．51 B．57 C．67", "A"),
    ],
)
def test_what_a_coin_passes_is_no_tail(problem, answer):
    seed = analyse(problem, answer, trusted=True)
    assert (seed.sites, seed.no_site, candidate_sites(problem, answer)) == ((), NoSite.CHOICE.value, [])


@pytest.mark.parametrize("question", ["Can you tell how many are left?", "Do you know the number left?"])
def test_a_polite_question_is_no_coin(question):
    assert analyse(f"Ann has 26 plums and eats 17. {question}", "9").sites


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("A gas expands by 3 liters at 100 kPa. What is the work, in joules?", "-300"),
        ("Find the potential energy, in joules, of 2 kg at a height of 15 m.", "300"),
        ("How many liters does 3 mol of gas fill at STP?", "67"),
        ("How many bytes are in 14 kilobytes?", "14336"),
        ("A capacitor lags its source. Find the phase in radians.", r"\frac{\pi}{4}"),
        ("质量为2千克的物体在15米高处，它的重力势能是多少？", "300"),
    ],
)
def test_a_science_answer_that_rests_on_a_convention_has_no_head(problem, answer):
    assert analyse(problem, answer, trusted=True).no_head == NoHead.CONVENTION.value


def test_everyday_units_in_latex_make_no_measurement():
    assert find_heads(r"A field is $13 \mathrm{~m}$ by $19 \mathrm{~m}$. Find its area.", "247")[0].value == 247
    assert find_heads(r"A car goes $247 \mathrm{~km}$ in $2 \mathrm{~h}$. Find its speed.", "123.5")[0].value == 1235
    [dropped] = find_heads(r"A ball is dropped from $20 \mathrm{~m}$. How many seconds does it fall?", "2.02")
    assert dropped.kind == "measured"


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("Place the numbers 1 to 5, once each, as $(a,b,c,d,e)$ with $a+b=9$. Enter the ordered tuple.", "(5,4,1,2,3)"),
        ("Sort 31, 14 and 26 from least to greatest.", "14, 26, 31"),
    ],
)
def test_an_order_has_no_head_since_no_sum_depends_on_it(problem, answer):
    assert analyse(problem, answer).no_head == NoHead.ON_SHOW.value
