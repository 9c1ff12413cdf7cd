"""The interface between the curriculum and whatever chooses its chains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from verl_composition.chains.types import Chain, Seed
from verl_composition.curriculum.assembler import ChainAssembler
from verl_composition.curriculum.key import ChainKey
from verl_composition.curriculum.outcome import GroupOutcome
from verl_composition.curriculum.settings import CurriculumSettings
from verl_composition.curriculum.state import State

if TYPE_CHECKING:
    from verl_composition.curriculum.policies.stages import StageSchedule


class SelectionPolicy(ABC):
    """Chooses the next chain. A subclass must define `draw`, and may define the other methods above the helpers.

    The Curriculum makes the object. It also keeps the metrics, the suspect seeds and `plain_share` for every policy.
    """

    harder = "Raise composition.max_depth or composition.min_depth, or add harder seeds"
    """The advice that a run gives if it stops because its prompts are too easy."""
    easier = "Lower composition.min_depth, or use easier seeds or a stronger model"
    """The advice that a run gives if it stops because its prompts are too hard."""
    _checks_doubts = False
    """Whether a seed whose label looks wrong gets extra draws, because the policy would seldom serve it again."""

    def __init__(
        self, settings: CurriculumSettings, assembler: ChainAssembler, schedule: "StageSchedule", group_size: int
    ) -> None:
        self.settings, self._assembler, self._schedule = settings, assembler, schedule
        self.rng = assembler.rng
        """Seeded by `composition.seed`, and saved in checkpoints."""
        self.group_size = group_size
        """The number of rollouts for each prompt."""
        self.setup()

    def setup(self) -> None:  # noqa: B027
        """Set the attributes of a new policy. On a resume, `load_state_dict` follows."""

    @abstractmethod
    def draw(self, source: str | None) -> Chain:
        """The next chain. Its tail must be of `source`, unless that is None."""

    def draw_plain(self, source: str | None) -> Chain:
        """Called in place of `draw` when `plain_share` asks for a chain of depth 1."""
        return self.random_chain(1, source)

    def observe(self, key: ChainKey, outcome: GroupOutcome) -> None:  # noqa: B027
        """Learn from one group. `key.seed_ids` names its seeds. Outcomes may come late, in any order or never."""

    def end_step(self) -> dict[str, float]:
        """Called once for each update of the model. Returns the policy's own metrics."""
        return {}

    def state_dict(self) -> State:
        """What a checkpoint should hold, as data that JSON can hold."""
        return {}

    def load_state_dict(self, state: State) -> None:  # noqa: B027
        """Take back what `state_dict` returned. The bank and the settings may have changed since."""

    @property
    def phase(self) -> str:
        """A name that changes whenever the prompts change abruptly. The sampler then forgets its recent yield."""
        return self.settings.policy_name

    # Helpers. The chains that they return are sound and fit the length limit.

    def tails(self, depth: int = 1, source: str | None = None) -> list[Seed]:
        """The seeds that can end a chain of this depth, without the suspects. It takes time linear in the bank."""
        pools, barred = self._assembler.pools, self._assembler.barred
        return [pools.seeds[index] for index in pools.tails_at(depth, source) if index not in barred]

    def random_chain(self, depth: int, source: str | None = None) -> Chain:
        """The next tail in a shuffled pass over all tails, after earlier problems that are drawn at random."""
        return self._assembler.draw_uniformly(min(max(depth, 1), self._assembler.pools.deepest), source)

    def chain_ending_in(self, tail: Seed, depth: int) -> Chain | None:
        """`tail` after earlier problems that are drawn at random, or None if no such chain is found."""
        pools = self._assembler.pools
        return self._assembler.ending_in(pools.index_of[tail.id], depth) if 1 <= depth <= pools.deepest else None

    def join(self, seeds: Sequence[Seed]) -> Chain | None:
        """The chain of exactly these seeds in this order, or None if they make none."""
        chain = self._assembler.join([self._assembler.pools.index_of[seed.id] for seed in seeds])
        return chain if isinstance(chain, Chain) else None
