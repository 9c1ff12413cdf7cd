import copy
import json
import pkgutil
import random
import re
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from verl_compose.check.findings import check_file
from verl_compose.check.literals import literal_value
from verl_compose.check.parquet import VerlFile
from verl_composition import Bank, Head, Seed
from verl_composition.analysis.rules import analyse
from verl_composition.chains.composer import Composer
from verl_composition.chains.render import DEFAULT_DATA_SOURCE, render
from verl_composition.chains.rows import to_row, write_rows
from verl_composition.reward.routing import stock_verl_scores

SHARE = analyse("A bag holds 14 red and 22 green marbles. What fraction of them is red?", r"\frac{7}{18}")
ROPE = analyse("A rope of 83 feet loses 37 feet. How many feet are left?", "46")
SQUARE = analyse("One square has side $19$. What is its area?", "361")
BANK = Bank([SHARE, ROPE, SQUARE])


def chain(*seeds, **settings):
    return Composer(**settings).compose(seeds or (SHARE, ROPE, SQUARE), random.Random(0), lenient=True)


def row_of(chain):
    return copy.deepcopy(to_row(chain, DEFAULT_DATA_SOURCE, 0))


@pytest.fixture
def check(tmp_path):
    def run(*rows, bank=None):
        write_rows(tmp_path / "rows.parquet", rows)
        return check_file(VerlFile(tmp_path / "rows.parquet"), bank, None, None)

    return run


def test_every_kind_of_chain_passes(check):
    kinds = [chain(), chain(answer="bound"), chain(ROPE), Composer().concatenated(chain())]
    for bank in (None, BANK):
        found = check(*map(row_of, kinds), bank=bank)
        assert (found.row_faults, found.composed, found.notes) == ({}, 4, [])


@pytest.mark.parametrize("answer", ["tail", "bound"])
def test_no_character_before_the_instruction_can_change_unnoticed(check, answer):
    row = row_of(chain(answer=answer))
    text = row["prompt"][0]["content"]
    changed = []
    for at in range(text.index("\n\nPlease reason")):
        changed.append(copy.deepcopy(row))
        changed[-1]["prompt"][0]["content"] = text[:at] + ("8" if text[at] == "7" else "7") + text[at + 1 :]
    faults = check(*changed).row_faults
    assert [text[max(at - 10, 0) : at + 1] for at in range(len(changed)) if at not in faults] == []


def edited(row, pattern, replacement):
    row["prompt"][0]["content"], count = re.subn(pattern, replacement, row["prompt"][0]["content"], count=1)
    assert count
    return row


def test_reversed_relation_is_named(check):
    found = check(row_of(chain()), edited(row_of(chain()), "less than", "more than"))
    assert list(found.row_faults) == [1] and "the relation gives" in found.row_faults[1]


@pytest.mark.parametrize("answer", ["tail", "bound"])
def test_wrong_label_is_named(check, answer):
    row = row_of(chain(answer=answer))
    row["reward_model"]["ground_truth"] = "5"
    assert "the label is '5'" in check(row).row_faults[0]


def test_label_changed_with_its_record_needs_the_bank(check):
    row = row_of(chain())
    row["reward_model"]["ground_truth"] = "362"
    row["extra_info"]["chain"] = row["extra_info"]["chain"].replace('"361"', '"362"')
    assert "not the bank's" in check(row, bank=BANK).row_faults[0]


@pytest.mark.parametrize("seed", [SHARE, ROPE])
def test_head_that_does_not_follow_from_its_answer_is_named(check, seed):
    head = seed.heads[0]
    wrong = Seed.create(seed.problem, seed.answer, heads=[Head(head.value + 1, head.definition)])
    assert f"gives {head.value} by its definition" in check(row_of(chain(wrong, SQUARE))).row_faults[0]


def test_models_definition_is_noted_without_the_bank_and_confirmed_with_it(check):
    seed = Seed.create(
        SHARE.problem, SHARE.answer, heads=[Head(126, "the number of degrees in {answer} of 324 degrees", "llm")]
    )
    row = row_of(chain(seed, SQUARE))
    assert "cannot be derived by rule" in check(row).notes[0]
    assert check(row, bank=Bank([seed, SQUARE])).notes == []
    assert "are not in this bank" in check(row, bank=BANK).notes[0]
    other = Seed.create(seed.problem, seed.answer, heads=[replace(seed.heads[0], value=127)])
    assert "gives 127 by its definition" in check(row, bank=Bank([other, SQUARE])).row_faults[0]


def test_symbol_that_clashes_is_named(check):
    sound = chain(analyse("Find $x$ if $x + 17 = 60$.", "43"), SQUARE)
    variables = (sound.variables[0]._replace(symbol="X"),)
    clashing = render(sound.seeds, variables, [sound.links[0]._replace(variables=variables)], "tail", Composer().style)
    assert "X already occurs in problem 1" in check(row_of(clashing)).row_faults[0]


@pytest.mark.parametrize("record", ["", "{", '{"version": 1, "parts": 3}', json.dumps({"version": 9, "parts": []})])
def test_damaged_record_fails_its_row(check, record):
    row = row_of(chain())
    row["extra_info"]["chain"] = record
    assert list(check(row).row_faults) == [0]


@pytest.mark.parametrize(
    "text, value",
    [(r"1,\!200", 1200), ("$8.00", 8), ("Twenty-one", 21), ("two hundred and six", 206), ("3, 4", None), ("few", None)],
)
def test_literals(text, value):
    assert literal_value(text) == value


def foreign(path, source="openai/gsm8k", index=0, label="4", content="What is 2 + 2?"):
    row = {
        "data_source": source,
        "prompt": [{"role": "user", "content": content}],
        "reward_model": {"style": "rule", "ground_truth": label},
        "extra_info": {"index": index},
    }
    pq.write_table(pa.Table.from_pylist([row]), path)
    return path


def test_command_exits_1_and_names_the_rows(cli, tmp_path):
    good, bad = tmp_path / "good.parquet", tmp_path / "bad.parquet"
    write_rows(good, [row_of(chain())])
    write_rows(bad, [row_of(chain()), edited(row_of(chain()), "rope", "wire")])
    assert "OK. 1 rows" in cli("check", good).stdout
    assert "row 1: problem 2, with its value put back, is not seed" in cli("check", bad, code=1).stdout


def test_command_reports_what_would_break_a_run_on_other_peoples_files(cli, tmp_path):
    files = foreign(tmp_path / "a.parquet", "mine", content="word " * 900), foreign(tmp_path / "b.parquet", index="u")
    output = cli("check", *files, foreign(tmp_path / "c.parquet", label=" "), code=1).stdout
    assert "no scorer for data_source 'mine'" in output
    assert "`extra_info.index` is int64 in one and string in the other" in output
    assert "may be over verl's default limit of 512" in output
    assert "row 0: `reward_model.ground_truth` is empty" in output


def test_prompts_over_the_limit_fail_when_tokens_are_counted(tmp_path):
    file = VerlFile(foreign(tmp_path / "a.parquet"))

    def count_words(prompts):
        return [len(messages[0]["content"].split()) for messages in prompts]

    assert check_file(file, None, count_words, 5).passed
    assert "has 5 tokens" in check_file(file, None, count_words, 4).row_faults[0]


def test_other_files_get_one_message(cli, tmp_path):
    pd.DataFrame({"problem": ["2 + 2"], "answer": ["4"]}).to_parquet(tmp_path / "seeds.parquet")
    (tmp_path / "text.parquet").write_text("not parquet")
    assert "no `prompt` column" in cli("check", tmp_path / "seeds.parquet", code=1).stdout
    assert "is not a verl file" in cli("show", tmp_path / "seeds.parquet", code=1).stderr
    assert "not a whole parquet file" in cli("check", tmp_path / "text.parquet", code=1).stderr


def test_show_prints_a_row_with_its_values_and_a_bank_with_its_coverage(cli, tmp_path):
    write_rows(tmp_path / "rows.parquet", [row_of(chain(ROPE, SQUARE))])
    output = cli("show", tmp_path / "rows.parquet").stdout
    assert "label: 361" in output and "values: X = 46, Y = 19" in output and "depth: 2 (1)" in output
    Bank([*BANK, analyse("Who [bold]is\x1b[2J first?", "Al")]).write(tmp_path / "bank.parquet")
    output = cli("show", tmp_path / "bank.parquet", "-n", 9).stdout
    assert "with a head: 3 (75.0%); without: " in output and "[bold]is\\x1b[2J" in output
    assert "has no row 4" in cli("show", tmp_path / "bank.parquet", "--row", 4, code=1).stderr


def test_show_reads_a_faulty_row_that_check_points_to(cli, tmp_path):
    row = {"data_source": "math", "prompt": [None, {"role": "user", "content": "2 + 2?"}]}
    row |= {"reward_model": {"ground_truth": "4"}, "extra_info": {"seed_ids": 7}}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "rows.parquet")
    assert "row 0: `prompt` has no messages" in cli("check", tmp_path / "rows.parquet", code=1).stdout
    assert "2 + 2?" in cli("show", tmp_path / "rows.parquet", "--row", 0).stdout


@pytest.mark.slow
def test_stock_data_sources_are_verls(monkeypatch):
    from verl.utils import reward_score
    from verl.utils.reward_score import default_compute_score

    def routed(name):
        try:
            return default_compute_score(name, "", "") == 1.0
        except NotImplementedError:
            return False

    # The function's own constants are tried too, so that a name that verl adds is noticed.
    constants = [one if isinstance(one, tuple) else (one,) for one in default_compute_score.__code__.co_consts]
    names = {name for group in constants for name in group if isinstance(name, str)}
    names |= {"openai/gsm8k", "taco", "searchR1_nq", "numina_cn_k12", "aime24", "math500", "gsm8k"}
    with monkeypatch.context() as patch:
        # Only the routing is in question, and some scorers run code or need packages of their own.
        for module in pkgutil.iter_modules(reward_score.__path__):
            patch.setattr(reward_score, module.name, SimpleNamespace(compute_score=lambda *_, **__: 1.0), raising=False)
        assert set(filter(routed, names)) == set(filter(stock_verl_scores, names))
    assert [default_compute_score(DEFAULT_DATA_SOURCE, rf"\boxed{{{n}}}", "4") for n in (4, 5)] == [1.0, 0.0]
