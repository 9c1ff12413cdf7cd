"""Evaluation results and training logs made from a few numbers."""

import json

from verl_compose.evaluate.result import BenchmarkResult, EvalSettings, Origin, ProblemResult, Result, read_stored
from verl_compose.forecast.result import FORECAST_FILE, Forecast


def make_result(benchmarks, samples=4, examples=(), digest="v1", **settings):
    """`benchmarks` maps a name to each problem's number of right samples, or to (right, graded)."""
    defaults = {"model": "m", "temperature": 0.6, "top_p": 0.95, "top_k": 20, "max_tokens": 99, "seed": 0}
    scored = {
        name: BenchmarkResult(
            Origin(name, f"{name}.json", digest),
            samples,
            [_outcome(index, *(one if isinstance(one, tuple) else (one, samples))) for index, one in enumerate(counts)],
            list(examples),
        )
        for name, counts in benchmarks.items()
    }
    return Result(EvalSettings(**defaults | settings, instruction="", system="", extra_body=""), {}, scored)


def _outcome(index, correct, graded):
    return ProblemResult(str(index), str(index), 1, graded, correct, float(2 * correct > graded), 10.0, 0, 0, 0, None)


def read_forecast(folder):
    return read_stored(folder / FORECAST_FILE, Forecast)


def write_log(path, records, tail=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"step": step, "data": data}) + "\n" for step, data in records) + tail)
    return path
