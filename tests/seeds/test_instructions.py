"""What is learned as a source's instruction, and what stays because the problem needs it."""

import pytest

from seed_files import compose, rows_of, word_problems, write_jsonl
from verl_compose import prepare

UNLIKE = [
    "A ferry carries 37 cars on each of 6 trips. How many cars does it carry?",
    "Find the larger root of $x^2 - 11x + 28$",
    "Compute $17 \\cdot 23$.",
    "A baker has 94 rolls and sells 28. How many rolls are left?",
]
ALIKE = [row["problem"] for row in word_problems(6)]
CHINESE = ["一艘船每次运37辆车，运了6次，一共运了多少辆车？", "面包师有94个面包，卖了28个，还剩多少个？"]
FEW_SHOT = "Q: Ann has 3 figs and eats 1. How many remain?\nA: 3 - 1 = 2. #### 2\n\nQ: "
WORDINGS = [
    "@\n\nShow the result in LaTeX as \\boxed{your result}.",
    "@ Reason inside <think> </think> tags, then give the result inside <answer> </answer> tags.",
    "@\nWork on paper first. End with a line such as #### 42",
    "@\n\nRules:\n1. Be brief.\n2. Use at most 200 words.\n3. Close with \\boxed{...}, e.g. \\boxed{12}.",
    "@ Can you explain your reasoning?",
    "@\n请逐步推理，并把最终答案放在\\boxed{}中。",
    "@ Réfléchis bien avant de répondre.",
    "@ /no_think",
    "The user sets a task, in 2 lines or so.\nThe user wants the task done. User: @",
    "Answer the following maths question.\n@\nGive a short answer to the maths question.",
    "@\n---\nNo calculators, please.",
    'End with "The total is: ", as a last step.\n\n@',
    "@\nUse \\boxed{}. The answer lies between 0 and 999. If you are unsure, give your best answer.",
    "Löse die folgende Aufgabe. @",
    "Реши задачу и запиши ответ после ####.\n\n@",
    'You are a maths tutor. Be exacting with yourself, and end on "Final answer: N".\nProblem: @\nSolution:',
    "Question: @\nAnswer:",
    "Q: @\nA:",
    "### Instruction:\n@\n\n### Response:",
    "<question>@</question>",
    "<|im_start|>system\nToday is 3 May.<|im_end|>\n<|im_start|>user\n@<|im_end|>\n<|im_start|>assistant\n",
    "[INST] @ [/INST]",
    FEW_SHOT + "@\nA:",
]


def problems_of(texts, **flags):
    rows = [{"problem": text, "answer": str(300 + number)} for number, text in enumerate(texts)]
    return sorted(seed.problem for seed in prepare(rows, **flags))


@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize("problems", [UNLIKE, UNLIKE[::3], ALIKE, CHINESE], ids=["unlike", "two", "alike", "chinese"])
def test_an_instruction_is_learned_in_any_wording(wording, problems):
    assert problems_of([wording.replace("@", problem) for problem in problems]) == sorted(problems)


@pytest.mark.parametrize("wording", WORDINGS)
def test_a_learned_instruction_stands_once_in_a_kept_format(tmp_path, wording):
    rows = [
        {"prompt": [{"role": "user", "content": wording.replace("@", row["problem"])}], "answer": row["answer"]}
        for row in word_problems(4)
    ]
    compose("build", write_jsonl(tmp_path / "s.jsonl", rows), "--keep-format", "-o", tmp_path / "out.parquet")
    opening, _, ending = wording.partition("@")
    for row in rows_of(tmp_path / "out.parquet"):
        content = row["prompt"][0]["content"]
        assert content.startswith(opening) and content.endswith(ending)
        assert content.count(max(opening, ending, key=len)) == 1


NEEDED = [
    "@ Round your answer to the nearest whole number.",
    "@\nGive your answer in cents.",
    "@\n\nExpress the answer as a percentage.",
    "@\nGive the answer modulo 1000.",
    "@ Multiply your answer by ten.",
    "@\nAssume that nothing is lost.",
    "@\nTake $g = 9.8$.",
    "@\n结果保留两位小数。",
    "@\nRunde das Ergebnis auf ganze Zahlen.",
    "@ Donne la réponse en mètres.",
    "All numbers are written in base eight.\n@",
    "Answer in hours.\n\n@",
    "@ Give the answer's last digit only.",
    "@\nWrite the answer backwards.",
    "@\nReport the answer as it looks in a mirror.",
    "@\nReply with twice the result.",
    "@\n\nAndika tarakimu ya mwisho tu.",
    "@ 只写出答案的个位数字。",
    "In this task, a week has five days.\n@",
    "All prices include tax.\n@",
]


@pytest.mark.parametrize("wording", NEEDED)
@pytest.mark.parametrize("problems", [UNLIKE, ALIKE], ids=["unlike", "alike"])
@pytest.mark.parametrize("outer", ["@", "Please help.\n@\nEnd with \\boxed{}."])
def test_what_the_answer_depends_on_stays(wording, problems, outer):
    needed = [wording.replace("@", problem) for problem in problems]
    assert problems_of([outer.replace("@", problem) for problem in needed]) == sorted(needed)


@pytest.mark.parametrize(
    "template",
    [
        "A baker has {} rolls and sells 9. How many rolls are left?",
        "A rectangle has sides 9 and {}. Find its area.",
        "A rectangle has sides 9 and {}.\n\nGive its area.",
        "Mstatili una pande 9 na {}.\nTafuta eneo lake.",
        "Ein Rechteck hat die Seiten 9 und {}. Wie groß ist es?",
        "A farmer keeps hens and goats.\nHe counts {} heads and 90 legs. How many goats has he?",
        "Two friends play a game. One rolls {} dice. How many outcomes are there?",
        "How many pairs can be chosen from {} cards? Each pair counts once.",
        "Find the sum of the digits of:\n{}",
        "Mr. Oak has {} pens and buys 9. How many has he?",
        "Given that\n$x = {}$, what is $2x$?",
        "What is the area?\n[asy]\ndraw(circle((0,0),{}));\n[/asy]",
        "What is half of {}/7? Express your answer as a mixed number.",
        "A wrong answer costs a point. Ann has {} points and errs 9 times. How many points are left?",
        "A week has seven shifts.\nBo works {} weeks. How often does he come?",
        "Radius: {}. What is the area of the disc?",
        "Price: 9\nPrice: {}\nWhat is the total?",
        "Simplify:\n{}/91",
        "Reverse the digits of the number below and give that as your answer.\n{}",
        "Please answer with the next prime after this one.\n{}",
        "Sort these and put the middle one in \\boxed{{}}.\n{}, 9, 140",
        "Solve for x: x + 9 = {}",
        "Evaluate the following and box the result as \\boxed{{}}: {} + 9",
        "A pupil answers {} questions and skips 9. The rest of the questions are wrong.",
        "长方形的长是{}，宽是9。求它的面积。",
    ],
)
@pytest.mark.parametrize("count", [2, 12])
def test_problems_of_one_template_stay_whole(template, count):
    problems = [template.format(21 + 7 * number) for number in range(count)]
    assert problems_of(problems, always_compose="all") == sorted(problems)


def test_a_request_for_a_box_that_cannot_be_cut_is_named(caplog):
    texts = [f"{problem} Use \\boxed{{}}. Round to two places." for problem in ALIKE]
    assert problems_of(texts) == sorted(texts)
    assert "stays in each problem" in caplog.text and "Use \\boxed{}. Round" in caplog.text


def test_a_shared_question_stays_under_an_opening_that_asks_too():
    problems = [f"A box has edges 9, 5 and {edge}. Find its volume and explain why." for edge in (21, 28, 35)]
    assert problems_of([f"Solve this task now.\n{problem}" for problem in problems]) == problems


def test_a_request_for_a_box_is_parted_from_a_rounding():
    texts = [f"{problem} Round to two places, and put the result in \\boxed{{}}." for problem in ALIKE]
    assert problems_of(texts) == sorted(f"{problem} Round to two places" for problem in ALIKE)


def test_each_source_has_its_own_and_a_few_rows_may_lack_it(tmp_path):
    rows = word_problems(40)
    endings = {"a": "\nEnd with <result>N</result>.", "b": "\n最后写出答案。"}
    given = [
        row | {"data_source": source, "problem": row["problem"] + endings[source] * (number > 1)}
        for number, (row, source) in enumerate(zip(rows, "ab" * 20, strict=True))
    ]
    seeds = write_jsonl(tmp_path / "s.jsonl", given)
    assert {seed.problem for seed in prepare([seeds])} == {row["problem"] for row in rows}
    said = compose("prepare", seeds, "-o", tmp_path / "bank.parquet").stdout
    assert all(
        f'19 problems, unless you prepare with --as-is: "{ending.strip()}"' in said for ending in endings.values()
    )
    assert {seed.problem for seed in prepare(seeds, as_is=True)} == {row["problem"] for row in given}


def test_instructions_with_a_mark_are_told_apart_where_no_column_names_the_source():
    problems = [row["problem"] for row in word_problems(12)]
    wordings = ["@", WORDINGS[0], WORDINGS[1], "Give the result between <r1> and </result>.\n@"] * 3
    assert problems_of(map(str.replace, wordings, "@" * 12, problems)) == sorted(problems)


def test_an_evaluation_set_is_matched_without_its_instruction():
    held_out = [{"problem": "Think long and hard about the answer. " * 9 + problem} for problem in UNLIKE[1:3]]
    assert problems_of(UNLIKE, exclude=held_out) == sorted(UNLIKE[::3])


@pytest.mark.parametrize(
    "label",
    ["Problem 2. ", "**Problem 12.** ", "## Task A-1.3\n\n", "Question 7 (5 points): ", "3. ", "第2题：", "Q4) "],
)
@pytest.mark.parametrize("keep_format", [False, True])
def test_a_label_is_taken_off(label, keep_format):
    [seed] = prepare([{"problem": label + UNLIKE[0], "answer": 222}], keep_format=keep_format)
    assert seed.problem == UNLIKE[0] and not (seed.format and seed.format.opening)


@pytest.mark.parametrize(
    "problem",
    ["Problem 3 is worth 7 points. What is twice that?", "1. Find 3 + 4.\n2. Double it.", "2.5 is half of what?"],
)
def test_a_number_that_is_no_label_stays(problem):
    assert problems_of([problem]) == [problem]


def test_chat_tokens_go_from_an_end_and_drop_a_row_from_within():
    texts = [UNLIKE[0] + "<|im_end|>\n<|im_start|>assistant\n", "Eli has 22.<|eot_id|>He finds 8. Total?", UNLIKE[2]]
    rejects = []
    assert problems_of(texts, rejects=rejects) == sorted(UNLIKE[::2])
    assert [reject.reason.value for reject in rejects] == ["chat_tokens"]
    assert problems_of(texts, keep_format=True) == [UNLIKE[2]]
