"""A benchmark's problems with fresh numbers, and the same ones unchanged. A gap in accuracy shows memorisation."""

import random
from dataclasses import replace

from verl_compose.evaluate.loading import digest_of, open_benchmark
from verl_compose.evaluate.options import BenchmarkOptions
from verl_compose.evaluate.plan import Benchmark, Problem
from verl_compose.evaluate.result import Origin
from verl_composition.analysis.prepare import prepare_bank
from verl_composition.analysis.seeds.sources import ReadOptions
from verl_composition.chains.composer import Composer
from verl_composition.chains.render import PromptStyle
from verl_composition.chains.rows import to_row
from verl_composition.chains.types import Seed
from verl_composition.chains.variants import changed_seeds


def fresh_and_original(name: str, sources: list[str], options: BenchmarkOptions) -> tuple[Benchmark, Benchmark, int]:
    """Both hold only the problems that have a Variant. Also returns how many problems were read."""
    tables = [table for source in sources for table in open_benchmark(name, source, options.encoding)]
    reading = ReadOptions(problem_column=options.problem_column, answer_column=options.answer_column, force=True)
    seeds = sorted(prepare_bank(tables, reading).seeds, key=lambda seed: seed.id)
    fresh = []
    for seed in seeds:
        # A model that remembers would be right about a Variant that has the old answer.
        if changed := [one for one in changed_seeds(replace(seed, format=None)) if one.answer != seed.answer]:
            fresh.append(random.Random(f"{options.option_seed}:{seed.id}").choice(changed))
    fresh = fresh[: options.limit]
    composer = Composer(PromptStyle(options.instruction, options.system))

    def benchmark(asked: list[Seed]) -> Benchmark:
        digest = digest_of(f"{seed.id} {seed.variant} {seed.answer}" for seed in asked)
        rows = (to_row(composer.plain(seed), name, index, "test") for index, seed in enumerate(asked))
        problems = [Problem(seed.id, row) for seed, row in zip(asked, rows, strict=True)]
        return Benchmark(Origin(name, ", ".join(sources), digest, None, ()), problems)

    return benchmark(fresh), benchmark([seed.original for seed in fresh]), len(seeds)
