"""Settings that verl's validation lets through, and its async trainers then fail on."""

import re
from importlib.util import find_spec

import pytest

from async_harness import MODES
from plugin_harness import compose, configure
from verl_composition import CompositionError
from verl_composition.plugin import verl_config
from verl_composition.plugin.launcher import review
from verl_composition.plugin.preflight import Preflight

pytestmark = pytest.mark.slow

ACTOR, ROLLOUT, MODEL = (f"actor_rollout_ref.{name}" for name in ("actor", "rollout", "model"))
SEPARATE, SAMPLER = "trainer.v1.separate_async", "trainer.v1.sampler"
BACKEND, LENDING = f"{ROLLOUT}.checkpoint_engine.backend", f"{SEPARATE}.hybrid_rollout"
WORKING = MODES["separate"] | {"data.train_batch_size": 4, f"{ROLLOUT}.name": "vllm"}
OFFLOADED = {f"{ACTOR}.strategy": "fsdp2", f"{ACTOR}.fsdp_config.param_offload": True}
needs_no_cupy = pytest.mark.skipif(find_spec("cupy") is not None, reason="cupy is installed")


def refusal(changes):
    with pytest.raises(CompositionError) as error:
        verl_config.check(configure("static", WORKING | changes))
    return str(error.value)


def test_a_script_for_the_sync_mode_is_told_of_all_its_faults_at_once():
    changes = {f"{ACTOR}.ppo_mini_batch_size": 4, f"{ROLLOUT}.nnodes": 0, BACKEND: "naive"}
    _, sizes, gpus, backend = refusal(changes).splitlines()
    assert sizes.endswith(f"Set {SEPARATE}.parameter_sync_step=1 or {ACTOR}.ppo_mini_batch_size=2.")
    assert f"Set {ROLLOUT}.nnodes" in gpus and f"Set {BACKEND}=nccl" in backend


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({f"{ACTOR}.ppo_mini_batch_size": 4}, "times ppo_mini_batch_size=4"),
        ({f"{ROLLOUT}.nnodes": 0}, "They are 0 and 8"),
        ({f"{ROLLOUT}.n_gpus_per_node": 0}, "They are 1 and 0"),
        ({BACKEND: "naive"}, "backend=nccl"),
        ({f"{SAMPLER}.max_off_policy_threshold": 0}, "from 1, or null"),
        ({f"{SAMPLER}.max_off_policy_strategy": "keep"}, "drop or wait"),
        ({f"{LENDING}.switch_threshold_ratio": 1.5}, "at most 1"),
        ({f"{LENDING}.switch_cost_window_size": 0}, "1 or more"),
        ({f"{LENDING}.enable_switch": True, f"{ROLLOUT}.disaggregation.enabled": True}, "enable_switch=false"),
    ],
)
def test_what_verls_trainer_would_reject_is_refused_before_ray(harness, monkeypatch, changes, message):
    assert message in refusal(changes)
    monkeypatch.setattr("verl_composition.plugin.async_config.check", lambda config: None)
    with pytest.raises(Exception, match=r"must |please use|does not support") as error:
        harness(changes=WORKING | changes)
    assert not isinstance(error.value, CompositionError)


@pytest.mark.parametrize(
    "changes",
    [
        {f"{ACTOR}.ppo_mini_batch_size": 3, f"{SEPARATE}.parameter_sync_step": 3},
        {f"{ROLLOUT}.n_gpus_per_node": 1},
        {f"{ROLLOUT}.nnodes": 2, f"{ROLLOUT}.n_gpus_per_node": 3, f"{ROLLOUT}.tensor_model_parallel_size": 4},
        {BACKEND: "delta_sharded", f"{ROLLOUT}.name": "hf_cpu"},
        {f"{MODEL}.lora_rank": 8},
        {f"{ACTOR}.strategy": "torchtitan"},
        OFFLOADED,
        {"actor_rollout_ref.hybrid_engine": False},
    ],
)
def test_the_values_that_a_refusal_names_are_accepted(monkeypatch, changes):
    monkeypatch.delenv("VERL_LOGGING_LEVEL", raising=False)
    remedy = re.split(r"\. (?:Set|Add|Use)", refusal(changes))[-1]
    named = dict(re.findall(r"([\w.]+)=(\w+)", remedy))
    values = {key: int(value) if value.isdigit() else value == "true" or value for key, value in named.items()}
    assert values
    verl_config.check(configure("static", WORKING | changes | values))


def test_verl_does_not_copy_the_offloaded_weights_that_it_sets_aside(tmp_path):
    """So to restore the old weights for a moment overwrites the new ones for good."""
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from verl.utils.fsdp_utils import fsdp2_sharded_save_to_cpu

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = fully_shard(torch.nn.Linear(2, 2), mesh=init_device_mesh("cpu", (1,)))
        saved, _ = fsdp2_sharded_save_to_cpu(model)
        assert saved["weight"][0].data_ptr() == model.weight.to_local().data_ptr()
    finally:
        torch.distributed.destroy_process_group()
    for way_out in ({f"{ACTOR}.strategy": "fsdp"}, {"algorithm.rollout_correction.bypass_mode": True}):
        verl_config.check(configure("static", WORKING | OFFLOADED | way_out))


@needs_no_cupy
def test_a_launch_without_cupy_is_refused_and_a_check_on_a_login_node_warns(plugin_model, plugin_bank, tmp_path):
    given = WORKING | {BACKEND: "nccl", f"{MODEL}.path": plugin_model, f"{ACTOR}.use_dynamic_bsz": True}
    given |= {"data.train_files": plugin_bank, "data.val_files": plugin_bank, "data.cache_dir": tmp_path}
    given |= {f"{ROLLOUT}.n": 4, "algorithm.adv_estimator": "grpo", "ray_kwargs.ray_init.address": "local"}
    flags = ["+composition=static", *(f"++{key}={value}" for key, value in given.items())]
    with pytest.raises(SystemExit, match=r"pip install cupy-cuda13x.*No module named 'cupy'"):
        Preflight().on_job_start(compose(*flags))
    plan, faults = review(compose(*flags))
    assert not faults and any("need cupy" in warning for warning in plan.warnings)


@needs_no_cupy
def test_a_trainer_without_cupy_stops_before_it_loads_a_model(harness):
    with pytest.raises(CompositionError, match="need cupy"):
        harness(changes=WORKING | {BACKEND: "nccl"})
