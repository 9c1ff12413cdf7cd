"""Turns stored replies into a result, with the reward that training uses."""

from collections.abc import Sequence
from importlib.metadata import version
from statistics import fmean

from verl_compose.evaluate.options import LETTERS
from verl_compose.evaluate.plan import EvalPlan, Problem
from verl_compose.evaluate.result import Example, ProblemOutcome, Result, Scored
from verl_compose.evaluate.statistics import majority_vote
from verl_compose.llm.client import Client
from verl_compose.llm.grading import GradedReply, grade_reply
from verl_compose.progress import progress
from verl_composition import __version__
from verl_composition.reward import vote_key

_EXAMPLES_OF_A_KIND = 2
_EXAMPLE_CHARS = 500


def grade(plan: EvalPlan, client: Client) -> Result:
    """Grade what the client's store holds. No server is asked, and a sample without a reply is left out."""
    # Verdicts depend on the LaTeX parser's runtime as well as on Math-Verify.
    graders = {name: version(name) for name in ("math-verify", "antlr4-python3-runtime")}
    benchmarks = {name: _grade_benchmark(plan, name, client) for name in plan.benchmarks}
    return Result(plan.settings, {"verl-composition": __version__, **graders}, benchmarks)


def _grade_benchmark(plan: EvalPlan, name: str, client: Client) -> Scored:
    benchmark, samples = plan.benchmarks[name], plan.samples[name]
    asked = zip(benchmark.problems, plan.requests(name), strict=True)
    outcomes: list[ProblemOutcome] = []
    examples: list[Example] = []
    # GPQA's terms forbid showing its questions, and a response may quote them. Its file may have any name, so
    # no response to a multiple-choice problem is shown.
    private = "gpqa" in f"{name} {benchmark.origin.source}".lower()
    for problem, request in progress(asked, f"Grading {name}", len(benchmark.problems)):
        replies = filter(None, (client.stored(request, index) for index in range(samples)))
        source, extra_info = problem.row["data_source"], problem.row["extra_info"]
        graded = [grade_reply(reply, source, problem.answer, extra_info) for reply in replies]
        outcomes.append(_outcome(problem, graded))
        if graded and not (private or problem.answer in set(LETTERS)):
            first = graded[0]
            if sum(example.correct == first.right for example in examples) < _EXAMPLES_OF_A_KIND:
                ending = (first.reply.text or first.reply.reasoning)[-_EXAMPLE_CHARS:]
                answer = first.answer and first.answer[:_EXAMPLE_CHARS]
                examples.append(Example(ending, answer, problem.answer, first.right))
    return Scored(benchmark.origin, samples, outcomes, examples)


def _outcome(problem: Problem, graded: Sequence[GradedReply]) -> ProblemOutcome:
    extra_info = problem.row["extra_info"]
    lengths = [one.reply.tokens for one in graded if one.reply.tokens]
    links = [one.scores["link_acc"] for one in graded if one.scores["links"]]
    return ProblemOutcome(
        id=problem.id,
        cluster=extra_info["seed_ids"][-1],
        depth=extra_info["depth"],
        graded=len(graded),
        correct=sum(one.right for one in graded),
        majority=majority_vote((vote_key(one.answer), one.right) for one in graded if one.answer is not None),
        mean_tokens=fmean(lengths) if lengths else None,
        cut_off=sum(one.reply.cut_off for one in graded),
        no_answer=sum(one.answer is None for one in graded),
        timeouts=sum(bool(one.scores["timeout"]) for one in graded),
        link_acc=fmean(links) if links else None,
    )
