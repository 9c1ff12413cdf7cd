"""Dynamic sampling: each step's batch is filled with groups that are partly right."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

from verl_composition.errors import CompositionError
from verl_composition.plugin.async_batches import AsyncBatches
from verl_composition.plugin.dataset import CompositionDataset
from verl_composition.plugin.internals import TRAIN, TransferGroups
from verl_composition.plugin.run import TrainerRun
from verl_composition.sampling.group_log import EndedGroup, GroupLog
from verl_composition.sampling.prompts import Prompts
from verl_composition.sampling.step import Step


class CompositionSampler(ReplayBuffer):
    """Drops groups that are all right or all wrong, tops the batch up, and logs every outcome.

    It works beside any dataset class, and takes its settings from the top-level `composition` of verl's config.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._run = TrainerRun(kwargs.get("refill_fn"))
        mode = self._run.config.trainer.v1.trainer_mode
        # `separate_async` takes a sample that lasts longer than `poll_interval` for a sign of idle GPUs.
        super().__init__(**(kwargs if mode == "separate_async" else {"poll_interval": 0.5, **kwargs}))
        self._is_sync = mode == "sync"
        self._batches = AsyncBatches(self._run, TransferGroups(self), self._prompts, self._write_log)
        self._own_prompts = Prompts()
        self._log = GroupLog(self._run.config.trainer.default_local_dir)

    def sample(self, global_steps: int, partition_id: str, batch_size: int) -> tuple[Any, dict[str, float]]:
        if partition_id != TRAIN:
            return super().sample(global_steps, partition_id, batch_size)
        sample = self._sample_in_step if self._is_sync else self._batches.sample
        batch, metrics = sample(global_steps, batch_size, self.refill_fn)
        return batch, {f"composition/{name}": float(value) for name, value in metrics.items()}

    def get_sampleable_count(self, global_steps: int, partition_id: str) -> int:
        """With this and `wait_for_sampleable`, `separate_async` decides when its training GPUs generate."""
        return self._batches.ready(global_steps)

    def wait_for_sampleable(
        self, global_steps: int, partition_id: str, target_count: int
    ) -> tuple[set[str], dict[str, float]]:
        return set(self._batches.gather(global_steps, target_count, self.refill_fn).kept), {}

    def _sample_in_step(self, number: int, size: int, submit: Callable[[int], object]) -> tuple[Any, dict[str, float]]:
        run, queue, prompts = self._run, TransferGroups(self), self._prompts()
        if prompts.phase != run.topup_phase:
            run.topup.forget()
        step = Step(number, size, prompts, queue, run.topup, run.settings.training, run.rules)
        with run.stops.saving():
            chosen: list[str] = []
            try:
                step.generate(submit)
                chosen, metrics = step.finish()
            finally:
                self._write_log(number, step.ended, chosen)
        run.topup_phase = prompts.phase
        run.stops.sampled(number)
        return queue.take(chosen), metrics

    def _write_log(self, number: int, groups: Mapping[str, EndedGroup], trained: Collection[str]) -> None:
        if self._run.settings.training.group_log:
            self._log.write(number, groups, trained)

    def _prompts(self) -> Prompts:
        dataset = self._run.trainer.train_dataset
        if isinstance(dataset, CompositionDataset) and dataset.prompts is not None:
            return dataset.prompts
        if self._run.settings.curriculum.mode != "static":
            raise CompositionError(
                f"The training set ({type(dataset).__name__}) is not composing. A class derived from "
                "CompositionDataset must pass on the `config` that verl gave it, not a copy."
            )
        return self._own_prompts
