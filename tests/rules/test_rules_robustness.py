"""No text crashes or stalls the analysis, and whatever it finds is well formed."""

import json
import pickle
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verl_composition.analysis.rules import NoHead, NoSite, SeedFault, analyse, candidate_sites, find_heads, head_fault
from verl_composition.analysis.rules.refusals import MAX_ANSWER_CHARS, MAX_PROBLEM_CHARS

WORDS = r"""
    $ $$ \( \) \[ \] { } ( ) [ ] ^ _ & \\ \ , . ... : / - + = < ! ? % \% \$ ' * | #
    \frac \sqrt \sqrt[ \text{ \log_ \overline \ldots \pi \pm \cup \infty \binom \times \cdot \{ \} ^\circ
    \begin{array} \end{array} \begin{pmatrix} \end{pmatrix} \multicolumn{ [asy] [/asy] (A) (B) (C) \approx
    0 1 2 7 14 100 2017 1,200 3.5 1e9 x i e m A seven twenty-five base digit mod p.m. ratio What photon
    (1) (2) 1. a) ___ " find 求 。 <br/> the these part
    ³ ½ ٣ İ 第 ９ ſix
"""
PIECES = [*WORDS.split(), " ", " ", "\n", ", ", " and ", " in ", "for example", "your answer", "\x00"]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text(max_size=60)
answers = st.lists(st.sampled_from(PIECES), max_size=7).map("".join) | st.text(max_size=12)


def assert_well_formed(problem, answer):
    seed = analyse(problem, answer, trusted=True)
    assert seed.no_head in ([""] if seed.heads else [reason.value for reason in (*NoHead, *SeedFault)])
    assert seed.no_site in ([""] if seed.sites else [reason.value for reason in (*NoSite, *SeedFault)])
    doubted = analyse(problem, answer)
    assert doubted == seed or not (doubted.heads or doubted.sites)
    assert seed.heads == find_heads(problem, answer)
    assert not any(head_fault(head, problem) for head in seed.heads)
    for site in (*seed.sites, *candidate_sites(problem, answer)):
        assert all(first.end <= second.start for first, second in pairwise(site.spans))
        for span in site.spans:
            text = problem[span.start : span.end]
            assert text[0].isalpha() or int(re.sub(r"\.0+|\D", "", text)) == site.value
    return seed


@settings(max_examples=400)
@given(texts, answers)
def test_any_text_gives_a_well_formed_seed(problem, answer):
    seed = assert_well_formed(problem, answer)
    assert pickle.loads(pickle.dumps(seed)) == seed


@pytest.mark.timeout(120)
@pytest.mark.parametrize("tail", ["", "7 "])
def test_the_longest_repetitive_texts_are_analysed(tail):
    """A pattern that backtracks badly takes minutes on one of these."""
    for piece in PIECES:
        unit = piece + tail
        seed = analyse(unit * (MAX_PROBLEM_CHARS // len(unit)), "5")
        assert seed.sites or seed.no_site
        seed = analyse("What is $x$?", unit * (MAX_ANSWER_CHARS // len(unit)))
        assert seed.heads or seed.no_head


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "answer",
    [
        "2^{2^{2^{2^{2^{2}}}}}",
        "((500!)^{500})^{500}",
        "(x+1)^{64}(x+2)^{64}",
        r"((1+\sqrt2+\sqrt3+\sqrt5+\pi)^{64})^{64}",
        r"\sqrt{" + "9" * 300 + "}",
        "(" * 199 + "1" + ")" * 199,
        "1e999",
        r"\binom{10^{9}}{10^{8}}",
    ],
    ids=lambda answer: answer[:20],
)
def test_sizes_are_capped_before_they_are_computed(answer):
    assert analyse("What is $x$?", answer).no_head == NoHead.TOO_LARGE.value


@pytest.mark.parametrize("name", ["analysis", "analysis_audited"])
def test_the_shared_cases(shared, name):
    cases = [json.loads(line) for line in (shared / f"cases/{name}.jsonl").read_text().splitlines()]
    assert cases
    for case in cases:
        seed = assert_well_formed(case["problem"], case["answer"])
        if "head" in case:
            assert bool(seed.heads) == case["head"], case["id"]
            assert "value" not in case or seed.heads[0].value == int(case["value"]), case["id"]
        else:
            strict_only = name == "analysis_audited" and case["kind"].startswith("shortcut")
            values = {site.value for site in seed.sites if site.strict or not strict_only}
            assert not values & set(map(float, case["never"])), case["id"]
            assert not case["some"] or values & set(map(float, case["some"])), case["id"]
