"""What the sampler and the datasets of one trainer share: the settings, the run folder, and saving before a stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial
from threading import Thread
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from omegaconf import DictConfig

from verl_composition.errors import CompositionError
from verl_composition.plugin import verl_config
from verl_composition.plugin.checkpoints import resumed_checkpoint, take_over_limits
from verl_composition.plugin.internals import Trainer
from verl_composition.plugin.manifest import describe_launch, gpu_count
from verl_composition.plugin.nodes import check_nodes, working_nodes
from verl_composition.plugin.paths import check_outputs, files_of_every_node
from verl_composition.plugin.scorers import untried_scale
from verl_composition.reward.context import context_of
from verl_composition.sampling.checkpoints import step_of
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.filter import SOURCE_KEY, GroupRules
from verl_composition.sampling.recorder import Recorder
from verl_composition.sampling.run_folder import RunFolder
from verl_composition.sampling.seed_files import SeedFiles
from verl_composition.sampling.step import BaseStep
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
        self.plan = verl_config.plan_of(
            self.given_config, self.settings, verl_config.adjust(self.config, self.settings)
        )
        """Our training set adds the data to it, and prints it."""
        if not verl_config.has_our_dataset(self.config):
            self.plan.show_in_trainer()
        self.scales = SourceScales(partial(untried_scale, self.given_config))
        self._unsaved: _ResumePoint | None = None
        self.is_marking = False
        """While this is set, the dataset's state serves only `mark_resume_point`, and need not be plain data."""
        self.restored: dict[str, Any] = {}
        """The Recorder's state, as the dataset found it in the checkpoint."""
        self.seed_files = SeedFiles([], {})
        """Our training set replaces this."""
        self._has_begun = False
        # A launch that only validates a checkpoint leaves the folder alone, so it may run beside the run.
        self.recorder = None if self.config.trainer.get("val_only") else self._open_folder()
        if self.settings.training.check_nodes and len(working_nodes()) > 1:
            files = files_of_every_node(self.config, with_data=verl_config.has_our_dataset(self.config))
            check_nodes(self.recorder.folder.root if self.recorder else None, files)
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

    def has_todays_context(self, extra_info: dict[str, Any]) -> bool:
        """Whether a row tells the reward what this launch would tell it."""
        if not (context := context_of(extra_info)):
            return True
        scale = self.scales[extra_info[SOURCE_KEY]] if SOURCE_KEY in extra_info else context.scale
        return context.partial_credit == self.settings.curriculum.partial_credit and context.scale in (None, scale)

    def catch_up(self, steps_done: int) -> None:
        """Call whenever verl calls the sampler. verl has no hook for the start of training, or for after a save."""
        if not (recorder := self.recorder):
            return
        recorder.tidy_checkpoints()
        if self._has_begun:
            return
        self._has_begun = True
        if steps_done and verl_config.has_our_dataset(self.config):
            self.trainer.apply_loader_state()
        state = self.restored or recorder.state_of(resumed_checkpoint(self.config))
        manifest = describe_launch(self.given_config, gpu_count(self.config), self.plan.as_dict())
        recorder.begin(steps_done, state, manifest)
        self.trainer.add_logger(recorder)
        recorder.attempt("folder lacks the run's seeds", partial(self.seed_files.begin, recorder.folder))

    def log_groups(self, step: BaseStep, number: int) -> None:
        """Write the groups that `step` has observed since the last call, as those of step `number`."""
        if (recorder := self.recorder) and self.settings.training.group_log:
            recorder.add_groups(number, step.unlogged, step.trained)
            add_seeds = partial(self.seed_files.add, recorder.folder, step.unlogged.values())
            recorder.attempt("folder lacks the run's seeds", add_seeds)
        step.unlogged.clear()

    def account(self, step: BaseStep, metrics: dict[str, float]) -> dict[str, float]:
        """Add the cost of a batch, or of a part of one, and end the run if that spends the budget.

        Returns the metrics for verl. Our own log gets them at once, because a kill may come before verl logs them.
        """
        assert self.recorder  # A launch without one does not train.
        cost, budget = self.recorder.cost, self.settings.training.token_budget
        cost.tokens += step.unpaid.pop("tokens", 0)
        cost.prompt_tokens += step.unpaid.pop("prompt_tokens", 0)
        self.recorder.log(metrics, step.number)
        self.recorder.await_checkpoint(step.number)
        if not step.is_full:
            return metrics
        if budget and cost.tokens >= budget:
            say(f"{_spent(cost.tokens, budget)} It saves and validates step {step.number}, and ends.")
            self.trainer.end_after(step.number)
        return metrics | {name: float(value) for name, value in cost.metrics().items() if "tokens" in name}

    def mark_resume_point(self, step: int, is_complete: bool, rewind_queue: Callable[[], None] | None) -> None:
        """Call when a batch, or a part of one, goes to training. A later stop saves the state of this moment."""
        every = self.config.trainer.save_freq
        if is_complete and every > 0 and step % every == 0:
            self._unsaved = None  # verl saves this step itself.
        else:
            self.is_marking = True
            try:
                self._unsaved = _ResumePoint(step, is_complete, self.trainer.loader_state(), rewind_queue)
            finally:
                self.is_marking = False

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

    def _open_folder(self) -> Recorder:
        check_outputs(self.config)
        trainer, checkpoint = self.config.trainer, resumed_checkpoint(self.config)
        # A script that names its checkpoint would fail at its next launch if that were removed.
        spared = [checkpoint.resolve()] if checkpoint and trainer.resume_mode == "resume_path" else []
        recorder = Recorder(trainer.default_local_dir, gpu_count(self.config), take_over_limits(self.config), spared)
        tokens = recorder.state_of(checkpoint).get("cost", {}).get("tokens", 0)
        if checkpoint and (budget := self.settings.training.token_budget) and tokens >= budget:
            say(f"{_spent(tokens, budget)} To train further, raise it.")
            trainer.total_training_steps = step = step_of(checkpoint)
            # The last launch may have been killed between saving and validating.
            line = RunFolder(recorder.folder.root).metrics().get(step or 0, {})
            trainer.val_before_train = not any(name.startswith("val-") for name in line)
        return recorder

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
        self.catch_up(step)
        folder = self.config.trainer.default_local_dir
        extent = "" if point.is_complete else " as far as it was trained"
        return f"Step {step} is saved in {folder}{extent}, and a resumed run begins with step {step + 1}."


def _spent(tokens: int, budget: float) -> str:
    return f"The run has generated {tokens:,} tokens, and composition.token_budget is {budget:,.0f}."
