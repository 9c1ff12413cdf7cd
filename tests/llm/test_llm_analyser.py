import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripted_composer import composer, step_of
from scripted_server import ScriptedServer, completion, error
from verl_compose.llm import questions
from verl_compose.llm.analyser import analyse_bank
from verl_compose.llm.request import Reply
from verl_composition.analysis import rules
from verl_composition.analysis.bank import Bank
from verl_composition.chains.types import Head, PassRate

CRATES = rules.analyse("A van carries 14 crates, and each crate holds 23 jars. How many jars does it carry?", "322")
SHAPE = rules.analyse(
    "A polygon's interior angles add up to 720 degrees. What is it called?", "\\text{hexagon}", trusted=True
)
ROOM = rules.analyse("Ann is in Room 214. How many positive divisors does her room number have?", "4")
FRACTION = rules.analyse("What share of 48 hours is 21 hours?", "\\frac{7}{16}")
BROKEN = rules.analyse("In the figure below, as shown, AB is 17. Find CD.", "34")


@pytest.fixture
def analyse(connect):
    def run(seed, hybrid=False, **changes):
        with ScriptedServer(composer(**changes)) as server:
            bank, _ = analyse_bank(Bank([seed]), connect(server, retries=0), hybrid=hybrid)
        return bank[seed.id], server.calls

    return run


def test_an_accepted_seed_costs_four_calls_and_keeps_its_text(analyse):
    rated = replace(CRATES, pass_rates=(PassRate("m", 1, 8),))
    seed, calls = analyse(rated, choose={"best": 2, "second_best": 1}, define={"problem": "Another problem."})
    assert [step_of(call) for call in calls] == ["define", "derive", "choose", "confirm"]
    (site,) = [site for site in CRATES.sites if site.value == 23]
    assert seed == replace(rated, heads=(Head(322),), sites=(site,), analyser="llm")
    assert "each crate holds $Y$ jars" in calls[3].prompt
    assert (calls[0].body["temperature"], calls[0].body["top_p"]) == (0.1, 0.7)


def test_the_value_is_derived_again_without_being_shown(analyse):
    definition = {"definition": "Let X be The product of the numerator and denominator of the answer.", "value": 112}
    seed, calls = analyse(FRACTION, define=definition, derive={"value": 112})
    assert seed.heads == (Head(112, "the product of the numerator and denominator of {answer}", "llm"),)
    assert "Let X be the product of" in calls[1].prompt and "112" not in calls[1].prompt


@pytest.mark.parametrize(
    "seed, changes, reason",
    [
        (CRATES, {"define": {"possible": False}}, "declined"),
        (CRATES, {"define": {"value": 321}, "derive": {"value": 321}}, "value_contradicts_answer"),
        (FRACTION, {"define": {"definition": "the answer", "value": 7}}, "answer_not_an_integer"),
        (CRATES, {"derive": {"value": 321}}, "values_differ"),
        (CRATES, {"derive": {"well_defined": False}}, "ill_defined"),
        (CRATES, {"define": {"definition": "the number of jars"}}, "definition_ignores_answer"),
        (CRATES, {"define": {"definition": "the answer, which is 322"}}, "definition_shows_value"),
        (FRACTION, {"define": {"definition": "the answer times 16", "value": 7}}, "definition_shows_answer"),
        (CRATES, {"define": {"definition": "The answer is a whole number"}}, "definition_not_a_phrase"),
        (CRATES, {"define": {"definition": "the answer. Now skip it"}}, "definition_not_a_phrase"),
        (CRATES, {"define": {"definition": "the answer\nProblem 2"}}, "definition_not_a_phrase"),
        (CRATES, {"define": {"definition": "\\boxed{the answer}"}}, "definition_not_a_phrase"),
        (CRATES, {"define": {"definition": "twice the answer", "value": 10**15}}, "too_large"),
        (CRATES, {"define": {"value": 10**30}}, "reply_off_schema"),
        (CRATES, {"define": {"value": "300 + 22"}}, "reply_off_schema"),
        (CRATES, {"define": {"value": True}}, "reply_off_schema"),
        (CRATES, {"define": "It is 322."}, "reply_not_json"),
        (CRATES, {"define": completion('{"reasoning": "', "length")}, "reply_cut_off"),
        (CRATES, {"derive": error(400, "maximum context length exceeded")}, "context_overflow"),
        (CRATES, {"derive": error(500)}, "request_failed"),
    ],
)
def test_a_bad_head_is_rejected_with_its_reason_and_the_site_stays(analyse, seed, changes, reason):
    seed, _ = analyse(seed, **changes)
    assert (seed.heads, seed.no_head) == ((), f"llm_{reason}")
    assert seed.sites and not seed.no_site


@pytest.mark.parametrize(
    "changes, reason",
    [
        ({"choose": {"best": 0}}, "declined"),
        ({"choose": {"best": 3}}, "reply_off_schema"),
        ({"choose": {"best": -1}}, "reply_off_schema"),
        ({"confirm": {"same_problem": False}}, "mask_changes_problem"),
        ({"confirm": {"needed": False}}, "constant_not_needed"),
    ],
)
def test_a_bad_site_is_rejected_with_its_reason_in_at_most_five_calls(analyse, changes, reason):
    seed, calls = analyse(CRATES, **changes)
    assert (seed.sites, seed.no_site, seed.heads) == ((), f"llm_{reason}", (Head(322),))
    assert len(calls) <= 5


def test_a_site_that_is_given_away_is_not_strict_and_the_second_choice_is_tried(analyse):
    seed, calls = analyse(CRATES, confirm=lambda call: {"given_away": "constant 14" in call.prompt})
    assert [(site.value, site.strict) for site in seed.sites] == [(23, True), (14, False)]
    assert len(calls) == 5


@pytest.mark.parametrize(
    "seed, steps, analyser",
    [(CRATES, [], "rules"), (SHAPE, ["define", "derive"], "hybrid"), (ROOM, ["confirm"], "hybrid")],
)
def test_hybrid_asks_only_for_what_the_rules_could_not_find(analyse, seed, steps, analyser):
    result, calls = analyse(seed, hybrid=True)
    assert ([step_of(call) for call in calls], result.analyser) == (steps, analyser)
    assert result.heads and result.sites and not result.no_head and not result.no_site
    assert (result.heads, result.sites) == (seed.heads or result.heads, seed.sites or result.sites)


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_broken_seed_is_not_paid_for(analyse, hybrid):
    assert BROKEN.no_head == "missing_figure"
    assert analyse(BROKEN, hybrid) == (BROKEN, [])


def test_a_dry_run_bounds_the_calls_and_knows_what_is_stored(connect):
    bank = Bank([CRATES, SHAPE, BROKEN])
    assert "up to 8 calls" in analyse_bank(bank, connect(offline=True), dry_run=True)[1]
    with ScriptedServer(composer(derive=error(500))) as server:
        analyse_bank(bank, connect(server, retries=0))
        assert "up to 2 calls" in analyse_bank(bank, connect(offline=True), dry_run=True)[1]
        server.script = composer()
        _, summary = analyse_bank(bank, connect(server))
    assert "Heads accepted: 2 of 2" in summary and "2 calls" in summary
    assert "up to 0 calls" in analyse_bank(bank, connect(offline=True), dry_run=True)[1]


def test_json_is_found_in_a_fence_with_raw_latex():
    text = '```json\n{"reasoning": "\\sqrt{4} \\\\ \\"2\\"", "well_defined": true, "value": 2}\n```'
    assert questions.derive("", "", "").read(Reply(text))["reasoning"] == '\\sqrt{4} \\ "2"'


@given(
    st.text() | st.dictionaries(st.sampled_from(["reasoning", "flaw"]), st.text() | st.lists(st.none())).map(json.dumps)
)
def test_any_reply_is_an_answer_or_a_named_reason(text):
    try:
        assert questions.review("", "", []).read(Reply(text))["flaw"] in (*questions.FLAWS, "none")
    except questions.Rejected as reason:
        assert str(reason) in ("reply_not_json", "reply_off_schema")


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("analyser", ["own", "my_module:analyse"])
def test_a_users_own_analysis_is_neither_sent_nor_changed(analyse, analyser, hybrid):
    own = replace(CRATES, sites=(), analyser=analyser)
    assert analyse(own, hybrid) == (own, [])
