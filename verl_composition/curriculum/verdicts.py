"""What a trainer reports of a group, validated where it enters."""

from collections.abc import Mapping, Sequence
from typing import Any

from verl_composition.curriculum import constants as tuned
from verl_composition.errors import CompositionError

PartCounts = Mapping[str, Any]
"""Of one problem in a group: `tried`, the rollouts that got right all that it depends on and answered it; `right`; and
`answers`, how often each wrong answer was given."""


def count(name: str, value: Any) -> int:
    """Trainers sum rewards, so 5.0 and numpy's numbers are welcome; 0.625 is a mean given by mistake."""
    try:
        if value >= 0 and value == int(value):
            return int(value)
    except (OverflowError, TypeError, ValueError):
        pass
    raise CompositionError(f"observe: {name} must be a count, whole and not negative, got {value!r}.")


def checked_parts(parts: Sequence[PartCounts], depth: int, total: int) -> list[PartCounts]:
    if isinstance(parts, str) or not isinstance(parts, Sequence) or len(parts) != depth:
        raise CompositionError(
            f"observe: parts must be a list of {depth}, one for each of chain.seed_ids, got {parts!r:.200}."
        )
    return [_checked_part(part, f"parts[{place}]", total) for place, part in enumerate(parts)]


def surely_lucky(parts: Sequence[PartCounts], correct: int, total: int) -> int:
    """How many `correct` tails came after a wrong step, as far as the counts show it."""
    *earlier, tail = parts
    wrong = sum(part["tried"] - part["right"] for part in earlier)
    silent = max(total - tail["tried"] - wrong, 0)
    return max(correct - tail["right"] - silent, 0)


def _checked_part(part: PartCounts, name: str, total: int) -> PartCounts:
    if not isinstance(part, Mapping) or not isinstance(answers := part.get("answers") or {}, Mapping):
        example = {"tried": 8, "right": 5, "answers": {"41": 3}}
        raise CompositionError(f"observe: {name} must be like {example}, got {part!r:.200}.")
    tried, right = (count(f"{name}[{key!r}]", part.get(key)) for key in ("tried", "right"))
    if not right <= tried <= total:
        raise CompositionError(f"observe: {name} needs right ({right}) <= tried ({tried}) <= total ({total}).")
    wrong: dict[str, int] = {}
    for key, times in answers.items():
        # A lone surrogate is no JSON.
        text = "" if key is None else str(key)[: tuned.MAX_ANSWER_CHARS].strip().encode(errors="replace").decode()
        wrong[text] = wrong.get(text, 0) + count(f"{name}['answers'][{key!r}]", times)
    if (given := sum(wrong.values())) > tried - right:
        raise CompositionError(f"observe: {name} counts {given} wrong answers, but only {tried - right} were wrong.")
    return {"tried": tried, "right": right, "answers": {text: n for text, n in wrong.items() if text and n}}
