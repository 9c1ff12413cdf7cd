"""What the launcher does so that a run means the same on other nodes. tests/trainer/test_two_nodes.py runs on some."""

import os
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from plugin_harness import compose, configure
from verl_composition import CompositionError
from verl_composition.plugin import launcher
from verl_composition.plugin.cluster import pass_variables, place_transfer_queue
from verl_composition.plugin.data_files import paths_of
from verl_composition.plugin.paths import files_of_every_node, resolve_paths
from verl_composition.plugin.preflight import Preflight

pytestmark = pytest.mark.slow

MODEL, TOOLS = "actor_rollout_ref.model.path", "actor_rollout_ref.rollout.multi_turn.tool_config_path"
REWARD, RUN = "reward.custom_reward_function.path", "trainer.default_local_dir"
QUEUE = "transfer_queue.backend.SimpleStorage.required_node_resource"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The launcher's working folder, on a machine where no Ray cluster has been started."""
    folder = tmp_path / "work [1]"
    for name in ("a.parquet", "data/b.parquet", "org/model/config.json", "mine.py", "mine.yaml", "en", "home/c.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return folder


def resolved(changes):
    resolve_paths(config := configure("adaptive", changes))
    return config


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("data.train_files", "a.parquet", "{}/a.parquet"),
        ("data.val_files", "~/c.json", "{}/home/c.json"),
        ("data.cache_dir", "cache", "{}/cache"),
        (MODEL, "org/model", "{}/org/model"),
        ("critic.model.path", "./org/model", "{}/org/model"),
        ("reward.reward_model.model_path", "org/model", "{}/org/model"),
        (REWARD, "mine.py", "{}/mine.py"),
        (REWARD, "file://mine.py", "file://{}/mine.py"),
        ("data.custom_cls.path", "mine.py", "{}/mine.py"),
        (TOOLS, "mine.yaml", "{}/mine.yaml"),
        ("composition.wording", "mine.yaml", "{}/mine.yaml"),
        ("trainer.resume_from_path", "data", "{}/data"),
        (RUN, "runs/${trainer.experiment_name}", "{}/runs/gsm8k"),
        (RUN, "~/runs", "{}/home/runs"),
        ("trainer.validation_data_dir", "dumps", "{}/dumps"),
    ],
)
def test_a_path_is_made_absolute(here, key, given, expected):
    assert OmegaConf.select(resolved({key: given}), key) == expected.format(here)


def test_what_is_no_path_on_the_launcher_stays(here):
    kept = {
        MODEL: "org/model-on-the-hub",
        "critic.model.path": "hdfs://models/critic",
        "data.train_files": ["s3://bucket/a.parquet", "on-the-nodes.parquet", "~/on-the-nodes.parquet"],
        "trainer.default_hdfs_dir": "hdfs://runs",
        "composition.wording": "en",
        "reward.custom_reward_function.reward_kwargs.sandbox_path": "data",
        "global_profiler.save_path": "outputs/profile",
        REWARD: "pkg://mine",
    }
    config = resolved(kept)
    assert {key: OmegaConf.select(config, key) for key in kept} == kept


def test_lists_patterns_and_references_still_name_the_same_files(here):
    config = resolved(
        {
            "mine": ["a.parquet", "data/*.parquet"],
            "data.train_files": "${mine}",
            "data.val_files": "${data.train_files}",
            "composition.never_compose": ["a.parquet", "data"],
            MODEL: "org/model",
            RUN: "/runs/${actor_rollout_ref.model.path}",
        }
    )
    os.chdir("/")
    assert list(map(paths_of, config.data.val_files)) == [[here / "a.parquet"], [here / "data/b.parquet"]]
    assert config.composition.never_compose == [config.data.train_files[0], "data"]
    assert config.trainer.default_local_dir == "/runs/org/model"


def test_every_node_is_asked_for_the_files_that_have_one_place(here):
    files = ["data/*.parquet", "s3://bucket/a.parquet", "/absent.parquet"]
    config = resolved({MODEL: "org/model", REWARD: "file://mine.py", "data.train_files": files})
    asked = [f"{here}/org/model", f"{here}/mine.py", f"{here}/data/b.parquet", "/absent.parquet"]
    assert files_of_every_node(config, with_data=True) == asked
    assert files_of_every_node(config, with_data=False) == asked[:2]


def test_checkpoints_that_verl_saved_under_a_literal_tilde_are_still_resumed(here):
    (here / "~/runs").mkdir(parents=True)
    assert resolved({RUN: "~/runs"}).trainer.default_local_dir == f"{here}/~/runs"


def test_paths_keep_the_link_by_which_the_user_came(here, tmp_path, monkeypatch):
    (tmp_path / "shared").symlink_to(here)
    monkeypatch.setenv("PWD", str(tmp_path / "shared"))
    assert resolved({RUN: "runs"}).trainer.default_local_dir == f"{tmp_path}/shared/runs"


def test_the_callback_follows_hydras_change_of_folder(here):
    flags = ["+composition=static", f"{RUN}=runs", "hydra.job.chdir=true", "hydra.run.dir=out"]
    Preflight().on_run_start(config := compose(*flags, return_hydra_config=True))
    assert config.trainer.default_local_dir == f"{here}/out/runs"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, None), ({"trainer.nnodes": 2}, "CPU"), ({"trainer.nnodes": 2, QUEUE: "storage"}, "storage")],
)
def test_the_queue_avoids_nodes_without_cpus_unless_the_user_has_placed_it(here, changes, expected):
    place_transfer_queue(config := configure("static", changes))
    assert OmegaConf.select(config, QUEUE) == expected


@pytest.fixture
def job_folder(cluster, tmp_path, monkeypatch):
    """Where Ray really unpacks a `working_dir`, and so where `ray job submit --working-dir` starts the launcher."""
    import ray
    from ray._private.runtime_env.working_dir import upload_working_dir_if_needed

    (tmp_path / "job").mkdir()
    (tmp_path / "job/mine.py").touch()
    shipped = upload_working_dir_if_needed({"working_dir": str(tmp_path / "job")}, False, str(tmp_path))

    @ray.remote(runtime_env=shipped)
    class Job:
        def folder(self):
            return os.getcwd()  # noqa: PTH109

    job = Job.remote()
    monkeypatch.chdir(ray.get(job.folder.remote()))
    yield Path.cwd()
    ray.kill(job)


def test_under_a_job_the_shipped_files_stay_relative_and_results_may_not_go_there(job_folder, harness, tmp_path):
    for name in ("mine.py", str(job_folder / "mine.py")):
        assert OmegaConf.select(resolved({REWARD: name}), REWARD) == "mine.py"
    for changes in ({}, {RUN: f"{job_folder}/runs"}, {RUN: str(tmp_path), "trainer.rollout_data_dir": "dumps"}):
        with pytest.raises(CompositionError, match=f"{[RUN, *changes][-1]} is .* Ray deletes it after the job"):
            launcher.check_launch(resolved(changes | {"actor_rollout_ref.rollout.name": "vllm"}))
    with pytest.raises(CompositionError, match="Ray deletes it"):
        harness(changes={RUN: "runs"})
    assert [path.name for path in job_folder.iterdir()] == ["mine.py"]


def users_hook(runtime_env):
    return {**runtime_env, "pip": ["mine"]}


def users_setup():
    os.environ["SEEN_BY_SETUP"] = os.environ["MINE_TOKEN"]


def test_passing_variables_keeps_the_users_own_hooks(monkeypatch, capsys):
    from ray._private.runtime_env.setup_hook import export_setup_func_module
    from ray._private.worker import _maybe_modify_runtime_env

    variables = {"MINE_TOKEN": "sentinel", "SEEN_BY_SETUP": "", "RAY_RUNTIME_ENV_HOOK": f"{__name__}.users_hook"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    setup = f"{__name__}.users_setup"
    submitted = export_setup_func_module({"worker_process_setup_hook": setup, "env_vars": {"A": "1"}}, setup)
    pass_variables(["MINE_*", "ABSENT"])
    runtime_env = _maybe_modify_runtime_env(submitted, False)
    assert (runtime_env["pip"], runtime_env["env_vars"]) == (["mine"], {"A": "1"})
    assert "sentinel" not in f"{runtime_env}{capsys.readouterr()}"
    assert os.environ["RAY_RUNTIME_ENV_HOOK"] == variables["RAY_RUNTIME_ENV_HOOK"]
    monkeypatch.delenv("MINE_TOKEN")
    runtime_env["worker_process_setup_hook"]()
    assert os.environ["SEEN_BY_SETUP"] == "sentinel"
