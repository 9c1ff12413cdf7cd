"""`probe --sites` and `--limit`, and what becomes of a site that leaks."""

import json
from dataclasses import replace

import pytest

from known_model import KnownModel
from scripted_server import ScriptedServer
from verl_compose import compose, prepare
from verl_compose.llm.probe import masked
from verl_composition import Bank, Curriculum, Seed, Site, Span
from verl_composition.analysis.pass_rates import record_pass_rates
from verl_composition.analysis.rules import analyse
from verl_composition.chains.record import record_of
from verl_composition.chains.types import SiteTrial


def probe(cli, bank, server, *flags, code=0):
    return cli("probe", bank, "--base-url", server.url, "--model", server.model, *flags, code=code)


def leaks_of(bank):
    return {(seed.id, leak.model, leak.value) for seed in bank for leak in seed.leaks}


def test_probe_records_the_sites_that_a_model_does_not_need(cli, seeds, bank):
    asked = list(Bank(seeds))[:6]
    with ScriptedServer(KnownModel(seeds, alone=lambda seed, hidden: hidden % 2)) as server:
        assert "lucky guess" in probe(cli, bank, server, "--sites", "-n", 2, code=1).stderr
        probe(cli, bank, server, "--sites", "--limit", 6, "-n", 3)
        assert len(server.calls) == 3 * sum(len(seed.sites) for seed in asked)
        assert not any(seed.pass_rates for seed in Bank.read(bank))
        probe(cli, bank, server, "--limit", 2)
    expected = {(seed.id, server.model, site.value) for seed in asked for site in seed.sites if site.value % 2}
    assert leaks_of(probed := Bank.read(bank)) == expected != set()
    assert [seed.id for seed in probed if seed.pass_rates] == [seed.id for seed in asked[:2]]


def test_a_masked_problem_hides_every_copy_behind_a_free_symbol():
    sites = [Site(35, (Span(4, 6), Span(19, 21))), Site(48, (Span(8, 10),))]
    seed = Seed.create("Add 35, 48, $X$ to 35.", "118", sites=sites)
    assert masked(seed, sites).problem == "Add $Y$, $Z$, $X$ to $Y$."


@pytest.mark.parametrize("correct, total, leaks", [(2, 3, False), (2, 8, False), (3, 8, True), (6, 64, False)])
def test_lucky_guesses_condemn_no_site(correct, total, leaks):
    assert SiteTrial("m", 14, correct, total).leaks is leaks


def test_only_as_good_a_trial_of_the_same_model_clears_a_site(seeds, bank):
    def record(model, correct, total):
        record_pass_rates(bank, {}, bank, {seeds[0].id: [SiteTrial(model, seeds[0].sites[0].value, correct, total)]})
        return len(leaks_of(Bank.read(bank)))

    assert [record("a", 5, 8), record("b", 0, 8), record("a", 0, 4), record("a", 0, 8)] == [1, 1, 1, 0]


def with_leaks(seeds, model="m"):
    """Every other seed loses all its sites, and the rest their first."""
    return [
        replace(seed, leaks=tuple(SiteTrial(model, site.value, 8, 8) for site in seed.sites[: 1 if index % 2 else 9]))
        for index, seed in enumerate(seeds)
    ]


@pytest.mark.parametrize(
    "settings", [{}, {"sites": "strict"}, {"answer": "all"}, {"answer": "bound"}, {"shape": "tree"}]
)
def test_build_and_training_pass_leaky_sites_over(seeds, settings):
    bank = Bank(with_leaks(seeds))
    used = [
        (id_, site.value)
        for info in compose(bank, depth=3, per_seed=2, **settings)["extra_info"]
        for id_, part in zip(info["seed_ids"], record_of(info).parts, strict=True)
        for site in part.sites
    ]
    for mode in ("stages", "adaptive"):
        curriculum = Curriculum(bank, {"mode": mode, "min_depth": 2, **settings})
        chains = [curriculum.draw() for _ in range(60)]
        used += [(chain.seed_ids[link.place], link.site.value) for chain in chains for link in chain.links]
    assert len(used) > 50 and {(id_, "m", value) for id_, value in used}.isdisjoint(leaks_of(bank))


def test_leaks_outlive_preparing_merging_and_a_new_analysis(seeds, tmp_path):
    fresh = [analyse(seed.problem, seed.answer) for seed in seeds[:8]]
    raw = [{"problem": seed.problem, "answer": seed.answer} for seed in fresh]
    (tmp_path / "raw.json").write_text(json.dumps(raw))
    for model in "ab":
        Bank(with_leaks(fresh, model)).write(tmp_path / f"{model}.parquet")
    a, b = (leaks_of(with_leaks(fresh, model)) for model in "ab")
    assert leaks_of(prepare(tmp_path / "a.parquet", domain="physics")) == a
    assert leaks_of(prepare([tmp_path / "raw.json", tmp_path / "a.parquet"])) == a
    assert leaks_of(prepare([tmp_path / "b.parquet", tmp_path / "a.parquet"])) == a | b
    assert leaks_of(Bank.read(tmp_path / "a.parquet", tmp_path / "b.parquet")) == a | b
