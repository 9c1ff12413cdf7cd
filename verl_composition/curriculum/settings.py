"""The curriculum's settings, validated once where they enter."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from verl_composition.chains import MAX_DEPTH
from verl_composition.curriculum.validation import refuse, require_known, validate
from verl_composition.errors import CompositionError
from verl_composition.options import option

_PAPER_DEPTH = 3  # The paper's deepest stage, and the default of `max_depth`.
_DEEP_DEFAULT = 5  # The default of `max_depth` without stages, if `min_depth` is beyond the paper's depth.
KEYS_OF_EVERY_MODE = ("mode", "policy", "seed", "partial_credit")
KEYS_OF_MODE = {
    "stages": ("stage_depths", "stage_steps", "saturation_window", "saturation_solve_all", "saturation_gain"),
    "adaptive": ("length_price", "uniform_share", "revisit_laps", "max_exposure", "max_cut_off"),
}


@dataclass(frozen=True)
class CurriculumSettings:
    """The keys of `Curriculum(bank, {...})` and of verl's `composition.*`.

    `max_depth`, `answer` and `numbers` have defaults that depend on other keys, and these replace None.
    """

    mode: Literal["static", "stages", "adaptive"] = option("adaptive", "`+composition=PRESET` sets this.")
    policy: Any = option(None, "Your own `SelectionPolicy`, as `module:Class`, to choose the chains.")
    seed: int = option(0, "The random seed for choosing prompts.", ge=0)
    min_depth: int = option(
        1, "The fewest problems in a prompt. Above 1, seeds that cannot be linked are never served.", ge=1, le=MAX_DEPTH
    )
    max_depth: int = option(
        None,
        f"The most problems in a prompt, up to {MAX_DEPTH}. If unset, it rises to fit `min_depth` and `stage_depths`.",
        ge=1,
        le=MAX_DEPTH,
    )
    plain_share: float = option(
        0.0, "The least share of each source's prompts that stay uncomposed, whatever the depth.", ge=0, le=1
    )
    suspects: Literal["bar", "keep"] = option(
        "bar", "`bar` keeps suspect seeds out of chains, and `keep` only reports them."
    )

    sites: Literal["safe", "strict"] = option(
        "safe", "`strict` hides only numbers that nothing else gives away. `safe` prefers those."
    )
    answer: Literal["tail", "bound", "all"] = option(
        None,
        "Ask for the `tail`'s answer, for `all` answers, or for a sum over the problems (`bound`). "
        "Rows that keep their own format cannot take `bound`.",
    )
    partial_credit: float = option(
        0.0,
        "The share of the score that is paid problem by problem. It needs `answer=all`. "
        "In GRPO, set `algorithm.norm_adv_by_std_in_grpo=False` for its size to matter.",
        ge=0,
        le=1,
    )
    shape: Literal["line", "tree"] = option("line", "In a `tree`, a problem may depend on several earlier ones.")
    relations: Literal["offset", "mixed"] = option(
        "offset", "`mixed` also links by multiples, quotients, remainders, sums and products."
    )
    numbers: Literal["original", "fresh"] = option(
        None, "`fresh` asks a variant of each seed that has one, so that memorised answers fail."
    )
    wording: str = option("en", "The text around the problems: `en`, `zh` or your own file.")
    head_domains: tuple[str, ...] = option((), "The domains allowed before the tail, such as `[physics]`, if not all.")
    tail_domains: tuple[str, ...] = option((), "The domains allowed as the tail, also at depth 1.")

    stage_depths: tuple[int, ...] = option((), "Each stage's depth. Empty means `min_depth` to `max_depth`.")
    stage_steps: tuple[int, ...] = option(
        (), "The last step of every stage but the last, such as `[100,250]`. If empty, stages end on saturation."
    )
    saturation_window: int = option(20, "Saturation is judged over this many steps.", ge=1)
    saturation_solve_all: float = option(0.7, "A stage ends when this share of groups is all right.", ge=0, le=1)
    saturation_gain: float = option(
        0.01,
        "A stage also ends when its pass rate rises by less than this between windows, "
        "if more groups are all right than all wrong. -1 turns that off.",
        ge=-1,
        le=1,
    )

    length_price: float = option(
        0.5, "0 aims at the most mixed groups, and 1 at the fewest tokens for a kept group.", ge=0, le=1
    )
    uniform_share: float = option(
        0.01, "The share of prompts drawn uniformly at `min_depth`, to measure progress.", ge=0, le=1
    )
    revisit_laps: int = option(
        32,
        "A row that gives no mixed groups is still served once in this many laps. 1 skips none.",
        ge=1,
    )
    max_exposure: float = option(
        3.0, "A seed serves as an earlier problem at most this multiple of an even share.", ge=1, le=1000
    )
    max_cut_off: float = option(
        0.2, "Chains stay below a depth at which a larger share of rollouts is cut off.", ge=0, le=1
    )

    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any]) -> "CurriculumSettings":
        if not isinstance(settings, Mapping):
            raise CompositionError(f"The settings must be a mapping such as {{'mode': 'adaptive'}}, got {settings!r}.")
        require_known(settings, cls.__annotations__)
        return cls(**settings)

    def __post_init__(self) -> None:
        if isinstance(self.wording, os.PathLike):
            object.__setattr__(self, "wording", os.fspath(self.wording))
        validate(self)
        self._refuse_keys_of_other_modes()
        if self.answer is None:
            object.__setattr__(self, "answer", "all" if self.mode == "adaptive" else "tail")
        if self.max_depth is None:
            object.__setattr__(self, "max_depth", min(self._default_max_depth(), MAX_DEPTH))
        if self.numbers is None:
            object.__setattr__(self, "numbers", "fresh" if self.mode == "adaptive" else "original")
        # In static mode the rows may have been built to ask for all answers.
        if self.partial_credit and self.answer != "all" and self.composes:
            refuse(self, "partial_credit", "0 unless composition.answer=all, since it pays for each problem's answer")
        if self.min_depth > 1 and not self.composes:
            refuse(self, "min_depth", "1 in static mode, which composes nothing (use stages or adaptive)")
        if self.min_depth > self.max_depth:
            refuse(self, "min_depth", f"at most composition.max_depth ({self.max_depth})")
        if not all(self.min_depth <= depth <= self.max_depth for depth in self.stage_depths):
            limits = f"composition.min_depth ({self.min_depth}) to composition.max_depth ({self.max_depth})"
            refuse(self, "stage_depths", f"a list of whole numbers from {limits}")
        if any(earlier >= later for earlier, later in pairwise((0, *self.stage_steps))):
            refuse(self, "stage_steps", "a list of rising whole numbers, the last step of every stage but the last")

    @property
    def policy_name(self) -> str:
        """The mode, or `module:Class` for a user's own policy."""
        if isinstance(self.policy, type):
            return f"{self.policy.__module__}:{self.policy.__qualname__}"
        return self.mode if self.policy is None else str(self.policy)

    @property
    def composes(self) -> bool:
        return self.policy_name != "static"

    @property
    def has_stages(self) -> bool:
        return self.policy_name == "stages"

    @property
    def serves_unlinked_seeds(self) -> bool:
        """Whether a seed with neither a head nor a site can be served throughout the run."""
        return self.min_depth == 1 and not self.has_stages

    @property
    def depths(self) -> tuple[int, ...]:
        """The depth of each stage or, without stages, the depths to choose from."""
        if not self.composes:
            return (1,)
        return self.stage_depths or tuple(range(self.min_depth, self.max_depth + 1))

    @property
    def required_depths(self) -> tuple[int, ...]:
        """The depths that must be possible: that of each stage or, without stages, only the lowest."""
        return self.depths if self.has_stages else self.depths[:1]

    def _default_max_depth(self) -> int:
        if self.has_stages:
            return max(_PAPER_DEPTH, self.min_depth, *self.stage_depths)
        return _PAPER_DEPTH if self.min_depth <= _PAPER_DEPTH else _DEEP_DEFAULT

    def _refuse_keys_of_other_modes(self) -> None:
        """verl's presets spell out every key, so a key counts as given only if it differs from its default."""
        for mode, names in KEYS_OF_MODE.items():
            for name in names:
                if mode != self.policy_name and getattr(self, name) != getattr(CurriculumSettings, name):
                    raise CompositionError(
                        f"composition.{name} is a setting of the {mode} mode, and has no effect with "
                        f"{self.policy_name}. Remove it, or use {mode}."
                    )
