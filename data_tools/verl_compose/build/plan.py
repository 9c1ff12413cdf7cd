"""The options that say how `prepare` analyses seeds, and which Chains `build` draws."""

from dataclasses import dataclass
from typing import Any, Literal

from verl_compose.llm.request import DRY_RUN, MAX_TOKENS
from verl_composition.analysis.seeds.sources import as_sources
from verl_composition.chains import MAX_DEPTH
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath
from verl_composition.options import Options, option


@dataclass
class PreparePlan(Options):
    analyser: Any = option(
        "rules",
        "`llm` asks a model about every seed, and `hybrid` only where the rules fail. MODULE:FUNCTION is your own.",
        "rules|llm|hybrid|MODULE:FUNCTION",
    )
    numbers: Literal["original", "fresh"] = option(
        "original", "`fresh` also asks the model for variants, at up to 5 calls a seed."
    )
    dry_run: bool = DRY_RUN
    max_tokens: int = MAX_TOKENS


@dataclass
class ChainOptions(Options):
    """The form of a Chain. Each field is also the `composition.*` setting of the same name."""

    sites: Literal["safe", "strict"] = option("safe", "`strict` hides only numbers that nothing else gives away.")
    answer: Literal["tail", "all", "bound"] = option(
        "tail",
        "Ask for the `tail`'s answer, for `all` answers, or for a sum over the problems (`bound`).",
    )
    shape: Literal["line", "tree"] = option("line", "In a `tree`, a problem may depend on several earlier ones.")
    relations: Literal["offset", "mixed"] = option(
        "offset", "`mixed` also links by multiples, quotients, remainders, sums and products."
    )
    numbers: Literal["original", "fresh"] = option("original", "`fresh` asks a variant of each seed that has one.")
    wording: StrPath = option("en", "The text around the problems: `en`, `zh` or your own file.", "en|zh|FILE")


@dataclass
class BuildPlan(ChainOptions):
    depth: int = option(
        2, f"Problems in a prompt, up to {MAX_DEPTH}. 1 writes the seeds uncomposed.", ge=1, le=MAX_DEPTH
    )
    per_seed: int = option(20, "Chains for each tail.", ge=1, le=10**9)
    seed: int = option(0, "The random seed.")
    limit: int | None = option(None, "Write this many rows, spread evenly over the tails.", ge=1)
    heads_from: Any = option((), "Draw the earlier problems from here.", "SEEDS_OR_BANK")
    anchor: Literal["tail", "head"] = option("tail", "`head` counts `--per-seed` for each first problem instead.")
    max_tails: int | None = option(None, "Use a random pool of this many tails.", ge=1)
    max_heads: int | None = option(None, "Use a random pool of this many earlier problems.", ge=1)
    partial_credit: float = option(
        0.0, "The share of the score that is paid problem by problem. It needs `--answer all`.", ge=0, le=1
    )
    concatenate: bool = option(False, "Join the same problems with no links, as a control.")
    split: str = option("train", "The rows' `extra_info.split`.", "NAME")
    tokenizer: StrPath | None = option(None, "The model whose tokenizer measures the prompts.", "MODEL")
    max_prompt_tokens: int | None = option(
        None, "Replace any longer chain, which verl would cut. It needs `--tokenizer`.", ge=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.heads_from = as_sources(self.heads_from)
        if self.concatenate and self.answer == "bound":
            raise CompositionError(
                "--concatenate has no links, so it cannot have --answer bound. Leave one of them out."
            )
        if self.depth == 1 and (self.heads_from or self.max_heads or self.anchor == "head"):
            raise CompositionError(
                "--depth 1 has no earlier problems for --heads-from, --max-heads or --anchor. Raise --depth."
            )
