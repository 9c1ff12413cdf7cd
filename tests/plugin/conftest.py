import pytest

from plugin_harness import MIXED, Harness, configure, write_bank
from tiny_policy import write_model
from verl_composition.cpu import environment, ray_options, scratch_folder


@pytest.fixture(scope="package")
def cluster():
    """One private Ray on loopback, with one real TransferQueue."""
    import ray
    import transfer_queue as tq
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader

    with scratch_folder() as scratch, pytest.MonkeyPatch.context() as patch:
        options = ray_options(scratch)
        for name, value in environment(scratch).items():
            if name.startswith("RAY_") or name in ("HOME", "PYTHONUSERBASE", "OMP_NUM_THREADS"):
                patch.setenv(name, value)
        # Ray read this variable when it was imported, which another test may have done.
        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
        # A process that returns to this folder starts a second cluster, which has a token of its own.
        AuthenticationTokenLoader.instance().reset_cache()
        ray.init(**options)
        try:
            patch.setenv("HOME", options["runtime_env"]["env_vars"]["HOME"])
            assert ray.util.get_node_ip_address() == "127.0.0.1"
            tq.init(configure(None, {"transfer_queue.backend.SimpleStorage.num_data_storage_units": 1}).transfer_queue)
            yield
            tq.close()
        finally:
            ray.shutdown()


@pytest.fixture
def queue(cluster):
    import transfer_queue as tq

    yield
    for partition, items in (tq.kv_list() or {}).items():
        if items:
            tq.kv_clear(keys=list(items), partition_id=partition)


@pytest.fixture(scope="session")
def plugin_model(tmp_path_factory):
    return str(write_model(tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="session")
def plugin_bank(tmp_path_factory):
    return write_bank(tmp_path_factory.mktemp("bank") / "bank.parquet")


@pytest.fixture
def harness(plugin_model, plugin_bank, tmp_path_factory, monkeypatch):
    """`harness(preset, script, {key: value})`. It needs `queue` only to take a step."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.getbasetemp() / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    usual = {
        "actor_rollout_ref.model.path": plugin_model,
        "actor_rollout_ref.rollout.n": 4,
        "algorithm.adv_estimator": "grpo",
        "data.train_files": plugin_bank,
        "data.val_files": plugin_bank,
        "data.train_batch_size": 4,
        "data.max_response_length": 8,
        "data.seed": 1,
        "trainer.default_local_dir": str(tmp_path_factory.mktemp("checkpoints")),
        "data.cache_dir": str(tmp_path_factory.getbasetemp() / "cache"),
    }

    def build(preset="static", script=lambda row: MIXED, changes=None):
        return Harness(configure(preset, {**usual, **(changes or {})}), script)

    return build
