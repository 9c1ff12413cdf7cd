"""The built-in reward ("ours") beside Math-Verify and verl's scorers: verdicts, speed, and power towers.

    python benchmarks/reward_scorers.py --data DATA

`cases` grades the model-labelled cases in tests/reward/responses.jsonl. They aim at known faults and were known while
the reward was written, so they give no estimate of an error rate.

`speed` grades answers to MATH and GSM8K, half of them wrong. Each scorer runs in a fresh process with cold caches,
after one unrelated call that starts its workers, and its CPU time includes theirs. Answers with logarithms,
trigonometry or symbolic exponents go to a worker, so the built-in reward gains nothing on those.

`agreement` and `models` list the pairs of real answers on which the built-in reward and Math-Verify differ. `models`
takes the answers of ZeroEval's models that are neither the gold's own text nor, like the gold, a plain integer.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import reward_workload as workload
from reward_workload import Case

from verl_composition.reward import compute_score
from verl_composition.reward.symbolic import pool

Scorer = Callable[[str, str], bool]
SECTIONS = ("cases", "speed", "agreement", "models", "towers")
CASES = Path(__file__).parent.parent / "tests/reward/responses.jsonl"
RECORD = (
    '{"version":1,"label":"tail","parts":[{"answer":"9","at":[0,9],'
    '"head":{"symbol":"X","value":9,"definition":"{answer}"}},'
    '{"answer":"196","at":[9,19],"site":{"symbol":"Y","value":14,"edits":[[7,8,"14"]]}}]}'
)
SCORERS: dict[str, Scorer] = {}


def load_scorers(with_verl: bool) -> None:
    from math_verify import parse, verify

    SCORERS["ours"] = lambda response, gold: compute_score("", response, gold)["score"] == 1
    SCORERS["ours, with links"] = lambda response, gold: compute_score("", response, gold, {"chain": RECORD})["acc"] > 0
    SCORERS["Math-Verify"] = lambda response, gold: verify(parse(f"${gold}$"), parse(response))
    if with_verl:
        from verl.utils.reward_score import math_dapo, math_reward, math_verify

        SCORERS["verl math_verify"] = lambda response, gold: math_verify.compute_score(response, gold) == 1
        SCORERS["verl math_reward"] = lambda response, gold: math_reward.compute_score(response, gold) == 1
        SCORERS["verl math_dapo"] = lambda response, gold: math_dapo.compute_score(response, gold)["score"] == 1


def cpu_seconds() -> float:
    """Of this process and all its workers, living or dead."""
    children = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return time.process_time() + sum(os.times()[2:4]) + children


def in_fresh_process(job: Callable[..., Any], *arguments: Any) -> Any:
    """A fork of a process that has graded nothing, so that every cache is cold."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as executor:
        return executor.submit(_then_stop_workers, job, *arguments).result()


def _then_stop_workers(job: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return job(*arguments)
    finally:
        for child in psutil.Process().children(recursive=True):
            # multiprocessing's own helper ends by itself, and complains if it is killed.
            if "resource_tracker" not in " ".join(child.cmdline()):
                child.kill()


def grade(name: str, cases: list[Case], prefix: str = "") -> tuple[list[bool], float, float]:
    """The verdicts, the CPU time of one unrelated first call, which starts any worker, and that of the rest."""
    start = cpu_seconds()
    SCORERS[name](workload.boxed(r"\ln 9"), r"2\ln 3")
    warm = cpu_seconds()
    verdicts = [SCORERS[name](prefix + case.response, case.gold) for case in cases]
    return verdicts, warm - start, cpu_seconds() - warm


def header(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def show_cases(options: argparse.Namespace) -> None:
    cases = [Case(case["response"], case["gold"], case["correct"]) for case in workload.read_lines(options.cases)]
    selves = [Case(workload.boxed(gold), gold, True) for gold in workload.math_golds(options.data)]
    distinct = sorted(set(selves))
    header("Scorer", f"Right of {len(cases)}", "Wrong paid", "Right refused", f"MATH golds paid, of {len(selves)}")
    for name in [name for name in SCORERS if "links" not in name]:
        verdicts = in_fresh_process(grade, name, distinct + cases)[0]
        paid = dict(zip(distinct, verdicts, strict=False))
        errors = [v for v, case in zip(verdicts[len(distinct) :], cases, strict=True) if v != case.correct]
        row(name, len(cases) - len(errors), sum(errors), errors.count(False), sum(paid[case] for case in selves))


def show_speed(options: argparse.Namespace) -> None:
    cases = workload.responses(options.data, options.responses)
    for title, prefix in (("16K tokens", workload.padding(options.data, options.tokenizer, 16384)), ("Short", "")):
        header(title, "Per CPU-s", "× Math-Verify", "First call, CPU-s", "× with it", f"As labelled, of {len(cases)}")
        results = {name: in_fresh_process(grade, name, cases, prefix) for name in SCORERS}
        _, base_first, base = results["Math-Verify"]
        for name, (verdicts, first, seconds) in results.items():
            agreed = sum(verdict == case.correct for verdict, case in zip(verdicts, cases, strict=True))
            ratios = f"{base / seconds:.1f}", f"{(base + base_first) / (seconds + first):.1f}"
            row(name, f"{len(cases) / seconds:,.0f}", ratios[0], f"{first:.1f}", ratios[1], agreed)


def show_agreement(options: argparse.Namespace) -> None:
    show_disagreements(workload.real_pairs(options.data))


def show_models(options: argparse.Namespace) -> None:
    show_disagreements(workload.zeroeval_pairs(options.data))


def show_disagreements(pairs: list[tuple[str, str]]) -> None:
    cases = [Case(workload.boxed(answer), gold, False) for answer, gold in pairs]
    ours, theirs = (in_fresh_process(grade, name, cases)[0] for name in ("ours", "Math-Verify"))
    print(f"\n{len(pairs)} pairs of real answers; ours pays {sum(ours)} and Math-Verify {sum(theirs)}.")
    header("Answer", "Gold", "Paid only by")
    for (answer, gold), our, their in zip(pairs, ours, theirs, strict=True):
        if our != their:
            row(f"`{answer}`", f"`{gold}`", "ours" if our else "Math-Verify")


def towers(name: str) -> tuple[float, bool, float]:
    def call(base: int) -> float:
        start = time.monotonic()
        SCORERS[name](workload.boxed(f"{base}^{{7^{{7^{{7^{{7}}}}}}}}"), "343")
        return time.monotonic() - start

    with ThreadPoolExecutor(8) as threads:
        slowest = max(threads.map(call, range(3, 11)))
    start = time.monotonic()
    return slowest, SCORERS[name](workload.boxed(r"\log_2 8"), "3"), time.monotonic() - start


def show_towers(options: argparse.Namespace) -> None:
    print(f"\n8 towers from 8 threads; ours has {pool.POOL.size} workers and {pool.CPU_SECONDS:g} CPU-s an answer.")
    header("Scorer", "Slowest call with its wait, s", "Next right answer", "Its time, s")
    for name in [name for name in ("ours", "Math-Verify", "verl math_verify") if name in SCORERS]:
        try:
            slowest, paid, seconds = in_fresh_process(towers, name)
            row(name, f"{slowest:.1f}", int(paid), f"{seconds:.1f}")
        except ValueError:
            row(name, "raises ValueError off the main thread", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with MATH, GSM8K, Minerva, AIME and ZeroEval")
    parser.add_argument("--cases", type=Path, default=CASES)
    parser.add_argument("--responses", type=int, default=4000)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--no-verl", action="store_true", help="leave out verl's scorers")
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    load_scorers(not options.no_verl)
    shows = dict(zip(SECTIONS, (show_cases, show_speed, show_agreement, show_models, show_towers), strict=True))
    for section in options.only:
        shows[section](options)


if __name__ == "__main__":
    main()
