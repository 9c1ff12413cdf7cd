"""The presets under real Hydra composition, and the checks on the config that results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from plugin_harness import ENGINE, compose, config_folder, configure
from verl_composition import CompositionError
from verl_composition.plugin import verl_config

pytestmark = pytest.mark.slow

OWN = str(Path(__file__).with_name("own_classes.py"))
SAMPLER = "trainer.v1.sampler.custom_sampler"
N = "actor_rollout_ref.rollout.n"


@pytest.mark.parametrize("preset", ["static", "stages", "adaptive"])
def test_one_override_wires_all_three_hooks(preset):
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.utils.dataset.rl_dataset import get_dataset_class

    from verl_composition.plugin import CompositionDataset

    config = compose(f"+composition={preset}", "composition.max_depth=4", "composition.filter=off")
    settings = verl_config.check(config)
    verl_config.check_sampler(config)
    assert (settings.curriculum.policy_name, settings.curriculum.max_depth, settings.training.filter) == (
        preset,
        4,
        "off",
    )
    assert get_dataset_class(config.data) is CompositionDataset
    assert get_custom_reward_fn(config)("openai/gsm8k", "#### 4", "4")["acc"] == 1


def test_a_setting_forces_our_reward_on_every_row():
    from verl.trainer.ppo.reward import get_custom_reward_fn

    reward = get_custom_reward_fn(compose("+composition=static", "composition.reward=boxed"))
    assert [reward("openai/gsm8k", text, "4")["acc"] for text in ("#### 4", "\\boxed{4}")] == [0, 1]


@pytest.mark.parametrize("preset", ["static", "stages", "adaptive"])
def test_a_users_reward_function_inherits_nothing(preset, tmp_path):
    from verl.trainer.ppo.reward import get_custom_reward_fn

    file = tmp_path / "mine.py"
    file.write_text("def compute_score(data_source, solution_str, ground_truth, extra_info):\n    return 0.25\n")
    config = compose(f"+composition={preset}", f"reward.custom_reward_function.path={file}")
    assert str(file) in str(verl_config.plan_of(config, verl_config.check(config), []))
    assert get_custom_reward_fn(config)(data_source="", solution_str="", ground_truth="", extra_info={}) == 0.25


def test_a_mistyped_key_without_a_plus_is_named_by_hydra():
    from hydra.errors import ConfigCompositionException

    with pytest.raises(ConfigCompositionException, match=r"composition\.max_dept"):
        compose("+composition=adaptive", "composition.max_dept=4")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"composition.max_dept": 4}, "composition.max_dept is not a setting. Did you mean composition.max_depth"),
        ({"composition.on_starve": "fill"}, "Did you mean composition.on_starved"),
        ({"composition.min_depth": 6}, "composition.min_depth must be at most"),
        ({"composition.filter": "maybe"}, "composition.filter must be 'auto', 'on' or 'off'"),
        ({"composition.reward": "ours"}, "composition.reward must be 'auto' or 'boxed'"),
        ({"composition.keep_above": 0.5, "composition.keep_below": 0.5}, "keep_above must be less than"),
        ({"composition.max_gen_batches": 0}, "max_gen_batches must be greater than or equal to 1"),
        ({"composition.max_gen_batches": float("inf")}, "max_gen_batches must be a finite number"),
        ({"composition.correct_above": "high"}, "correct_above must be a valid number"),
        ({"composition.correct_metric": None}, "correct_metric must be"),
        ({"composition.filter": True, N: 1}, "rollout.n=1, no group can"),
        ({"composition.keep_above": 0.5, "composition.keep_below": 0.7, N: 4}, "rollout.n=4, no group can"),
        ({"actor_rollout_ref.rollout.temperature": 0, N: 4}, "temperature=0"),
        ({"trainer.use_v1": False}, "trainer.use_v1=false selects verl's legacy trainer"),
        ({"trainer.v1.trainer_mode": "async"}, "async is not supported. Choose among sync, colocate_async"),
        ({"trainer.total_training_steps": 0}, "total_training_steps must be 1 or more"),
        ({"skip.rollout_tq.enable": True}, "skip.rollout_tq.enable"),
        ({"trainer.v1.sampler.sampler_kwargs.filter": "off"}, "sampler_kwargs.filter would be ignored"),
        ({"custom_reward_function.path": "mine.py"}, "old key custom_reward_function.path"),
        ({"reward.custom_reward_function.name": "mine"}, "path is still the preset's"),
        ({"reward.reward_model.enable": True}, "colocated reward model"),
        ({"reward.reward_model.enable": True, "reward.reward_model.enable_resource_pool": True}, "passes it over"),
        ({"reward.sandbox_fusion.url": "unused", "composition.reward": "boxed"}, "sandbox_fusion.url is set"),
        ({"data.custom_cls.path": OWN, "data.custom_cls.name": "Bare"}, "data.custom_cls is Bare from"),
        ({"data.custom_cls.path": "absent.py"}, "Cannot load CompositionDataset from absent.py"),
        ({"data.custom_cls.path": None}, "data.custom_cls is verl's own"),
        ({f"{SAMPLER}.path": OWN, f"{SAMPLER}.name": "OtherSampler"}, "needs its own sampler"),
        ({f"{SAMPLER}.path": None}, "needs its own sampler"),
    ],
)
def test_an_impossible_config_is_refused_by_name(changes, message):
    config = configure("adaptive", changes)
    with pytest.raises(CompositionError, match=message):
        verl_config.check(config)
        verl_config.check_sampler(config)


def test_the_sampler_alone_makes_the_same_checks(harness):
    changes = {f"{SAMPLER}.path": OWN, f"{SAMPLER}.name": "DerivedSampler", "composition.filtre": "off"}
    verl_config.check_sampler(configure("static", changes))
    with pytest.raises(CompositionError, match=r"Did you mean composition\.filter"):
        harness(None, changes=changes)


def test_the_setup_is_printed_once_with_what_has_no_effect(harness, capsys):
    harness("static", changes={"algorithm.filter_groups.enable": True, "composition.max_depth": 4})
    output = capsys.readouterr().out
    assert output.count("mode static") == 1
    for line in ("plugin.reward.auto", "0 < pass rate < 1", "filter_groups has no effect", "max_depth has no effect"):
        assert line in output


def preflight(folder, yaml, *flags):
    """Compose the user's own YAML on top of verl's, and call the preset's callback as Hydra does."""
    import hydra

    head = f"hydra:\n  searchpath: ['file://{config_folder()}']\ndefaults: [ppo_trainer, _self_]\n"
    (folder / "mine.yaml").write_text(head + yaml)
    with hydra.initialize_config_dir(str(folder), version_base=None):
        flags = ["+composition=static", "composition.check_paths=false", ENGINE, *flags]
        config = hydra.compose("mine", flags, return_hydra_config=True)
        hydra.utils.instantiate(config.hydra.callbacks.composition).on_job_start(config=config)
    return config


def test_the_preset_does_not_silently_replace_a_reward_from_the_users_yaml(tmp_path):
    yaml = "reward: {custom_reward_function: {path: mine.py, name: grade}}\n"
    flags = ["reward.custom_reward_function.path=mine.py", "reward.custom_reward_function.name=grade"]
    for given in ([], flags[:1]):
        with pytest.raises(SystemExit, match=f"Your YAML config sets.*add {' '.join(flags)}"):
            preflight(tmp_path, yaml, *given)
    assert preflight(tmp_path, yaml, *flags).reward.custom_reward_function.name == "grade"


def main_ppo(tmp_path, *overrides, before=""):
    """verl's own command, after the Python statements in `before`. Ray is disarmed: nothing here may get that far."""
    code = f"import sys, runpy, ray; ray.init = None; {before}\n"
    code += "runpy.run_module('verl.trainer.main_ppo', run_name='__main__')"
    environment = {**os.environ, "HYDRA_MAIN_MODULE": "verl.trainer.main_ppo"}
    result = subprocess.run(
        [sys.executable, "-c", code, *overrides], capture_output=True, text=True, cwd=tmp_path, env=environment
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def test_verls_own_command_stops_before_ray_starts(tmp_path):
    assert "error: trainer.use_v1=false" in main_ppo(tmp_path, "+composition=static", "trainer.use_v1=false")


def test_verls_own_command_names_a_path_that_hydra_cannot_carry(tmp_path):
    errors = main_ppo(tmp_path, "+composition=adaptive", ENGINE, "data.train_files='a${x}.parquet'")
    assert "error: data.train_files=a${x}.parquet" in errors


def test_a_broken_install_says_so_although_verl_hides_plugin_errors(tmp_path):
    errors = main_ppo(tmp_path, "+composition=adaptive", before="sys.modules['verl_composition.chains'] = None")
    assert "[composition] verl-composition cannot load" in errors
    assert "error: verl-composition cannot load" in errors and "pip install" in errors


def test_a_verl_without_our_base_class_is_named_when_the_sampler_is_loaded(monkeypatch):
    from verl.utils.import_utils import load_extern_object

    monkeypatch.delitem(sys.modules, "verl_composition.plugin.sampler", raising=False)
    monkeypatch.setitem(sys.modules, "verl.trainer.ppo.v1.replay_buffer", None)
    monkeypatch.setattr("verl.__version__", "0.7.0")
    with pytest.raises(CompositionError, match=r"needs verl 0\.9\.0 or later, and this is verl 0\.7\.0"):
        load_extern_object("pkg://verl_composition.plugin", "CompositionSampler")


def test_the_entry_point_loads_nothing_heavy():
    code = (
        "import sys, verl_composition.plugin.entry\n"
        "heavy = {'torch', 'ray', 'verl', 'sympy', 'datasets', 'numpy', 'pydantic'}\n"
        "print(*{*heavy, 'verl_composition.answers', 'verl_composition.reward'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
