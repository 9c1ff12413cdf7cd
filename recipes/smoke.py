"""The data and the checks of smoke.sh: `smoke.py FUNCTION ARGUMENTS...`. A failed check exits and says why."""

import json
import math
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

HOW_TO_INSTALL = "docs/recipes.md says how to install it (`verl-compose docs` copies the manual out)."
MAX_DIVERGENCE = 0.1
"""The most KL per token between rollout engine and trainer. Rounding gives far less, and stale weights far more."""
# Patterns in a failed log, each with its advice. The first match wins, since later ones are often its consequences.
CAUSES = {
    r"CUDA out of memory|CUDA error: out of memory|Free memory on device|No available memory for the cache": (
        "the GPU ran out of memory. Free it of other jobs, or lower actor_rollout_ref.rollout.gpu_memory_utilization."
    ),
    r"node running low on memory|Cannot allocate memory": "the machine ran out of memory.",
    r"No space left on device|Disk quota exceeded": "the disk, or /dev/shm, is full.",
    r"(ImportError|ModuleNotFoundError)\b.*(flash_attn|FlashAttention)": (
        f"flash-attn is missing, or was built for another torch. {HOW_TO_INSTALL}"
    ),
    r"NCCL error|ncclSystemError|ncclInternalError": "NCCL failed. Run again with NCCL_DEBUG=INFO.",
    r"LocalEntryNotFoundError|RepositoryNotFoundError|GatedRepoError|couldn't connect to": (
        "the model cannot be fetched from the hub. Download it elsewhere, and set MODEL to its folder."
    ),
}


def fault(text: str) -> NoReturn:
    sys.exit(f"fault: {text}")


def cause(log: str, status: str) -> None:
    text = re.sub(r"\x1b\[[\d;]*m", "", Path(log).read_text(errors="replace"))
    ours = re.findall(r"(?:^fault|^error|\bCompositionError): (.+)", text, re.M)
    known = [advice for pattern, advice in CAUSES.items() if re.search(pattern, text)]
    hung = ["it did not end in time. Raise TIMEOUT if it was only slow."] * (status == "124")
    raised = re.findall(r"\b\w*(?:Error|Exception)\b: .+", text)
    print([*known, *ours[:1], *hung, *raised[-1:], f"it ended with status {status}."][0])


def install(device: str, gpus: str) -> None:
    for name in ("torch", "verl", "transfer_queue", "verl_composition", *["vllm", "flash_attn"] * (device == "gpu")):
        try:
            module = import_module(name)
        except ImportError as error:
            fault(f"{sys.executable} cannot import {name} ({error}). {HOW_TO_INSTALL}")
        print(name, getattr(module, "__version__", ""))
        if name == "torch" and device == "gpu" and (found := module.cuda.device_count()) < int(gpus):
            fault(f"torch {module.__version__} sees {found} GPUs, and {gpus} are needed. Without one, set DEVICE=cpu.")


def data(run: str, model: str, seeds: str) -> None:
    from verl_compose import compose, prepare
    from verl_composition import CompositionError
    from verl_composition.cpu import toy

    folder = Path(run)
    if is_toy := Path(model) == folder / "toy":
        toy.write_model(model, heads=1)  # vLLM needs attention heads of at least 32 dimensions
    try:
        bank = prepare(seeds or toy.write_seeds(folder / "seeds.jsonl", 192, toy.ANSWERS if is_toy else range(17, 99)))
        bank.write(folder / "bank.parquet")
        compose(bank, per_seed=1, limit=16).to_parquet(folder / "test.parquet")
    except CompositionError as error:
        fault(str(error))


def logged_steps(run: str) -> list[dict[str, Any]]:
    """The metrics of each step that was trained."""
    log = Path(run, "checkpoints/composition/metrics.jsonl")
    rows = [json.loads(line)["data"] for line in log.read_text().splitlines()] if log.exists() else []
    return [row for row in rows if "training/global_step" in row]


def check_steps(steps: list[dict[str, Any]], expected: list[int]) -> None:
    if (found := [step["training/global_step"] for step in steps]) != expected:
        fault(f"the launch logged the steps {found}, and not {expected}.")
    for number, step in zip(expected, steps, strict=True):
        # The log has NaN as null.
        gap, norm = step["rollout_corr/kl"], step["actor/grad_norm"]
        if gap is None or not abs(gap) <= MAX_DIVERGENCE:
            fault(f"in step {number} the engine lacks the trainer's weights: rollout_corr/kl is {gap}.")
        if norm is None or not math.isfinite(norm):
            fault(f"the gradient of step {number} is not finite.")
    if not any(name.startswith("val-core/") for name in steps[-1]):
        fault("the last step was not validated.")


def trained(run: str) -> None:
    steps = logged_steps(run)
    check_steps(steps, [1, 2, 3])
    if not any(step["composition/mixed"] and step["actor/grad_norm"] for step in steps):
        rate, unboxed, cut = (steps[-1].get(f"composition/{name}", 0) for name in ("pass_rate", "no_answer", "cut_off"))
        fault(
            f"nothing was learnt: {rate:.0%} of the responses were right, {unboxed:.0%} had no box and {cut:.0%} were "
            "cut off. Give SEEDS that this MODEL gets partly right."
        )


def resumed(run: str) -> None:
    import torch

    check_steps(logged_steps(run), [1, 2, 3, 4])
    saved = torch.load(Path(run, "checkpoints/global_step_4/data.pt"), weights_only=False)
    if (steps := saved["dataset_state"]["verl_composition"]["prompts"]["schedule"]["step"]) != 4:
        fault(f"the curriculum was not restored: it has seen {steps} of 4 steps.")


if __name__ == "__main__":
    functions: dict[str, Any] = {one.__name__: one for one in (cause, install, data, trained, resumed)}
    functions[sys.argv[1]](*sys.argv[2:])
