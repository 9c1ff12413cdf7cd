"""Each public layout, with invented rows."""

import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seed_files import write_jsonl
from verl_compose import prepare
from verl_composition.analysis.prepare import prepare_bank
from verl_composition.analysis.seeds.answers import answer_in_cell
from verl_composition.analysis.seeds.drops import Drop
from verl_composition.analysis.seeds.problems import read_problem
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.chains.types import PassRate
from verl_composition.errors import CompositionError

P = "Seven crates hold 16 melons each. How many melons are there?"
DAPO = (
    "Solve the following math problem step by step. The last line of your response should be of the form Answer: "
    "$Answer (without quotes) where $Answer is the answer to the problem.\n\n{}\n\n"
    'Remember to put your answer on its own line after "Answer:".'
)
NUMINA = {"problem": P, "solution": "So \\boxed{112}.", "answer": "112", "question_type": "math-word-problem"}


def verl_row(content, truth="112", **more):
    return {"prompt": [{"role": "user", "content": content}], "reward_model": {"ground_truth": truth}, **more}


@pytest.fixture(params=["jsonl", "parquet"])
def load(request, tmp_path):
    def load(*rows, **reading):
        path = tmp_path / f"seeds.{request.param}"
        if request.param == "jsonl":
            write_jsonl(path, rows)
        else:
            pq.write_table(pa.Table.from_pylist(list(rows)), path)
        return prepare_bank([path], ReadOptions(**reading))

    return load


LAYOUTS = {
    "math12k": {"problem": P, "solution": "Not \\boxed{1}.", "answer": "112", "subject": "Algebra", "level": 1},
    "lighteval": {"problem": P, "solution": "First \\boxed{7}, then $\\boxed{112}$.", "level": "Level ?"},
    "gsm8k": {"question": P, "answer": "7 * 16 = <<7*16=112>>112\n#### 112"},
    "dapo": verl_row(DAPO.format(P), ability="MATH", extra_info={"index": "a-b"}),
    "dapo_processed": {"prompt": P, "solution": "112", "source_prompt": [{"role": "user", "content": "x"}]},
    "deepscaler": {"problem": P, "answer": "112", "solution": ""},
    "megascience": {"question": P, "answer": "First we find \\boxed{7}.", "reference_answer": "112"},
    "numina": {**NUMINA, "problem_is_valid": "Yes", "solution_is_valid": "Yes"},
    "openr1": {**NUMINA, "generations": ["..."], "messages": [{"role": "user", "content": "x"}]},
    "skywork": verl_row(P, '["112"]', ability="math"),
    "verl_math": verl_row(P + " Let's think step by step and output the final answer within \\boxed{}."),
    "verl_gsm8k": verl_row(P + ' Let\'s think step by step and output the final answer after "####".'),
    "qwen": verl_row(P + "\nPlease reason step by step, and put your final answer within \\boxed{}."),
    "aime_numeric": {"ID": "1", "Problem": P, "Answer": 112},
    "amc_float": {"problem": P, "answer": 112.0},
    "imo": {"Problem ID": "a", "Problem": P, "Short Answer": "$112$. "},
    "minerva": {"problem": P, "solution": "", "type": "Course", "idx": 0, "answer": ["112\n", "110\n"]},
    "printed_list": {"problem": P, "answer": "['112\\n', '112']"},
    "chat": {
        "messages": [{"role": r, "content": c} for r, c in (("system", "Hi"), ("user", P), ("assistant", "9"))],
        "final_answer": "112",
    },
}


@pytest.mark.parametrize("row", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_is_recognised_without_flags(load, row):
    assert [(seed.problem, seed.answer, seed.domain) for seed in load(row).seeds] == [(P, "112", "math")]


@pytest.mark.parametrize(
    "row, reason",
    [
        ({"problem": P, "answer": None}, "no_answer"),
        ({"problem": " ", "answer": "3"}, "no_problem"),
        ({"problem": P, "solution": "We multiply and get 112."}, "no_answer"),
        ({"question": P, "answer": "Worked, \\boxed{7}", "reference_answer": ""}, "no_answer"),
        ({"question": P, "reference_answer": "The force grows with the mass of the body."}, "prose_answer"),
        ({**NUMINA, "answer": "notfound"}, "no_answer"),
        ({**NUMINA, "answer": "proof"}, "proof"),
        ({**NUMINA, "question_type": "proof"}, "proof"),
        ({**NUMINA, "question_type": "MCQ"}, "multiple_choice"),
        ({**NUMINA, "answer": "B"}, "multiple_choice"),
        ({**NUMINA, "problem_is_valid": "Incomplete"}, "marked_invalid"),
        ({"question": P, "options": ["1", "112"], "answer": "B"}, "multiple_choice"),
        (verl_row(P, ability="code"), "code"),
        (verl_row(P, '["2", "3"]'), "several_answers"),
        (verl_row("<image>" + P), "needs_image"),
        ({"prompt": [{"role": "user", "content": P}] * 2, "answer": "1"}, "conversation"),
        ({"problem": "Find $\x0crac{1}{2}$.", "answer": "1"}, "broken_text"),
        ({"problem": "1 + " * 3000, "answer": "1"}, "too_long"),
    ],
)
def test_unusable_row_is_dropped_with_its_reason(load, row, reason):
    loaded = load(row)
    assert (loaded.seeds, [reject.reason.value for reject in loaded.rejects]) == ([], [reason])


def test_published_difficulties_become_pass_rates(load):
    assert load({"problem": P, "answer": "112", "difficulty": "1/8"}).seeds[0].pass_rates == (
        PassRate("polaris", 1, 8),
    )
    assert load({"problem": P, "answer": "112", "difficulty": 5.0}).seeds[0].pass_rates == ()
    skywork = verl_row(P, extra_info={"model_difficulty": {"small": 12, "unmeasured": None}})
    assert load(skywork).seeds[0].pass_rates == (PassRate("small", 4, 16),)


def test_where_selects_rows_and_the_subject_is_the_domain(load):
    rows = [
        {"question": f"{P} ({subject} {level})", "answer": "112", "subject": subject, "meta": {"level": level}}
        for subject in ("physics", "biology", "math")
        for level in (1.0, 2.0)
    ]
    assert [seed.domain for seed in load(*rows, where=["subject=Physics"]).seeds] == ["physics"] * 2
    either = load(*rows, where=["subject=physics", "subject=biology", "meta.level!=2"])
    assert (sorted(seed.domain for seed in either.seeds), either.unselected) == (["biology", "physics"], 4)
    with pytest.raises(CompositionError, match=r"no row meets --where subject=fysics.*'physics'"):
        load(*rows, where=["subject=fysics"])
    with pytest.raises(CompositionError, match=r"no column `topic` for --where.*`subject`"):
        load(*rows, where=["topic=physics"])
    with pytest.raises(CompositionError, match="COLUMN=VALUE"):
        load(*rows, where=["physics"])


def test_other_columns_are_named_by_flags(load):
    row = {"data1": {"text": P}, "result": "112"}
    with pytest.raises(CompositionError, match=r"--problem-column with one of: `data1`, `result`"):
        load(row)
    [seed] = load(row, problem_column="data1.text", answer_column="result").seeds
    assert (seed.problem, seed.answer) == (P, "112")


def test_columns_that_are_not_needed_are_not_read(tmp_path):
    path = tmp_path / "traces.parquet"
    pq.write_table(pa.Table.from_pylist([{**NUMINA, "generations": "long " * 99}]), path, compression="none")
    traces = pq.read_metadata(path).row_group(0).column(4)
    with path.open("r+b") as file:
        file.seek(traces.dictionary_page_offset)
        file.write(b"\xff" * 20)
    with pytest.raises(OSError):
        pq.read_table(path)
    assert len(prepare([path])) == 1


@pytest.mark.parametrize(
    "cell, expected",
    [
        ("work\n#### -1,600", "-1600"),
        ("work\nA: 18", "18"),
        ("so $\\boxed{\\frac{1}{\\sqrt{2}}}$.", "\\frac{1}{\\sqrt{2}}"),
        ("so $\\boxed 9$.", "9"),
        ("so \\fbox{12}", "12"),
        ("\\boxed{\\{1, 2\\}}", "\\{1, 2\\}"),
        ("\\boxed{3} or \\boxed{}", Drop.NO_ANSWER),
        ("\\boxed{3} or \\boxed{4", Drop.NO_ANSWER),
        ("025", "25"),
        ("[12,28]", "[12,28]"),
        ("1,3", "1,3"),
        ("$1$ and $2$", "$1$ and $2$"),
        ("$\\$40$", "\\$40"),
        ("ab + bc + cd + de + ea + fg", "ab + bc + cd + de + ea + fg"),
        ("−７", "-7"),
        (["\\frac{1}{2}", "0.5"], "\\frac{1}{2}"),
        (0, "0"),
        (2**80, str(2**80)),
        (0.1 + 0.2, "0.3"),
        (4.5e33, "4.5 \\times 10^{33}"),
        (Decimal("1E+2"), "100"),
        (float("nan"), Drop.NO_ANSWER),
        (float(3**40), Drop.ANSWER_LOST_DIGITS),
        ("1.23457E+15", Drop.ANSWER_LOST_DIGITS),
        ("-1.10E+01", "-11"),
        (datetime.datetime(2024, 1, 2), Drop.ANSWER_BECAME_DATE),
        ("2-Jan", Drop.ANSWER_BECAME_DATE),
        ("1/2/2024", Drop.ANSWER_BECAME_DATE),
        ("2024-01-02 00:00:00", Drop.ANSWER_BECAME_DATE),
        ("#NAME?", Drop.SPREADSHEET_ERROR),
        ("(11)", Drop.AMBIGUOUS_NUMBER),
        ("1.234,5", Drop.AMBIGUOUS_NUMBER),
    ],
)
def test_answer(cell, expected):
    assert answer_in_cell(cell) == expected


@pytest.mark.parametrize(
    "problem",
    [
        "Solve the following math problem about 3 cats.",
        "Find 22/7. Round to two places and put your answer in a box.",
        "She tries to think step by step about 12 doors. How many are there?",
        "Answer the question: what is 3 more than the number of boxes in a row of 9",
    ],
)
def test_a_problem_keeps_words_that_only_look_like_an_instruction(problem):
    assert read_problem(problem) == read_problem(DAPO.format(problem)) == problem


PIECES = st.sampled_from(
    ["\\boxed", "{", "}", "$", "####", "['", "']", "[{", '"', "\\", "1", ",", "E+", "\n", "\ud800"]
)


@given(st.lists(PIECES | st.text(max_size=3)).map("".join) | st.floats() | st.lists(st.none() | st.integers()))
def test_any_cell_gives_storable_text_or_a_reason(cell):
    for result in (answer_in_cell(cell), read_problem(cell)):
        assert isinstance(result, Drop) or (result == result.strip() and json.loads(json.dumps(result)).encode())


@pytest.mark.parametrize("name, least", [("minerva_science.json", 272), ("aime24.json", 30)])
def test_real_files(shared, name, least):
    assert len(prepare([shared / "data" / name])) == least
