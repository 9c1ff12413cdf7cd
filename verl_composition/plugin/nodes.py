"""Checks, before the models load, that every node of the Ray cluster can take part in the run."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from verl_composition import __version__
from verl_composition.errors import CompositionError
from verl_composition.plugin.install import code_hash
from verl_composition.sampling.diagnosis import say

Node = dict[str, Any]

_MARKER = ".composition-marker-"
# By default, an NFS client may remember for up to 60 seconds that a name does not exist.
_VISIBLE_SECONDS = 70
# A node may first have to install the job's runtime environment, for which Ray allows 600 seconds by default.
_ANSWER_SECONDS = 720
_QUIET_SECONDS = 30


def working_nodes() -> list[Node]:
    """The nodes that have a CPU. verl may put the trainer and its agent and reward workers on any of them."""
    nodes = ray.nodes() if ray.is_initialized() else []
    return [node for node in nodes if node["Alive"] and node["Resources"].get("CPU")]


def check_nodes(
    folder: Path | None,
    files: Sequence[str] = (),
    visible_seconds: float = _VISIBLE_SECONDS,
    answer_seconds: float = _ANSWER_SECONDS,
) -> None:
    """Raise unless every working node has the code of this one, has `files`, and shares the run folder `folder`."""
    nodes = working_nodes()
    with _marked(folder) if folder else nullcontext() as marker:
        task = ray.remote(_inspection(marker, list(files), visible_seconds))
        asked = {
            task.options(
                num_cpus=0, max_retries=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)
            ).remote(): _name(node)
            for node in nodes
        }
        faults = sorted(_faults(asked, answer_seconds))
    if faults:
        raise CompositionError(
            f"Not every node can take part in the run. The trainer is on {_name(_this_node())}.\n"
            + "".join(f"  {fault}\n" for fault in faults)
            + "Every node that has a CPU needs the same install and files, and must share trainer.default_local_dir: "
            "a checkpoint's shards are written by different nodes, and a resumed trainer may start on any. If these "
            "nodes will run no part of this job, set composition.check_nodes=false."
        )
    say(f"All {len(nodes)} nodes have the same code{f', and share {folder}' if folder else ''}.")


@contextmanager
def _marked(folder: Path) -> Iterator[Path]:
    """The marker's name is new, so that no node can have seen it in an earlier launch, or have cached its absence."""
    marker = folder / f"{_MARKER}{uuid.uuid4().hex}"
    try:
        for left_by_a_kill in folder.glob(f"{_MARKER}*"):
            left_by_a_kill.unlink(missing_ok=True)
        with marker.open("w") as file:
            file.write(marker.name)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise CompositionError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield marker
    finally:
        marker.unlink(missing_ok=True)


def _inspection(marker: Path | None, files: list[str], visible_seconds: float) -> Callable[[], list[str]]:
    """Ray sends nested functions by value, so they run even on a node that cannot import our package."""
    ours = f"{__version__} with the code {code_hash()[:12]}"

    def code_faults() -> Iterator[str]:
        import importlib

        try:
            package = importlib.import_module("verl_composition")
            hasher = getattr(importlib.import_module("verl_composition.plugin.install"), "code_hash", None)
        except Exception as error:
            yield f"cannot import verl-composition ({error!r})"
            return
        theirs = package.__version__ + (f" with the code {hasher()[:12]}" if hasher else "")
        if theirs != ours:
            yield f"has verl-composition {theirs} in {package.__path__[0]}, and the trainer has {ours}"

    def folder_faults(marker: Path) -> Iterator[str]:
        import contextlib
        import tempfile

        deadline = time.monotonic() + visible_seconds
        while True:
            with contextlib.suppress(OSError):
                if marker.read_text() == marker.name:
                    break
            if time.monotonic() > deadline:
                yield f"does not share {marker.parent}: it cannot read a file that the trainer wrote there"
                return
            # Opening a folder makes an NFS client check what it has cached of it.
            for parent in reversed(marker.parents):
                with contextlib.suppress(OSError):
                    os.scandir(parent).close()
            time.sleep(0.5)
        try:
            tempfile.TemporaryFile(dir=marker.parent).close()
        except OSError as error:
            yield f"cannot write in {marker.parent} ({error.strerror})"

    def inspect_node() -> list[str]:
        faults = [*code_faults(), *(folder_faults(marker) if marker else ())]
        if missing := [name for name in files if not os.access(name, os.R_OK)]:
            faults.append(f"lacks {', '.join(missing[:5])}{' and more' * (len(missing) > 5)}")
        return faults

    return inspect_node


def _faults(asked: dict[Any, str], seconds: float) -> Iterator[str]:
    """`asked` has the name of each task's node. A task never ends on a node whose disk hangs."""
    deadline = time.monotonic() + seconds
    _, silent = ray.wait(list(asked), num_returns=len(asked), timeout=min(seconds, _QUIET_SECONDS))
    if silent and (left := deadline - time.monotonic()) > 0:
        say(f"Waiting up to {left:.0f} s for {', '.join(asked[task] for task in silent)} to check the run's files.")
        _, silent = ray.wait(silent, num_returns=len(silent), timeout=left)
    for task, name in asked.items():
        if task in silent:
            ray.cancel(task, force=True)
            yield f"{name} did not answer in {seconds:g} s. One of its disks may hang, or it cannot start a worker"
            continue
        try:
            yield from (f"{name} {fault}" for fault in ray.get(task, timeout=_QUIET_SECONDS))
        except RayError as error:
            yield f"{name} could not be checked: {' '.join(str(error).split()):.300}"


def _this_node() -> Node:
    return next(node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())


def _name(node: Node) -> str:
    """Ray's own name of a node is its address, unless `ray start --node-name` gave it another."""
    return f"{node['NodeManagerHostname']} ({node['NodeName']})"
