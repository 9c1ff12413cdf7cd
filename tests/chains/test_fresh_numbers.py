"""Variants are stored, merged, and used to ask a problem with a new number and its new answer."""

import json
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verl_compose import compose, prepare
from verl_composition import Bank, Chain, CompositionError, Head, Seed, Site, Span, Variant, compute_score
from verl_composition.analysis.rules import analyse, candidate_sites
from verl_composition.answers.numbers import rewritten, writes_number
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import record_of
from verl_composition.chains.render import mask
from verl_composition.chains.rows import to_row
from verl_composition.chains.types import RowFormat, SiteTrial
from verl_composition.chains.variants import changed_seed, seed_with


def crates(count, size, new_counts=None, answer=None):
    """A generated problem whose count of crates can change. Its Variants come without Heads."""
    problem = f"A lorry carries {count} crates of {size} pears. How many pears is that?"
    new_counts = (count + 2, count + 4) if new_counts is None else new_counts
    variants = [Variant(new, answer or new * size) for new in new_counts]
    site = Site(count, (Span(16, 16 + len(str(count))),), True, variants)
    return Seed.create(problem, count * size, heads=[Head(count * size)], sites=[site])


BANK = Bank(crates(23 + 6 * n, 3 + n % 5) for n in range(12))
SEEDS = list(BANK)


def solve(problem):
    count, size = map(int, re.findall(r"\d+", problem))
    return str(count * size)


@pytest.mark.parametrize(
    "problem, old, new, changed",
    [
        ("Ann pays $48 for pens. How much for 3?", 48, 60, "Ann pays $60 for pens. How much for 3?"),
        ("Ann pays $8.00 for pens. How much for 3?", 8, 12, "Ann pays $12.00 for pens. How much for 3?"),
        ("Ann pays 48$ for pens. How much for 3?", 48, 9, "Ann pays 9$ for pens. How much for 3?"),
        ("A hall seats 1,200 people. Find half.", 1200, 1250000, "A hall seats 1,250,000 people. Find half."),
        ("A hall seats 1,200 people. Find half.", 1200, 900, "A hall seats 900 people. Find half."),
        ("Find $10,\\!000 - 7$.", 10000, 12000, "Find $12,\\!000 - 7$."),
        ("Seven hens lay 3 eggs each. How many?", 7, 24, "Twenty-four hens lay 3 eggs each. How many?"),
        ("We have twenty-five hens. Find double.", 25, 40, "We have forty hens. Find double."),
        ("We have twenty-five hens. Find double.", 25, 140, "We have 140 hens. Find double."),
        ("Find $\\frac34 + 5$.", 3, 11, "Find $\\frac{11}4 + 5$."),
        ("Find $\\frac34 + 5$.", 4, 7, "Find $\\frac37 + 5$."),
        ("Find $7^4$.", 4, 12, "Find $7^{12}$."),
        (
            "Ann has 17 cats. The 17 cats eat 3 fish. How many?",
            17,
            9,
            "Ann has 9 cats. The 9 cats eat 3 fish. How many?",
        ),
    ],
)
def test_a_new_number_is_written_as_the_old_one_was_and_is_hidden_in_the_same_way(problem, old, new, changed):
    site = next(site for site in candidate_sites(problem, "1001") if site.value == old)
    seed = changed_seed(Seed.create(problem, "1001"), site, Variant(new, "5"))
    assert (seed.problem, seed.answer, seed.variant) == (changed, "5", f"{old}->{new}")
    assert mask(seed.problem, seed.sites[0], "Y", "") == mask(problem, site, "Y", "")


@given(st.sampled_from(["7", "$1,200", "8.00", "Twelve", "two hundred", "6{,}400", "€30"]), st.integers(0, 10**9))
def test_a_rewritten_number_reads_back(text, value):
    assert writes_number(rewritten(text, value), value)


@pytest.mark.parametrize(
    "variants, words",
    [
        ([Variant(23, "69")], "has the value 23 twice"),
        ([Variant(25, "75"), Variant(25, "76")], "has the value 25 twice"),
        ([Variant(-25, "-75")], "must have the sign of its site"),
        ([Variant(2.5, "7.5")], "needs a whole number"),
        ([Variant(25, 7.5)], "text as its answer"),
        ([Variant(25, " ")], "text as its answer"),
        ([Variant(25, "75", [Head(75, "the total")])], "a definition that contains"),
        ([(25, "75")], "must be a list of Variant"),
        (Variant(25, "75"), "must be a list of Variant"),
    ],
)
def test_a_faulty_variant_is_refused_with_its_cause(variants, words):
    with pytest.raises(CompositionError, match=words):
        Seed.create(SEEDS[0].problem[:16] + "23 crates.", "69", sites=[Site(23, (Span(16, 18),), True, variants)])


def test_a_bank_derives_missing_heads_and_stores_variants(tmp_path):
    halves = crates(31, 3, [33], r"\frac{99}{2}")
    Bank([*SEEDS, halves, replace(crates(37, 3), heads=())]).write(tmp_path / "bank.parquet")
    bank = Bank.read(tmp_path / "bank.parquet")
    assert [bank[seed.id] for seed in SEEDS] == SEEDS
    assert bank[crates(23, 3).id].sites[0].variants == (Variant(25, "75", (Head(75),)), Variant(27, "81", (Head(81),)))
    assert bank[halves.id].sites[0].variants[0].heads[0].value == 99 + 2
    assert not bank[crates(37, 3).id].sites[0].variants[0].heads


def test_a_users_analyser_gives_variants():
    rows = [{"problem": seed.problem, "answer": seed.answer} for seed in SEEDS]
    bank = prepare(rows, analyser=lambda problem, *_: crates(*map(int, re.findall(r"\d+", problem))))
    assert [seed.sites for seed in bank] == [seed.sites for seed in SEEDS]


def test_copies_unite_their_variants_and_drop_a_disputed_one(tmp_path):
    first, second = crates(23, 3, [25, 27]), crates(23, 3, [25, 27, 29], "87")
    spaced = [replace(second.sites[0], spans=(Span(17, 19),), variants=second.sites[0].variants[1:])]
    second = Seed.create(second.problem.replace("lorry", "lorry "), "69", heads=second.heads, sites=spaced)
    paths = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    for seed, path in zip((first, second), paths, strict=True):
        Bank([seed]).write(path)
    for bank in (Bank.read(*paths), Bank.read(*reversed(paths)), prepare(paths)):
        (seed,) = bank
        assert sorted((one.value, one.answer) for one in seed.sites[0].variants) == [(25, "75"), (29, "87")]


def test_variants_stay_with_their_own_copy_of_a_value():
    problem = "Add 15 to twice 15."
    first, second = (
        Seed.create(problem, "45", sites=[Site(15, (Span(at, at + 2),), False, [Variant(value, answer)])])
        for at, value, answer in ((4, 16, 46), (16, 17, 49))
    )
    (seed,) = prepare([first, second])
    assert seed.sites in (first.sites, second.sites)


def test_variants_survive_a_new_analysis():
    seed = analyse(SEEDS[0].problem, SEEDS[0].answer)
    variants = SEEDS[0].sites[0].variants
    sites = tuple(replace(one, variants=variants) if one.value > 20 else one for one in seed.sites)
    (again,) = prepare([replace(seed, sites=sites)], domain="physics")
    assert again.domain == "physics" and [one.variants for one in again.sites if one.variants] == [variants]


@pytest.mark.parametrize("form", [{}, {"answer": "all"}, {"answer": "bound"}, {"shape": "tree", "relations": "mixed"}])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_every_problem_of_a_row_is_changed_and_the_row_passes_check(form, depth, tmp_path):
    from verl_compose.check.findings import check_file
    from verl_compose.check.parquet import VerlFile

    rows = compose(BANK, output=tmp_path / "rows.parquet", depth=depth, per_seed=3, numbers="fresh", **form)
    assert len(rows) >= len(BANK)
    for row in rows:
        record, message = record_of(row["extra_info"]), row["prompt"][-1]["content"]
        for part, id_ in zip(record.parts, row["extra_info"]["seed_ids"], strict=True):
            assert part.answer == solve(part.problem(message)) != BANK[id_].answer
            assert all(site.value != BANK[id_].sites[0].value for site in part.sites)
            assert part.head is None or part.head.value == int(part.answer)
        assert record.label == "bound" or row["reward_model"]["ground_truth"] == record.parts[-1].answer
    assert check_file(VerlFile(tmp_path / "rows.parquet"), BANK, None, None).passed


def test_the_remembered_answer_is_not_paid_and_the_default_changes_nothing():
    row = compose(BANK, numbers="fresh", limit=1)[0]
    label, old = row["reward_model"]["ground_truth"], BANK[row["extra_info"]["seed_ids"][-1]].answer
    scores = [compute_score("", rf"\boxed{{{one}}}", label, row["extra_info"])["score"] for one in (label, old)]
    assert scores == [1, 0]
    bare = Bank(replace(seed, sites=(replace(seed.sites[0], variants=()),)) for seed in BANK)
    assert compose(BANK).to_list() == compose(bare).to_list()
    assert not any("change" in row["extra_info"]["chain"] for row in compose(bare, numbers="fresh"))


def drawn(composer, seeds):
    chains = (composer.compose(seeds, random.Random(n), lenient=True) for n in range(30))
    return {tuple(chain.variants) for chain in chains if isinstance(chain, Chain)}


def test_a_barred_variant_is_passed_over_and_the_last_gives_way_to_the_original():
    barred, seed = {"23->25"}, BANK[crates(23, 3).id]
    composer = Composer(numbers="fresh", is_barred=lambda id_, name: id_ == seed.id and name in barred)
    assert drawn(composer, [seed]) == {("23->27",)}
    assert drawn(composer, [seed_with(seed, "23->25")]) == {("23->25",)} and seed_with(seed, "23->99") is None
    barred.add("23->27")
    assert drawn(composer, [seed]) == {("",)}


def test_a_variant_is_taken_only_where_it_can_play_its_role():
    composer, sound = Composer(numbers="fresh"), BANK[crates(29, 4).id]
    (headless,) = Bank([crates(23, 3, [25], "many")])
    assert {first for first, _ in drawn(composer, [headless, sound])} == {""}
    assert {last for _, last in drawn(composer, [sound, headless])} == {"23->25"}
    seed = BANK[crates(47, 7).id]
    leaky = replace(seed, sites=(*seed.sites, Site(7, (Span(29, 30),))), leaks=(SiteTrial("m", 47, 8, 8),))
    assert {last for _, last in drawn(composer, [sound, leaky])} == {""}
    assert {first for first, _ in drawn(composer, [leaky, sound])} == {"47->49", "47->51"}


def in_own_format(seed, gold=None, **extra_info):
    reward = {"style": "rule", "ground_truth": gold or seed.answer}
    columns = {"data_source": "openai/gsm8k", "reward_model": reward, "extra_info": extra_info}
    return replace(seed, format=RowFormat("", ' End with "####".', (), json.dumps(columns)))


def test_a_built_file_never_changes_a_tail_that_keeps_its_format(caplog):
    rows = compose(Bank(in_own_format(seed, gold_copy=seed.answer) for seed in SEEDS), numbers="fresh", per_seed=2)
    for row in rows:
        first, tail = record_of(row["extra_info"]).parts
        assert first.change and not tail.change
        assert row["reward_model"]["ground_truth"] == row["extra_info"]["gold_copy"] == tail.answer
    assert "keep their own format" in caplog.text


def test_a_changed_tail_leaves_no_stale_copy_of_its_gold():
    (seed,) = Bank([crates(23, 3, [25])])
    info = {"index": 69, "question": seed.problem, "answer": "23*3=69\n#### 69", "golds": [69, "69"], "topic": "pears"}
    composer = Composer(numbers="fresh", may_change_tail=lambda seed: True)
    row = to_row(composer.alone(in_own_format(seed, 69, **info), random.Random(0)), "", 0)
    assert row["reward_model"] == {"style": "rule", "ground_truth": 75}
    expected = info | {"question": seed.problem.replace("23", "25"), "answer": "", "golds": [75, "75"]}
    assert {key: row["extra_info"][key] for key in info} == expected


@pytest.mark.parametrize(
    "seed",
    [
        in_own_format(SEEDS[0], tools_kwargs={"calc": {"create_kwargs": {"ground_truth": SEEDS[0].answer}}}),
        in_own_format(SEEDS[0], gold=[SEEDS[0].answer]),
        in_own_format(crates(23, 3, [25], r"\frac{75}{2}")),
    ],
)
def test_a_tail_stays_if_a_new_ground_truth_would_not_be_enough(seed):
    assert drawn(Composer(numbers="fresh", may_change_tail=lambda seed: True), [seed]) == {("",)}


def test_the_commands_report_mark_and_verify_fresh_numbers(cli, tmp_path):
    bank, rows, other = (tmp_path / f"{name}.parquet" for name in ("bank", "rows", "other"))
    BANK.write(bank)
    built = cli("build", bank, "-o", rows, "--numbers", "fresh", "--per-seed", 1).stdout
    assert "--numbers fresh: 12 (100.0%)" in built and "100.0% of problems" in built
    assert re.search(r"fresh number in Problem 2: \d+ in place of \d+", cli("show", rows).stdout)
    assert "24 problems have a fresh number" in cli("check", rows).stdout
    Bank(crates(23 + 6 * n, 3 + n % 5, answer=5000) for n in range(12)).write(other)
    assert "changed problem 1 is not the bank's" in cli("check", rows, "--bank", other, code=1).stdout
