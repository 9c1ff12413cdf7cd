"""Turns stored replies into a result, with the reward that training uses."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from statistics import fmean

from verl_compose.evaluate.multiple_choice import LETTERS
from verl_compose.evaluate.plan import EvalPlan, Problem
from verl_compose.evaluate.result import BenchmarkResult, Example, ProblemResult, Result
from verl_compose.evaluate.statistics import majority_vote
from verl_compose.llm.client import Client
from verl_compose.llm.grading import GradedReply, ReplyGrader, template_opens_thinking
from verl_compose.llm.request import Reply, Request
from verl_composition import __version__
from verl_composition.progress import progress
from verl_composition.reward import final_answer

_EXAMPLES_OF_A_KIND = 2
_EXAMPLE_CHARS = 500


def grade(plan: EvalPlan, client: Client, grader: ReplyGrader) -> Result:
    """Grade what the client's store holds. No server is asked, and a sample without a reply is left out."""
    # Verdicts depend on the LaTeX parser's runtime as well as on Math-Verify.
    graders = {name: version(name) for name in ("math-verify", "antlr4-python3-runtime")}
    if plan.reward != "auto":
        graders["reward"] = plan.reward
    thinking_open = template_opens_thinking(
        reply
        for name, samples in plan.samples.items()
        for request in plan.requests(name)
        for reply in _stored(client, request, samples)
    )
    benchmarks = {name: _grade_benchmark(plan, name, client, grader, thinking_open) for name in plan.benchmarks}
    return Result(plan.settings, {"verl-composition": __version__, **graders}, benchmarks)


def _stored(client: Client, request: Request, samples: int) -> Iterator[Reply]:
    return filter(None, (client.stored(request, index) for index in range(samples)))


def _grade_benchmark(
    plan: EvalPlan, name: str, client: Client, grader: ReplyGrader, thinking_open: bool
) -> BenchmarkResult:
    benchmark, samples = plan.benchmarks[name], plan.samples[name]
    asked = zip(benchmark.problems, plan.requests(name), strict=True)
    outcomes: list[ProblemResult] = []
    examples: list[Example] = []
    # GPQA's terms forbid showing its questions, and a response may quote them. Its file may have any name, so
    # no response to a multiple-choice problem is shown.
    private = "gpqa" in f"{name} {benchmark.origin.source}".lower()
    for problem, request in progress(asked, f"Grading {name}", len(benchmark.problems)):
        graded = [grader.grade(reply, problem.row, thinking_open) for reply in _stored(client, request, samples)]
        outcomes.append(_outcome(problem, graded))
        if graded and not (private or problem.answer in set(LETTERS)):
            first = graded[0]
            if sum(example.correct == first.right for example in examples) < _EXAMPLES_OF_A_KIND:
                ending = (first.reply.text or first.reply.reasoning)[-_EXAMPLE_CHARS:]
                answer = (final_answer(first.reply.text) or first.vote)[:_EXAMPLE_CHARS] if first.answered else None
                examples.append(Example(ending, answer, problem.answer, first.right))
    return BenchmarkResult(benchmark.origin, samples, outcomes, examples)


def _outcome(problem: Problem, graded: Sequence[GradedReply]) -> ProblemResult:
    record = problem.record
    lengths = [one.reply.tokens for one in graded if one.reply.tokens]
    links = [one.link_acc for one in graded if one.link_acc is not None]
    return ProblemResult(
        id=problem.id,
        cluster=problem.tail_id,
        depth=record.depth if record else 1,
        graded=len(graded),
        correct=sum(one.right for one in graded),
        majority=majority_vote((one.vote, one.right) for one in graded if one.vote),
        mean_tokens=fmean(lengths) if lengths else None,
        cut_off=sum(one.reply.cut_off for one in graded),
        no_answer=sum(not one.answered for one in graded),
        timeouts=sum(one.timed_out for one in graded),
        link_acc=fmean(links) if links else None,
        last_correct=sum(one.last_right for one in graded) if record and record.label == "all" else None,
    )
