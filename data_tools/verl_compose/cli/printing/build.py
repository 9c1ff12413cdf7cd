"""Prints what was built, and how to train on it."""

import shlex
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from pathlib import Path

from verl_compose.build.assembler import RowAssembler
from verl_compose.build.plan import BuildPlan
from verl_compose.cli.terminal import say
from verl_composition.analysis.seeds.drops import counted

# For estimating prompt lengths. MATH's densest long prompts have 1.8 with SmolLM2's tokenizer, so this leaves a margin.
_BYTES_PER_TOKEN = 1.5
# An allowance for the tokens that a chat template adds.
_TEMPLATE_TOKENS = 64


def say_build(assembler: RowAssembler, plan: BuildPlan, output: Path) -> None:
    tally, in_tokens = assembler.tally, assembler.counts_tokens
    role = "tail" if plan.anchor == "tail" else "first problem"
    say(f"Wrote {tally.rows:,} rows of depth {plan.depth} to {output}.")
    if plan.depth > 1:
        say(f"  drawn from {len(assembler.tails):,} tails and {len(assembler.earlier):,} seeds with a head")
    asked = f"the {assembler.wanted:,} rows asked of {len(assembler.anchors):,} usable {role}s"
    say(f"  yield: {tally.rows / assembler.wanted:.1%} of {asked}")
    if plan.limit and tally.rows < plan.limit:
        say(
            f"  fewer than --limit {plan.limit:,}: give more seeds"
            + (", or raise --per-seed" if plan.depth > 1 else "")
        )
    for title, counts in (
        (f"seeds that cannot be a {role}", tally.unused),
        ("chains rejected and drawn again", tally.redrawn),
        (f"{role}s with fewer chains than asked", tally.short),
    ):
        if +counts:
            say(f"  {title}: {counted(+counts)}")
    for sentence in assembler.fresh_numbers():
        say(f"  {sentence}")
    if tally.lenient:
        say(f"  sound, but easier to shortcut, because no better seeds were found: {tally.lenient:,} rows")
    median, high, longest = (_quantile(tally.lengths, share) for share in (0.5, 0.99, 1))
    unit = "tokens" if in_tokens else "bytes"
    say(f"  prompt length in {unit}: median {median:,}, 99th percentile {high:,}, longest {longest:,}")

    needed = longest if in_tokens else int(longest / _BYTES_PER_TOKEN) + _TEMPLATE_TOKENS
    length = plan.max_prompt_tokens or -(-needed // 128) * 128
    files = "train_files" if plan.split == "train" else "val_files"
    say("Flags for verl:")
    say(f"  +composition=static {override(f'data.{files}', output)} data.max_prompt_length={length}")
    if not in_tokens:
        say("  That length is an estimate, and verl cuts longer prompts. --tokenizer MODEL counts exactly.")


def override(key: str, path: Path) -> str:
    """`key=path`, quoted for Hydra and then for the shell."""
    text = str(path.expanduser().absolute())
    if shlex.quote(text) != text or any(mark in text for mark in ",=%@+"):
        text = '"' + text.replace('"', '\\"') + '"'
    return shlex.quote(f"{key}={text}")


def _quantile(counts: Counter[int], share: float) -> int:
    values = sorted(counts)
    return values[bisect_left(list(accumulate(counts[value] for value in values)), share * counts.total())]
