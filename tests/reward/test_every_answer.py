"""`answer=all`: reading the closing list, each problem's verdict, and partial credit."""

import gc
import json
import random
import time

import pytest

from scored_rows import BOX, DAPO, HASHES, arguments, chain_row, own_format
from verl_composition import CompositionError, PromptStyle, Seed, compute_score
from verl_composition.chains.render import render
from verl_composition.chains.rows import to_row
from verl_composition.chains.wording import load_wording
from verl_composition.reward.grader import Grader

ROW = chain_row()
RIGHT, WRONG = ("0.75", "9", "196"), ("0.5", "8", "169")
LIST = "Problem 1: [A]\nProblem 2: [B]\nProblem 3: [C]"
STYLES = [
    LIST,
    "**Problem 1:** $[A]$  \n**Problem 2:** $[B]$  \n**Problem 3:** $[C]$",
    "### Final Answers\n- **Problem 1**: \\([A]\\)\n- **Problem 2**: \\([B]\\)\n- **Problem 3**: \\([C]\\)",
    "Problem 1: [A], Problem 2: [B], and Problem 3: [C].",
    "Problem 3: [C]\nProblem 1: [A]\nProblem 2: [B]",
    "1. $[A]$\n2. $[B]$\n3. $[C]$",
    "(1) [A] (2) [B] (3) [C]",
    "P1: [A]\nP2: [B]\nP3: [C]",
    "| Problem | Answer |\n|---|---|\n| 1 | $[A]$ |\n| 2 | $[B]$ |\n| 3 | $[C]$ |",
    "| Problem | What | Answer |\n|---|---|---|\n| Problem 1 | half | [A] |\n| Problem 2 | sum |"
    " [B] |\n| **3** | area | [C] |",
    "| Problem 1 | Problem 2 | Problem 3 |\n|---|---|---|\n| [A] | [B] | [C] |",
    "\\begin{align*}\n\\text{Problem 1: } & [A] \\\\\n\\text{Problem 2: } & [B]"
    " \\\\\n\\text{Problem 3: } & [C]\n\\end{align*}",
    "\\boxed{\\text{Problem 1: } <A>}\n\\boxed{\\text{Problem 2: <B>}}\n\\boxed{\\text{Problem 3}: <C>}",
    "\\boxed{\\begin{aligned}\\text{Problem 1: } & <A> \\\\ \\text{Problem 2: } & <B> \\\\"
    " \\text{Problem 3: } & <C>\\end{aligned}}",
    "\\boxed{\\begin{array}{l}\\text{Problem 1: } [A] \\\\ \\text{Problem 2: } [B] \\\\"
    " \\text{Problem 3: } [C]\\end{array}}",
    "The answer to Problem 1 is \\([A]\\). The answer to Problem 2 is \\([B]\\). The answer to"
    " Problem 3 is:\n\\[\n[C]\n\\]",
    "The answers to Problem 1, Problem 2 and Problem 3 are [A], [B] and [C], respectively.",
    "### Problem 1\nHalf.\n### Problem 2\nSum.\n### Problem 3\nSquare.\n\nFinal answers:\n[A]\n[B]\n[C]",
    "Halving gives [A]. Adding gives [B]. Squaring gives [C].",
    "第 1 题：[A]\n第 2 题：[B]\n第 3 题：[C]",
    "**第一题**\n计算得 [A]。\n**第二题**\n根据第一题，答案是 [B]。\n问题3：[C]",
    # One box after each solution.
    "### Problem 1\nWe halve.\n\\[\n[A]\n\\]\nSo $X = \\boxed{7}$.\n### Problem 2\nFrom Problem 1,"
    " $Y = \\boxed{5}$. The sum"
    " is [B].\n### Problem 3\nUsing the answer to Problem 2, the square is [C].",
    "**Step 1: Solve Problem 1**\nIt is [A], which Problem 3 will need.\n**Step 2: Solve Problem"
    " 2**\n1. Add.\n2. We get "
    "[B].\n**Step 3: Solve Problem 3**\nProblem 2 gave 9.\nThe square is [C].\n\n**Final Answer**\n[C]",
    "We solve Problem 1 and use it in Problem 2. Half is\n[A]. Now on to Problem 2. We add.\nThe sum is [B]. Last, "
    "Problem 3. We square.\nThat is [C].",
    # Boxes in the working, and corrections.
    "### Problem 1\nFirst \\boxed{1.5}, then \\boxed{2}.\n### Problem 2\n$\\boxed{\\phantom{2}}$ is \\boxed{4}\n\n"
    + LIST,
    "Problem 1: \\boxed{1}\nProblem 2: \\boxed{2}\nProblem 3: \\boxed{3}\n\nWait, that is wrong.\n\n" + LIST,
    "Problem 1: \\boxed{1}\nProblem 2: [B]\nProblem 3: [C]\nSorry, Problem 1 should be [A].",
    "Problem 1: [A]\nProblem 2: \\boxed{7}. No, I misread: [B]\nProblem 3: [C]\nSo X = \\boxed{7} and \\boxed{W = 14}.",
    "Problem 3: [C]\nProblem 1: [A]\nProblem 2: [B]\nThe final answer is [C].",
    "<think>Problem 1: \\boxed{1}</think>" + LIST,
    "### 1. Halving\nFirst \\boxed{1.5}, so [A]\n### 2. Sum\nWe get [B]\n### 3. Square\nWe get [C]",
    "Problem 1: [A]\nProblem 2: \\boxed{7}\nProblem 3: [C]\nI made a mistake in Problem 2. We add.\nSo it is [B].",
    LIST + "\nFinal answer: \\boxed{<A>, <B>, <C>}",
    LIST + "\nFinal answer: \\boxed{(<A>, <B>, <C>)}",
    LIST + "\n**Final Answer**: [A], [B], [C]",
    LIST.replace("\n", "\r\n\n") + "\nI hope that this helps.",
    "Problem 3: [C]\nProblem 1: [A]\nProblem 2: [B]\nThus we get [C]",
    "Halving gives [A]. Adding gives [B]. Squaring gives [C].\nFinal answer: [C]",
    "### Problem 1\nHalf.\n### Problem 2\nSum.\n### Problem 3\nSquare.\n\n[A]\n[B]\n[C]",
    "Problem 1: [A]\nProblem 2: \\boxed{7}\nProblem 3: [C]\nFor Problem 2, I miscounted. It is [B].",
    # A summary is no new answer.
    LIST + "\n\n**Final answer:** $\\boxed{<A>, <B> \\text{ and } <C>}$",
    LIST + "\n\\boxed{<A> \\quad <B> \\quad <C>}",
    LIST + "\nSo \\boxed{\\left(<A>;\\ <B>;\\ <C>\\right)}, which is all.",
    LIST + "\n\\boxed{<A>\\text{ pies},\\ Z = <B>,\\ <C>\\text{ tiles}}\nThe final answer is [C].",
    LIST + "\n\\boxed{\\begin{array}{l} <A> \\\\ <B> \\\\ <C> \\end{array}}",
    LIST + "\n最终答案：\\boxed{<A>、<B> 和 <C>}",
    LIST + "\nThe answers to Problem 1, Problem 2 and Problem 3 are \\boxed{<A>,<B>,<C>}",
    LIST + "\n\\boxed{\\text{P1: } <A> \\ \\text{P2: } <B> \\& <C>}",
    # Earlier answers without a box.
    "For Problem 1, the answer is <A>. Problem 2 has answer <B>. For Problem 3, the answer is [C].",
    "The answer to the first problem is <A>. The answer to the second problem is <B>.\nSo we get [C].",
    "Problem 1: <A>\nProblem 2: <B>\nProblem 3: [C]",
    "**Problem 1:** $<A>$ pies\n**Problem 2:** 4 + 5 is the sum.\nThat makes <B> pens.\n**Problem 3:**\n[C]",
    "Problem 1: <A>, Problem 2: <B>, and Problem 3: [C].",
    "Problem 1: <A>\nProblem 2: <B>\nThe final answer is [C].",
    "The answer to Problem 1 is <A>. The answer to Problem 2 is <B>, so we square it.\n[C]",
    "### Problem 1\n1.5 / 2\n#### <A>\n### Problem 2\nWe add.\nAnswer: <B>\n### Problem 3\n[C]",
    "### Problem 1\n[A]\n### Problem 2\nY = 5, so Z = <B>.\n### Problem 3\n[C]",
    "Problem 1: 2\nProblem 2: <B>\nProblem 3: [C]\nSorry, Problem 1 should be <A>.",
    "1. <A>\n2. <B>\n3. [C]",
    "| Problem 1 | <A> |\n| Problem 2 | <B> |\n| Problem 3 | [C] |",
    "第 1 题：<A>\n第 2 题的答案是 <B>。\n第 3 题：[C]",
    # A mention is no label.
    "### Problem 1\n[A]\n### Problem 2\n[B]\n### Problem 3\nAs in Problem 1, we get [C]",
    "### Problem 1\n[A]\n### Problem 2\n[B]\n### Problem 3\n1. Find W.\n2. [C]",
    "### Problem 1\n[A]\n### Problem 2\n[B]\n### Problem 3\n[C]\nCheck: Problem 2 gave 9, so W = \\boxed{14}",
]


def write(style, answers=RIGHT):
    for letter, answer in zip("ABC", answers, strict=True):
        style = style.replace(f"[{letter}]", f"\\boxed{{{answer}}}").replace(f"<{letter}>", answer)
    return style


def graded(response, row=ROW, **context):
    result = Grader("boxed").compute_score(**arguments(row, response, **context))
    return result | {"parts": json.loads(result["parts"])}


@pytest.mark.parametrize("style", STYLES)
def test_a_style_is_paid_only_if_every_answer_is_right(style):
    assert graded(write(style))["parts"] == [[True, None]] * 3
    assert graded(write(style))["score"] == 1
    for place in range(3):
        result = graded(write(style, [WRONG[at] if at == place else RIGHT[at] for at in range(3)]))
        assert (result["score"], result["acc"], result["wrong_link"]) == (0, 0, place < 2)
        assert [right for right, _ in result["parts"]] == [at != place for at in range(3)]


@pytest.mark.parametrize(
    "joint", [" or ", ", ", " ", "$ and $", " / ", "\nor maybe ", " or it could be ", " or X = ", " 或 "]
)
@pytest.mark.parametrize("letter", "ABC")
def test_alternatives_are_not_paid_in_either_order(joint, letter):
    for hedge in (f"[{letter}]{joint}\\boxed{{11}}", f"\\boxed{{11}}{joint}[{letter}]"):
        assert graded(write(LIST.replace(f"[{letter}]", hedge)))["score"] == 0


def test_no_response_is_paid_for_two_sets_of_golds():
    rng, words = random.Random(0), ["Problem 1: ", "Problem 2: ", "Problem 3: ", "\n", " or ", "Z = ", "answers ", "| "]
    other = json.loads(json.dumps(ROW).replace('\\"answer\\":\\"9\\"', '\\"answer\\":\\"8\\"'))
    paid = [0, 0]
    for _ in range(400):
        noise = ["".join(rng.choices([*words, "\\boxed{8}", "\\boxed{9}", "8 ", "9 "], k=3)) for _ in range(2)]
        response = write(f"Problem 1: [A]\nProblem 2: {noise[0]}\nProblem 3: [C]\n{noise[1]}")
        scores = [graded(response, row)["score"] for row in (ROW, other)]
        assert sum(scores) <= 1, response
        paid = [before + now for before, now in zip(paid, scores, strict=True)]
    assert min(paid) > 10


@pytest.mark.parametrize(
    "response",
    [
        ROW["prompt"][-1]["content"],
        write(LIST) + "\n" + ROW["prompt"][-1]["content"],
        "\\boxed{196}",
        write("Problem 1: [A]\nProblem 3: [C]"),
        write("Problem 1: [B]\nProblem 2: [A]\nProblem 3: [C]"),
        write(LIST)[:-1],
        write(LIST) + "\nProblem 2: \\boxed{",
        "<think>" + write(LIST),
        write("<think>Problem 1: [A]\nProblem 2: [B]</think>Problem 3: [C]"),
    ],
)
def test_what_is_not_a_whole_list_is_not_paid(response):
    assert graded(response)["score"] == 0


@pytest.mark.parametrize("ending", ["So it is [C].\n#### <C>", "#### [C]", "Answer: [C]"])
def test_a_final_answer_that_is_boxed_unasked_is_not_the_last_lines(ending):
    row = chain_row(own=own_format("openai/gsm8k", HASHES))
    assert graded(write(f"Problem 1: [A]\nProblem 2: [B]\n{ending}"), row)["parts"][:2] == [[True, None]] * 2


@pytest.mark.parametrize("own", [own_format("openai/gsm8k", HASHES), own_format("math_dapo", DAPO)])
@pytest.mark.parametrize(
    "style",
    [
        "### Problem 3\nThat makes \\boxed{<C> \\text{ tiles}}.\n\nProblem 1: [A]\nProblem 2: [B]\n@ <C>",
        "### Problem 3\n\\boxed{14^2}\nProblem 1: [A]\nProblem 2: [B]\nSo \\boxed{14^2}, or rather [C].\n@ <C>",
        "Problem 1: [A]\nProblem 2: [B]\nFirst \\boxed{14}.\nThen [C].\n@ <C>",
        "Problem 1: <A>\nProblem 2: <B>\n@ <C>",
        "We halve.\n@ <A>\nWe add.\n@ <B>\nWe square.\n@ <C>",
        "Problem 1\nIt is 1.5 / 2 = <<1.5/2=<A>>><A> pies.\nProblem 2\nZ = <B>\nProblem 3\n@ <C>",
        "Problem 1: <A>\nProblem 2: <B>\nSo it is [C].\n@ <C>",
        "Problem 1:\nHalf of it is 1.5 / 2 = <<1.5/2=<A>>><A>\n@ <A>\nProblem 2:\n@ <B>\nProblem 3:\n@ <C>",
        "Problem 1. Half of it is <A> pies.\n\nProblem 2. She has <B> pens.\n\nProblem 3. Square it.\n@ <C>",
    ],
)
def test_earlier_answers_are_read_under_another_format(own, style):
    row, style = chain_row(own=own), style.replace("@", "####" if own.ending == HASHES else "Answer:")
    assert Grader().grade(write(style), row).correct
    for place in range(3):
        grade = Grader().grade(write(style, [WRONG[at] if at == place else RIGHT[at] for at in range(3)]), row)
        assert [part.right for part in grade.parts] == [at != place for at in range(3)]


@pytest.mark.parametrize("ending", ["Answer: [C]", "**Answer:** $[C]$", "<answer>[C]</answer>", "#### [C]"])
def test_the_box_after_a_final_marker_overwrites_no_earlier_answer(ending):
    working = "### Problem 3\n\\boxed{<C> \\text{ tiles}}\n### Problem 1\n[A]\n### Problem 2\nIt is [B].\n"
    assert graded(write(working + ending), chain_row(own=own_format("mine", DAPO)))["score"] == 1


@pytest.mark.parametrize(
    "statement",
    [": 9 or 8", ": 8 or 9", ": 8, 9", ": 9 (or maybe 8)", ": maybe 9", ": at least 9", ": not 9", ": 9\nProblem 2: 8"],
)
def test_a_plain_statement_is_one_guess(statement):
    assert graded(write(f"Problem 1: [A]\nProblem 2{statement}\nProblem 3: [C]"))["score"] == 0


@pytest.mark.parametrize(
    ("style", "request_", "names_final"),
    [(PromptStyle(), "step by step.", False), (PromptStyle(BOX), "within \\boxed{}.", True)],
)
def test_the_closing_and_the_instruction_agree(style, request_, names_final):
    prompt = chain_row(style=style)["prompt"][-1]["content"]
    assert prompt.endswith(request_) and "Problem 3: \\boxed{...}" in prompt
    assert ("final answer" in prompt) == ("The final answer is the answer to Problem 3." in prompt) == names_final


def test_two_roots_in_separate_boxes_are_no_interval():
    seeds = [Seed.create("Solve $x^2 < 5x + 6$.", "(-1, 6)"), Seed.create("Square 14.", "196")]
    row = to_row(render(seeds, [], [], "all", PromptStyle(), load_wording("en"), 0.0), "any", 0)
    answers = ("\\boxed{-1 < x < 6}", "\\boxed{-1} and \\boxed{6}", "\\boxed{-1}, \\boxed{6}")
    grades = [Grader().grade(f"Problem 1: {answer}\nProblem 2: \\boxed{{196}}", row) for answer in answers]
    assert [grade.correct for grade in grades] == [True, False, False]


def test_a_lone_box_is_the_final_answer_and_no_wrong_earlier_one():
    assert graded("It is \\boxed{196}.")["parts"] == [[None, None], [None, None], [True, None]]
    grade = Grader().grade("It is \\boxed{196}.\n#### 196", chain_row(own=own_format("openai/gsm8k", HASHES)))
    assert [part.right for part in grade.parts] == [None, None, True]


def test_a_response_that_stops_in_the_last_problem_keeps_its_earlier_answers():
    response = write("### Problem 1\n[A]\n### Problem 2\nFirst \\boxed{4}, and then [B]\n### Problem 3\nWe")
    assert graded(response)["parts"] == [[True, None], [True, None], [None, None]]


def test_a_single_problem_is_read_as_any_plain_row():
    chain = render([Seed.create("Add 4 to 5.", "9")], [], [], "all", PromptStyle(), partial_credit=0.5)
    response = "Problem 1: \\boxed{9}\nSo Problem 1 is done, with \\boxed{\\text{Problem 1: } 9} and \\boxed{8}"
    for answer in ("8", "9"):
        assert compute_score("", response, answer, {"chain": chain.record}) == compute_score("", response, answer)


def test_thinking_that_the_template_opened_must_end():
    assert graded(write(LIST), thinking_open=True, partial_credit=1)["score"] == 0
    assert graded("Hm.</think>" + write(LIST), thinking_open=True)["score"] == 1


@pytest.mark.parametrize(
    "line", ["Aufgabe {number} ergibt \\boxed{...}", "{number}번: \\boxed{...}", "#{number} -> \\boxed{...}"]
)
def test_the_line_of_a_users_own_wording_is_read(tmp_path, line):
    (tmp_path / "own.json").write_text(json.dumps({"line": line}))
    row = chain_row(wording=load_wording(tmp_path / "own.json"))
    lines = [line.replace("{number}", str(n + 1)).replace("...", RIGHT[n]) for n in (1, 0, 2)]
    assert graded("Erst \\boxed{1}.\n" + "\n".join(lines), row)["score"] == 1


@pytest.mark.parametrize(
    ("linked", "answers", "share"),
    [
        ((1, 2), ("0.75", "9", "1"), 2 / 3),
        ((1, 2), ("0.75", "8", "196"), 1 / 3),
        ((1, 2), ("0.5", "9", "196"), 0),
        ((2,), ("0.5", "9", "196"), 2 / 3),
        ((1,), ("0.5", "9", "196"), 1 / 3),
    ],
)
def test_partial_credit_counts_a_problem_only_after_all_that_it_needs(linked, answers, share):
    row, response = chain_row(credit=0.3, linked=linked), write(LIST, answers)
    assert graded(response, row)["score"] == pytest.approx(0.3 * share)
    assert graded(response, row, partial_credit=0.6)["score"] == pytest.approx(0.6 * share)
    result = compute_score(**arguments(row, response, partial_credit=0.6), partial_credit=0.9)
    assert (result["score"], result["acc"]) == (pytest.approx(0.9 * share), 0)
    assert graded(write(LIST), row)["score"] == 1


def test_partial_credit_is_a_share():
    with pytest.raises(CompositionError, match="from 0 to 1"):
        compute_score(**arguments(ROW, ""), partial_credit=2)


@pytest.mark.parametrize(
    ("response", "parts"),
    [
        ("X = 7, Z = 9. \\boxed{196}", [[True, None], [True, None], [True, None]]),
        ("X = 6, Z = 8. \\boxed{169}", [[False, None], [False, "8"], [False, "169"]]),
        ("I cannot say.", [[None, None]] * 3),
    ],
)
def test_under_a_tail_reward_verdicts_come_from_the_symbols(response, parts):
    result = graded(response, chain_row("tail"), partial_credit=0.5)
    assert (result["parts"], result["score"]) == (parts, bool(parts[-1][0]))


@pytest.mark.parametrize(
    "piece", ["\\boxed{", "\\boxed{1} or ", "Problem 1: ", "Problem 2 \\boxed{1}\n", "\n", "\\textor", "#### 1"]
)
def test_time_is_linear(piece):
    def seconds(size):
        gc.collect()  # A full collection during the call would take longer than the call.
        start = time.process_time()
        graded((piece * 20 + "\\boxed{2}") * size)
        return time.process_time() - start

    assert seconds(200) < 30 * seconds(20) + 0.05


@pytest.mark.parametrize("piece", ["#", "#### "])
def test_a_response_that_only_repeats_the_final_marker_is_graded_at_once(piece):
    start = time.process_time()
    result = graded(piece * (50_000 // len(piece)), chain_row(own=own_format("openai/gsm8k", HASHES)))
    assert result["score"] == 0 and time.process_time() - start < 1
