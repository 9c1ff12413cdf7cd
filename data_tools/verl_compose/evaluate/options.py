"""The options that say how benchmarks are loaded."""

from dataclasses import dataclass

from verl_composition.analysis.seeds.sources import ColumnOptions
from verl_composition.chains.render import DEFAULT_INSTRUCTION
from verl_composition.options import option


@dataclass
class BenchmarkOptions(ColumnOptions):
    instruction: str = option(DEFAULT_INSTRUCTION, "The text that follows each problem.")
    system: str = option("", "A system message.")
    option_seed: int = option(0, "The random seed for shuffling options, and for choosing variants.", ge=0, le=2**32)
    limit: int | None = option(None, "Keep this many problems of each benchmark, always the same ones.", ge=1)
    reward: str = "boxed"
    """With any reward but `boxed`, a user's verl rows may keep their own prompts."""

    @property
    def changes_prompts(self) -> bool:
        return (self.instruction, self.system) != (DEFAULT_INSTRUCTION, "")
