"""A row is composed only if it, and its source, look like quantitative problems. The user may overrule that."""

import json

import pytest

from rl_sources import MATHEMATICS, NOT_MATHEMATICS, TRIVIA, verl_rows
from seed_files import compose, rows_of, word_problems, write_jsonl
from verl_compose import prepare
from verl_compose.rules import analyse
from verl_composition.errors import CompositionError

SUMS = [(row["problem"], row["answer"]) for row in word_problems(8)]


def composed(rows, **flags):
    return [seed for seed in prepare(rows, **flags) if seed.heads or seed.sites]


@pytest.mark.parametrize("name", NOT_MATHEMATICS)
@pytest.mark.parametrize("keep_format", [False, True])
def test_only_the_mathematics_of_a_mix_is_composed(name, keep_format):
    rows, rejects = verl_rows(name, NOT_MATHEMATICS[name]) + verl_rows("sums", SUMS), []
    seeds = prepare(rows, keep_format=keep_format, rejects=rejects)
    assert {(seed.problem, seed.answer) for seed in seeds} == set(SUMS)
    assert len(rejects) == len(NOT_MATHEMATICS[name])


@pytest.mark.parametrize("name", MATHEMATICS)
def test_mathematics_in_other_styles_is_composed(name):
    seeds = list(prepare(verl_rows(name, MATHEMATICS[name])))
    assert len(seeds) == 6 and all(seed.sites for seed in seeds) and sum(bool(seed.heads) for seed in seeds) >= 5


def test_a_source_that_mixes_both_keeps_only_its_clear_problems():
    doubtful = [pair for pair in TRIVIA if "in total" not in pair[0]]
    assert {seed.problem for seed in composed(verl_rows("mix", doubtful + SUMS))} == {problem for problem, _ in SUMS}


def test_a_stray_row_in_a_sound_source_is_kept_for_depth_one(tmp_path):
    seeds = write_jsonl(tmp_path / "s.jsonl", verl_rows("sums", [*SUMS, TRIVIA[6]]))
    assert "not_quantitative 1" in compose("prepare", seeds, "-o", tmp_path / "bank.parquet").stdout
    for depth, expected in ((1, True), (2, False)):
        compose("build", seeds, "--depth", depth, "--answer", "all", "-o", tmp_path / "out.parquet")
        assert any("Otters" in row["prompt"][0]["content"] for row in rows_of(tmp_path / "out.parquet")) is expected


def test_the_user_overrules_a_source_in_either_direction(tmp_path):
    legs = [(f"Count the legs of Herd {n}.", str(4 * n)) for n in range(13, 19)]
    path = write_jsonl(tmp_path / "s.jsonl", verl_rows("herds", legs) + verl_rows("sums", SUMS))
    assert len(composed(path)) == len(SUMS)
    for name in ("herds", "s.jsonl", str(path), "all"):
        assert len(composed(path, always_compose=name)) == len(SUMS) + len(legs)
    rejects = []
    seeds = composed(path, always_compose="all", never_compose=["sums"], rejects=rejects)
    assert {seed.problem for seed in seeds} == {problem for problem, _ in legs}
    assert {reject.reason.value for reject in rejects} == {"never_compose"}
    with pytest.raises(CompositionError, match=r"names `sum`.*`herds`.*`sums`"):
        prepare(path, never_compose="sum")
    with pytest.raises(CompositionError, match="both name `sums`"):
        prepare(path, never_compose="sums", always_compose="sums")


def test_a_bank_can_be_overruled_too():
    bank = prepare(
        verl_rows("herds", [("Count the legs of Herd 13.", "52")]) + verl_rows("sums", SUMS), keep_format=True
    )
    assert [seed.answer for seed in composed(bank, always_compose="herds", never_compose="sums")] == ["52"]


def test_a_source_with_no_mathematics_says_how_to_go_on():
    with pytest.raises(CompositionError, match=r"not_quantitative_source: 10.*--always-compose"):
        prepare(verl_rows("search", TRIVIA), keep_format=True)


@pytest.mark.parametrize(
    "problem, answer, reason",
    [
        (*TRIVIA[0], "not_quantitative"),
        (*TRIVIA[1], "not_quantitative"),
        (*TRIVIA[2], "text_answer"),
        (*TRIVIA[3], "not_quantitative"),
        ("What is the date 40 days after 2 May, 3 years on?", "June 11, 1931", "text_answer"),
        ("Of 12 rooms, each third is free. Which is the last?", "Room 12", "text_answer"),
        (*NOT_MATHEMATICS["letters"][0], "not_quantitative"),
        ("Fill a 2 by 2 grid with 4 distinct digits.", "1 2\n3 4", "text_answer"),
        *((*pair, "missing_context") for pair in NOT_MATHEMATICS["relay"]),
        ("How can 95 be made from 9, 14, 31? Each may be used once.", "95", "asks_for_an_expression"),
        ("Your cards are 9, 14 and 31, and your goal is 95.", "95", "asks_for_an_expression"),
        ("Find a multiple of 17 that ends in 3.", "153", "not_one_answer"),
        ("Suggest two possible sides of a rectangle of area 36.", "4, 9", "not_one_answer"),
        ("What could the remainder be if 14 divides $2n$?", "7", "not_one_answer"),
        (r"若 $\cos(x+\theta)$ 是奇函数, 则 $\theta$ 的一个取值为 $(\quad)$", r"\frac{\pi}{2}", "not_one_answer"),
        ("若 $x^2>49$，则 $x$ 的值可以是____。", "8", "not_one_answer"),
    ],
)
def test_a_row_without_evidence_has_no_role(problem, answer, reason):
    seed = analyse(problem, answer)
    assert (seed.heads, seed.sites, seed.no_head, seed.no_site) == ((), (), reason, reason)


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("How many bits are in 14 bytes?", "112"),
        ("How many diagonals has a hexagon?", "9"),
        ("Ann was born in 1987. In which year did she turn 34 years old?", "2021"),
        ("Let $T$ be the number of primes below 40. Find $3T$.", "36"),
        ("Let $n$ be the smallest integer whose square exceeds 200. Find $3n$.", "45"),
        ("Find an integer $n$ from 0 to 16 with $5n \\equiv 3 \\pmod{17}$.", "4"),
        ("Convert the hexadecimal number 143 to decimal.", "323"),
    ],
)
def test_a_problem_that_looks_like_those_keeps_its_head(problem, answer):
    assert analyse(problem, answer).heads[0].value == int(answer)


@pytest.mark.parametrize(
    "problem, answer",
    [
        ("Convert the binary number 101000011 to hexadecimal.", "143"),
        ("Convert the decimal number 323 to hex.", "143"),
        ("Write the base-10 number 323 in base sixteen.", "143"),
        ("把十进制数83转换为八进制数是多少？", "123"),
        (r"Write $\sqrt{71}$ in simplest radical form.", r"\sqrt{71}"),
        (r"Reduce $\dfrac{14}{33}$ as far as you can.", "14/33"),
        ("What is the larger of 0.47 and 0.409?", "0.47"),
        ("What is the median of 14, 9 and 30?", "14"),
    ],
)
def test_an_answer_in_another_base_or_on_show_has_no_head(problem, answer):
    assert analyse(problem, answer).heads == ()


@pytest.mark.parametrize(
    "aside",
    [
        'A sign says "open 7 days, 80 stalls".',
        "A sign says 'open 7 days, 80 stalls'.",
        "Reply with a fraction in lowest terms [ex., 7/80].",
        "Respond with a fraction like 7/80.",
        "\n\n_______\n7     7\n|  80 |\n!_____!\n\n",
        "\n\nExample:\nA bag has 7 red beads.\nIt has 80 in all.\n\n",
    ],
)
def test_a_number_that_is_only_shown_is_no_site(aside):
    seed = analyse(f"A bag has 14 red and 23 blue beads. {aside} What is the chance of red?", "14/37")
    assert {site.value for site in seed.sites} == {14, 23}


@pytest.mark.parametrize("names, golds", [("ABCD", "bcab"), (["ans0", "ans1", "ans2"], "1202"), ("ABC", "CCCC")])
def test_a_label_that_points_to_an_option_column_is_dropped(names, golds):
    rows = [
        {"question": q, "answer": gold, **dict.fromkeys(names, a)} for (q, a), gold in zip(SUMS, golds, strict=False)
    ]
    with pytest.raises(CompositionError, match="multiple_choice: 4"):
        prepare(rows)
    assert len(composed([row | {"answer": row[names[0]]} for row in rows])) == 4


def test_a_unit_column_goes_into_the_problem():
    units = ["kJ", "$10^4$", "kg/min", " ", "Fractions", "plums"]
    rows = [{"problem_text": q, "answer_number": a, "unit": unit} for (q, a), unit in zip(SUMS, units, strict=False)]
    endings = [f" Give the answer in units of {unit}." for unit in units[:3]] + [""] * 3
    seeds = prepare(rows)
    assert {seed.problem for seed in seeds} == {q + ending for (q, _), ending in zip(SUMS, endings, strict=False)}
    assert not any(site.value in (10, 4) for seed in seeds for site in seed.sites)
    assert all(seed.problem.endswith("units of kJ.") for seed in prepare([row | {"unit": "kJ"} for row in rows]))


def test_a_unit_beside_the_value_in_a_mapping_goes_into_the_problem():
    seeds = prepare([{"problem": q, "answer": {"value": a, "unit": "$10^4$ J"}} for q, a in SUMS])
    assert {(seed.problem, seed.answer) for seed in seeds} == {
        (f"{q} Give the answer in units of $10^4$ J.", a) for q, a in SUMS
    }


def test_a_prompt_that_lacks_its_unit_is_not_composed():
    rows = verl_rows("science", [SUMS[0], (SUMS[1][0] + " Answer in kJ.", SUMS[1][1])])
    assert [seed.answer for seed in prepare([row | {"unit": "kJ"} for row in rows], keep_format=True)] == [SUMS[1][1]]


@pytest.mark.parametrize("opening", ["Let me solve this step by step.\n<think>", "Let me work through it.", ""])
@pytest.mark.parametrize("keep_format", [False, True])
def test_the_assistants_opening_is_no_part_of_the_problem(opening, keep_format):
    form = "A pupil asks and a tutor replies.\nUser: @ Write the result in \\boxed{}.\nAssistant: " + opening
    rows = verl_rows("base", [(form.replace("@", q), a) for q, a in SUMS])
    assert {(seed.problem, seed.answer) for seed in composed(rows, keep_format=keep_format)} == set(SUMS)


@pytest.mark.parametrize(
    "form",
    [
        "Human: @\n\nAssistant:",
        "### Human: @\n### Assistant: Happy to help.",
        "USER: @ ASSISTANT: Let me see.",
        "### Instruction:\n@\n\n### Response: Let me think.",
    ],
)
@pytest.mark.parametrize("keep_format", [False, True])
def test_the_speakers_of_a_plain_text_template_are_no_part_of_the_problem(form, keep_format):
    rows = verl_rows("base", [(form.replace("@", q), a) for q, a in SUMS])
    assert {(seed.problem, seed.answer) for seed in composed(rows, keep_format=keep_format)} == set(SUMS)


@pytest.mark.parametrize("wrap", [lambda a: {"question": "q", "target": a}, lambda a: json.dumps({"value": int(a)})])
def test_a_gold_inside_a_mapping_is_read(wrap):
    assert {(seed.problem, seed.answer) for seed in composed(verl_rows("m", [(q, wrap(a)) for q, a in SUMS]))} == set(
        SUMS
    )


@pytest.mark.parametrize("name", ["s.json", "s.jsonl"])
def test_a_row_may_be_a_list_of_turns(tmp_path, name):
    rows = [[{"from": "human", "value": q}, {"from": "assistant", "ground_truth": {"value": a}}] for q, a in SUMS]
    path = write_jsonl(tmp_path / name, rows if name.endswith("l") else [rows])
    assert {(seed.problem, seed.answer) for seed in composed(path)} == set(SUMS)


def test_parts_are_seen_through_doubled_backslashes():
    problem = r"A tank holds \\(84\\) litres. \\((1)\\) Find a half of it; \\((2)\\) Find a seventh."
    assert analyse(problem, "12").no_head == "several_questions"


@pytest.mark.parametrize("opening, closing", [("\\[", "\\]"), ("$$", "$$")])
def test_check_accepts_a_symbol_in_a_table_in_display_mathematics(tmp_path, opening, closing):
    table = "\\begin{tabular}{|c|c|}\n17 & ? \\\\\n1 & 1\n\\end{tabular}"
    grid = {
        "problem": f"Each row has the same total.\n{opening}\n{table}\n{closing}\nWhat is missing?",
        "answer": "-15",
    }
    compose("build", write_jsonl(tmp_path / "s.jsonl", [grid, *word_problems(3)]), "-o", tmp_path / "out.parquet")
    assert any("$ & ?" in row["prompt"][0]["content"] for row in rows_of(tmp_path / "out.parquet"))
    assert "OK" in compose("check", tmp_path / "out.parquet").stdout
