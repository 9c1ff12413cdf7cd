"""The sampler's side of verl's async modes, where one step may be asked for its batch in several parts."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import islice
from typing import Any

from verl_composition.plugin.internals import TransferGroups
from verl_composition.plugin.run import TrainerRun
from verl_composition.plugin.verl_config import window_of
from verl_composition.sampling.async_step import AsyncStep
from verl_composition.sampling.group_log import EndedGroup
from verl_composition.sampling.prompts import Prompts

WriteLog = Callable[[int, Mapping[str, EndedGroup], Collection[str]], None]


class AsyncBatches:
    """`prompts` is called only once the training set has been built."""

    def __init__(self, run: TrainerRun, queue: TransferGroups, prompts: Callable[[], Prompts], log: WriteLog) -> None:
        self._run, self._queue, self._prompts, self._log = run, queue, prompts, log
        self._current: AsyncStep | None = None
        self._logged = 0
        """How many of the current step's groups."""

    def ready(self, number: int) -> int:
        with self._run.stops.saving():
            return self._step(number).ready()

    def gather(self, number: int, count: int, submit: Callable[[int], object]) -> AsyncStep:
        step = self._step(number)
        with self._run.stops.saving():
            try:
                step.gather(count, submit)
            except BaseException:
                # Under the step with which a resumed run begins, which sets them aside.
                self._write_log(step, number + bool(step.trained))
                raise
        return step

    def sample(self, number: int, count: int, submit: Callable[[int], object]) -> tuple[Any, dict[str, float]]:
        """The metrics come with the last part."""
        step = self.gather(number, count, submit)
        chosen = step.take(count)
        metrics = step.finish() if step.is_full else {}
        self._write_log(step, number)
        self._run.stops.sampled(number, step.is_full, partial(self._queue.rewind, step.lasting))
        return self._queue.take(chosen), metrics

    def _step(self, number: int) -> AsyncStep:
        if self._current is None or self._current.counts.step != number:
            if is_first := self._current is None:
                self._queue.sweep()
            run, size = self._run, self._run.config.data.train_batch_size
            self._current = AsyncStep(
                number,
                size,
                self._prompts(),
                self._queue,
                window_of(run.config),
                run.settings.training,
                run.rules,
                is_first,
            )
            self._logged = 0
        return self._current

    def _write_log(self, step: AsyncStep, number: int) -> None:
        self._log(number, dict(islice(step.ended.items(), self._logged, None)), step.trained)
        self._logged = len(step.ended)
