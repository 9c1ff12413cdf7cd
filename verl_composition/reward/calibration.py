"""Learns the scale of a scorer, by comparing what it gives right and wrong answers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from verl_composition.reward.grade import finite_score
from verl_composition.reward.grader import Grader, bind_row
from verl_composition.reward.scale import UNKNOWN, Scale
from verl_composition.reward.trial_rows import ADDED_BY_MANAGERS, WORKING, WRONG_ANSWER, TrialRow, trial_responses

_LONG_WORKING = f"{WORKING}\n" * 2000
"""About 30,000 words, so that a length penalty shows even if it begins late."""
_SEPARATED = 0.75
"""A scale is learnt if this share of the right answers scores above every wrong one."""


def learn_scale(grader: Grader, rows: Sequence[TrialRow]) -> Scale:
    """Compare right and wrong answers to these rows, whose golds are paid, in the format that pays best."""

    def result(row: TrialRow, variant: int, answer: str = "", working: str = WORKING) -> dict[str, Any]:
        """The scorer's own result, without our partial credit. It may fail on an answer that it does not expect."""
        scorer = grader.reward if callable(grader.reward) else grader.verl_scorer
        response = list(trial_responses(row, row.forms, answer, working))[variant]
        with suppress(Exception):
            return bind_row(scorer, row.data_source, row.gold, ADDED_BY_MANAGERS | row.extra_info)(response)
        return {}

    def value(row: TrialRow, variant: int, answer: str = "", working: str = WORKING) -> float:
        found = grader.rule.value(result(row, variant, answer, working))
        return found if found is not None and math.isfinite(found) else -math.inf

    if not rows:
        return UNKNOWN
    first = rows[0]
    rows = [row for row in rows if len(row.forms) == len(first.forms) and row.asked == first.asked]
    variants = range(len(list(trial_responses(first, first.forms))))
    variant_rights = [value(first, variant) for variant in variants]
    best = max(variants, key=variant_rights.__getitem__)
    rights = [value(row, best) for row in rows]
    wrongs = [value(row, best, WRONG_ANSWER) for row in rows] + [value(first, one, WRONG_ANSWER) for one in variants]
    # Another row's gold earns any bonus for the kind of answer, such as a letter. It may be nearly right by chance,
    # so only the lowest of these counts.
    swapped = [value(row, best, other.answer or "") for row, other in pairwise(rows) if row.answer != other.answer]
    wrongs += [min(swapped)] if swapped and min(swapped) < min(rights) else []
    long_right, long_wrong = (value(first, best, answer, _LONG_WORKING) for answer in ("", WRONG_ANSWER))
    short_right, short_wrong = (value(first, best, answer, "") for answer in ("", WRONG_ANSWER))
    wrong = max(*wrongs, long_wrong, short_wrong)
    if wrong == -math.inf or sum(right > wrong for right in rights) < _SEPARATED * len(rights):
        return UNKNOWN
    row = rows[rights.index(min(right for right in rights if right > wrong))]
    right_score, wrong_score = (finite_score(result(row, best, answer)) for answer in ("", WRONG_ANSWER))
    if right_score is None or wrong_score is None:
        return UNKNOWN
    highest = max(*rights, long_right, short_right)
    above_wrong = [right for right in (*rights, *variant_rights, highest) if right > wrong]
    return Scale.tried(wrong, above_wrong, (right_score, wrong_score), by_length=long_right != rights[0])
