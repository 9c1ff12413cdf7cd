"""verl's own `fit` in an async mode, with its real queue and checkpoints, and with no model behind it."""

from contextlib import suppress
from unittest.mock import Mock, patch

import pandas as pd

MODES = {
    "colocate": {"trainer.v1.trainer_mode": "colocate_async"},
    "separate": {
        "trainer.v1.trainer_mode": "separate_async",
        "trainer.v1.separate_async.parameter_sync_step": 2,
        "actor_rollout_ref.actor.ppo_mini_batch_size": 2,
        "actor_rollout_ref.rollout.nnodes": 1,
        "actor_rollout_ref.rollout.checkpoint_engine.backend": "cpu_file",
        "actor_rollout_ref.rollout.checkpoint_engine.custom_backend_module": "verl_composition.cpu.transfer",
    },
}
MODES["lending"] = MODES["separate"] | {
    "trainer.v1.separate_async.hybrid_rollout.enable_switch": True,
    "trainer.v1.separate_async.hybrid_rollout.switch_threshold_ratio": 0.75,
}
_WORKERS = """
    actor_rollout_wg checkpoint_manager standalone_checkpoint_manager checkpoint_callback reward_loop_manager
    add_replicas_to_balancer remove_replicas_from_balancer clear_sticky_cache _start_profiling _stop_profiling
"""


class Killed(BaseException):
    pass


class AsyncRun:
    """Around a `Harness`. Like a new process, it begins with an empty queue and loads the latest checkpoint."""

    def __init__(self, harness):
        import transfer_queue as tq
        from verl.trainer.ppo.v1.trainer_separate_async import HybridEngineMode

        self.trainer, self.rollouts = trainer, _ = harness.trainer, harness.rollouts
        self.metrics, self.rewards = [], {}
        """Of each step; and of each group that was trained on, by its uid."""
        self.trained = []
        """The uids of each update."""
        for name in _WORKERS.split():
            setattr(trainer, name, Mock(**{"update_weights.return_value": {}}))
        for name in ("_balance_batch", "_compute_old_log_prob", "_compute_advantage"):
            setattr(trainer, name, lambda batch, metrics: batch)
        trainer._update_actor, trainer._compute_metrics = self._update, self._note
        if trainer.trainer_mode == "separate_async":
            trainer.current_mode = HybridEngineMode.ROLLOUT
        trainer._init_dump_executor()
        if left := self.queue:
            tq.kv_clear(keys=list(left), partition_id="train")
        trainer._load_checkpoint()

    def fit(self, kill_after=None):
        self._kill_after = kill_after
        with patch("verl_composition.sampling.step.time", self.rollouts), suppress(Killed):
            self.trainer.fit(self.rollouts)
        return self

    def series(self, name):
        return [step[name] for step in self.metrics]

    @property
    def queue(self):
        import transfer_queue as tq

        return (tq.kv_list() or {}).get("train", {})

    @property
    def queued(self):
        """The status of each group in the queue."""
        return {uid: tag["status"] for uid, tag in self.queue.items() if tag.get("is_prompt")}

    @property
    def rows(self):
        """All that were submitted, by uid."""
        return {row["uid"]: row for row in self.rollouts.rows}

    @property
    def log(self):
        return pd.read_parquet(f"{self.trainer.config.trainer.default_local_dir}/groups")

    def _update(self, batch, metrics):
        import transfer_queue as tq

        scores = tq.kv_batch_get(batch.keys, "train", select_fields=["rm_scores"])["rm_scores"].unbind()
        for key, score in sorted(zip(batch.keys, scores, strict=True)):
            self.rewards.setdefault(key.split("_")[0], []).append(float(score.sum()))
        self.trained.append({key.split("_")[0] for key in batch.keys})
        self.rollouts.sleep(1)
        return batch

    def _note(self, batch, metrics, timing, global_steps, epoch):
        self.metrics.append({name.removeprefix("composition/"): value for name, value in metrics.items()})
        if global_steps == self._kill_after:
            raise Killed
