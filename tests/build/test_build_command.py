"""Which Chains `build` draws."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import permutations

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seed_files import compose, lineups_of, physics_problems, rows_of, word_problems, write_jsonl
from verl_compose import prepare
from verl_compose.build import writer
from verl_compose.build.pool import SeedPool
from verl_composition import Bank, CompositionError, Head, PassRate, Seed, Site, Span
from verl_composition.chains.rows import ROW_SCHEMA


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("seeds") / "seeds.jsonl", word_problems(40))


@pytest.fixture
def build(tmp_path):
    def build(*arguments):
        output = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        build.result = compose("build", *arguments, "-o", output)
        return output

    return build


def made_seed(name, value, site=None, strict=True):
    """A Seed whose analysis is given, so that a test does not depend on the rules."""
    start = len(f"{name} has ")
    sites = [Site(site, (Span(start, start + len(str(site))),), strict)] if site else []
    return Seed.create(
        f"{name} has {site or 'some'} hens. How many eggs?", str(value), heads=[Head(value)], sites=sites
    )


def bank_of(path, seeds):
    Bank(seeds).write(path)
    return path


def tails(path):
    return Counter(lineup[-1] for lineup in lineups_of(path))


@pytest.mark.parametrize("depth", [2, 3, 5])
def test_each_tail_gets_its_distinct_chains(seeds, build, depth):
    output, bank = build(seeds, "--depth", depth, "--per-seed", 6), prepare([seeds])
    lineups, rows = lineups_of(output), rows_of(output)
    assert tails(output) == {seed.id: 6 for seed in bank}
    assert len(set(lineups)) == len(lineups) and {len(set(lineup)) for lineup in lineups} == {depth}
    assert len({lineup[0] for lineup in lineups}) > 30
    assert [row["reward_model"]["ground_truth"] for row in rows] == [bank[lineup[-1]].answer for lineup in lineups]
    assert [row["extra_info"]["index"] for row in rows] == list(range(240))
    assert pq.read_schema(output).equals(ROW_SCHEMA)


@given(st.lists(st.booleans(), max_size=6), st.integers(2, 5), st.booleans())
def test_a_pool_lists_every_lineup_once(in_middle, depth, anchor_is_member):
    members = [made_seed(f"Farm{n}", 50, 7 if can else None) for n, can in enumerate(in_middle)]
    anchor = members[0] if members and anchor_is_member else made_seed("Other", 50, 7)
    others = [seed for seed in members if seed is not anchor]
    expected = [[*line, anchor] for line in permutations(others, depth - 1) if all(seed.sites for seed in line[1:])]
    found = SeedPool(members, lambda seed: bool(seed.sites), depth).arrangements(
        anchor, random.Random(0), anchor_is_tail=True
    )
    assert sorted([seed.id for seed in line] for line in found) == sorted(
        [seed.id for seed in line] for line in expected
    )


def test_three_seeds_give_every_pair_even_if_each_is_guessable(tmp_path, build):
    bank = bank_of(tmp_path / "b.parquet", [made_seed("Ann", 0, 14), made_seed("Bo", 1, 15), made_seed("Cy", 2, 16)])
    assert len(set(lineups_of(build(bank)))) == 6
    assert "too_few_seeds 3" in build.result.stdout and "no better seeds were found: 6 rows" in build.result.stdout


def test_a_guessable_head_is_used_only_when_the_others_run_out(tmp_path, build):
    guessable, tail = made_seed("Dee", 1), made_seed("Eve", 70, 14)
    bank = bank_of(tmp_path / "b.parquet", [guessable, tail, made_seed("Ann", 41), made_seed("Bo", 43)])
    for rng_seed in range(5):
        assert (guessable.id, tail.id) not in lineups_of(build(bank, "--per-seed", 2, "--seed", rng_seed))
    assert (guessable.id, tail.id) in lineups_of(build(bank, "--per-seed", 3))


def test_rows_depend_on_content_and_the_random_seed_only(seeds, tmp_path, build):
    rows = word_problems(40)[::-1]
    halves = write_jsonl(tmp_path / "a.jsonl", rows[:25]), write_jsonl(tmp_path / "b.jsonl", rows[20:])
    compose("prepare", seeds, "-o", tmp_path / "bank.parquet")
    expected = rows_of(build(seeds))
    assert rows_of(build(*halves)) == rows_of(build(tmp_path / "bank.parquet")) == expected
    assert rows_of(build(build(seeds, "--depth", 1, "--instruction", "Box it!"))) == expected
    assert rows_of(build(seeds, "--seed", 1)) != expected


def test_workers_change_no_row(seeds, build, monkeypatch):
    expected = rows_of(build(seeds, "--limit", 700))
    summary = build.result.stdout.splitlines()[6:-3]
    monkeypatch.setattr(writer, "_ROWS_PER_WORKER", 10)
    monkeypatch.setattr(writer, "_ROWS_PER_BATCH", 30)
    assert rows_of(build(seeds, "--limit", 700)) == expected
    assert build.result.stdout.splitlines()[6:-3] == summary != []


def test_limit_is_an_even_subset_of_the_full_set(seeds, build):
    def prompts(path):
        return {row["prompt"][0]["content"] for row in rows_of(path)}

    subset = build(seeds, "--limit", 100)
    assert Counter(tails(subset).values()) == {2: 20, 3: 20}
    assert prompts(subset) < prompts(build(seeds))
    few = [set(tails(build(seeds, "--limit", 10, "--seed", rng_seed))) for rng_seed in (0, 1)]
    assert len(few[0]) == 10 and few[0] != few[1]


def test_limit_is_met_when_some_tails_fall_short(tmp_path, build):
    # A tail may not follow a head with its own answer, which leaves the six of 50 only two partners each.
    farms = [made_seed(f"Farm{chr(97 + n)}", value, 13 + n) for n, value in enumerate([50] * 6 + [61, 67])]
    bank = bank_of(tmp_path / "b.parquet", farms)
    lineups = lineups_of(build(bank, "--limit", 25))
    assert len(set(lineups)) == len(lineups) == 25
    assert "fewer chains than asked: label_is_intermediate 6" in build.result.stdout
    assert len(lineups_of(build(bank, "--limit", 99))) == 26
    assert "fewer than --limit 99" in build.result.stdout


def test_strict_sites_and_a_bound_answer_change_who_is_a_tail(tmp_path, build):
    strict, safe, none = made_seed("Ann", 41, 14), made_seed("Bo", 43, 15, strict=False), made_seed("Cy", 47)
    bank = bank_of(tmp_path / "b.parquet", [strict, safe, none])
    assert set(tails(build(bank))) == {strict.id, safe.id}
    assert set(tails(build(bank, "--sites", "strict"))) == {strict.id}
    assert "no_site 1, no_strict_site 1" in build.result.stdout
    bound = [row for row in rows_of(build(bank, "--answer", "bound")) if row["extra_info"]["seed_ids"][-1] == none.id]
    assert sorted(row["reward_model"]["ground_truth"] for row in bound) == ["88", "90"]


def test_heads_come_from_the_other_domain(seeds, tmp_path, build):
    physics = write_jsonl(tmp_path / "p.jsonl", physics_problems(8))
    output = build(seeds, "--heads-from", physics, "--depth", 3, "--per-seed", 2)
    assert {id_ for lineup in lineups_of(output) for id_ in lineup[:-1]} == {seed.id for seed in prepare([physics])}
    assert set(tails(output)) == {seed.id for seed in prepare([seeds])}
    assert {row["ability"] for row in rows_of(output)} == {"math"}
    assert "with a head: 8 (100.0%)" in build.result.stdout


def test_pool_designs(seeds, build):
    by_head = lineups_of(build(seeds, "--anchor", "head", "--per-seed", 3))
    assert set(Counter(lineup[0] for lineup in by_head).values()) == {3} and len(by_head) == 120
    square = lineups_of(build(seeds, "--max-heads", 5, "--max-tails", 6))
    heads, ends = {lineup[0] for lineup in square}, {lineup[1] for lineup in square}
    assert (len(heads), len(ends)) == (5, 6)
    assert set(square) == {(head, tail) for head in heads for tail in ends if head != tail}


def test_concatenation_has_the_same_pairs_and_no_links(seeds, build):
    plain, bank = build(seeds, "--limit", 50, "--concatenate"), prepare([seeds])
    assert lineups_of(plain) == lineups_of(build(seeds, "--limit", 50))
    for row in rows_of(plain):
        assert all(bank[id_].problem in row["prompt"][0]["content"] for id_ in row["extra_info"]["seed_ids"])
        assert json.loads(row["extra_info"]["chain"])["label"] == "concatenated"


def test_a_composed_test_set_is_held_out_of_training(seeds, build):
    test = build(seeds, "--max-tails", 5, "--max-heads", 5, "--per-seed", 2, "--split", "test")
    assert "data.val_files=" in build.result.stdout and rows_of(test)[0]["extra_info"]["split"] == "test"
    held_out = {id_ for lineup in lineups_of(test) for id_ in lineup}
    trained = {id_ for lineup in lineups_of(build(seeds, "--exclude", test)) for id_ in lineup}
    assert trained == {seed.id for seed in prepare([seeds])} - held_out
    with pytest.raises(CompositionError, match="row 0 is already a composed prompt"):
        build(test)


def test_a_banks_style_is_the_default(seeds, tmp_path, build):
    bank, usual = tmp_path / "bank.parquet", tmp_path / "usual.parquet"
    compose("prepare", seeds, "-o", bank, "--instruction", "Box it.", "--system", "Be brief.", "--data-source", "mine")
    [row] = rows_of(build(bank, "--limit", 1))
    assert (row["data_source"], row["prompt"][0]) == ("mine", {"role": "system", "content": "Be brief."})
    assert row["prompt"][1]["content"].endswith("\n\nBox it.")
    [row] = rows_of(build(bank, "--limit", 1, "--system", "", "--instruction", ""))
    assert len(row["prompt"]) == 1 and "Box it." not in row["prompt"][0]["content"]
    compose("prepare", seeds, "-o", usual)
    with pytest.raises(CompositionError, match="different --instruction"):
        build(bank, usual)
    build(seeds, "--limit", 1, "--instruction", "Answer in words.")
    assert "neither --instruction nor --system asks for one" in build.result.stderr


@pytest.fixture
def probed(tmp_path):
    """Seeds whose answer is 100 + the number of times in 8 that `small` solved them; 109 was never probed."""
    rated = [
        replace(
            made_seed(f"Farm{chr(97 + n)}", 100 + n, 13 + n), pass_rates=(PassRate("small", n, 8),) if n < 9 else ()
        )
        for n in (0, 2, 4, 8, 9)
    ]
    return bank_of(tmp_path / "probed.parquet", rated)


@pytest.mark.parametrize(
    "flags, kept, reasons",
    [
        (["--drop-unsolved"], [102, 104, 108, 109], "never_solved 1"),
        (["--min-pass-rate", 1], [108], "pass_rate_too_low 3, no_pass_rate 1"),
        (["--min-pass-rate", 0.25, "--max-pass-rate", 0.5], [102, 104], "pass_rate_too_high 1"),
    ],
)
def test_selection_on_pass_rates(probed, build, flags, kept, reasons):
    assert (
        sorted(int(row["reward_model"]["ground_truth"]) for row in rows_of(build(probed, "--depth", 1, *flags))) == kept
    )
    assert reasons in build.result.stdout


def test_selection_leaves_an_unprobed_pool_whole_and_never_guesses_the_model(seeds, probed, tmp_path, build):
    output = build(seeds, "--heads-from", probed, "--min-pass-rate", 1)
    assert (len(tails(output)), len({lineup[0] for lineup in lineups_of(output)})) == (40, 1)
    twice = [replace(seed, pass_rates=(*seed.pass_rates, PassRate("large", 8, 8))) for seed in Bank.read(probed)]
    bank = bank_of(tmp_path / "twice.parquet", twice)
    with pytest.raises(CompositionError, match="--rated-by with one of: large, small"):
        build(bank, "--drop-unsolved")
    assert len(tails(build(bank, "--drop-unsolved", "--rated-by", "large"))) == 5


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--drop-unsolved"], "Run `verl-compose probe`"),
        (["--min-pass-rate", 50], "--min-pass-rate must be less than or equal to 1"),
        (["--max-prompt-tokens", 99], "needs --tokenizer"),
        (["--tokenizer", "./missing"], "no such folder"),
        (["--concatenate", "--answer", "bound"], "Leave one of them out"),
        (["--depth", 1, "--anchor", "head"], "Raise --depth"),
        (["--depth", 12, "--max-heads", 3], "no chain of depth 12 .*too_few_seeds 40"),
    ],
)
def test_a_refusal_leaves_an_earlier_file_as_it_was(seeds, tmp_path, flags, message):
    output = tmp_path / "train.parquet"
    output.write_text("earlier")
    with pytest.raises(CompositionError, match=message):
        compose("build", seeds, "-o", output, "--force", *flags)
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "earlier"


def test_the_printed_flags_survive_the_shell_and_hydra(seeds, tmp_path, cli):
    import shlex

    from hydra.core.override_parser.overrides_parser import OverridesParser

    output = tmp_path / "my data, v=2 (é)" / "train.parquet"
    [line] = re.findall(r"\+composition=.*", cli("build", seeds, "-o", output, "--limit", 5).stdout)
    flags = {one.key_or_group: one.value() for one in OverridesParser.create().parse_overrides(shlex.split(line))}
    assert flags["data.train_files"] == str(output) and flags["data.max_prompt_length"] > 100


def test_the_advised_prompt_length_holds_a_prompt_of_a_token_for_each_character(tmp_path, cli):
    problem = "一个正方形的边长是 14 厘米。" * 60 + "它的面积是多少?"
    seeds = tmp_path / "seeds.jsonl"
    write_jsonl(seeds, [{"problem": problem, "answer": "196"}])
    summary = cli("build", seeds, "-o", tmp_path / "train.parquet", "--depth", 1).stdout
    assert int(re.search(r"max_prompt_length=(\d+)", summary)[1]) > len(problem)
