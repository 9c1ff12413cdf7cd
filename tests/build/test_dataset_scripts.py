"""Each of the paper's data sets, built by its script from local files, in a folder with spaces in its name."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from scripted_server import ScriptedServer
from seed_files import lineups_of, physics_problems, rows_of, word_problems, write_jsonl
from verl_composition.chains.text import seed_id

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parents[2] / "data_tools" / "datasets"
MATH, HELD_OUT, PHYSICS = word_problems(36)[:30], word_problems(36)[30:], physics_problems(6)
# Script: its first file, the number of rows, their depth.
EXPECTED = {
    "math12k": ("math12k", 30, 1),
    "math_composition_199k": ("math_composition_199k", 600, 2),
    "math_composition_depth3": ("math_composition_depth3", 600, 3),
    "physics": ("physics", 6, 1),
    "physics_math_composition_141k": ("physics_math_composition_141k", 30 * 6, 2),
    "polaris_composition_1323k": ("polaris_composition_1323k", 30 * 29, 2),
    "control_12k": ("math_composition_12k", 600, 2),
    "control_concatenated": ("math_concatenated_12k", 600, 2),
    "control_pool_500x500": ("math_pool_500x500", 30 * 29, 2),
    "control_pool_every_head": ("math_pool_every_head", 600, 2),
    "composed_test": ("math500_composed", 30, 2),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper") / "my work"
    write_jsonl(folder / "math seeds.jsonl", MATH + HELD_OUT[:2])
    write_jsonl(folder / "math test.jsonl", HELD_OUT)
    science = [{"question": r["problem"], "reference_answer": r["answer"], "subject": "physics"} for r in PHYSICS]
    write_jsonl(
        folder / "science.jsonl", [*science, {"question": "9 cells?", "reference_answer": "9", "subject": "bio"}]
    )
    return folder


def run(folder, script, *arguments, code=0, **more):
    env = {key: value for key, value in os.environ.items() if key not in ("DATA_DIR", "BASE_URL", "PROBE_MODEL")}
    env |= {"MATH_SEEDS": "math seeds.jsonl", "MATH_TEST": "math test.jsonl", "PHYSICS_SEEDS": "science.jsonl"}
    env |= {"POLARIS_SEEDS": "math seeds.jsonl", "PYTHON": sys.executable, "HF_HUB_OFFLINE": "1", **more}
    result = subprocess.run([SCRIPTS / f"{script}.sh", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def ids(rows):
    return {seed_id(row["problem"]) for row in rows}


def test_every_script_is_tested():
    assert {path.stem for path in SCRIPTS.glob("*.sh")} == {*EXPECTED, "control_solved_only", "common"}


@pytest.mark.parametrize("script", EXPECTED)
def test_script(folder, script):
    name, count, depth = EXPECTED[script]
    run(folder, script)
    lineups = lineups_of(folder / "data" / f"{name}.parquet")
    assert len(lineups) == count and {len(lineup) for lineup in lineups} == {depth}
    first = HELD_OUT if script == "composed_test" else PHYSICS if "physics" in script else MATH
    last = MATH if "141k" in script else first
    assert {lineup[0] for lineup in lineups} <= ids(first) and {lineup[-1] for lineup in lineups} == ids(last)


def test_extra_arguments_win_and_a_bank_follows_its_source(folder):
    run(folder, "math_composition_199k", "--per-seed", "2", DATA_DIR="other data")
    output = folder / "other data" / "math_composition_199k.parquet"
    assert set(Counter(lineup[-1] for lineup in lineups_of(output)).values()) == {2}
    run(folder, "math_composition_199k", DATA_DIR="other data", MATH_SEEDS="math test.jsonl", MATH_TEST="")
    assert {lineup[-1] for lineup in lineups_of(output)} == ids(HELD_OUT)


def test_the_sets_that_select_on_a_models_pass_rates(folder):
    known = MATH[:5] + PHYSICS[:4]

    def solve(call):
        return "\\boxed{" + next((row["answer"] for row in known if row["problem"] in call.prompt), "0") + "}"

    assert "verl-compose probe" in run(folder, "control_solved_only", code=1, DATA_DIR="probed").stderr
    with ScriptedServer(solve, latency=0.05) as server:
        gpus = {"PROBE_GPUS": "2", "REQUESTS_PER_GPU": "3"}
        for script in ("control_solved_only", "physics"):
            run(folder, script, DATA_DIR="probed", BASE_URL=server.url, PROBE_MODEL=server.model, **gpus)
    assert server.most_in_flight == 6
    assert {id_ for line in lineups_of(folder / "probed/math_solved_composition.parquet") for id_ in line} == ids(
        MATH[:5]
    )
    assert len(rows_of(folder / "probed/math_solved.parquet")) == 5
    assert {line[0] for line in lineups_of(folder / "probed/physics.parquet")} == ids(PHYSICS[:4])
