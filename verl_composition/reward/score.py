"""The reward function that verl calls."""

from typing import Any

from verl_composition.answers.boxes import final_answer
from verl_composition.reward.comparison import Verdict, compare
from verl_composition.reward.links import check_links

RESULT_KEYS = ("score", "acc", "no_answer", "timeout", "links", "link_acc", "wrong_link")


def compute_score(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **kwargs: Any
) -> dict[str, float]:
    """Grade one response. The result has every key of `RESULT_KEYS`, each a float.

    `score` and `acc` are 1 for a right last box and otherwise 0; `no_answer` and `timeout` say why a 0 is not a
    wrong answer. The rest are metrics and never move the score: the row has `links` intermediate values, the
    response states the share `link_acc` of them correctly, and `wrong_link` is 1 if it gets one wrong and the
    final answer right all the same.

    Raises RuntimeError only if no worker process can start, since every later score would be suspect.
    """
    response = solution_str or ""
    answer = final_answer(response)
    verdict = Verdict.WRONG if answer is None else compare(answer, ground_truth)
    right = verdict is Verdict.RIGHT
    links = check_links(response, extra_info)
    return {
        "score": float(right),
        "acc": float(right),
        "no_answer": float(answer is None),
        "timeout": float(verdict is Verdict.TIMEOUT),
        "links": float(links.total),
        "link_acc": links.right / links.total if links.total else 0.0,
        "wrong_link": float(right and links.wrong > 0),
    }
