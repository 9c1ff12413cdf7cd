"""The limits, and the life and death of worker processes. Every signal goes to a process that the test started."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from verl_composition.reward import comparison, compute_score
from verl_composition.reward.symbolic.pool import WorkerPool

TOWER = ("7^{7^{7^{7^{7}}}}", "343")
RIGHT = (r"\log_2 8", "3")
GRADE = r"""
from verl_composition import compute_score
def grade(answer=r"\log_2 8"):
    return compute_score("", "\\boxed{" + answer + "}", "3")["score"]
"""


@pytest.fixture
def make_pool():
    with contextlib.ExitStack() as stack:
        yield lambda **limits: stack.enter_context(contextlib.closing(WorkerPool(**{"size": 1, **limits})))


def only_worker(pool):
    (worker,) = pool._workers
    return psutil.Process(worker.process.pid)


def run(script, **options):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_more_towers_than_workers_cost_a_waiting_right_answer_nothing(make_pool, monkeypatch):
    # The limit is shorter than a cold start, and than the wait behind the towers.
    monkeypatch.setattr(comparison, "POOL", make_pool(size=2, cpu_seconds=0.3))
    cases = [TOWER] * 3 + [RIGHT] * 5
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda case: compute_score("", f"\\boxed{{{case[0]}}}", case[1]), cases))
    assert [(r["score"], r["timeout"]) for r in results] == [(0, 1)] * 3 + [(1, 0)] * 5


def test_a_worker_outlives_its_thread_and_is_replaced_when_killed(make_pool):
    pool = make_pool()
    thread = threading.Thread(target=pool.ask, args=RIGHT)
    thread.start()
    thread.join()
    first = only_worker(pool)
    assert pool.ask(*RIGHT) is True
    assert only_worker(pool) == first
    assert not any("torch" in region.path for region in first.memory_maps())

    first.send_signal(signal.SIGSTOP)  # so that it dies with the question in its hands
    threading.Timer(0.3, first.kill).start()
    assert pool.ask(*RIGHT) is True
    second = only_worker(pool)
    assert second != first

    pool._wall_seconds = 0.2
    second.send_signal(signal.SIGSTOP)
    assert pool.ask(*RIGHT) is None
    assert not second.is_running()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_memory_is_limited(make_pool):
    pool = make_pool(memory_bytes=8 << 20, cpu_seconds=600, wall_seconds=600)
    assert pool.ask("2^{40000000}", "3") is None  # 5 MB a copy, and decided in a moment if there is room


def test_a_worker_that_cannot_start_is_an_error(make_pool, tmp_path, monkeypatch):
    (tmp_path / "sympy.py").write_text("raise ImportError('broken install')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RuntimeError, match="broken install"):
        make_pool().ask(*RIGHT)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with pytest.raises(RuntimeError, match="cannot start"):
        make_pool().ask(*RIGHT)


def test_a_worker_killed_while_it_starts_is_started_again(make_pool, tmp_path, monkeypatch):
    def kill_at_start(times):
        python = tmp_path / "python"
        python.write_text(
            f'#!/bin/sh\necho >> "$0.starts"\n[ $(wc -l < "$0.starts") -gt {times} ] || kill -9 $$\nexec {real} "$@"'
        )
        python.chmod(0o700)
        (tmp_path / "python.starts").write_text("")
        monkeypatch.setattr(sys, "executable", str(python))

    real = sys.executable
    kill_at_start(2)
    assert make_pool().ask(*RIGHT) is True
    kill_at_start(3)
    with pytest.raises(RuntimeError, match="killed by signal 9"):
        make_pool().ask(*RIGHT)


def test_a_busy_worker_dies_with_its_killed_parent():
    script = f"""
from verl_composition.reward.symbolic.pool import WorkerPool
pool = WorkerPool(1, cpu_seconds=600, wall_seconds=600)
print(pool.ask(*{RIGHT!r}), flush=True)
pool.ask(*{TOWER!r})
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "True\n"
            (worker,) = psutil.Process(parent.pid).children()
            idle = worker.cpu_times().user
            wait_for(lambda: worker.cpu_times().user > idle + 0.1)
        finally:
            parent.kill()
    try:
        wait_for(lambda: gone(worker))
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()


def test_forks_and_daemons_grade_and_leave_nothing_behind(tmp_path):
    script = tmp_path / "caller.py"
    script.write_text(f"""{GRADE}
import multiprocessing, psutil, sys
print("main", flush=True)  # once, unless a worker imports this file
def child():
    print(grade(), *[p.pid for p in psutil.Process().children()], flush=True)
grade("6/2"); grade("(C)")
print(len(psutil.Process().children()), flush=True)
child()
daemon = multiprocessing.get_context("fork").Process(target=child, daemon=True)
daemon.start(); daemon.join()
child()
print(any(name in sys.modules for name in ("sympy", "torch")))
""")
    lines = subprocess.check_output([sys.executable, script], text=True, timeout=600).splitlines()
    assert (lines[:2], lines[5:]) == (["main", "0"], ["False"])
    scores, pids = zip(*(line.split() for line in lines[2:5]), strict=True)
    assert scores == ("1.0",) * 3
    assert pids[0] == pids[2] != pids[1]
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(pid))
            wait_for(lambda process=process: gone(process))


def test_no_answer_text_is_compiled_or_run(tmp_path):
    """Python's audit hook sees every string that `eval`, `exec` or `compile` is given."""
    marker = tmp_path / "ran"
    answers = [
        f"__import__('pathlib').Path('{marker}').touch()",
        r"\text{print(987654)}",
        r"\operatorname{print}(987654)",
        r"\variable{print} + 987654",
        r"\log(987654.5) + \sin(987654)",
        r"\sum_{k=1}^{\infty} \frac{987654}{k^{3} k! + 1}",
    ]
    script = """
import json, sys
from verl_composition.reward.symbolic import engine as symbolic, parsing
seen = []
sys.addaudithook(lambda event, args: event == "compile" and "987654" in str(args[0]) and seen.append(args[0]))
symbolic.sympy.Number("987654")
print(len(seen) > 0)
seen.clear()
parsing.forbid_evaluation()
for answer in json.load(sys.stdin):
    try:
        symbolic.number(answer)
    except ValueError:
        pass
print(len(seen))
"""
    # The first word shows that the hook does catch sympy as it comes.
    assert run(script, input=json.dumps(answers)) == ["True", "0"]
    assert compute_score("", f"\\boxed{{{answers[0]}}}", "1")["score"] == 0
    assert not marker.exists()


@pytest.mark.slow
def test_inside_a_ray_actor():
    script = f"""
import os
from verl_composition.cpu import environment, ray_options, scratch_folder
with scratch_folder() as scratch:
    options = ray_options(scratch)
    os.environ.update(environment(scratch))
    import ray
    from concurrent.futures import ThreadPoolExecutor
    ray.init(**options)
    @ray.remote
    class Grader:
        def grade(self, answers):
            from verl_composition import compute_score
            with ThreadPoolExecutor(2) as threads:
                results = threads.map(lambda a: compute_score("", "\\\\boxed{{" + a + "}}", "3"), answers)
                return [f"{{r['score']:g}}/{{r['timeout']:g}}" for r in results]
    try:
        print("RESULT", *ray.get(Grader.remote().grade.remote({[TOWER[0], RIGHT[0]]!r})))
    finally:
        ray.shutdown()
"""
    words = run(script, env=os.environ)
    assert words[words.index("RESULT") + 1 :][:2] == ["0/1", "1/0"]
