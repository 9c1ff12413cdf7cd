import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from hydra import compose, initialize_config_dir

from verl_composition import CompositionError
from verl_composition.cpu import environment, overrides, ray_options, scratch_folder


@pytest.fixture
def scratch():
    with scratch_folder() as folder:
        yield folder


def configured(arguments):
    folder = Path(find_spec("verl").origin).parent / "trainer" / "config"
    with initialize_config_dir(str(folder), version_base=None):
        return compose("ppo_trainer", arguments)


def test_verl_takes_the_overrides_and_the_caller_wins(scratch, monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ann O'Neil, jr")
    mine = ["trainer.n_gpus_per_node=2", "+actor_rollout_ref.model.override_config.attn_implementation=eager"]
    config = configured(overrides(scratch, mine))
    ray = config.ray_kwargs.ray_init
    assert (config.trainer.device, config.actor_rollout_ref.rollout.name) == ("cpu", "hf_cpu")
    assert config.actor_rollout_ref.model.override_config.attn_implementation == "eager"
    assert config.critic.model.override_config.attn_implementation == "sdpa"
    assert config.trainer.n_gpus_per_node == ray.num_gpus == 2
    assert (ray.address, ray._node_ip_address, ray.include_dashboard) == ("local", "127.0.0.1", False)
    assert ray.runtime_env.env_vars.HOME == "/home/Ann O'Neil, jr"
    assert config.trainer.logger == ["console"]
    assert Path(ray._temp_dir).parent == scratch and scratch.stat().st_mode & 0o077 == 0


def test_every_key_that_verl_does_not_take_freely_exists_in_its_config(scratch):
    # `++` would hide a key that verl has renamed.
    free = ("ray_kwargs.ray_init", "override_config", "mixed_precision")
    fixed = [argument[2:] for argument in overrides(scratch) if not any(name in argument for name in free)]
    assert configured(fixed).reward.num_workers == 1


def test_separate_async_gets_a_slot_for_each_worker_and_server(scratch):
    mine = ["trainer.v1.trainer_mode=separate_async", "trainer.n_gpus_per_node=2"]
    config = configured(overrides(scratch, mine))
    rollout = config.actor_rollout_ref.rollout
    assert (rollout.nnodes, rollout.n_gpus_per_node, config.ray_kwargs.ray_init.num_gpus) == (1, 1, 3)
    assert rollout.checkpoint_engine.engine_kwargs[rollout.checkpoint_engine.backend].folder == str(scratch)


def test_a_cluster_that_is_joined_keeps_its_own_resources_and_its_workers_get_the_backend(scratch):
    ray = configured(overrides(scratch, ["+ray_kwargs.ray_init.address='127.0.0.1:6400'"])).ray_kwargs.ray_init
    assert (ray.address, ray.num_cpus) == ("127.0.0.1:6400", None) and not {"num_gpus", "_temp_dir"} & set(ray)
    assert ray.runtime_env.env_vars.VERL_PLATFORM == "cpu" and "HOME" not in ray.runtime_env.env_vars
    with pytest.raises(CompositionError, match="only a cluster whose nodes are all on this machine"):
        overrides(scratch, ["+ray_kwargs.ray_init.address=auto"])


def test_a_micro_batch_size_is_not_overruled_by_dynamic_batches(scratch):
    assert any("use_dynamic_bsz" in argument for argument in overrides(scratch))
    sized = overrides(scratch, ["actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=4"])
    assert not any("use_dynamic_bsz" in argument for argument in sized)


def test_hydras_flags_stay_outside_the_overrides(scratch):
    arguments = overrides(scratch, ["--config-name", "mine", "--config-path=/x", "a=1", "--cfg", "job"])
    assert arguments[:3] == ["--config-name", "mine", "--config-path=/x"]
    assert arguments[-3:] == ["a=1", "--cfg", "job"]
    assert all(argument.startswith("++") for argument in arguments[3:-3])


def test_environment_keeps_the_users_modules_and_threads_but_not_their_statistics(scratch, monkeypatch):
    monkeypatch.setenv("VERL_USE_EXTERNAL_MODULES", "mine")
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    variables = environment(scratch)
    assert variables["VERL_USE_EXTERNAL_MODULES"] == "verl_composition.cpu.backend,mine"
    assert (variables["OMP_NUM_THREADS"], variables["RAY_USAGE_STATS_ENABLED"]) == ("6", "0")
    assert Path(variables["HOME"], "ray_bootstrap_config.yaml").is_file()
    assert ray_options(scratch)["runtime_env"]["env_vars"]["HOME"] == str(Path.home()) != variables["HOME"]


def test_scratch_folder_has_room_for_sockets_and_is_removed_after_an_error(tmp_path, monkeypatch):
    awkward = tmp_path / ("a long name with spaces " * 4)
    awkward.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    with pytest.raises(KeyboardInterrupt), scratch_folder() as folder:
        assert len(f"{folder}/ray/session_2030-01-01_00-00-00_000000_4194304/sockets/plasma_store") <= 103
        raise KeyboardInterrupt
    assert not folder.exists()


def test_importing_the_package_loads_and_changes_nothing():
    code = (
        "import os, sys; before = dict(os.environ); import verl_composition.cpu;"
        "assert dict(os.environ) == before and not {'torch', 'ray', 'verl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


WORKER = """
import os, sys, time
print(os.getpid(), sys.argv[1:], os.getcwd(), os.environ["RANK"], "torch" in sys.modules, "ray" in sys.modules, sep="|")
sys.stdout.flush()
time.sleep(600)
"""
SERVER = """
import pathlib, sys
from verl_composition.cpu import forkserver
print(forkserver.start(pathlib.Path(sys.argv[1])), flush=True)
sys.stdin.read()
"""


def ended(process):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_forked_workers_get_their_own_command_and_end_with_their_client_or_the_launcher(scratch, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER, scratch], **pipes) as launcher:
        command = f"exec {launcher.stdout.readline().strip()} worker.py 'two words'"
        (server,) = psutil.Process(launcher.pid).children()
        clients, workers = [], []
        for rank in "012":
            clients.append(
                subprocess.Popen(command, shell=True, cwd=tmp_path, env={**os.environ, "RANK": rank}, **pipes)
            )
            pid, *seen = clients[-1].stdout.readline().strip().split("|")
            assert seen == ["['two words']", str(tmp_path), rank, "True", "False"]
            workers.append(psutil.Process(int(pid)))

        clients[0].kill()
        workers[1].kill()
        assert ended(workers[0]) and ended(psutil.Process(clients[1].pid))
        assert workers[2].status() != psutil.STATUS_ZOMBIE
        launcher.kill()
        assert ended(workers[2]) and ended(server)
    for client in clients:
        client.communicate(timeout=60)
