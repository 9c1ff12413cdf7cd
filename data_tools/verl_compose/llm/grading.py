"""Grades a reply with the reward that training uses, for `probe` and `eval` alike."""

from typing import Any, NamedTuple

from verl_compose.llm.request import Reply
from verl_composition.reward import compute_score, final_answer


class GradedReply(NamedTuple):
    reply: Reply
    answer: str | None
    scores: dict[str, float]

    @property
    def right(self) -> bool:
        return bool(self.scores["acc"])


def grade_reply(reply: Reply, data_source: str, gold: str, extra_info: Any = None) -> GradedReply:
    # Intermediate values are often found while thinking, which the reward sees in training.
    response = f"<think>{reply.reasoning}</think>{reply.text}" if reply.reasoning else reply.text
    return GradedReply(reply, final_answer(response), compute_score(data_source, response, gold, extra_info))
