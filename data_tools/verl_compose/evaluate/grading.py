"""Turns an evaluation's stored replies into its result."""

from importlib.metadata import version
from statistics import fmean

from verl_compose.evaluate.multiple_choice import LETTERS
from verl_compose.evaluate.plan import EvalPlan, Problem
from verl_compose.evaluate.result import BenchmarkResult, Example, ProblemResult, Result
from verl_compose.evaluate.statistics import majority_vote
from verl_compose.llm.groups import GradedGroup, GroupSampler
from verl_compose.llm.request import Reply
from verl_composition import __version__
from verl_composition.reward import final_answer
from verl_composition.reward.grade import Grade

_EXAMPLES_OF_A_KIND = 2  # How many right responses, and how many wrong ones, a result shows for each benchmark.
_EXAMPLE_CHARS = 500  # How much of the end of each is kept.


def grade(plan: EvalPlan, sampler: GroupSampler) -> Result:
    """Grade what the store holds. No server is asked, and a sample without a reply is left out."""
    results = {name: BenchmarkResult(one.origin, plan.samples[name], [], []) for name, one in plan.benchmarks.items()}
    problems = [(name, problem) for name, benchmark in plan.benchmarks.items() for problem in benchmark.problems]
    groups = plan.groups(*plan.benchmarks)
    for (name, problem), group, graded in zip(problems, groups, sampler.grade_all(groups), strict=True):
        result = results[name]
        result.outcomes.append(_problem_result(problem, graded))
        if graded.grades and _wants_example(result, problem, graded.grades[0]):
            result.examples.append(_example(problem, sampler.stored_replies(group)[0], graded.grades[0]))
    # Verdicts depend on the LaTeX parser's runtime as well as on Math-Verify.
    software = {name: version(name) for name in ("math-verify", "antlr4-python3-runtime")}
    if plan.reward != "auto":
        software["reward"] = plan.reward
    return Result(plan.settings, {"verl-composition": __version__, **software}, results)


def _problem_result(problem: Problem, graded: GradedGroup) -> ProblemResult:
    record, outcome, grades = problem.record, graded.outcome, graded.grades
    answered = [grade for grade in grades if _has_answer(grade)]
    lengths = [grade.tokens for grade in grades if grade.tokens]
    links = [grade.link_acc for grade in grades if grade.link_acc is not None]
    return ProblemResult(
        id=problem.id,
        cluster=problem.tail_id,
        depth=record.depth if record else 1,
        graded=outcome.total,
        correct=outcome.correct,
        majority=majority_vote((grade.vote, grade.correct) for grade in answered if grade.vote),
        mean_tokens=fmean(lengths) if lengths else None,
        cut_off=outcome.cut_off,
        no_answer=outcome.total - len(answered),
        timeouts=outcome.timeouts,
        link_acc=fmean(links) if links else None,
        last_correct=sum(map(_last_is_right, grades)) if record and record.label == "all" else None,
    )


def _has_answer(grade: Grade) -> bool:
    return grade.answered and not grade.cut_off


def _last_is_right(grade: Grade) -> bool:
    return bool(grade.parts[-1].right if grade.parts else grade.correct) and not grade.cut_off


def _wants_example(result: BenchmarkResult, problem: Problem, grade: Grade) -> bool:
    # GPQA's terms forbid showing its questions, and a response may quote them. Its file may have any name, so
    # no response to a multiple-choice problem is shown.
    if "gpqa" in f"{result.origin.name} {result.origin.source}".lower() or problem.answer in set(LETTERS):
        return False
    return sum(example.correct == grade.correct for example in result.examples) < _EXAMPLES_OF_A_KIND


def _example(problem: Problem, reply: Reply, grade: Grade) -> Example:
    answer = (final_answer(reply.text) or grade.vote or "")[:_EXAMPLE_CHARS] if _has_answer(grade) else None
    return Example((reply.text or reply.reasoning)[-_EXAMPLE_CHARS:], answer, problem.answer, grade.correct)
