"""Each training recipe's full GPU settings, composed against verl's real config. Nothing here runs on a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from verl_composition import Bank
from verl_composition.analysis.rules import analyse
from verl_composition.chains.composer import Composer
from verl_composition.chains.rows import to_row, write_rows

RECIPES = Path(__file__).resolve().parents[2] / "recipes"
TRAINING = sorted({path.stem for path in RECIPES.glob("*.sh")} - {"launch", "serve", "eval", "common", "smoke"})
NOT_IN_THE_PAPER = {"adaptive", "ppo", "one_gpu", "all_answers", "partial_credit", "trees", "mixed_relations"}
ACTOR, SGLANG = "actor_rollout_ref.actor", "actor_rollout_ref.rollout.name=sglang"
ROLLOUT, SEPARATE = "actor_rollout_ref.rollout", "trainer.v1.trainer_mode=separate_async"
FILES = ("math12k", "physics", "math_composition_199k", "physics_math_composition_141k", "eval/aime24", "eval/aime25")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A working folder, awkwardly named, with every file that a recipe reads by default."""
    folder = tmp_path_factory.mktemp("recipes") / "Sam's runs, 2"
    bank = Bank(analyse(f"Add {n} to 45.", str(n + 45)) for n in range(20, 24))
    bank.write(folder / "data" / "math12k_bank.parquet")
    for name in FILES:
        write_rows(folder / "data" / f"{name}.parquet", [to_row(Composer().plain(seed), "math", 0) for seed in bank])
    return folder


def launch(recipe, folder, *arguments, **variables):
    env = {"PATH": os.environ["PATH"], "DRY_RUN": "1", **variables}
    command = ["bash", RECIPES / f"{recipe}.sh", *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def configure(recipe, folder, *arguments, **variables):
    import hydra
    import verl.trainer

    result = launch(recipe, folder, *arguments, **variables)
    assert result.returncode == 0, result.stderr
    with hydra.initialize_config_dir(str(Path(verl.trainer.__file__).parent / "config"), version_base=None):
        return hydra.compose("ppo_trainer", result.stdout.splitlines())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Disabled critic")
@pytest.mark.parametrize("recipe", TRAINING)
def test_gpu_settings_pass_verls_validation_and_ours(recipe, folder, tmp_path):
    from transformers import Qwen3Config
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.utils.config import omega_conf_to_dataclass, validate_config

    from verl_composition.plugin import batch_sizes, verl_config

    config = configure(recipe, folder)
    assert need_critic(config) == (recipe == "ppo") and not need_reference_policy(config)
    if need_critic(config):
        # verl reads the critic's own files while it validates, and the hub is not to be asked for them.
        Qwen3Config(architectures=["Qwen3ForCausalLM"]).save_pretrained(tmp_path)
        config = configure(recipe, folder, "+critic.model.load_tokenizer=False", MODEL=str(tmp_path))
    validate_config(config, use_reference_policy=False, use_critic=need_critic(config))
    verl_config.check(config)
    batch_sizes.check(config)

    actor, rollout = config.actor_rollout_ref.actor, omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
    assert rollout.name == "vllm" and config.trainer.n_gpus_per_node % rollout.tensor_model_parallel_size == 0
    longest = config.data.max_prompt_length + config.data.max_response_length
    assert longest <= min(actor.ppo_max_token_len_per_gpu, rollout.log_prob_max_token_len_per_gpu)
    assert rollout.calculate_log_probs and config.algorithm.rollout_correction.rollout_is == "token"
    assert all(Path(path).is_file() for path in [*config.data.train_files, *config.data.val_files])
    assert Path(config.trainer.default_local_dir) == folder / "runs" / recipe / "checkpoints"
    assert (config.ray_kwargs.ray_init.get("address") == "auto") == (config.trainer.nnodes > 1)
    if recipe not in NOT_IN_THE_PAPER:
        batch = (config.data.train_batch_size, actor.ppo_mini_batch_size, rollout.n, config.data.max_response_length)
        assert batch == (256, 256, 8, 16384) and actor.optim.lr == 1e-6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Disabled critic")
@pytest.mark.parametrize(
    "recipe, mode", [("qwen3_30b_a3b", "colocate_async"), *((recipe, "separate_async") for recipe in TRAINING)]
)
def test_in_an_async_mode_a_recipe_keeps_its_gpus_and_its_updates_and_has_call_slots_to_spare(recipe, mode, folder):
    from verl.utils.config import validate_config
    from verl.workers.rollout.replica import RolloutReplica

    from verl_composition.plugin import batch_sizes, verl_config
    from verl_composition.plugin.async_config import window_of

    gpus, is_separate = 2 if recipe == "one_gpu" else 8, mode == "separate_async"
    config = configure(recipe, folder, f"trainer.v1.trainer_mode={mode}", GPUS=str(gpus))
    validate_config(config, use_reference_policy=False, use_critic=False)
    batch_sizes.check(config)
    verl_config.adjust(config, verl_config.check(config))
    trainer, rollout, batch = config.trainer, config.actor_rollout_ref.rollout, config.data.train_batch_size
    assert trainer.n_gpus_per_node + rollout.n_gpus_per_node * is_separate == gpus
    assert rollout.nnodes == trainer.nnodes * is_separate
    assert config.actor_rollout_ref.actor.ppo_mini_batch_size == batch
    # Even if one server got every request.
    slots = RolloutReplica.max_concurrency.fget(SimpleNamespace(config=rollout))
    assert (window_of(config).ahead + batch) * rollout.n < slots and rollout.engine_kwargs.vllm.max_num_seqs == 256


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (["trainer.n_gpus_per_node=6"], ("6", "1", "2")),
        ([f"{ROLLOUT}.n_gpus_per_node=2"], ("6", "1", "2")),
        ([f"{ROLLOUT}.nnodes=2"], ("8", "2", None)),
    ],
)
def test_the_caller_may_divide_the_gpus_of_separate_async(folder, arguments, expected):
    result = launch("qwen3_4b", folder, SEPARATE, *arguments, f"{ACTOR}.ppo_mini_batch_size=64")
    given = dict(line.partition("=")[::2] for line in result.stdout.splitlines())
    assert (
        tuple(map(given.get, ("trainer.n_gpus_per_node", f"{ROLLOUT}.nnodes", f"{ROLLOUT}.n_gpus_per_node")))
        == expected
    )
    assert "trainer.v1.separate_async.parameter_sync_step" not in given


def test_separate_async_is_refused_if_no_gpu_is_left_to_generate(folder):
    for result in (
        launch("one_gpu", folder, SEPARATE),
        launch("qwen3_4b", folder, SEPARATE, "trainer.n_gpus_per_node=8"),
    ):
        assert result.returncode == 1 and "Raise GPUS, use colocate_async" in result.stderr


@pytest.mark.slow
def test_arguments_win_over_the_recipe_and_the_launcher(folder):
    arguments = ("+composition=adaptive", "data.train_batch_size=8", "trainer.total_training_steps=3")
    config = configure("stages", folder, *arguments)
    assert (config.composition.mode, config.trainer.total_training_steps) == ("adaptive", 3)
    assert config.actor_rollout_ref.actor.ppo_mini_batch_size == 8


def sized(folder, *arguments, recipe="baseline", **variables):
    """The rollout engine's GPUs, and what FSDP moves to the host."""
    result = launch(recipe, folder, *arguments, **variables)
    assert result.returncode == 0, result.stderr
    given = dict(line.partition("=")[::2] for line in result.stdout.splitlines())
    moved = [
        key for key in ("offload_policy", "optimizer_offload") if given.get(f"{ACTOR}.fsdp_config.{key}") == "True"
    ]
    assert ("host memory" in result.stderr) == ("offload_policy" in moved)
    return int(given["actor_rollout_ref.rollout.tensor_model_parallel_size"]), next(iter(moved), None)


@pytest.mark.parametrize(
    "model, variables, expected",
    [
        ("Qwen/Qwen3-4B-Base", {}, (1, None)),
        ("Qwen/Qwen3-8B-Base", {}, (1, None)),
        ("Qwen/Qwen3-8B-Base", {"GPUS": "4"}, (1, "optimizer_offload")),
        ("Qwen/Qwen3-14B-Base", {}, (2, "optimizer_offload")),
        ("Qwen/Qwen3-14B-Base", {"GPU_GIB": "140"}, (1, None)),
        ("Qwen/Qwen3-30B-A3B-Base", {}, (4, "offload_policy")),
        ("Qwen/Qwen3-30B-A3B-Base", {"NODES": "4"}, (4, "optimizer_offload")),
        ("meta-llama/Llama-3.1-70B-Instruct", {"NODES": "4"}, (8, "optimizer_offload")),
        ("mistralai/Mixtral-8x7B-v0.1", {"NODES": "4"}, (8, "optimizer_offload")),
        ("google/gemma-3-27b-it", {"NODES": "2"}, (4, "optimizer_offload")),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", {"GPUS": "1"}, (1, None)),
        ("microsoft/phi-4", {"BILLIONS": "14.7"}, (2, "optimizer_offload")),
    ],
)
def test_a_model_brings_its_sizes_settings(folder, model, variables, expected):
    assert sized(folder, MODEL=model, **variables) == expected


def test_arguments_count_in_the_arithmetic(folder):
    large = "Qwen/Qwen3-30B-A3B-Base"
    assert sized(folder, f"actor_rollout_ref.model.path={large}", "trainer.nnodes=2") == (4, "optimizer_offload")
    assert sized(folder, "actor_rollout_ref.model.lora_rank=32", MODEL=large) == (4, "optimizer_offload")
    assert sized(folder, "actor_rollout_ref.rollout.tensor_model_parallel_size=2") == (2, "optimizer_offload")
    assert sized(folder, recipe="ppo", MODEL="Qwen/Qwen3-8B-Base") == (1, "optimizer_offload")
    assert sized(folder, "data.max_response_length=49152", recipe="qwen3_14b") == (2, "offload_policy")
    split = ("data.max_response_length=49152", f"{ACTOR}.ulysses_sequence_parallel_size=4")
    assert sized(folder, *split, recipe="qwen3_14b") == (2, "optimizer_offload")


@pytest.mark.parametrize("model", ["microsoft/phi-4", "Qwen/Qwen1.5-MoE-A2.7B", "meta-llama/Llama-4-Scout-17B-16E"])
def test_a_name_that_hides_the_size_gets_a_warning(folder, model):
    result = launch("baseline", folder, MODEL=model)
    assert result.returncode == 0 and "Set BILLIONS" in result.stderr


def test_a_folder_is_sized_by_its_files_whatever_its_name(folder):
    model = folder / "Sam's 1B"
    model.mkdir()
    (model / "config.json").write_text("{}")
    for name in ("model-1", "model-2", "consolidated"):
        header = json.dumps({"__metadata__": {}, name: {"shape": [70_000, 100_000]}}).encode()
        (model / f"{name}.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    assert sized(folder, MODEL=str(model)) == (2, "optimizer_offload")
    (model / "model-2.safetensors").write_text("a pointer to a file that was never fetched")
    assert "model-2.safetensors is not a safetensors" in launch("baseline", folder, MODEL=str(model)).stderr


@pytest.mark.slow
@pytest.mark.parametrize("recipe, parallel", [("qwen3_4b", (1, 1)), ("qwen3_30b_a3b", (4, 2)), ("ppo", (1, 1))])
def test_megatron_with_sglang_passes_verls_validation_and_ours(folder, recipe, parallel):
    from verl.utils.config import omega_conf_to_dataclass, validate_config

    from verl_composition.plugin import batch_sizes

    as_verl_writes_it = f"+{ACTOR}.megatron.override_transformer_config.recompute_method=block"
    config = configure(recipe, folder, "model_engine=megatron", SGLANG, as_verl_writes_it)
    validate_config(config, use_reference_policy=False, use_critic=False)
    batch_sizes.check(config)
    engine = omega_conf_to_dataclass(config.actor_rollout_ref.actor).engine
    assert (engine.tensor_model_parallel_size, engine.pipeline_model_parallel_size) == parallel
    assert engine.strategy == config.critic.strategy == "megatron"
    assert config.critic.megatron.optimizer_offload == (recipe == "ppo")


def test_megatron_is_refused_where_it_cannot_run(folder):
    assert "Raise NODES" in launch("qwen3_30b_a3b", folder, "model_engine=megatron", NODES="1").stderr
    assert "needs GPUs" in launch("qwen3_4b", folder, "model_engine=megatron", DEVICE="cpu").stderr


def test_only_the_chosen_engines_must_be_installed(folder, tmp_path):
    def lacking(*arguments):
        (tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
        (tmp_path / "python").chmod(0o755)
        return launch("qwen3_4b", folder, *arguments, DRY_RUN="0", PYTHON=str(tmp_path / "python")).stderr

    assert "transfer_queue, vllm. Without a GPU" in lacking()
    assert "transfer_queue, sglang, megatron.\n" in lacking(SGLANG, "model_engine=megatron")


@pytest.mark.slow
def test_the_checkpoint_that_a_resume_needs_outlives_every_moment_of_a_save(folder, tmp_path):
    from verl.utils.checkpoint.checkpoint_manager import BaseCheckpointManager

    trainer = configure("qwen3_4b", folder).trainer
    manager = object.__new__(BaseCheckpointManager)
    manager.previous_saved_paths = []
    for step in range(1, 5):
        manager.ensure_checkpoint_capacity(trainer.max_actor_ckpt_to_keep)
        (tmp_path / str(step)).mkdir()
        manager.register_checkpoint(str(tmp_path / str(step)), trainer.max_actor_ckpt_to_keep)
        # verl has yet to write data.pt and name this step as the latest, so a resume would take the one before.
        assert {int(path.name) for path in tmp_path.iterdir()} == {step - 1, step} - {0}
    assert trainer.max_critic_ckpt_to_keep == trainer.max_actor_ckpt_to_keep


def test_cpu_run_gets_no_gpu_settings(folder):
    result = launch("qwen3_30b_a3b", folder, DEVICE="cpu")
    assert "+composition=static" in result.stdout
    assert not any(word in result.stdout for word in ("vllm", "offload", "nnodes", "tensor_model_parallel"))


@pytest.mark.parametrize(
    "variables, message",
    [
        ({"DATA_DIR": "elsewhere"}, "elsewhere/math_composition_199k.parquet does not exist"),
        ({"TRAIN_FILES": "elsewhere/math12k_bank.parquet"}, "datasets/math12k.sh"),
        ({"VAL_FILES": "val.parquet"}, "verl-compose eval-sets"),
        ({"MODEL": "/no/such/model"}, "neither a folder nor a hub name"),
        ({"MODEL": "data"}, "has no config.json"),
        ({"DEVICE": "tpu"}, "DEVICE must be gpu or cpu"),
        ({"GPUS": "0"}, "GPUS and NODES"),
        ({"DRY_RUN": "0", "PYTHON": "false"}, "set PYTHON"),
        ({"DRY_RUN": "yes"}, "DRY_RUN must be 1 or check"),
        ({"BILLIONS": "30B"}, "BILLIONS must be a positive number"),
        ({"MODEL": "Qwen/Qwen3-30B-A3B-Base", "GPUS": "1"}, "56 GiB of weights on each of 1 GPUs, in a budget of 55"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(folder, variables, message):
    result = launch("qwen3_4b", folder, **variables)
    assert result.returncode == 1 and message in result.stderr
    assert not (folder / "runs").exists()


@pytest.mark.slow
def test_partial_credit_has_its_size_in_verls_advantage_only_without_the_division(folder):
    import numpy as np
    import torch
    from verl.trainer.ppo.core_algos import compute_grpo_outcome_advantage

    def advantage(score, recipe):
        """Of the one rollout in eight that earns anything."""
        rewards = torch.tensor([[score]] + [[0.0]] * 7)
        found, _ = compute_grpo_outcome_advantage(
            rewards, torch.ones(8, 1), np.zeros(8), norm_adv_by_std_in_grpo=divides[recipe]
        )
        return float(found[0])

    divides = {one: configure(one, folder).algorithm.norm_adv_by_std_in_grpo for one in ("adaptive", "partial_credit")}
    assert advantage(0.01, "adaptive") == pytest.approx(advantage(1.0, "adaptive"), rel=1e-3)
    assert advantage(0.01, "partial_credit") == pytest.approx(advantage(1.0, "partial_credit") / 100)
