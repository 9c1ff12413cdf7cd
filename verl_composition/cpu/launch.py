"""The environment and the overrides under which verl's own trainer runs on this machine's CPU and stays on loopback."""

import os
import re
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from verl_composition.errors import CompositionError

BACKEND = "verl_composition.cpu.backend"
ROLLOUT_NAME, TRANSFER_NAME = "hf_cpu", "cpu_file"
# A socket's path may have 103 characters, and Ray adds about 70 to the scratch folder's, so that must be short.
_SHORT_PLAIN_PATH = re.compile(r"[\w/.-]{1,16}", re.ASCII)
# The number of pretend GPUs that Ray is shown, which limits the number of training and rollout workers.
_MAX_WORKERS = 64
_ADDRESS = "ray_kwargs.ray_init.address"
_LOOPBACK = re.compile(r"(127(\.\d+){3}|localhost):\d+")
_FLOAT32 = "{param_dtype:fp32,reduce_dtype:fp32,buffer_dtype:fp32}"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder for one run: Ray's sockets and logs, and torch's rendezvous."""
    parent = tempfile.gettempdir() if _SHORT_PLAIN_PATH.fullmatch(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="verl-", dir=parent, ignore_cleanup_errors=True) as name:
        # Even with usage statistics off, Ray asks the clouds' metadata services unless its home holds this file.
        Path(name, "ray_bootstrap_config.yaml").write_text("{}\n")
        Path(name, "token").write_text(secrets.token_hex())
        yield Path(name)


def environment(scratch: Path) -> dict[str, str]:
    """Variables to set before Ray or verl is imported, for a private cluster. `scratch` comes from `scratch_folder`."""
    return {
        **job_environment(scratch),
        # At Ray's default of 15, the workers hardly run on a busy machine.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
        # No device is used, but Ray refuses to count more worker slots than this lists.
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(_MAX_WORKERS))),
        # For Ray's daemons only: `ray_options` gives the workers, which read the user's files, the real home back.
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        # Ray would look for the cluster's token under the home folder, and daemons and workers have different ones.
        "RAY_AUTH_TOKEN_PATH": str(scratch / "token"),
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }


def job_environment(scratch: Path) -> dict[str, str]:
    """The variables that the launcher and its workers need, whoever has started Ray."""
    modules = [name for name in os.environ.get("VERL_USE_EXTERNAL_MODULES", "").split(",") if name and name != BACKEND]
    adjustable = {
        "OMP_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
        # At its default of 8, TransferQueue resizes torch's thread pool for every rollout, with a warning each time.
        "TQ_NUM_THREADS": "1",
        "RAY_DEDUP_LOGS": "0",
    }
    return {
        **{name: os.environ.get(name, value) for name, value in adjustable.items()},
        "VERL_USE_EXTERNAL_MODULES": ",".join([BACKEND, *modules]),
        "VERL_PLATFORM": "cpu",
        "TORCHDYNAMO_DISABLE": "1",
        "PYTHONUNBUFFERED": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Without this, Ray swaps 127.0.0.1 for the machine's outward address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # torch's default rendezvous listens on every interface.
        "DIST_INIT_METHOD": f"file://{scratch}/rendezvous",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }


def joins_cluster(arguments: Sequence[str]) -> bool:
    """Whether the caller names a running cluster. `RAY_ADDRESS` does not count: it may name the one with the GPUs."""
    address = _given(arguments).get(_ADDRESS, "local").strip("'\"")
    if address != "local" and not _LOOPBACK.fullmatch(address):
        raise CompositionError(
            f"{_ADDRESS}={address}: the CPU backend's workers talk over loopback, so it can join only a cluster whose "
            "nodes are all on this machine. Give its address as 127.0.0.1:PORT."
        )
    return address != "local"


def ray_options(scratch: Path) -> dict[str, Any]:
    """Arguments for `ray.init`: a private cluster on loopback. Call this before applying `environment`."""
    return {
        "address": "local",
        "_node_ip_address": "127.0.0.1",
        # Ray opens this folder to every user. The scratch folder around it, which holds the token, stays private.
        "_temp_dir": str(scratch / "ray"),
        "include_dashboard": False,
        "object_store_memory": 500_000_000,
        # Ray only counts these. verl reserves CPUs that it does not keep busy, and hangs if there are too few.
        "num_cpus": 256,
        "runtime_env": {"env_vars": {"HOME": str(Path.home())}},
    }


def overrides(scratch: Path, arguments: Sequence[str] = (), *, python: str = "") -> list[str]:
    """The arguments for verl's `main_ppo`: what a CPU needs, and the caller's `arguments`, which win.

    `python` is a shell command that Ray's workers start with, in place of this interpreter.
    """
    given = _given(arguments)
    ray: dict[str, Any]
    if joins_cluster(arguments):
        ray = {"_node_ip_address": "127.0.0.1", "runtime_env": {"env_vars": job_environment(scratch)}}
    else:
        ray = {**ray_options(scratch), "num_gpus": _slots(given)}
    ours = {
        "hydra.run.dir": _quoted(str(scratch / "hydra")),
        **_flattened("ray_kwargs.ray_init", ray),
        "trainer.device": "cpu",
        "trainer.n_gpus_per_node": "1",
        "trainer.logger": "[console]",
        "data.dataloader_num_workers": "0",
        # Each of these is a process that imports torch.
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": "1",
        "actor_rollout_ref.rollout.agent.num_workers": "1",
        "reward.num_workers": "1",
        "actor_rollout_ref.rollout.name": ROLLOUT_NAME,
        "actor_rollout_ref.rollout.tensor_model_parallel_size": "1",
        "actor_rollout_ref.actor.strategy": "fsdp2",
        "actor_rollout_ref.actor.fsdp_config.mixed_precision": _FLOAT32,
        "critic.strategy": "fsdp2",
        "critic.fsdp.mixed_precision": _FLOAT32,
    }
    for model in ("actor_rollout_ref.model", "critic.model"):
        ours[f"{model}.use_remove_padding"] = "false"
        ours[f"{model}.override_config.attn_implementation"] = "sdpa"
    if given.get("trainer.v1.trainer_mode") == "separate_async":
        ours |= _separate_rollout(scratch)
    if python:
        ours["ray_kwargs.ray_init.runtime_env.py_executable"] = _quoted(python)
    if not any("micro_batch_size" in key for key in given):
        ours["actor_rollout_ref.actor.use_dynamic_bsz"] = "true"

    # Leave out the keys that the caller sets, because Hydra refuses the caller's `+key=` for a key that exists.
    added = [f"++{key}={value}" for key, value in ours.items() if key not in given]
    # Hydra's own flags may stand before or after the overrides, but not among them.
    first = next((i for i, argument in enumerate(arguments) if "=" in argument and argument[0] != "-"), 0)
    return [*arguments[:first], *added, *arguments[first:]]


def _given(arguments: Sequence[str]) -> dict[str, str]:
    return {key.lstrip("+~"): value for key, _, value in (argument.partition("=") for argument in arguments)}


def _slots(given: dict[str, str]) -> int:
    """Each training worker and separate rollout server reserves one GPU. Ray only counts them, so none has to exist."""
    pools = ["trainer", *["actor_rollout_ref.rollout"] * (given.get("trainer.v1.trainer_mode") == "separate_async")]
    counts = [given.get(f"{pool}.n_gpus_per_node", "1") for pool in pools]
    # A count may be an interpolation, which only Hydra can resolve.
    return sum(map(int, counts)) if all(count.isdigit() for count in counts) else _MAX_WORKERS


def _separate_rollout(scratch: Path) -> dict[str, str]:
    engine = {
        "backend": TRANSFER_NAME,
        "custom_backend_module": "verl_composition.cpu.transfer",
        "engine_kwargs": {TRANSFER_NAME: {"folder": str(scratch)}},
    }
    return _flattened("actor_rollout_ref.rollout", {"nnodes": 1, "n_gpus_per_node": 1, "checkpoint_engine": engine})


def _flattened(prefix: str, options: dict[str, Any]) -> dict[str, str]:
    flat = {}
    for name, value in options.items():
        if isinstance(value, dict):
            flat.update(_flattened(f"{prefix}.{name}", value))
        else:
            flat[f"{prefix}.{name}"] = _quoted(value) if isinstance(value, str) else str(value)
    return flat


def _quoted(text: str) -> str:
    # Hydra comes with verl, which the base install lacks.
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(text, Quote.single).with_quotes()
