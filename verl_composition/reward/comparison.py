"""Whether an answer equals a gold answer."""

from enum import Enum

from verl_composition.reward.pool import POOL


class Verdict(Enum):
    RIGHT = "right"
    WRONG = "wrong"
    TIMEOUT = "timeout"


def vote_key(answer: str) -> str:
    return "".join(answer.split())


def compare(answer: str, gold: object) -> Verdict:
    a, b = vote_key(answer), vote_key(str(gold))
    same = a == b if a == b or (a.isdecimal() and b.isdecimal()) else POOL.ask(answer, str(gold))
    return Verdict.TIMEOUT if same is None else Verdict.RIGHT if same else Verdict.WRONG
