"""How long `verl-compose eval --regrade` takes on as many stored responses as MMLU-Pro has problems.

    python benchmarks/grading_speed.py [--problems 12032]

The problems and responses are made up, in MMLU-Pro's layout. The command is real, and is timed whole: start-up, reading
the store, grading, intervals and writing the result.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from verl_compose.cli.terminal import show_table
from verl_compose.evaluate.catalogue import PAPER_SAMPLING
from verl_compose.evaluate.loading import load_benchmarks
from verl_compose.evaluate.options import BenchmarkOptions
from verl_compose.evaluate.plan import PLAN_FILE, REPLIES_FOLDER, EvalPlan
from verl_compose.evaluate.result import RESULT_FILE, EvalSettings, write_stored
from verl_compose.llm.request import Reply
from verl_compose.llm.store import ReplyStore
from verl_compose.llm.wire import key_and_body

LETTERS = "ABCDEFGHIJ"
FORMS = ("{}", "{}", "({})", "\\text{{{}}}", "\\textbf{{({})}}", "\\text{{{}. 12 units}}")
STEP = "The rate is $r = \\frac{3}{4}$, so after 12 periods the total is 9 units, which rules out option B.\n"
CHARACTERS_PER_TOKEN = 3.5


def store_evaluation(folder: Path, problems: int, tokens: int) -> int:
    """Fill `folder` as a finished generation would, and return how many of its responses are right."""
    rng = random.Random(0)
    options = [f"{number} units" for number in range(10)]
    rows = [
        {"question_id": n, "question": f"Case {n}. {STEP * 3}", "options": options, "answer": rng.choice(LETTERS)}
        for n in range(problems)
    ]
    source = folder / "invented.json"
    source.write_text(json.dumps(rows))
    defaults = BenchmarkOptions()
    settings = EvalSettings(
        "made-up", **PAPER_SAMPLING, seed=0, instruction=defaults.instruction, system="", extra_body="{}"
    )
    plan = EvalPlan(settings, load_benchmarks({"invented": [str(source)]}, defaults), {"invented": 1})
    write_stored(folder / PLAN_FILE, plan)

    store, right = ReplyStore(folder / REPLIES_FOLDER), 0
    for problem, group in zip(plan.benchmarks["invented"].problems, plan.groups("invented"), strict=True):
        length = round(tokens * rng.uniform(0.25, 1.75))
        text = STEP * round(length * CHARACTERS_PER_TOKEN / len(STEP))
        cut_off = rng.random() < 0.02
        if not cut_off:
            letter = problem.answer if rng.random() < 0.6 else rng.choice(LETTERS)
            text += f"The answer is $\\boxed{{{rng.choice(FORMS).format(letter)}}}$."
            right += letter == problem.answer
        reply = Reply(text, finish_reason="length" if cut_off else "stop", tokens=length)
        store.put(key_and_body(group.request, settings.model, {}, 0)[0], reply)
    return right


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(problems: int, tokens: int) -> list[str]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        right = store_evaluation(folder, problems, tokens)
        size = sum(file.stat().st_size for file in (folder / REPLIES_FOLDER).iterdir())
        cpu, wall = children_cpu_seconds(), time.perf_counter()
        command = [sys.executable, "-m", "verl_compose", "eval", "--regrade", "-o", temporary]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        cpu, wall = children_cpu_seconds() - cpu, time.perf_counter() - wall
        outcomes = json.loads((folder / RESULT_FILE).read_text())["benchmarks"]["invented"]["outcomes"]
    graded_right = sum(outcome["correct"] for outcome in outcomes)
    return [f"{tokens:,}", f"{size / 1e6:,.0f}", f"{cpu:.1f}", f"{wall:.1f}", f"{graded_right:,} of {right:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", type=int, default=12_032)
    problems = parser.parse_args().problems
    print(f"{problems:,} responses")
    header = ["Mean tokens", "Store, MB", "CPU seconds", "Wall seconds", "Graded right, of those made right"]
    show_table(header, [measure(problems, tokens) for tokens in (1000, 8000)])


if __name__ == "__main__":
    main()
