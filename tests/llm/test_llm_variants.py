import re

import pytest

import verl_compose
from scripted_composer import composer, step_of
from scripted_server import ScriptedServer
from verl_compose.llm.analyser import analyse_bank
from verl_composition.analysis import rules
from verl_composition.analysis.bank import Bank
from verl_composition.analysis.variants import with_variants
from verl_composition.chains.types import Head, Variant

HANDSHAKES = rules.analyse("Each of 14 people shakes hands once with every other. How many handshakes are there?", "91")
PROPOSAL = {"option": 1, "formula": "\\binom{N}{2}", "first_value": 17, "first_answer": "136"}
PROPOSAL |= {"second_value": 12, "second_answer": "66"}


def solver(call):
    people = int(re.search(r"Each of (\d+)", call.prompt)[1])
    return {"well_posed": True, "answer": f"$\\boxed{{{people * (people - 1) // 2}}}$"}


@pytest.fixture
def vary(connect):
    def run(solve=solver, seed=HANDSHAKES, **changes):
        with ScriptedServer(composer(vary=PROPOSAL | changes, solve=solve)) as server:
            bank, summary = analyse_bank(Bank([seed]), connect(server, retries=0), hybrid=True, variants=True)
        return bank[seed.id].sites[0].variants, server.calls, summary

    return run


@pytest.mark.parametrize("formula", ["\\binom{N}{2}", "N(N-1)/2", ""])
def test_a_variant_needs_two_solutions_that_saw_only_the_changed_problem(vary, formula):
    variants, calls, _ = vary(formula=formula)
    assert variants == (Variant(17, "136", (Head(136),)), Variant(12, "66", (Head(66),)))
    assert [step_of(call) for call in calls] == ["vary", "solve", "solve", "solve", "solve"]
    assert all(re.findall(r"\d+", call.prompt) in (["17"], ["12"]) for call in calls[1:])
    assert calls[1].body["seed"] != calls[2].body["seed"]


@pytest.mark.parametrize(
    "changes, reason",
    [
        ({"option": 0}, "declined"),
        ({"option": 2}, "reply_off_schema"),
        ({"formula": "N(N+1)/2"}, "formula_misses_label"),
        ({"formula": "__import__('os').getpid()"}, "formula_misses_label"),
        ({"formula": "N^{N^{N^N}}"}, "formula_misses_label"),
        ({"formula": "N+77"}, "formula_contradicts_answer"),
        ({"first_value": 14, "second_value": 1}, "value_unsuitable"),
        ({"first_answer": "", "second_answer": "there are a great many of them"}, "answer_unreadable"),
        ({"formula": "", "first_answer": "91.0", "second_answer": "12"}, "answer_guessable"),
        ({"formula": "", "first_answer": "137", "second_answer": "67"}, "solutions_disagree"),
        ({"solve": lambda call: solver(call) | {"well_posed": False}}, "ill_posed"),
    ],
)
def test_a_doubtful_proposal_is_rejected_with_its_reason(vary, changes, reason):
    variants, _, summary = vary(**changes)
    assert variants == () and f"1 llm_{reason}" in summary


def test_one_dissenting_solution_drops_only_its_variant(vary):
    answers = iter(["136", "135", "66", "66"])
    variants, _, _ = vary(solve=lambda call: {"well_posed": True, "answer": next(answers)})
    assert [variant.value for variant in variants] == [12]


@pytest.mark.parametrize("hybrid, calls", [(True, 5), (False, 8)])
def test_a_dry_run_counts_the_calls_for_variants(connect, hybrid, calls):
    def estimate():
        return analyse_bank(Bank([HANDSHAKES]), connect(offline=True), hybrid=hybrid, variants=True, dry_run=True)[1]

    assert f"up to {calls} calls" in estimate()
    with ScriptedServer(composer(vary=PROPOSAL, solve=solver)) as server:
        analyse_bank(Bank([HANDSHAKES]), connect(server), hybrid=hybrid, variants=True)
    assert len(server.calls) == calls and "up to 0 calls" in estimate()


def test_variants_made_by_rule_are_kept_and_cost_no_call(connect):
    seed = with_variants(rules.analyse("Ida has 76 logs and burns 25 logs. How many are left?", "51"), "76-25")
    with ScriptedServer(composer()) as server:
        bank, _ = analyse_bank(Bank([seed]), connect(server), variants=True)
    assert bank[seed.id].sites[0] in seed.sites and bank[seed.id].has_variants
    assert "vary" not in map(step_of, server.calls)


def test_prepare_pays_for_variants_only_when_asked_and_reuses_its_other_replies(store):
    rows = [{"problem": HANDSHAKES.problem, "answer": HANDSHAKES.answer}]
    with ScriptedServer(composer(vary=PROPOSAL, solve=solver)) as server:
        flags = {"analyser": "llm", "base_url": server.url, "model": "scripted", "store": store}
        assert not verl_compose.prepare(rows, **flags)[HANDSHAKES.id].has_variants
        assert verl_compose.prepare(rows, numbers="fresh", **flags)[HANDSHAKES.id].has_variants
    assert [step_of(call) for call in server.calls] == ["define", "derive", "confirm", "vary", *["solve"] * 4]
