"""`check` and `show` on trees, every relation and question, other wordings, and rows in a user's own format."""

import copy
import json
import random
import re
from dataclasses import replace

import pytest

from prompt_solver import draw_chain, synthetic_seeds
from verl_compose.check.errors import Unsound
from verl_compose.check.soundness import verify_row
from verl_composition import Bank, Head, Seed, Site, Span
from verl_composition.analysis.rules import analyse
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import record_of
from verl_composition.chains.relations import Multiple, Offset, Product, Quotient, Remainder, Sum
from verl_composition.chains.render import PromptStyle, render
from verl_composition.chains.rows import schema_of, to_row, write_rows
from verl_composition.chains.types import Link, RowFormat, Variable
from verl_composition.chains.wording import ENGLISH, Wording, load_wording

SPANISH = """
opening: 'Resuelve estos {count} problemas. Solo comparten {symbols}.'
heading: '**Problema {number}** '
variable: 'Sea {symbol} {definition}.'
answer: 'la respuesta al problema {number}'
link: 'Aquí ({symbol} vale {relation}).'
last_comma: ' y '
more: '{term} + {amount}'
less: '{term} - {amount}'
sum: 'la suma de {symbols}'
line: '{number}) \\boxed{respuesta}'
definitions:
  'the remainder when {x} is divided by {n}': 'el resto de dividir {x} entre {n}'
"""
FIRST = analyse("A rope of 83 feet loses 35 feet. How many feet are left?", "48")
SECOND = analyse("Compute $31 + 26$.", "57")
LAST = analyse("A shelf holds 19 jars of 23 olives. How many olives is that?", "437")


@pytest.fixture(scope="module")
def seeds():
    return synthetic_seeds(120)


def fault(row, bank=None):
    try:
        verify_row(row, record_of(row["extra_info"]), bank)
    except Unsound as error:
        return str(error)
    return ""


def row_of(chain):
    return copy.deepcopy(to_row(chain, "math", 0))


def with_text(row, text):
    return row | {"prompt": [*row["prompt"][:-1], {"role": "user", "content": text}]}


def by_hand(relation, sources=(1,), question="tail", wording=ENGLISH, seeds=(FIRST, SECOND, LAST), defined=None):
    """A row whose last problem has its first site fed by `relation`, right or wrong."""
    variables = [Variable("XY"[place], place, seeds[place].heads[0]) for place in defined or sources]
    inputs = tuple(one for one in variables if one.place in sources)
    link = Link(inputs, relation, len(seeds) - 1, min(seeds[-1].sites, key=lambda site: site.value), "Z")
    return row_of(render(seeds, variables, [link], question, PromptStyle(), wording))


def own(seed, label, ending=' Put the result after "####".', **extra_info):
    columns = {"data_source": "mine", "reward_model": {"ground_truth": label}, "extra_info": extra_info}
    return replace(seed, format=RowFormat("Task: ", ending, (("system", "Be brief."),), json.dumps(columns)))


def mutations(text, start, end):
    """Each character of `text[start:end]` changed or dropped, and each line dropped, doubled or moved."""
    for at in range(start, end):
        near = chr(ord(text[at]) + 1) if text[at] != "9" else "0"
        yield from (text[:at] + other + text[at + 1 :] for other in (near, ""))
    lines = text[start:end].split("\n")
    for at, line in enumerate(lines):
        for others in ([], [line, line]) if line else ():
            yield text[:start] + "\n".join(lines[:at] + others + lines[at + 1 :]) + text[end:]
        if at and line != lines[at - 1]:
            yield text[:start] + "\n".join([*lines[: at - 1], line, lines[at - 1], *lines[at + 1 :]]) + text[end:]
    for pair in ("more less", "大 小", "之和 之积", "余数 结果", "sum product", "+ -"):
        for word, other in (pair.split(), pair.split()[::-1]):
            for found in re.finditer(re.escape(word), text[:end]):
                yield text[: found.start()] + other + text[found.end() :]


@pytest.mark.parametrize("wording", ["en", "zh", "own"])
@pytest.mark.parametrize("question, own_format", [("tail", False), ("bound", False), ("all", False), ("all", True)])
def test_no_change_to_a_tree_goes_unnoticed(seeds, tmp_path, wording, question, own_format):
    (tmp_path / "own").write_text(SPANISH, encoding="utf-8")
    words = load_wording(tmp_path / "own" if wording == "own" else wording)
    composer = Composer(answer=question, shape="tree", relations="mixed", wording=words)
    pool = [own(seed, seed.answer) for seed in seeds] if own_format else seeds
    row = row_of(draw_chain(composer, pool, 6, random.Random(f"{wording} {question}")))
    text = row["prompt"][-1]["content"]
    start, end = record_of(row["extra_info"]).own_format or (0, text.rindex("\n\n"))
    # Only the bank knows what follows our text in a user's own format.
    bank = Bank(pool) if own_format else None
    assert fault(row, bank) == ""
    assert [changed for changed in mutations(text, start, end) if not fault(with_text(row, changed), bank)] == []


@pytest.mark.parametrize(
    "relation, sources",
    [
        (Offset(-38), (1,)),
        (Multiple(-95, 2), (1,)),
        (Quotient(0, 3), (1,)),
        (Remainder(12, 10), (1,)),
        (Sum(-86), (0, 1)),
        (Product(19 - 48 * 57), (0, 1)),
    ],
)
def test_each_relation_is_worked_out(relation, sources):
    assert fault(by_hand(relation, sources, "all")) == ""
    assert "gives Z = 20, but 19" in fault(by_hand(replace(relation, amount=relation.amount + 1), sources, "all"))


def test_relations_with_no_one_value_are_named():
    assert "cannot be divided exactly" in fault(by_hand(Quotient(5, 4), question="all"))
    negative = analyse("Compute $31 - 88$.", "-57")
    assert "is negative" in fault(by_hand(Remainder(16, 10), seeds=(negative, LAST), sources=(0,)))
    alike = Wording("", ENGLISH.phrases | {"product": ENGLISH.phrases["sum"]}, {}, {})
    assert "several ways" in fault(by_hand(Sum(-86), (0, 1), wording=alike))


def test_problem_that_nothing_needs_is_named():
    assert "problem 1 is left dangling" in fault(by_hand(Offset(-38)))
    assert "X is defined and never used" in fault(by_hand(Offset(-38), defined=(0, 1)))
    assert "one value from each" in fault(by_hand(Sum(-86), (0, 1), "bound"))
    assert "concatenated" in fault(by_hand(Sum(-86), (0, 1), "concatenated"))
    assert fault(row_of(render((FIRST, SECOND), (), (), "all", PromptStyle()))) == ""


def test_record_must_name_the_problems_that_partial_credit_depends_on():
    row = by_hand(Sum(-86), (0, 1), "all")
    record = json.loads(row["extra_info"]["chain"])
    record["parts"][2]["site"]["sources"] = [1]
    row["extra_info"]["chain"] = json.dumps(record)
    assert "not the one in the row's record" in fault(row)


@pytest.mark.parametrize(
    "label", ["437", 437, 437.0, " $437$", ["437"], '["437"]', "So 437.\n#### 437", r"\boxed{437}"]
)
def test_own_label_keeps_its_spelling(label):
    tail = own(LAST, label, depth="hard", seed_ids=3, chain="theirs")
    row = by_hand(Sum(-86), (0, 1), seeds=(FIRST, SECOND, tail))
    assert fault(row) == fault(row, Bank([FIRST, SECOND, tail])) == fault(row_of(Composer().plain(tail))) == ""
    row["reward_model"]["ground_truth"] = json.loads(json.dumps(label).replace("437", "438"))
    assert "but '437' follows" in fault(row)


def test_bank_vouches_for_the_rest_of_an_own_row():
    tail = own(LAST, "437")
    row, bank = by_hand(Sum(-86), (0, 1), seeds=(FIRST, SECOND, tail)), Bank([FIRST, SECOND, tail])
    assert "not the tail's" in fault(with_text(row, row["prompt"][-1]["content"].replace("####", "##")), bank)
    assert "not the tail's" in fault(row | {"prompt": row["prompt"][1:]}, bank)
    assert "not the tail's" in fault(row | {"data_source": "math"}, bank)


def masked_row(problem, number, value, **span):
    start = problem.index(number)
    seed = Seed.create(problem, "7", sites=[Site(value, (Span(start, start + len(number), **span),))])
    return by_hand(Offset(value - 48), (0,), seeds=(FIRST, seed))


@pytest.mark.parametrize(
    "problem, number, span",
    [
        (r"Of $$43$ pupils, $20\%$ walk. How many?", "$20", {"after": " dollars"}),
        (r"It costs $5. Find $20 \text{ percent of it}$.", "$20", {"after": " dollars"}),
        ("It costs $5. Take $20$ of them.", "$20", {"after": " dollars"}),
        ("It costs $5. Find $x + 20$ now.", "20$", {"after": " dollars"}),
        ("Find $3 + 20 + x$.", "20", {}),
        (r"Find \(3 + 20 + x\).", "20", {}),
        ("Take $x$20 times.", "20", {}),
        ("Find $2^{20}$.", "20", {"before": "{", "in_math": True}),
        ("Find 20 apples.", "20", {"before": "$", "in_math": True}),
    ],
)
def test_mathematics_that_a_symbol_unbalances_is_named(problem, number, span):
    assert "unbalanced" in fault(masked_row(problem, number, 20, **span))


@pytest.mark.parametrize(
    "problem, number",
    [
        ("Pens cost $20 and ink costs $5. How much for both?", "$20"),
        ("Pens cost $20, $ 5 or $.50. How much?", "$20"),
        ("Pens cost $20, $k$ of them. How many?", "$20"),
        ("Pens cost $20 or 30$. It has $5. How many?", "$20"),
        ("Pens cost 5$, 20$ or 3$. How much?", "20$"),
        (r"Of $$43$ pupils, each pays $20 a day, and $5\%$ walk. It has $5. How much?", "$20"),
    ],
)
def test_money_is_not_mathematics(problem, number):
    assert fault(masked_row(problem, number, 20, after=" dollars")) == ""


def test_seeds_own_oddities_pass_with_at_most_a_note(cli, tmp_path):
    rows = [
        masked_row(r"Of $$43$ pupils, $5\%$ walk 20 miles. How far?", "20", 20),
        masked_row(r"a) Is 20 in $[0, 30)$, or in $\left\{ k \right.$ \$5?", "20", 20),
    ]
    write_rows(tmp_path / "rows.parquet", rows)
    assert "note: 1 rows hold a seed whose own `$`" in cli("check", tmp_path / "rows.parquet").stdout


@pytest.mark.parametrize(
    "answer, definition, value",
    [
        (r"1,\!250 \text{ meters}", "the remainder when {answer} (in meters) is divided by 97", 86),
        (r"\$4.75", "the integer nearest to 100 times {answer} (in dollars)", 475),
        ("-3.1e5", "the integer nearest to the result of dividing the absolute value of {answer} by 10^4", 31),
        (r"x = 12\pi", "the result of dividing {answer} by pi", 12),
        (r"3\sqrt{2}", "the square of {answer}", 18),
        (r"1 \pm \sqrt{5}", "the sum of the squares of the distinct values in {answer}", 12),
        ("(4,112)", "the sum of the coordinates of {answer}", 116),
        (
            r"(-\infty, 3) \cup (3, 8]",
            "the sum of the distinct finite endpoints of {answer} (in simplest interval notation)",
            11,
        ),
        ("3 - 4i", "the squared absolute value of {answer}", 25),
        ("121_3", "{answer}, converted to base ten", 16),
        ("2:30 p.m.", "the number of minutes from midnight until {answer}", 870),
    ],
)
def test_head_is_confirmed_whatever_the_rules_now_make_of_its_problem(answer, definition, value):
    refused = "As in part (a), find it in the figure. <|im_end|>"
    rows = [
        by_hand(Offset(19 - one), (0,), seeds=(Seed.create(refused, answer, heads=[Head(one, definition)]), LAST))
        for one in (value, value + 1)
    ]
    for bank in (None, Bank([Seed.create(refused, answer), LAST])):
        assert verify_row(rows[0], record_of(rows[0]["extra_info"]), bank) == []
        assert f"gives {value} by its definition" in fault(rows[1], bank)


@pytest.mark.parametrize("answer, definition", [(r"\$0.50", "{answer} (in cents)"), ("5 million", "{answer}")])
def test_head_that_converts_a_unit_is_left_to_the_bank(answer, definition):
    row = by_hand(Offset(-31), (0,), seeds=(Seed.create("How much?", answer, heads=[Head(50, definition)]), LAST))
    [note] = verify_row(row, record_of(row["extra_info"]), None)
    assert "cannot be derived" in note


def test_commands_read_a_tree_in_an_own_format(cli, tmp_path):
    rows = [by_hand(Sum(-86), (0, 1), "all", seeds=(FIRST, SECOND, own(LAST, 437, seed_ids=3, depth="hard")))]
    write_rows(tmp_path / "rows.parquet", rows, schema_of(rows))
    assert "stock verl grades only the last" in cli("check", tmp_path / "rows.parquet").stdout
    output = cli("show", tmp_path / "rows.parquet").stdout
    assert "depth: 3 (1)\n  question: all (1)\n  relations: sum (1)" in output and LAST.id in output
    assert (
        "  Problem 3: 437\n  |- Problem 1: 48; X = 48 --sum--> Z = 19\n  `- Problem 2: 57; Y = 57 --sum--> Z = 19"
        in output
    )


def test_row_for_another_scorer_passes():
    style = PromptStyle('Put the result after "####".', data_source="openai/gsm8k")
    assert fault(row_of(render((FIRST, SECOND), (), (), "all", style))) == ""
