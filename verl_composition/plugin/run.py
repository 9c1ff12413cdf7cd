"""What the sampler and the datasets of one trainer share: the settings, and saving before the plugin stops the run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial
from threading import Thread
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import ray
from omegaconf import DictConfig

from verl_composition.errors import CompositionError
from verl_composition.plugin import verl_config
from verl_composition.plugin.install import check_nodes
from verl_composition.plugin.internals import Trainer
from verl_composition.plugin.scorers import untried_scale
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.filter import GroupRules
from verl_composition.sampling.watch import SourceScales

# How long a stopping run waits for the rollout engines to free their memory, before it saves regardless.
_RELEASE_SECONDS = 120


class _ResumePoint(NamedTuple):
    step: int
    is_complete: bool
    loader_state: dict[str, Any]
    rewind_queue: Callable[[], None] | None


class TrainerRun:
    """The sampler makes this. A dataset finds it with `of`, because verl gives a dataset only `config.data`."""

    _by_data_config: ClassVar["WeakValueDictionary[int, TrainerRun]"] = WeakValueDictionary()

    def __init__(self, refill_fn: Any) -> None:
        self.trainer = Trainer(refill_fn)
        self.config = self.trainer.config
        self.given_config = deepcopy(self.config)
        """The config before the plugin changed anything in it."""
        self.settings = verl_config.check(self.config)
        if ray.is_initialized() and len(ray.nodes()) > 1:
            check_nodes()
        say(verl_config.describe(self.config, self.settings, verl_config.adjust(self.config, self.settings)))
        self.scales = SourceScales(partial(untried_scale, self.given_config))
        self._unsaved: _ResumePoint | None = None
        self._by_data_config[id(self.config.data)] = self

    @classmethod
    def of(cls, data_config: DictConfig) -> "TrainerRun | None":
        return cls._by_data_config.get(id(data_config))

    @cached_property
    def rules(self) -> GroupRules:
        rollout, choice = self.config.actor_rollout_ref.rollout, self.settings.training.cut_off_score
        is_ours = (self.given_config.reward.custom_reward_function.path or "").startswith("pkg://verl_composition")
        pay_cut_off = choice == "keep" or (choice == "auto" and not is_ours)
        context, end_tokens = self.trainer.generation_limits()
        credit = self.settings.curriculum.partial_credit
        return GroupRules(rollout.n, rollout.response_length, context, end_tokens, pay_cut_off, credit, self.scales)

    def mark_resume_point(self, step: int, is_complete: bool, rewind_queue: Callable[[], None] | None) -> None:
        """Call when a batch, or a part of one, goes to training. A later stop saves the state of this moment."""
        every = self.config.trainer.save_freq
        if is_complete and every > 0 and step % every == 0:
            self._unsaved = None  # verl saves this step itself.
        else:
            self._unsaved = _ResumePoint(step, is_complete, self.trainer.loader_state(), rewind_queue)

    @contextmanager
    def saving_on_stop(self) -> Iterator[None]:
        """If the block raises a CompositionError, first save what has been trained. Blocks may be nested."""
        try:
            yield
        except CompositionError as error:
            if self._unsaved is None:
                raise
            point, self._unsaved = self._unsaved, None
            moment = "end" if point.is_complete else "last update"
            say(f"{error} Going back to the {moment} of step {point.step}, to save it.")
            raise CompositionError(f"{error} {self._save(point)}") from error

    def _save(self, point: _ResumePoint) -> str:
        step = point.step
        # The run may be stopping because an engine hangs. Saving does not need the engine, so the wait is limited.
        release = Thread(target=self.trainer.release_engines, daemon=True)
        release.start()
        release.join(_RELEASE_SECONDS)
        try:
            if point.rewind_queue:
                point.rewind_queue()
            self.trainer.save(step, point.loader_state)
        except Exception as error:
            return f"Step {step} could not be saved ({error!r}): resume from the last checkpoint."
        folder = self.config.trainer.default_local_dir
        extent = "" if point.is_complete else " as far as it was trained"
        return f"Step {step} is saved in {folder}{extent}, and a resumed run begins with step {step + 1}."
