"""A row on which a scorer is tried, and the responses that we write for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from verl_composition.chains.record import record_of
from verl_composition.reward.comparison import UNPAYABLE, gold_fault
from verl_composition.reward.context import AnswerFormat, RowContext, context_of, with_context
from verl_composition.reward.other_formats import OtherFormat, other_format

WRONG_ANSWER = "-987654321"
WORKING = "We work through the problem one step at a time, and then check the result."
ADDED_BY_MANAGERS = {"num_turns": 2, "rollout_reward_scores": {}}
"""verl's reward managers put these in `extra_info`."""


class TrialRow(NamedTuple):
    data_source: Any
    gold: Any
    extra_info: Any
    """Includes the row's context, as in training."""
    other_format: OtherFormat | None = None
    """What the prompt asks for, if that is none of the formats that the built-in reward or verl's scorers read."""

    @classmethod
    def of(cls, row: Mapping[str, Any], prompt_key: str = "prompt") -> "TrialRow":
        gold, extra_info = (row.get("reward_model") or {}).get("ground_truth"), row.get("extra_info")
        record_of(extra_info)  # Raises for a damaged or newer record, which would be graded as a plain row.
        # verl's reward managers read `data_source`, whatever data.reward_fn_key says.
        tried = cls(row.get("data_source"), gold, with_context(extra_info, row[prompt_key]))
        return tried if tried.asked else tried._replace(other_format=other_format(row[prompt_key]))

    @property
    def asked(self) -> tuple[AnswerFormat, ...]:
        return (context_of(self.extra_info) or RowContext()).asked

    @property
    def forms(self) -> Sequence[AnswerFormat | OtherFormat]:
        """The formats in which to try the gold."""
        return self.asked or [*filter(None, [self.other_format]), *AnswerFormat]

    @property
    def answer(self) -> str | None:
        """The gold as a response would state it. None for tests, rules, an essay or an empty gold."""
        # verl's search rows keep their answers under "target".
        gold: Any = self.gold.get("target") if isinstance(self.gold, dict) else self.gold
        gold = gold.tolist() if hasattr(gold, "tolist") else gold
        if isinstance(gold, list | tuple) and gold:
            gold = gold[0] if isinstance(gold[0], str) else ", ".join(map(str, gold))
        if not isinstance(gold, str | int | float) or gold_fault(gold) in ("too_long", *UNPAYABLE):
            return None
        return None if re.search(r"""\n|["']\s*:|^assert """, text := str(gold).strip()) else text


def trial_responses(
    row: TrialRow, forms: Sequence[AnswerFormat | OtherFormat], answer: str = "", working: str = WORKING
) -> Iterator[str]:
    """`answer`, or else the gold, in each format and as a box inside another, with and without thinking."""
    record = record_of(row.extra_info)
    earlier = record.parts[:-1] if record and record.label == "all" else ()
    lines = "".join(f"Problem {n}: \\boxed{{{part.answer}}}\n" for n, part in enumerate(earlier, 1))
    endings = [form.value for form in forms]
    if AnswerFormat.BOX in forms:
        endings += [form.value.replace("...", AnswerFormat.BOX.value) for form in forms if form is not AnswerFormat.BOX]
    for ending in endings:
        lead = "So the final answer is " if ending == AnswerFormat.BOX.value else ""
        for start in (f"{working}\n", f"<think>\n{working}\n</think>\n"):
            yield start + lines + lead + ending.replace("...", answer or row.answer or "")
