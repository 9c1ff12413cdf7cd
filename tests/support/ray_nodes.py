"""A real Ray cluster of several nodes on loopback: a head with no CPUs, and the nodes `a` and `b`.

Each node has its own working folder, home folder and `site` folder on its PYTHONPATH. A process of its own, this file
run as a script, owns the cluster and answers the test's questions about it.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from verl_composition.cpu import environment, scratch_folder
from verl_composition.cpu.launch import job_environment

NODES = ("a", "b")
_CPUS = 32


class Nodes:
    def __init__(self, process, folder, scratch):
        self._process, self.folder, self.scratch = process, folder, scratch
        self.address = self._answer()
        self.access = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(scratch / "token")}
        """The variables with which a process can join."""

    def place_next_trainer(self, node):
        """verl lets Ray choose, so the other node's CPUs are held until the trainer has been placed."""
        self._ask("place_next_trainer", node)

    def actors(self):
        """The nodes of the latest job's actors, by the name of their class."""
        return self._ask("actors")

    def _ask(self, *question):
        print(json.dumps(question), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        line = self._process.stdout.readline()
        assert line, (self.scratch / "owner.log").read_text()
        return json.loads(line)


@contextmanager
def ray_nodes(folder):
    with scratch_folder() as scratch, (scratch / "owner.log").open("w") as log:
        # The daemons get nothing that a launch must bring along itself.
        brought = {name for name in job_environment(scratch) if not name.startswith("RAY_")}
        variables = {**os.environ, **environment(scratch), "RAY_TMPDIR": str(scratch), "RAY_AUTH_MODE": "token"}
        variables = {name: value for name, value in variables.items() if name not in brought and name[:3] != "HF_"}
        # On a busy machine a node must not be declared dead, or have its workers killed for the memory of others.
        variables |= {"RAY_health_check_failure_threshold": "100", "RAY_memory_monitor_refresh_ms": "0"}
        variables |= {"RAY_worker_register_timeout_seconds": "600", "RAY_raylet_start_wait_time_s": "300"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen([sys.executable, __file__, folder], env=variables, cwd=scratch, **pipes) as process:
            yield Nodes(process, folder, scratch)


def _start(cluster, folder, name, **resources):
    """A node inherits the folders of the process that starts it."""
    work, home = folder / name / "work", folder / name / "home"
    for one in (work, home, folder / name / "site"):
        one.mkdir(parents=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")  # As in `scratch_folder`, to keep Ray on loopback.
    before = dict(os.environ)
    path = os.pathsep.join(filter(None, [str(folder / name / "site"), os.environ.get("PYTHONPATH")]))
    os.chdir(work)
    os.environ.update(HOME=str(home), PWD=str(work), PYTHONPATH=path)
    cluster.add_node(wait=False, node_ip_address="127.0.0.1", node_name=name, include_dashboard=False, **resources)
    os.environ.clear()
    os.environ.update(before)
    os.chdir(before["HOME"])


def _own_the_cluster(folder):
    import ray
    from ray._private import state
    from ray.cluster_utils import Cluster

    def actors():
        names = {node["NodeID"]: node["NodeName"] for node in ray.nodes()}
        every, found = state.actors().values(), {}
        for actor in every:
            if actor["JobID"] == max(one["JobID"] for one in every) and actor["Address"]["NodeID"] in names:
                found.setdefault(actor["ActorClassName"].split(".")[-1], []).append(names[actor["Address"]["NodeID"]])
        return {name: sorted(nodes) for name, nodes in found.items()}

    def trainers():
        placed = [actor for actor in state.actors().values() if actor["State"] in ("ALIVE", "DEAD")]
        return sum(actor["ActorClassName"] == "TaskRunnerV1" for actor in placed)

    def place_next_trainer(node):
        (other,), before = set(NODES) - {node}, trainers()
        held = ray.util.placement_group([{"CPU": _CPUS, other: 1}])
        assert held.wait(300), "an earlier job still holds CPUs"

        def release():
            while trainers() == before:
                time.sleep(0.2)
            ray.util.remove_placement_group(held)

        threading.Thread(target=release, daemon=True).start()

    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    cluster = Cluster()
    try:
        _start(cluster, folder, "head", num_cpus=0, no_monitor=True)
        for name in NODES:
            _start(cluster, folder, name, num_cpus=_CPUS, num_gpus=1, resources={name: 1})
        cluster.wait_for_nodes(300)
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
        print(json.dumps(cluster.address), file=answers)
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            answer = {"actors": actors, "place_next_trainer": place_next_trainer}[name](*arguments)
            print(json.dumps(answer), file=answers)
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    _own_the_cluster(Path(sys.argv[1]))
