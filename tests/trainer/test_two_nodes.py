"""verl's real trainer on a running Ray cluster of two nodes and a head, and the check of those nodes."""

import hashlib
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import verl_composition
from ray_nodes import NODES, ray_nodes
from trainer_launch import ROOT, depth_of, groups, run_command
from verl_composition import Bank
from verl_composition.sampling.run_folder import RunFolder

# The first test waits for a cluster and two launches.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

KILLED_AFTER, LAST_STEP = 5, 11
TOKEN = f"hf_{secrets.token_hex()}"


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with ray_nodes(tmp_path_factory.mktemp("nodes")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def story(toy, nodes, tmp_path_factory):
    """A run that is killed without warning, and its resumption, in which the policy has become much weaker.

    Every path is relative, or begins with `~`, and means nothing in the folders of the nodes.
    """
    folder = tmp_path_factory.mktemp("the launcher's")
    shutil.copytree(toy.policy.model, folder / "model")
    shutil.copy(Path(__file__).with_name("depth_reward.py"), folder)
    shutil.copy(toy.policy.seeds, folder)
    (folder / "home").mkdir()
    shutil.copy(toy.bank, folder / "home")
    (folder / "wording.yaml").write_text("base: en\n")
    variables = {**nodes.access, "RAY_ADDRESS": nodes.address, "DEVICE": "cpu", "PYTHON": sys.executable}
    variables |= {"HOME": str(folder / "home"), "PWD": str(folder), "HF_HOME": str(folder / "hub"), "HF_TOKEN": TOKEN}
    commands, actors, polls = set(), [], itertools.count()

    def run(trainer, steps, edge, kill_when=None):
        metrics = json.dumps(str(folder / "metrics" / f"{len(actors)}.jsonl"))
        arguments = [
            *(one for one in toy.policy.overrides(batch=8) if ".model.path" not in one),
            "+composition=adaptive",
            "actor_rollout_ref.model.path=model",
            "data.train_files=seeds.jsonl",
            "data.val_files='~/bank.parquet'",
            "+data.cache_dir=cache",
            "trainer.default_local_dir=checkpoints",
            "trainer.rollout_data_dir=rollouts",
            "reward.custom_reward_function.path=depth_reward.py",
            f"+reward.custom_reward_function.reward_kwargs.edge={edge}",
            "reward.num_workers=2",
            "composition.wording=wording.yaml",
            "composition.max_depth=4",
            "composition.length_price=0",
            "composition.answer=tail",
            f"trainer.total_training_steps={steps}",
            f"trainer.save_freq={KILLED_AFTER}",
            "trainer.test_freq=-1",
            "trainer.logger=[console,file]",
            f"+ray_kwargs.ray_init.runtime_env.env_vars.VERL_FILE_LOGGER_PATH={metrics}",
        ]
        nodes.place_next_trainer(trainer)
        command = ["bash", ROOT / "recipes" / "multi_node.sh", *arguments]
        done = run_command(folder, folder / "model", command, variables, kill_when=kill_when)
        actors.append(nodes.actors())
        return done

    def is_past_the_checkpoint():
        for process in psutil.Process().children(recursive=True) if next(polls) % 10 == 0 else ():
            with suppress(psutil.Error):
                commands.add(" ".join(process.cmdline()))
        return (folder / "rollouts" / f"{KILLED_AFTER + 1}.jsonl").exists()

    killed = run("a", 1000, 4, is_past_the_checkpoint)
    assert (killed.checkpoints / "latest_checkpointed_iteration.txt").read_text() == str(KILLED_AFTER)
    return SimpleNamespace(folder=folder, runs=(killed, run("b", LAST_STEP, 1)), actors=actors, commands=commands)


@pytest.fixture
def adaptive_runs(story):
    return story.runs


def test_the_trainer_changes_nodes_and_workers_run_on_both(story):
    assert [actors["TaskRunnerV1"] for actors in story.actors] == [["a"], ["b"]]
    for actors, run in zip(story.actors, story.runs, strict=True):
        assert actors["WorkerDict"] == actors["RewardLoopWorker"] == ["a", "b"]
        assert "Connected to Ray cluster" in run.output
        assert max(run.series("training/rollout_probs_diff_max")) < 1e-5 and min(run.series("actor/grad_norm")) > 0
    shards = (story.folder / f"checkpoints/global_step_{LAST_STEP}/actor").glob("model_*")
    assert sorted(shard.name for shard in shards) == [f"model_world_size_2_rank_{rank}.pt" for rank in (0, 1)]


def test_the_nodes_are_checked_before_the_models_load(story):
    for run in story.runs:
        checked = run.output.index(f"All 2 nodes have the same code, and share {run.checkpoints}")
        assert checked < run.output.index("colocated worker base class")
    assert not list(story.folder.glob("checkpoints/*marker*"))


def test_the_run_writes_nothing_in_the_nodes_own_folders_and_prepares_once(story, nodes):
    for name in NODES:
        notes = {"scored-with-edge-1.json", "scored-with-edge-4.json"}
        assert {path.name for path in (nodes.folder / name / "work").iterdir()} == notes
    assert [run.output.count("[composition] Preparing") for run in story.runs] == [1, 0]


def test_workers_get_the_hubs_variables_and_the_token_is_written_nowhere(story, nodes):
    for name in NODES:
        assert json.loads((nodes.folder / name / "work/scored-with-edge-4.json").read_text()) == {
            "home": str(nodes.folder / name / "home"),
            "hf_home": str(story.folder / "hub"),
            "token": hashlib.sha256(TOKEN.encode()).hexdigest(),
        }
    files = [path for top in (story.folder, nodes.folder, nodes.scratch) for path in top.rglob("*") if path.is_file()]
    assert {"output-0.log", "overrides.yaml", "run.json", "raylet.out", "gcs_server.out"} <= {one.name for one in files}
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []
    assert any("verl_composition.cpu" in command for command in story.commands)
    assert any("default_worker.py" in command for command in story.commands)
    assert [command for command in story.commands if TOKEN in command] == []


def test_the_folder_shows_one_run_and_opens_on_the_launcher(story, cli, tmp_path):
    killed, resumed = story.runs
    folder = RunFolder(resumed.checkpoints)
    logged = [line for step, line in folder.metrics().items() if step]
    steps = [*killed.metrics[:KILLED_AFTER], *resumed.metrics]
    assert [line["composition/mean_depth"] for line in logged] == [step["composition/mean_depth"] for step in steps]
    assert logged[-1]["composition/tokens_total"] == pd.read_parquet(folder.groups_folder).tokens.sum()
    assert [launch["resumed"] for launch in folder.manifest()["launches"]] == [0, KILLED_AFTER]
    assert folder.manifest()["gpus"] == logged[-1]["composition/gpu_hours_total"] == 0 and not folder.notes
    assert f" {LAST_STEP} " in cli("report", folder.root, "-o", tmp_path / "report.html").stdout
    assert f", step {LAST_STEP}: " in cli("seeds", folder.root, "-o", tmp_path / "bank.parquet").stdout
    assert len(Bank.read(tmp_path / "bank.parquet")) == len((story.folder / "seeds.jsonl").read_text().splitlines())


def test_adaptive_goes_as_deep_as_the_rewards_call_for(adaptive_runs):
    able, weak = adaptive_runs
    deep = fmean(able.series("composition/mean_depth")[1:KILLED_AFTER])
    shallow = fmean(weak.series("composition/mean_depth")[-3:])
    assert deep > 2.2 > shallow and deep - shallow > 0.6
    assert all(0 < rate < 1 for rate in able.series("composition/predicted_pass_rate"))


def test_a_users_shaped_reward_decides_what_is_correct_and_is_logged(adaptive_runs):
    killed, _ = adaptive_runs
    # Easy groups differ in their bonus, so a filter on the reward's variance would have kept them.
    for group in groups(killed.dumped("rollouts", 1)):
        assert {row["score"] > 0 for row in group} == {True, False}
    assert 0 < killed.metrics[0]["composition/reward/mentions_17"] < 1


def test_resume_restores_the_curriculum_after_a_kill(adaptive_runs):
    import torch

    _, resumed = adaptive_runs
    assert resumed.series("training/global_step") == list(range(KILLED_AFTER + 1, LAST_STEP + 1))
    assert "Restored the curriculum" in resumed.output
    assert (
        resumed.metrics[0]["composition/seeds_seen"]
        >= adaptive_runs[0].metrics[KILLED_AFTER - 1]["composition/seeds_seen"]
    )
    saved = torch.load(resumed.checkpoints / f"global_step_{LAST_STEP}" / "data.pt", weights_only=False)
    assert "verl_composition" in saved["dataset_state"]


def test_the_group_log_has_each_group_once_after_a_kill_and_a_resume(adaptive_runs):
    killed, resumed = adaptive_runs
    log = pd.read_parquet(resumed.checkpoints / "groups")
    steps = [*killed.metrics[:KILLED_AFTER], *resumed.metrics]
    assert log.step.value_counts().to_dict() == {n: step["composition/prompts"] for n, step in enumerate(steps, 1)}
    assert list(resumed.checkpoints.glob(f"groups/_replaced_*/step_*{KILLED_AFTER + 1}.parquet"))
    last = log[log.trained & (log.step == LAST_STEP)]
    dumped = [(group[0]["gts"], depth_of(group[0])) for group in groups(resumed.dumped("rollouts", LAST_STEP))]
    assert sorted(zip(last.label, last.depth, strict=True)) == sorted(dumped)
    assert [depth_of({"input": prompt}) for prompt in last.prompt] == list(last.depth) == list(last.seed_ids.map(len))


CHECK = """
import sys
from pathlib import Path
import ray
from verl_composition import CompositionError
from verl_composition.plugin.nodes import check_nodes

ray.init(_node_ip_address="127.0.0.1", log_to_driver=False)
try:
    check_nodes(Path(sys.argv[1]), sys.argv[3:], visible_seconds=1, answer_seconds=float(sys.argv[2]))
except CompositionError as error:
    print(error)
"""


def faults_of(nodes, folder, *files, seconds=300):
    """What the check says of each node. It runs in the working folder of the node `a`."""
    variables = {**os.environ, **nodes.access, "RAY_ADDRESS": nodes.address, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    command = [sys.executable, "-c", CHECK, folder, str(seconds), *files]
    done = subprocess.run(command, env=variables, cwd=nodes.folder / "a/work", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stdout.splitlines() if line.startswith("  ")]
    return {name: [line.partition(") ")[2] for line in lines if f"({name}) " in line] for name in ("head", *NODES)}


@pytest.fixture
def package_on_b(nodes):
    """A copy of our package, which the node `b` imports in place of the installed one."""
    copy = nodes.folder / "b/site/verl_composition"
    yield shutil.copytree(Path(verl_composition.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.rmtree(copy)


def test_a_node_with_other_code_and_a_disk_of_its_own_is_named(nodes, package_on_b):
    with (package_on_b / "reward" / "__init__.py").open("a") as file:
        file.write("# The version number is the same.\n")
    # A relative path stands in for a disk that each node has for itself, with the marker of a killed launch on both.
    disks = [nodes.folder / name / "work" / "disk" for name in NODES]
    for disk in disks:
        disk.mkdir()
        (disk / ".composition-marker-0").write_text(".composition-marker-0")
    (disks[0] / "reward.py").touch()
    faults = faults_of(nodes, "disk", "disk/reward.py")
    left = [path.name for path in disks[0].iterdir()]
    for disk in disks:
        shutil.rmtree(disk)
    unshared, code, lacking = faults["b"]
    assert faults["head"] == faults["a"] == [] and left == ["reward.py"]
    assert unshared.startswith("does not share disk") and lacking == "lacks disk/reward.py"
    assert code.startswith(f"has verl-composition {verl_composition.__version__} with") and str(package_on_b) in code


@pytest.mark.parametrize(
    ("code", "seconds", "fault"),
    [
        ("raise ImportError", 300, "cannot import verl-composition"),
        ("import os; os._exit(1)", 300, "could not be checked"),
        ("import time; time.sleep(3600)", 2, "did not answer in 2 s"),
    ],
)
def test_a_broken_or_hanging_node_is_named(nodes, package_on_b, tmp_path, code, seconds, fault):
    (package_on_b / "__init__.py").write_text(code)
    (found,) = faults_of(nodes, tmp_path, seconds=seconds)["b"]
    assert found.startswith(fault) and not list(tmp_path.iterdir())
