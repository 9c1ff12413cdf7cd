"""Problems that are spread over columns, and files that were misread. The rows are invented."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seed_files import compose, word_problems, write_jsonl
from verl_compose import prepare
from verl_composition.errors import CompositionError

STORIES = [
    ("A ferry carries 37 cars on each of 6 trips.", "How many cars does it carry?", "222"),
    ("A baker has 94 rolls and sells 28.", "How many rolls are left?", "66"),
    ("A tank holds 71 litres of water.", "If 15 litres leak out, how much water remains?", "56"),
]
WHOLE = sorted(f"{story} {question}" for story, question, _ in STORIES)
CASES = Path("cases/seeds")


def problems_of(rows, **flags):
    return sorted(seed.problem for seed in prepare(rows, **flags))


@pytest.mark.parametrize(
    "story, question", [("Body", "Question"), ("context", "problem"), ("texte", "question"), ("problem", "ask")]
)
@pytest.mark.parametrize("keep_format", [False, True])
def test_a_story_is_joined_whatever_its_column_is_called(story, question, keep_format):
    rows = [
        {
            "id": f"set 4, sheet {number}",
            question: asked,
            story: told,
            "both": f"{told} {asked}",
            "work": f"With the 2 amounts, the count of what remains is {answer}.",
            "calc": "( 76.0 - 25.0 )",
            "answer": answer,
        }
        for number, (told, asked, answer) in enumerate(STORIES)
    ]
    assert problems_of(rows, keep_format=keep_format) == WHOLE
    held_out = [{question: STORIES[0][1], story: STORIES[0][0]}]
    assert problems_of(rows, exclude=held_out) == WHOLE[::2]


def test_columns_that_only_accompany_a_problem_are_not_joined():
    rows = [
        row
        | {
            "german": row["problem"].replace("A shop has", "Ein Laden hat"),
            "tip": "Multiply first, in 2 steps: " + row["problem"][:40],
            "origin": f"Spring contest of 2019, round 2, problem {number}.",
            "context": "Spring contest 2019",
            "digest": b"\x01\x02",
            "tags": ["easy", "shop", "money"],
            "significant_figures": 3,
            "has_image": False,
            "options": "None",
        }
        for number, row in enumerate(word_problems(5))
    ]
    assert problems_of(rows) == sorted(row["problem"] for row in rows)


@pytest.mark.parametrize("table", ["Name | Laps\nAnn | 12\nBo | 19", {"Name": ["Ann", "Bo"], "Laps": [12, 19]}])
def test_a_table_is_joined_once(table):
    row = {"question": "How many more laps did Bo swim than Ann?", "table": table, "table_title": "Laps", "answer": 7}
    [problem] = problems_of([row | {"choices": None, "table_for_pd": {"Name": ["Ann", "Bo"], "Laps": ["12", "19"]}}])
    assert problem.endswith("19\nHow many more laps did Bo swim than Ann?") and problem.count("12") == 1


def test_an_instruction_and_its_input_are_one_problem():
    rows = [
        {"instruction": "Add these numbers.", "input": "14, 29", "output": "43"},
        {"instruction": "What is 17 times 3?", "input": "", "output": "51"},
    ]
    assert problems_of(rows) == ["Add these numbers.\n14, 29", "What is 17 times 3?"]
    shared = [{"instruction": "Answer this.", "input": problem, "output": n} for n, problem in enumerate(WHOLE)]
    assert problems_of(shared) == WHOLE


@pytest.mark.parametrize("slots", [("number0", "number1"), ("N_00", "N_01"), ("{0}", "{1}"), ("[n1]", "[n2]")])
@pytest.mark.parametrize("numbers", ["37.0 6.5", [37, 6.5]])
def test_numbers_go_into_their_slots(slots, numbers):
    text = "A ferry takes {} trips of {} km. How far does it go?"
    rows = [{"question": text.format(*slots), "values": cell, "answer": 240.5} for cell in (numbers, numbers, "37")]
    rejects = []
    assert problems_of(rows, rejects=rejects) == [text.format(37, 6.5)]
    assert [(reject.place, reject.reason.value) for reject in rejects] == [("row 2", "incomplete_problem")]


@pytest.mark.parametrize(
    "cells, reason",
    [
        ({"options": "a ) 50 , b ) 51 , c ) 52"}, "multiple_choice"),
        ({"pick_from": ["A)50", "B)51", "C)52"]}, "multiple_choice"),
        ({"candidates": {"A": "50", "B": "51", "C": "52"}}, "multiple_choice"),
        ({"option_a": "50", "option_b": "51"}, "multiple_choice"),
        ({"Picture": "17"}, "needs_image"),
        ({"image_url": "figures/17"}, "needs_image"),
        ({"attachment": "figs/17.JPG"}, "needs_image"),
        ({"decoded": {"bytes": b"\x89PNG", "path": None}}, "needs_image"),
        ({"question": "Add number0 and number1."}, "incomplete_problem"),
    ],
)
@pytest.mark.parametrize("before", [1, 1001])
def test_a_row_that_needs_more_than_text_is_dropped(cells, reason, before):
    plain = {"question": WHOLE[0], "answer": "66"}
    rejects = []
    assert problems_of([plain] * before + [plain | cells], rejects=rejects) == [WHOLE[0]]
    assert [(reject.place, reject.reason.value) for reject in rejects] == [(f"row {before}", reason)]


def test_a_long_column_of_any_name_is_not_even_sampled(tmp_path):
    path = tmp_path / "traces.parquet"
    pq.write_table(pa.Table.from_pylist([word_problems(1)[0] | {"zz": "long " * 2000}]), path, compression="none")
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(2).dictionary_page_offset)
        file.write(b"\xff" * 20)
    with pytest.raises(OSError):
        pq.read_table(path)
    assert len(prepare(path)) == 1


def test_letters_with_their_options_elsewhere_are_no_answers():
    rows = [{"question": problem, "A": 66, "B": 222, "C": 56, "answer": "B"} for problem in WHOLE]
    with pytest.raises(CompositionError, match="multiple_choice: 3"):
        prepare(rows)


def test_a_file_with_no_numbers_stops_until_its_columns_are_named(tmp_path):
    names = ("Ann", "Bo", "Cy")
    rows = [
        {"facts_kg": f"{11 + n} {5 + n}", "question": f"What is {name}'s total?", "answer": 16 + 2 * n}
        for n, name in enumerate(names)
    ]
    arguments = ("prepare", write_jsonl(tmp_path / "s.jsonl", rows), "-o", tmp_path / "bank.parquet")
    for flags in ([], ["--keep-format"]):
        with pytest.raises(CompositionError, match=r"misread: 3 of 3 problems have no number.*`facts_kg`.*--force"):
            compose(*arguments, *flags)
    assert not (tmp_path / "bank.parquet").exists()
    assert "3 seeds" in compose(*arguments, "--force").stdout
    assert problems_of(rows, problem_column="facts_kg+question")[0] == "11 5 What is Ann's total?"


def test_a_file_of_conflicts_stops_and_lists_them():
    rows = [{"question": "Add 3 to it.", "answer": n} for n in range(3)] + word_problems(2)
    rejects = []
    with pytest.raises(CompositionError, match="misread: 3 of 5 rows conflict"):
        prepare(rows, rejects=rejects)
    assert (len(rejects), len(prepare(rows, force=True))) == (3, 2)


def test_a_source_that_is_not_mathematics_keeps_its_format():
    cities = {"France": "Paris", "Peru": "Lima", "Kenya": "Nairobi"}
    rows = [{"question": f"What is the capital of {land}?", "answer": city} for land, city in cities.items()]
    assert len(prepare(rows, keep_format=True)) == 3


def test_an_expression_that_the_problem_asks_for_is_no_label():
    rows = [{"problem": "Find the prime factorization of 360.", "answer": "2^3 \\cdot 3^2 \\cdot 5"}, *word_problems(1)]
    rejects = []
    assert len(prepare(rows, rejects=rejects)) == 1
    assert [reject.reason.value for reject in rejects] == ["asks_for_an_expression"]


def test_prepare_names_answers_that_cannot_be_graded_safely(tmp_path):
    rows = [{"problem": "Divide 2 by 3.", "answer": "0.67"}, *word_problems(2)]
    said = compose("prepare", write_jsonl(tmp_path / "s.jsonl", rows), "-o", tmp_path / "bank.parquet").stdout
    assert "short_rounding: 1 (" in said and f"`0.67` in seed {next(iter(prepare(rows[:1]))).id}" in said


def test_the_sample_files_give_what_is_expected(shared):
    for case in map(json.loads, (shared / CASES / "EXPECTED.jsonl").read_text().splitlines()):
        expected = list(zip(case["problems"], case["answers"], strict=True))
        if case["kind"] == "no_header":
            with pytest.raises(CompositionError, match="header row seems to be missing"):
                prepare(shared / CASES / case["file"])
            continue
        seeds = {(seed.problem, seed.answer): seed for seed in prepare(shared / CASES / case["file"])}
        dropped = case["kind"] == "list_of_equal_numbers_collapsed"  # the case's other right outcome
        assert set(seeds) == set(expected[dropped:]), case["file"]
        for key, composable in zip(expected, case.get("composable", ()), strict=False):
            assert bool(seeds[key].heads) == bool(seeds[key].sites) == composable, case["file"]
    assert problems_of(shared / CASES / "numbered.jsonl") == [
        "Cleo has 17 pens and buys 9 more. How many pens has she?"
    ]
