"""Each training recipe's full GPU settings, composed against verl's real config. Nothing here runs on a GPU."""

import os
import subprocess
from pathlib import Path

import pytest

from verl_compose.rules import analyse
from verl_composition import Bank
from verl_composition.chains.composer import Composer
from verl_composition.chains.rows import to_row, write_rows

RECIPES = Path(__file__).resolve().parents[2] / "recipes"
TRAINING = sorted({path.stem for path in RECIPES.glob("*.sh")} - {"launch", "serve", "eval", "common", "smoke"})
NOT_IN_THE_PAPER = {"adaptive", "ppo", "one_gpu", "all_answers", "partial_credit", "trees", "mixed_relations"}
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

    from verl_composition.plugin import wiring

    config = configure(recipe, folder)
    assert need_critic(config) == (recipe == "ppo") and not need_reference_policy(config)
    if need_critic(config):
        # verl reads the critic's own files while it validates, and the hub is not to be asked for them.
        Qwen3Config(architectures=["Qwen3ForCausalLM"]).save_pretrained(tmp_path)
        config = configure(recipe, folder, "+critic.model.load_tokenizer=False", MODEL=str(tmp_path))
    validate_config(config, use_reference_policy=False, use_critic=need_critic(config))
    wiring.check(config)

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
def test_arguments_win_over_the_recipe_and_the_launcher(folder):
    arguments = ("+composition=adaptive", "data.train_batch_size=8", "trainer.total_training_steps=3")
    config = configure("stages", folder, *arguments)
    assert (config.composition.mode, config.trainer.total_training_steps) == ("adaptive", 3)
    assert config.actor_rollout_ref.actor.ppo_mini_batch_size == 8


def test_cpu_run_gets_no_gpu_settings(folder):
    result = launch("qwen3_30b_a3b", folder, DEVICE="cpu")
    assert "+composition=static" in result.stdout
    assert not any(word in result.stdout for word in ("vllm", "offload", "nnodes", "tensor_model_parallel"))


@pytest.mark.parametrize(
    "variables, message",
    [
        ({"DATA_DIR": "elsewhere"}, "elsewhere/math_composition_199k.parquet does not exist"),
        ({"VAL_FILES": "val.parquet"}, "verl-compose eval-sets"),
        ({"MODEL": "/no/such/model"}, "neither a folder nor a hub name"),
        ({"MODEL": "data"}, "has no config.json"),
        ({"DEVICE": "tpu"}, "DEVICE must be gpu or cpu"),
        ({"GPUS": "0"}, "GPUS and NODES"),
        ({"DRY_RUN": "0", "PYTHON": "false"}, "set PYTHON"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(folder, variables, message):
    result = launch("qwen3_4b", folder, **variables)
    assert result.returncode == 1 and message in result.stderr
    assert not (folder / "runs").exists()
