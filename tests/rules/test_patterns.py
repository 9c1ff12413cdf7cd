"""A pattern that first tests for its cues finds just what the plain pattern finds."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from verl_composition.analysis.patterns import Cued

FORMS = ["{}{}", "{}|{}", "(?:{})?{}", "({})*{}", "{}(?:{})+", "(?={}){}", "{}(?!{})", "(?:{}|{})b", "(?i:{}){}"]
ATOMS = ["a", "ab", "B", "é", " ", "[ab]", "[^a]", r"\w", r"\b", "^", "(?<=a)", "(?<!b)", "a{2}", "b??"]
patterns = st.recursive(
    st.sampled_from(ATOMS), lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=6
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(patterns, st.sampled_from([0, re.IGNORECASE]), st.lists(st.text("abABéÉ ", max_size=5), min_size=6, max_size=6))
def test_cues_change_no_result(pattern, flags, texts):
    cued, plain = Cued(pattern, flags), re.compile(pattern, flags)
    for text in texts:
        assert [found.span() for found in cued.finditer(text)] == [found.span() for found in plain.finditer(text)]


def test_a_text_without_a_cue_is_not_searched():
    pattern = Cued(r"\b(?:as shown|see (?:the )?figure)\b")
    assert pattern.may_match("see the figure") and not pattern.may_match("Add the 3 numbers.")
