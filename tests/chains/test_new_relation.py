"""A new kind of relation takes one class and one phrase."""

import json
import re

import pytest

from seed_files import rows_of, word_problems
from verl_compose import compose
from verl_composition import CompositionError, Relation


class Square(Relation):
    kind = "square"

    @classmethod
    def candidates(cls, target, inputs):
        return [0] if abs(inputs[0]) < 30 else []

    def term(self, inputs):
        return inputs[0] ** 2


SEEDS = [{"problem": f"A box holds {n + 31} pens and loses 31. How many are left?", "answer": n} for n in range(3, 30)]


def build(tmp_path, phrases="relations: {square: 'the square of {symbols}'}"):
    (tmp_path / "wording.yaml").write_text(phrases)
    output = tmp_path / "rows.parquet"
    compose(SEEDS, relations="mixed", wording=tmp_path / "wording.yaml", per_seed=5, output=output)
    return output


def test_rows_with_a_new_relation_are_built_recorded_shown_and_checked(tmp_path, cli):
    output, squares = build(tmp_path), []
    for number, row in enumerate(rows_of(output)):
        first, tail = json.loads(row["extra_info"]["chain"])["parts"]
        said = re.search(r"is (?:(\d+) (more|less) than|equal to) the square of", row["prompt"][0]["content"])
        assert bool(said) == (tail["site"].get("kind") == "square")
        if said:
            squares.append(number)
            amount = int(said[1] or 0) * (-1 if said[2] == "less" else 1)
            assert tail["site"]["value"] == int(first["answer"]) ** 2 + amount
    assert len(squares) > 10

    shown = cli("show", output, "--row", squares[0]).stdout
    assert f"square ({len(squares)})" in shown and "--square-->" in shown
    checked = cli("check", output).stdout
    assert "OK." in checked
    assert f"{len(squares)} rows have a relation of the kind `square`, which `check` does not know" in checked


def test_a_relation_is_not_used_by_a_wording_without_its_phrase():
    rows = compose(word_problems(20), relations="mixed", per_seed=5)
    assert len(rows) == 100 and not any("square" in row["extra_info"]["chain"] for row in rows)


@pytest.mark.parametrize(
    "phrases, message",
    [
        ("relations: {cube: 'the cube of {symbols}'}", "no subclass of Relation has that kind"),
        ("relations: {square: 'the square'}", r"must hold \{symbols\}"),
        ("relations: {square: 'the sum of {symbols}'}", "`sum` and `square` have the same words"),
        ("relations: {heading: 'the square of {symbols}'}", "the name `heading` is taken"),
    ],
)
def test_a_faulty_phrase_for_a_relation_is_refused(tmp_path, phrases, message):
    with pytest.raises(CompositionError, match=message):
        build(tmp_path, phrases)
