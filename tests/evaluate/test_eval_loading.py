"""Each published layout, on invented problems."""

import csv
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_compose.evaluate.loading import load_benchmarks, resolve
from verl_compose.evaluate.multiple_choice import parse_multiple_choice
from verl_compose.evaluate.options import BenchmarkOptions
from verl_composition.chains.render import DEFAULT_INSTRUCTION
from verl_composition.errors import CompositionError

FIRST, SECOND = "Find the square of five.", "Find the reflex angle beside one of $24^\\circ$."
WRAPPED = (
    "Solve the following math problem step by step. The last line of your response should be of the form Answer: "
    "$Answer (without quotes) where $Answer is the answer to the problem.\n\n{}\n\n"
    'Remember to put your answer on its own line after "Answer:".'
)


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        path = tmp_path / name
        if isinstance(rows, str):
            path.write_text(rows)
        elif path.suffix == ".json":
            path.write_text(json.dumps(rows))
        elif path.suffix == ".csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        else:
            pq.write_table(pa.Table.from_pylist(rows), path)
        return path

    return write


def load(*arguments, **loading):
    (benchmark,) = load_benchmarks(resolve([str(one) for one in arguments]), BenchmarkOptions(**loading)).values()
    return benchmark


def text(problem):
    return problem.row["prompt"][-1]["content"].removesuffix(f"\n\n{DEFAULT_INSTRUCTION}")


def pairs(benchmark):
    return [(text(problem), problem.answer) for problem in benchmark.problems]


def right_options(benchmark):
    choices = [parse_multiple_choice(*pair) for pair in pairs(benchmark)]
    return [choice.options[choice.right] for choice in choices]


def verl_row(problem, answer):
    return {"prompt": [{"role": "user", "content": problem}], "reward_model": {"ground_truth": answer}}


def gpqa_rows(count):
    wrong = {f"Incorrect Answer {number}": f"moon {number}\n" for number in (1, 2, 3)}
    return [{"Question": f"Where does imp {n} live?", "Correct Answer": f" star {n}", **wrong} for n in range(count)]


AIME_LAYOUTS = {
    "padded.json": [{"problem": FIRST, "answer": "025"}, {"problem": SECOND, "answer": "336"}],
    "padded.csv": [{"problem": FIRST, "answer": "025"}, {"problem": SECOND, "answer": "336"}],
    "capitals.parquet": [
        {"ID": "1", "Problem": FIRST, "Solution": "See above.", "Answer": 25},
        {"ID": "2", "Problem": SECOND, "Solution": "See above.", "Answer": 336},
    ],
    "boxed.parquet": [{"problem": FIRST, "solution": "\\boxed{025}"}, {"problem": SECOND, "solution": "\\boxed{336}"}],
    "degrees.json": [{"question": FIRST, "answer": "25"}, {"question": SECOND, "answer": "336^\\circ"}],
    "floats.json": [{"problem": FIRST, "answer": 25.0}, {"problem": SECOND, "answer": 336.0}],
    "repeated.parquet": [verl_row(WRAPPED.format(FIRST), "25"), verl_row(WRAPPED.format(SECOND), "336")] * 32,
    "no_extension": [verl_row(f"{FIRST} {DEFAULT_INSTRUCTION}", "025"), verl_row(SECOND, "336")],
}


@pytest.mark.parametrize("name", AIME_LAYOUTS)
def test_every_aime_layout_gives_the_same_problems_and_version(write, name):
    benchmark = load(f"aime24={write(name, AIME_LAYOUTS[name])}")
    assert pairs(benchmark) == [(FIRST, "25"), (SECOND, "336")]
    assert benchmark.origin.digest == "73d8b9b5eae4"  # stored results are compared by it, so it must never change
    assert benchmark.origin.notes[-1] == "2 problems, where the published benchmark has 30."


def test_a_changed_answer_changes_the_version_and_order_does_not(write):
    rows = AIME_LAYOUTS["padded.json"]
    changed = [rows[0], rows[1] | {"answer": "337"}]
    digests = [load(write("set.json", one)).origin.digest for one in (rows, rows[::-1], changed)]
    assert digests[0] == digests[1] != digests[2]


def test_two_papers_join_under_one_name(write):
    one, two = (write(f"{n}.json", [row]) for n, row in enumerate(AIME_LAYOUTS["degrees.json"]))
    assert pairs(load(f"aime25={one}", f"AIME25={two}")) == [(FIRST, "25"), (SECOND, "336")]


def test_the_real_aime24(shared):
    benchmark = load(shared / "data/aime24.json")
    assert (benchmark.origin.name, len(benchmark.problems), benchmark.origin.notes) == ("aime24", 30, ())
    published = json.loads((shared / "data/aime24.json").read_text())
    assert any(row["answer"].startswith("0") for row in published)
    assert [problem.answer for problem in benchmark.problems] == [str(int(row["answer"])) for row in published]


def test_math500_takes_the_answer_and_not_the_solution(write):
    answers = ["\\left( 3, \\frac{\\pi}{7} \\right)", "r - s", "\\text{Odile}"]
    rows = [{"problem": f"Case {n}?", "solution": "\\boxed{0}", "answer": a, "level": 2} for n, a in enumerate(answers)]
    assert [answer for _, answer in pairs(load(write("MATH-500.json", rows)))] == answers


IMO = """Problem ID,Problem,Short Answer,Category,Subcategory,Source
a-1,"Find the least $k$, given $n$.
",$2^{n-3}$.,Algebra,Inequality,Invented
a-2,"Find all maps $h$, with
\\[h(t)=t\\]
,"$h(t)=t, h(t)=-t$",Algebra,Functional Equation,Invented
a-3,"Which $n$ work?
","all odd numbers that are not prime. ",Number theory,Divisibility,Invented
a-4,"Count the tiles.", 7,Combinatorics,Tiling,Invented
"""


@pytest.mark.parametrize("answer", ["h(t)=t", "h(t)=t,h(t)=-t"])
@pytest.mark.parametrize("converted", [False, True])
def test_the_imo_row_that_lacks_a_quote_is_mended(write, converted, answer):
    broken = IMO.replace("h(t)=t, h(t)=-t", answer)
    path = write("answerbench_v2.csv", broken)
    if converted:  # a copy made with a lenient reader holds the shifted cells, and no sign of a lost quote
        path = write("copy.parquet", list(csv.DictReader(broken.splitlines(keepends=True))))
    benchmark = load(f"imo_answerbench={path}")
    assert pairs(benchmark) == [
        ("Find the least $k$, given $n$.", "2^{n-3}"),
        ("Find all maps $h$, with\n\\[h(t)=t\\]", answer),
        ("Which $n$ work?", "all odd numbers that are not prime"),
        ("Count the tiles.", "7"),
    ]
    assert benchmark.origin.notes[0].startswith("Repaired")


def test_an_imo_row_that_cannot_be_mended_is_left_out_and_named(write):
    benchmark = load(f"imo_answerbench={write('v2.csv', IMO.replace(chr(10) + ',', ','))}")
    assert [answer for _, answer in pairs(benchmark)] == ["2^{n-3}", "all odd numbers that are not prime", "7"]
    assert benchmark.origin.notes[0] == "Left out as cells_shifted: line 4."


def test_gpqa_options_are_shuffled_by_the_recorded_seed(write):
    rows = gpqa_rows(200)
    path = write("gpqa_diamond.csv", rows)
    benchmark, other = load(path), load(path, option_seed=1)
    assert right_options(benchmark) == right_options(other) == [f"star {n}" for n in range(200)]
    assert all(35 <= Counter(answer for _, answer in pairs(benchmark))[letter] <= 65 for letter in "ABCD")
    assert (benchmark.origin.option_seed, other.origin.option_seed) == (0, 1)
    assert pairs(other) != pairs(benchmark) == pairs(load(write("reversed.parquet", rows[::-1])))[::-1]
    assert other.origin.digest == benchmark.origin.digest


@pytest.mark.parametrize(
    "ending", ["", "\n\nGive the letter alone in \\boxed{}.", "\nPut your answer in a box:\nA or B"]
)
def test_a_set_whose_answer_is_always_a_is_shuffled_as_the_original_is(write, ending):
    listed = "Where does imp {0} live?\nA. star {0}\nB. moon 1\n\nC. moon 2\nD. moon 3"
    rows = [{"id": n, "problem": listed.format(n) + ending, "answer": "A"} for n in range(12)]
    benchmark = load(write("gpqa.json", rows))
    assert pairs(benchmark) == pairs(load(write("original.csv", gpqa_rows(12))))
    assert benchmark.origin.notes == ("Every answer is A, so the options are shuffled.",)


def test_an_always_a_set_without_separable_options_is_refused(write):
    rows = [{"problem": f"Imp {n} lives on (A) a star (B) a moon", "answer": "A"} for n in range(9)]
    with pytest.raises(CompositionError, match=r"Every answer is A.*row 4 and 4 more"):
        load(write("quiz.json", rows))


def test_listed_options_with_varied_answers_stay_as_they_are(write):
    rows = [{"problem": f"Imp {letter}?\nA. both\nB. neither", "answer": letter} for letter in "AB"]
    benchmark = load(write("quiz.json", rows))
    assert pairs(benchmark) == [tuple(row.values()) for row in rows]
    assert benchmark.origin.option_seed is None


@pytest.mark.parametrize("dropped", [None, "answer", "answer_index"])
def test_mmlu_pro_loses_its_blank_options_and_keeps_its_numbered_twins(write, dropped):
    ten = [f"{n} m" for n in range(10)]
    rows = [
        {"question_id": 1, "question": "How far?", "options": ten, "answer": "J", "answer_index": 9},
        {
            "question_id": 2,
            "question": "Who?",
            "options": ["Ada", "N/A", "Bo", "N/A"],
            "answer": "C",
            "answer_index": 2,
        },
        {"question_id": 3, "question": "How far?", "options": ten, "answer": "J", "answer_index": 9},
    ]
    rows = [{key: cell for key, cell in row.items() if key != dropped} for row in rows]
    benchmark = load(write("mmlu_pro.parquet", rows * 2))
    assert [answer for _, answer in pairs(benchmark)] == ["J", "B", "J"]
    assert right_options(benchmark) == ["9 m", "Bo", "9 m"]
    assert "N/A" not in text(benchmark.problems[1])
    assert len({problem.id for problem in benchmark.problems}) == 3


def test_a_choice_question_is_never_asked_without_its_options(write):
    cells = ["['Ada', 'Bo']", "['Ada' 'Bo']", "Ada or Bo"]
    benchmark = load(write("quiz.csv", [{"question": "Who?", "options": cell, "answer": "A"} for cell in cells]))
    assert right_options(benchmark) == ["Ada"]
    assert benchmark.origin.notes == ("Left out as options_are_no_list: line 3, line 4.",)


def test_rows_that_cannot_be_graded_are_left_out_and_named(write):
    rows = [("Same?", "1"), ("Same? ", "2"), ("Empty?", ""), (None, "3"), ("Fine?", "4")]
    benchmark = load(write("own.json", [{"q": q, "a": a} for q, a in rows]), problem_column="q", answer_column="a")
    assert pairs(benchmark) == [("Fine?", "4")]
    assert benchmark.origin.notes == (
        "Left out as no_answer: row 2.",
        "Left out as no_problem: row 3.",
        "Left out as conflicting_duplicate: row 0, row 1.",
    )


def test_a_limit_keeps_the_same_sample_of_any_copy(write):
    rows = [{"problem": f"Double {n}.", "answer": 2 * n} for n in range(50)]
    one, other = load(write("a.json", rows), limit=5), load(write("b.csv", rows[::-1]), limit=5)
    assert len(one.problems) == 5
    assert pairs(one) == pairs(other)[::-1] != pairs(load(write("a.json", rows)))[:5]


def test_a_saved_data_set_loads_through_the_datasets_library(tmp_path):
    import datasets

    splits = {"validation": [{"problem": "Shot?", "answer": "1"}], "test": AIME_LAYOUTS["padded.json"]}
    datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in splits.items()}).save_to_disk(tmp_path / "set")
    assert pairs(load(f"beyond_aime={tmp_path / 'set'}")) == [(FIRST, "25"), (SECOND, "336")]


def test_names_and_sources():
    assert resolve(["MATH-500", "TIGER-Lab/MMLU-Pro", "aime24=math-ai/aime24", "openai/gsm8k:main:test"]) == {
        "math500": ["HuggingFaceH4/MATH-500:test"],
        "mmlu_pro": ["TIGER-Lab/MMLU-Pro"],
        "aime24": ["math-ai/aime24"],
        "gsm8k": ["openai/gsm8k:main:test"],
    }


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["aime23"], "no file and no benchmark. Choose from: aime24"),
        (["a.json", "a.csv"], "both called a"),
        (["aime24=absent.json"], "absent.json: no such file"),
        (["a.json"], "a.json: cannot tell which column holds the answer"),
        (["a.csv"], "a.csv, line 2: a quote is not closed"),
    ],
)
def test_bad_arguments_are_refused(write, tmp_path, monkeypatch, arguments, message):
    write("a.json", [{"problem": "Why?"}])
    write("a.csv", 'problem,answer\n"Why?,"1"\n')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CompositionError, match=message):
        load(*arguments)
