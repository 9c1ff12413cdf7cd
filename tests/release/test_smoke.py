"""The faults that recipes/smoke.sh names. `make test-vllm` runs it whole."""

import json
import os
import runpy
import subprocess
import sys

import pytest

SOUND = {"rollout_corr/kl": 0.001, "actor/grad_norm": 0.3, "composition/mixed": 0.5, "val-core/math/acc/mean@1": 0.2}


@pytest.fixture
def smoke(root, tmp_path):
    def run(trainer="exit 0", **variables):
        """With an interpreter that passes the first two phases, and runs the shell code `trainer` for verl."""
        python = tmp_path / "python"
        python.write_text(f"""#!/bin/sh
            case "$1 $2" in
              *" install" | "- "*) ;;
              *" data") touch "$3/bank.parquet" "$3/test.parquet" ;;
              "-m "*) {trainer} ;;
              *) exec {sys.executable} "$@" ;;
            esac""")
        python.chmod(0o755)
        env = {**os.environ, "PYTHON": str(python), "RUN_DIR": "a run", **variables}
        result = subprocess.run([root / "recipes/smoke.sh"], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 1 and "PASS" not in result.stdout
        return (result.stdout + result.stderr).splitlines()[-1]

    return run


@pytest.mark.parametrize(
    "trainer, fault",
    [
        ("echo torch.OutOfMemoryError: CUDA out of memory.; echo ActorDiedError: x; exit 1", "training: the GPU ran"),
        ("echo ImportError: flash_attn_2_cuda.so: undefined symbol; exit 1", "training: flash-attn is missing"),
        ("echo errors.CompositionError: 9 of 9 groups failed.; exit 1", "training: 9 of 9 groups failed."),
        ("echo KeyError: first; echo ValueError: last; exit 1", "training: ValueError: last"),
        ("exit 7", "training: it ended with status 7"),
        ("exit 0", "metrics: the launch logged the steps [], and not [1, 2, 3]"),
    ],
)
def test_the_last_line_names_the_phase_and_the_cause(smoke, trainer, fault):
    assert smoke(trainer).startswith(f"FAULT in {fault}")


def test_a_hang_is_a_fault(smoke):
    assert smoke("exec sleep 600", TIMEOUT="5").startswith("FAULT in training: it did not end in time")


@pytest.mark.slow
def test_a_machine_without_a_gpu_is_told_so(smoke):
    assert "sees 0 GPUs, and 1 are needed" in smoke(PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="")


def test_an_earlier_run_is_left_alone(smoke, tmp_path):
    (tmp_path / "a run/checkpoints").mkdir(parents=True)
    assert "holds a run already" in smoke()


@pytest.mark.parametrize(
    "change, fault",
    [
        ({"rollout_corr/kl": 4.2}, "lacks the trainer's weights"),
        ({"actor/grad_norm": None}, "not finite"),
        ({"composition/mixed": 0, "composition/no_answer": 1}, "100% had no box"),
    ],
)
def test_a_run_that_ends_well_may_still_be_faulty(root, tmp_path, change, fault):
    def check(metrics):
        rows = (json.dumps({"data": {**metrics, "training/global_step": step}}) for step in (1, 2, 3))
        (tmp_path / "checkpoints/composition/metrics.jsonl").write_text("\n".join(rows))
        runpy.run_path(root / "recipes/smoke.py")["trained"](tmp_path)

    (tmp_path / "checkpoints/composition").mkdir(parents=True)
    check(SOUND)
    with pytest.raises(SystemExit, match=fault):
        check(SOUND | change)
