"""The call slots of a rollout server, with verl's own replica around the CPU server on a real Ray."""

import ast
import asyncio
from contextlib import contextmanager
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from plugin_harness import configure
from verl_composition import CompositionError
from verl_composition.plugin import verl_config
from verl_composition.plugin.call_slots import ServerWatch

pytestmark = pytest.mark.slow

ROLLOUT = "actor_rollout_ref.rollout"
ASYNC = {"trainer.v1.trainer_mode": "colocate_async"}
VERLS_SLOTS, DEADLINE = 1000, 180


def adjusted(changes):
    config = configure("static", changes)
    OmegaConf.resolve(config)
    return config, [note for note in verl_config.adjust(config, verl_config.check(config)) if "max_num_seqs" in note]


@pytest.fixture
def on_cpu(cluster, plugin_model):
    return ASYNC | {
        "actor_rollout_ref.model.path": plugin_model,
        "actor_rollout_ref.model.override_config.attn_implementation": "sdpa",
        f"{ROLLOUT}.name": "hf_cpu",
        f"{ROLLOUT}.tensor_model_parallel_size": 1,
    }


@contextmanager
def serving(config, rank):
    import ray

    from verl_composition.cpu.rollout import CpuReplica

    replica = CpuReplica(rank, config.actor_rollout_ref.rollout, config.actor_rollout_ref.model)
    asyncio.run(replica.launch_servers())
    try:
        ray.get(replica.server_handle.wake_up.remote(), timeout=DEADLINE)
        yield replica
    finally:
        ray.kill(replica.server_handle)


def pause_and_resume(replica):
    """What an async trainer does at every step, with as many requests in flight as verl has slots."""

    async def step():
        await replica.abort_all_requests()
        # Ray starts the calls of one caller in order, so these all come before the call that ends the pause.
        replies = [replica.server_handle.generate.remote([3], {"max_tokens": 1}) for _ in range(VERLS_SLOTS)]
        await replica.resume_generation()
        return await asyncio.gather(*replies)

    return asyncio.run(asyncio.wait_for(step(), DEADLINE))


def test_with_verls_own_limit_a_paused_server_never_resumes_and_the_watch_ends_the_wait(on_cpu, capsys):
    from ray.exceptions import RayActorError

    with serving(configure("static", on_cpu), rank=0) as replica:
        watch = ServerWatch({replica.server_address: replica.server_handle}, timeout=5)
        try:
            with pytest.raises(RayActorError):
                pause_and_resume(replica)
        finally:
            watch.stop()
    assert "hf_cpu_server_0 has taken no call for 5 seconds" in capsys.readouterr().out


def test_with_the_plugins_settings_it_resumes_and_the_watch_leaves_it_alone(on_cpu):
    import ray

    with serving(adjusted(on_cpu)[0], rank=1) as replica:
        assert {output.stop_reason for output in pause_and_resume(replica)} == {"completed"}
        # A pause may outlast the timeout, as it does during a long update.
        watch = ServerWatch({replica.server_address: replica.server_handle}, timeout=5)
        try:
            asyncio.run(replica.abort_all_requests())
            parked = replica.server_handle.generate.remote([3], {"max_tokens": 1})
            assert not ray.wait([parked], timeout=6)[0]
        finally:
            watch.stop()
        asyncio.run(replica.resume_generation())
        assert ray.get(parked, timeout=DEADLINE).token_ids


def engine_arguments(module):
    """The keys of the dict from which verl starts an engine, in order, with `**name` for what is merged in."""
    import verl

    tree = ast.parse((Path(verl.__file__).parent / "workers" / "rollout" / module).read_text())
    uses = [one for one in ast.walk(tree) if getattr(one, "attr", getattr(one, "value", None)) == "max_num_seqs"]
    (found,) = [one for one in ast.walk(tree) if isinstance(one, ast.Dict) and set(uses) & set(ast.walk(one))]
    assert set(uses) <= set(ast.walk(found)), "verl has another use for max_num_seqs"
    return [
        key.value if key else f"**{ast.unparse(value)}" for key, value in zip(found.keys, found.values, strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "module", "key"),
    [
        ("vllm", "vllm_rollout/vllm_async_server.py", "max_num_seqs"),
        ("sglang", "sglang_rollout/async_sglang_server.py", "max_running_requests"),
    ],
)
def test_a_gpu_engine_keeps_the_users_number_of_sequences(name, module, key):
    from verl.utils.config import omega_conf_to_dataclass

    arguments = engine_arguments(module)
    assert arguments.index(key) < arguments.index("**engine_kwargs")
    given = ASYNC | {f"{ROLLOUT}.name": name, f"{ROLLOUT}.max_num_seqs": 64}
    for changes, kept in (({}, 64), ({f"{ROLLOUT}.engine_kwargs.{name}.{key}": 32}, 32)):
        config, (note,) = adjusted(given | changes)
        rollout = omega_conf_to_dataclass(config.actor_rollout_ref.rollout)
        assert rollout.engine_kwargs[name] == {key: kept} and f"runs {kept} sequences" in note
        assert f"is {rollout.max_num_seqs}, not 64" in note


def test_a_sync_run_keeps_its_settings():
    config, notes = adjusted({f"{ROLLOUT}.name": "vllm"})
    assert (config.actor_rollout_ref.rollout.max_num_seqs, notes) == (256, [])


def test_an_engine_whose_limit_cannot_be_lifted_is_refused_with_a_value_that_works():
    given = ASYNC | {f"{ROLLOUT}.name": "trtllm", f"{ROLLOUT}.n": 8, "data.train_batch_size": 256}
    assert adjusted(given)[1] == []
    for changes, needed in (
        ({f"{ROLLOUT}.tensor_model_parallel_size": 4}, 1024),
        ({f"{ROLLOUT}.full_determinism": True}, 2048),
    ):
        with pytest.raises(CompositionError, match=f"max_num_seqs={needed} or more"):
            adjusted(given | changes)
        adjusted(given | changes | {f"{ROLLOUT}.max_num_seqs": needed})
