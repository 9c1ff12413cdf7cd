"""What the launcher does for a run that joins a Ray cluster, before verl connects to it."""

import os
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from verl_composition.sampling.diagnosis import say

RuntimeEnv = dict[str, Any]

# `ray.init` imports the function that this variable names, and lets it change the job's runtime environment.
_HOOK = "RAY_RUNTIME_ENV_HOOK"
# What `pass_variables` leaves for `with_variables`: the variables, and the name of the user's own hook.
_pending: list[tuple[dict[str, str], str | None]] = []


def may_run_elsewhere(config: DictConfig) -> bool:
    """Whether verl will join a Ray cluster, whose other nodes may have files that this one lacks."""
    address = OmegaConf.select(config, "ray_kwargs.ray_init.address") or os.environ.get("RAY_ADDRESS")
    if address:
        return address != "local"
    # `ray start` leaves this file, and Ray then joins that cluster unasked.
    started = Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp") / "ray" / "ray_current_cluster"
    return config.trainer.nnodes > 1 or os.access(started, os.R_OK)


@contextmanager
def workers_home(config: DictConfig) -> Iterator[None]:
    """Let `~` mean what it will mean to the trainer, if the run gives its workers on this machine another home folder.

    The CPU backend does. Its launcher has a temporary home, in which a run folder or a cached bank would be lost.
    """
    ours, theirs = os.environ.get("HOME"), OmegaConf.select(config, "ray_kwargs.ray_init.runtime_env.env_vars.HOME")
    if not (ours and theirs) or may_run_elsewhere(config):
        yield
        return
    os.environ["HOME"] = theirs
    try:
        yield
    finally:
        os.environ["HOME"] = ours


def place_transfer_queue(config: DictConfig) -> None:
    """TransferQueue pins a storage unit to each node in turn, and fails on one without CPUs, as many heads are."""
    key = "transfer_queue.backend.SimpleStorage.required_node_resource"
    if may_run_elsewhere(config) and not OmegaConf.select(config, key):
        OmegaConf.update(config, key, "CPU", force_add=True)


def pass_variables(patterns: Sequence[str]) -> None:
    """Have the next `ray.init` give every worker those of this process's variables whose names match a pattern.

    The values may be secrets, so they stay out of `runtime_env.env_vars`, which verl prints, Hydra stores, and Ray puts
    on the command line of each worker. They travel inside a function that Ray keeps in memory and runs in each worker.
    """
    if variables := {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}:
        say(f"Every worker gets these variables of the launcher: {', '.join(sorted(variables))}.")
        _pending.append((variables, os.environ.get(_HOOK)))
        os.environ[_HOOK] = f"{__name__}.with_variables"


def with_variables(runtime_env: RuntimeEnv | None) -> RuntimeEnv:
    """Ray calls this. A runtime environment hook or a worker setup hook of the user's still runs."""
    variables, users_hook = _pending.pop()
    del os.environ[_HOOK]
    if users_hook:
        os.environ[_HOOK] = users_hook
        runtime_env = pkgutil.resolve_name(users_hook)(runtime_env)
    runtime_env = dict(runtime_env or {})
    users_setup: Callable[[], None] | str | None = runtime_env.get("worker_process_setup_hook")

    # Ray sends a nested function by value, so this one runs even on a node that cannot import our package.
    def set_variables() -> None:
        os.environ.update(variables)
        if users_setup:
            (pkgutil.resolve_name(users_setup) if isinstance(users_setup, str) else users_setup)()

    # Under `ray job submit`, Ray has already copied the name of the job's setup hook into a variable of its own.
    others = {name: value for name, value in (runtime_env.get("env_vars") or {}).items() if value != users_setup}
    return runtime_env | {"env_vars": others, "worker_process_setup_hook": set_variables}
