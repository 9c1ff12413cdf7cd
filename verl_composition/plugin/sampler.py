"""The sampler class of the presets, which connects verl's replay buffer to dynamic sampling."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

from verl_composition.errors import CompositionError
from verl_composition.plugin.async_config import check_backend, window_of
from verl_composition.plugin.call_slots import ServerWatch
from verl_composition.plugin.dataset import CompositionDataset
from verl_composition.plugin.internals import TRAIN, VALIDATION, VerlGroupQueue
from verl_composition.plugin.run import TrainerRun
from verl_composition.sampling.async_step import AsyncStep
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.filter import FilteredGroup, filter_group
from verl_composition.sampling.prompts import Prompts
from verl_composition.sampling.step import BaseStep
from verl_composition.sampling.sync_step import SyncStep


class CompositionSampler(ReplayBuffer):
    """Drops groups that are all right or all wrong, tops the batch up, and logs every outcome.

    It works beside any dataset class, and takes its settings from the top-level `composition` of verl's config.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._run = TrainerRun(kwargs.get("refill_fn"))
        mode = self._run.config.trainer.v1.trainer_mode
        if mode == "separate_async":
            check_backend(self._run.config)  # The launching machine may not have been able to tell.
        # `separate_async` concludes that GPUs are idle if a sample outlasts `poll_interval`, so it keeps verl's value.
        super().__init__(**(kwargs if mode == "separate_async" else {"poll_interval": 0.5, **kwargs}))
        self._is_sync = mode == "sync"
        self._queue = VerlGroupQueue(self)
        self._users_prompts = Prompts()
        self._current: AsyncStep | None = None

    def sample(self, global_steps: int, partition_id: str, batch_size: int) -> tuple[Any, dict[str, float]]:
        """Return a batch, or under `separate_async` one part of it. The step's metrics come with its last part."""
        run = self._run
        run.trainer.require_attributes()
        run.catch_up(global_steps - (partition_id == TRAIN))
        if partition_id != TRAIN:
            batch, metrics = super().sample(global_steps, partition_id, batch_size)
            if run.recorder:
                read = partial(self._validated_groups, batch.keys, batch_size)
                run.recorder.add_validated(global_steps, read, run.trainer.validation_problems)
            return batch, metrics
        step: BaseStep
        if self._is_sync:
            step = SyncStep(global_steps, batch_size, self._prompts(), self._queue, run.settings.training, run.rules)
        else:
            step = self._async_step(global_steps)
        with self._saving_on_stop(step):
            step.gather(batch_size, self.refill_fn)
            chosen = step.take(batch_size)
            metrics = step.finish() if step.is_full else {}
        run.log_groups(step, global_steps)
        metrics = run.account(step, {f"composition/{name}": float(value) for name, value in metrics.items()})
        rewind = partial(self._queue.rewind, step.queued_at_last_update) if isinstance(step, AsyncStep) else None
        run.mark_resume_point(global_steps, step.is_full, rewind)
        return self._queue.take(chosen), metrics

    def get_sampleable_count(self, global_steps: int, partition_id: str) -> int:
        """`separate_async` uses this and `wait_for_sampleable` to decide when its training GPUs generate."""
        with self._run.saving_on_stop():
            return self._async_step(global_steps).ready()

    def wait_for_sampleable(
        self, global_steps: int, partition_id: str, target_count: int
    ) -> tuple[set[str], dict[str, float]]:
        step = self._async_step(global_steps)
        with self._saving_on_stop(step):
            step.gather(target_count, self.refill_fn)
        return set(step.kept), {}

    def _async_step(self, number: int) -> AsyncStep:
        """An async trainer calls the sampler several times in one step."""
        if self._current is None or self._current.number != number:
            run, prompts = self._run, self._prompts()
            if is_first := self._current is None:
                run.catch_up(number - 1)
                self._renew_restored_groups(number)
                if (servers := run.trainer.rollout_servers) and (timeout := run.settings.training.stall_timeout):
                    ServerWatch(servers, timeout)
            size, window = run.config.data.train_batch_size, window_of(run.config)
            self._current = AsyncStep(
                number, size, prompts, self._queue, run.settings.training, run.rules, window, is_first
            )
        return self._current

    def _renew_restored_groups(self, first_step: int) -> None:
        """No group of a checkpoint is trained on with a score, or with reward settings, of the launch that saved it."""
        queue, run = self._queue, self._run
        finished = queue.clear_restored_outputs(first_step)
        infos = dict(zip(queue.uids, queue.extra_infos(queue.uids) if queue.uids else (), strict=True))
        outdated = {uid for uid, info in infos.items() if not run.has_todays_context(info)}
        if outdated:
            say(f"{len(outdated)} groups of the checkpoint were drawn for another reward, and are replaced.")
            queue.rewind(infos.keys() - outdated)
        if finished := [uid for uid in finished if uid not in outdated]:
            say(f"Generating {len(finished)} finished groups of the checkpoint again, to score them afresh.")
            run.trainer.generate_again(finished)

    def _prompts(self) -> Prompts:
        dataset = self._run.trainer.train_dataset
        if isinstance(dataset, CompositionDataset) and dataset.prompts is not None:
            return dataset.prompts
        if self._run.settings.curriculum.composes:
            raise CompositionError(
                f"The training set ({type(dataset).__name__}) is not composing. A class derived from "
                "CompositionDataset must pass on the `config` that verl gave it, not a copy."
            )
        return self._users_prompts

    @contextmanager
    def _saving_on_stop(self, step: BaseStep) -> Iterator[None]:
        # The groups of a stopped step are logged under the step that a resumed run begins with, which sets them aside.
        first_after_resume = step.number + bool(step.trained)
        with self._run.saving_on_stop():
            try:
                yield
            except BaseException:
                self._run.log_groups(step, first_after_resume)
                raise

    def _validated_groups(self, keys: list[str], size: int) -> list[FilteredGroup]:
        # verl's validation metrics take each score as it comes, whether or not the response was cut off.
        # The copies keep validation from changing what counts as correct in training.
        settings, rules = self._run.settings.training, self._run.rules
        rules = replace(rules, pay_cut_off=True, scales=copy(rules.scales), listing=copy(rules.listing))
        stored = self._queue.read(dict.fromkeys(key.partition("_")[0] for key in keys), VALIDATION)
        groups = [filter_group(rollouts, False, settings, rules) for rollouts in stored.values()]
        return groups + [FilteredGroup()] * (size - len(groups))
