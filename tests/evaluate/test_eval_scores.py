from dataclasses import replace

import pytest

from stored_results import make_result
from verl_compose.evaluate import scores
from verl_compose.evaluate.catalogue import PAPER_SUITE
from verl_compose.evaluate.result import Result, read_stored, write_stored
from verl_compose.evaluate.tables import paper_table, result_tables
from verl_composition.errors import CompositionError


def test_the_three_averages_reproduce_a_row_of_the_paper():
    row = dict(zip(PAPER_SUITE, [233, 195, 90, 144, 437, 586], strict=True))
    result = make_result({name: [right] for name, right in row.items()} | {"math500": [1000]}, samples=1000)
    averages = scores.paper_averages(scores.accuracies(result))
    assert {title: round(100 * one.value, 2) for title, one in averages.items()} == {
        "Math average": 16.55,
        "General average": 51.15,
        "Overall": 28.08,
    }


def test_an_average_that_lacks_a_benchmark_is_not_reported():
    result = make_result({name: [1] for name in PAPER_SUITE if name != "gpqa_diamond"})
    assert list(scores.paper_averages(scores.accuracies(result))) == ["Math average"]


def test_missing_samples_lower_no_score_and_are_named():
    result = make_result({"aime24": [4, (2, 2), (0, 0)]})
    found = scores.summary(result)["benchmarks"]["aime24"]
    assert (found["avg"]["value"], found["pass"]["value"], found["missing"]) == (1, 1, 6)
    assert result_tables(result)[0].notes == ["* AIME24 is incomplete: 6 of 12 samples have no reply."]
    assert paper_table({"run": result}).rows[0][0].text == "run*"


def test_none_right_or_all_right_claims_no_certainty():
    found = scores.accuracies(make_result({"aime24": [0] * 30, "aime25": [4] * 30}))
    assert found["aime24"].interval == pytest.approx((0, 0.1135), abs=1e-4)
    assert found["aime25"].interval == pytest.approx((0.8865, 1), abs=1e-4)


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    before, after = make_result({"aime24": [0, 3] * 15}), make_result({"aime24": [1, 4] * 15})
    assert scores.accuracies(after)["aime24"].interval[0] <= scores.accuracies(before)["aime24"].interval[1]
    difference = paper_table({"before": before, "after": after}).rows[2]
    assert [str(cell) for cell in difference] == ["after − before", "+25.0 [+25.0, +25.0]"]
    assert difference[1].sign == 1


def test_pairs_are_found_by_id_and_other_differences_are_named():
    before = make_result({"aime24": [0, 1, 2, 3]})
    after = make_result({"aime24": [0, 1, 2], "aime25": [4]}, digest="v2", temperature=1.0)
    after.benchmarks["aime24"].outcomes.reverse()
    table = paper_table({"a": before, "b": after})
    assert [str(cell) for cell in table.rows[2]] == ["b − a", "+0.0 [+0.0, +0.0]", "-"]
    assert table.rows[2][1].sign == 0
    assert table.notes == [
        "a has 4 of AIME24's 30 problems.",
        "b has 3 of AIME24's 30 problems.",
        "b has 1 of AIME25's 30 problems.",
        "b and a were sampled differently: temperature 1.0, not 0.6.",
        "b and a used different versions of AIME24. The difference is over 3 shared problems.",
    ]


def test_a_result_reads_back_as_written(tmp_path):
    result = make_result({"aime24": [1, (0, 0)]})
    scored = result.benchmarks["aime24"]
    result.benchmarks["aime24"] = replace(scored, origin=replace(scored.origin, notes=("a note",), option_seed=3))
    write_stored(tmp_path / "result.json", result, {"summary": scores.summary(result)})
    assert read_stored(tmp_path / "result.json", Result) == result


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"version":1', '"version":2', "Upgrade"),
        ('"version":1,', "", "version: Field required"),
        ('"correct":1', '"correct":9', "9 right answers among 4"),
        ('"samples":4', '"samples":"many"', "aime24.samples"),
    ],
)
def test_a_damaged_or_newer_result_is_refused(tmp_path, old, new, message):
    path = tmp_path / "result.json"
    write_stored(path, make_result({"aime24": [1]}))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CompositionError, match=message):
        read_stored(path, Result)
