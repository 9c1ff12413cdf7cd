"""The tables behind docs/metrics.md and docs/settings.md hold what runs really log and change, and nothing else."""

import re
from fnmatch import fnmatch

from omegaconf import OmegaConf

from async_harness import MODES, AsyncRun
from plugin_harness import configure
from user_rows import sums, write
from verl_composition import Grader
from verl_composition.metric_names import METRICS
from verl_composition.plugin import verl_config
from verl_composition.plugin.checkpoints import take_over_limits
from verl_composition.plugin.cluster import place_transfer_queue
from verl_composition.plugin.settings import CHANGED_IN_VERL
from verl_composition.sampling.run_folder import RunFolder


def graded(row):
    """The built-in reward's results for the four ways to answer two problems with 17 or 19."""
    gold, info = row["reward_model"]["ground_truth"], row["extra_info"]
    responses = [f"Problem 1: \\boxed{{{a}}}\nProblem 2: \\boxed{{{b}}}" for a in (17, 19) for b in (17, 19)]
    return [Grader("boxed").compute_score("math", response, gold, info) for response in responses]


def test_the_table_of_metrics_is_what_runs_log(harness, queue, tmp_path):
    rows = [row | {"data_source": ("left", "right")[n // 12]} for n, row in enumerate(sums(24))]
    usual = {"data.train_files": write(tmp_path / "sums.parquet", rows), "composition.check_scorers": False}
    stages = harness("stages", graded, usual | {"trainer.default_local_dir": str(tmp_path / "stages")})
    stages.step()
    changes = {"composition.min_depth": 2, "composition.max_depth": 2, "composition.uniform_share": 0.5}
    changes |= {"trainer.total_training_steps": 3, "trainer.val_before_train": False, "trainer.logger": ["console"]}
    adaptive = AsyncRun(harness("adaptive", graded, usual | changes | MODES["colocate"])).fit()

    folders = [RunFolder(run.trainer.config.trainer.default_local_dir) for run in (stages, adaptive)]
    names = {name for folder in folders for line in folder.metrics().values() for name in line}
    logged = {name.removeprefix("composition/") for name in names if name.startswith("composition/")}
    patterns = [re.sub(r"<\w+>", "*", name) for section in METRICS.values() for name in section]
    assert unmatched(logged, patterns) == ([], [])


def test_the_table_of_verls_keys_is_what_the_plugin_changes():
    given = {
        "trainer.total_training_steps": 500,
        "trainer.max_actor_ckpt_to_keep": 1,
        "data.max_response_length": 50_000,
        "actor_rollout_ref.actor.use_dynamic_bsz": True,
        "actor_rollout_ref.rollout.n": 4,
        "actor_rollout_ref.rollout.name": "vllm",
        "actor_rollout_ref.actor.checkpoint.async_save": True,
        "trainer.nnodes": 2,
        **MODES["colocate"],
    }
    plain, config = configure(None, given), configure("adaptive", given)
    verl_config.adjust(config, verl_config.check(config))
    take_over_limits(config)
    place_transfer_queue(config)
    before, after = (dict(leaves(OmegaConf.to_container(one))) for one in (plain, config))
    changed = {key for key in after if before.get(key) != after[key] and not key.startswith("composition.")}
    assert unmatched(changed, [f"{key}*" for key in CHANGED_IN_VERL]) == ([], [])


def leaves(node, prefix=""):
    for key, value in node.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def unmatched(names, patterns):
    """The names that no pattern covers, and the patterns that cover no name."""
    return (
        sorted(name for name in names if not any(fnmatch(name, pattern) for pattern in patterns)),
        [pattern for pattern in patterns if not any(fnmatch(name, pattern) for name in names)],
    )
