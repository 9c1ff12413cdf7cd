"""Dynamic sampling: each step's batch is filled with groups that are partly right."""

from typing import Any

from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

from verl_composition.errors import CompositionError
from verl_composition.plugin.dataset import CompositionDataset
from verl_composition.plugin.internals import TRAIN, Trainer, TransferGroups
from verl_composition.plugin.run import TrainerRun
from verl_composition.sampling.group_log import GroupLog
from verl_composition.sampling.prompts import Prompts
from verl_composition.sampling.step import Step


class CompositionSampler(ReplayBuffer):
    """Drops groups that are all right or all wrong, tops up by the measured yield, and logs every outcome.

    It works beside any dataset class, and takes its settings from the top-level `composition` of verl's config.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._run = TrainerRun(kwargs.get("refill_fn"))
        super().__init__(**{"poll_interval": 0.5, **kwargs})
        self._own_prompts = Prompts()
        self._log = GroupLog(self._run.config.trainer.default_local_dir)

    def sample(self, global_steps: int, partition_id: str, batch_size: int) -> tuple[Any, dict[str, float]]:
        if partition_id != TRAIN:
            return super().sample(global_steps, partition_id, batch_size)
        run, queue = self._run, TransferGroups(self)
        prompts = self._prompts(run.trainer)
        if prompts.phase != run.topup_phase:
            run.topup.forget()
        step = Step(global_steps, batch_size, prompts, queue, run.topup, run.settings.training, run.rules)
        with run.stops.saving():
            chosen: list[str] = []
            try:
                step.generate(self.refill_fn)
                chosen, metrics = step.finish()
            finally:
                if run.settings.training.group_log:
                    self._log.write(global_steps, step.ended, chosen)
        run.topup_phase = prompts.phase
        run.stops.sampled(global_steps)
        return queue.take(chosen), {f"composition/{name}": float(value) for name, value in metrics.items()}

    def _prompts(self, trainer: Trainer) -> Prompts:
        dataset = trainer.train_dataset
        if isinstance(dataset, CompositionDataset) and dataset.prompts is not None:
            return dataset.prompts
        if self._run.settings.curriculum.mode != "static":
            raise CompositionError(
                f"The training set ({type(dataset).__name__}) is not composing. A class derived from "
                "CompositionDataset must pass on the `config` that verl gave it, not a copy."
            )
        return self._own_prompts
