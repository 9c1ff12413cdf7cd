"""What the sampler and the training set of one trainer share."""

from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import ray
from omegaconf import DictConfig

from verl_composition.plugin import verl_config
from verl_composition.plugin.install import check_nodes
from verl_composition.plugin.internals import Trainer
from verl_composition.plugin.stops import Stops
from verl_composition.sampling.diagnosis import say
from verl_composition.sampling.outcomes import GroupRules
from verl_composition.sampling.topup import TopUp

_OUR_REWARDS = "pkg://verl_composition"


class TrainerRun:
    """Made by the sampler. verl gives a dataset nothing but `config.data`, so that very object is the way here."""

    _by_data_config: ClassVar["WeakValueDictionary[int, TrainerRun]"] = WeakValueDictionary()

    def __init__(self, refill_fn: Any) -> None:
        self.trainer = Trainer(refill_fn)
        self.config = self.trainer.config
        self.given_config = deepcopy(self.config)
        """Before anything of ours has changed it."""
        self.settings = verl_config.check(self.config)
        self.stops = Stops(self.trainer)
        self._own_reward = not (self.config.reward.custom_reward_function.path or "").startswith(_OUR_REWARDS)
        if ray.is_initialized() and len(ray.nodes()) > 1:
            check_nodes()
        say(verl_config.describe(self.config, self.settings, verl_config.adjust(self.config, self.settings)))
        self.topup = TopUp()
        self.topup_phase = ""
        """The `Prompts.phase` in which `topup` measured its yield."""
        self._by_data_config[id(self.config.data)] = self

    @cached_property
    def rules(self) -> GroupRules:
        rollout, choice = self.config.actor_rollout_ref.rollout, self.settings.training.cut_off_score
        pays_cut_off = choice == "keep" or (choice == "auto" and self._own_reward)
        context, end_tokens = self.trainer.generation_limits()
        credit = self.settings.curriculum.partial_credit
        return GroupRules(rollout.n, rollout.response_length, context, end_tokens, pays_cut_off, credit)

    @classmethod
    def of(cls, data_config: DictConfig) -> "TrainerRun | None":
        return cls._by_data_config.get(id(data_config))
