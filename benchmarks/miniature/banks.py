"""Banks of generated problems, and chains drawn from them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.miniature import task
from benchmarks.miniature.tokens import read
from verl_compose import prepare
from verl_composition import Bank, Chain, Seed, Site, Variant
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import Question

_VARIANTS = 8  # the most that a seed gets


@dataclass(frozen=True)
class Banks:
    """No two problems, in one set or in two, have the same start and steps."""

    train: Bank
    held_out: Bank
    hard: Bank
    warm_short: Bank
    warm_long: Bank


def bank_path(folder: Path, name: str) -> Path:
    return folder / "banks" / f"{name}.parquet"


def prepared(folder: Path, name: str, rows: task.Rows) -> Bank:
    """Analyse `rows` into a bank in `folder`, or read the bank if it is already there."""
    path = bank_path(folder, name)
    if not path.exists():
        # `prepare` sometimes offers a step's size as a site too, but the tokenizer cannot read a symbol there.
        seeds = (replace(seed, sites=tuple(s for s in seed.sites if s.value in task.STARTS)) for seed in prepare(rows))
        Bank(seeds).write(path)
    return Bank.read(path)


def prepare_banks(folder: Path) -> Banks:
    return Banks(**{name: prepared(folder, name, rows) for name, rows in task.problems().items()})


def with_variants(banks: Banks) -> Bank:
    """The training seeds, each with a few other starts that give no problem of any bank.

    As with the product's rules, a seed gets none if its steps do not give its label, or do not use its start.
    """
    rng = random.Random(0)
    taken = {tuple(read(seed.problem)) for bank in vars(banks).values() for seed in bank}

    def varied(seed: Seed, site: Site) -> Site:
        first, *rest = read(seed.problem)
        steps = [(token.kind.removeprefix("and then "), token.number) for token in rest[:-2]]
        answers = {start: task.answer_of(start, steps) for start in task.STARTS}
        if task.SWAP in seed.problem or str(answers[site.value]) != seed.answer:
            return site
        variants = [
            Variant(start, str(answer))
            for start, answer in answers.items()
            if answer not in (None, start) and (first._replace(number=start), *rest) not in taken
        ]
        return replace(site, variants=tuple(rng.sample(variants, min(len(variants), _VARIANTS))))

    return Bank(replace(seed, sites=tuple(varied(seed, site) for site in seed.sites)) for seed in banks.train)


def draw_chain(
    seeds: Sequence[Seed], depth: int, rng: random.Random, answer: Question = "tail", shape: str = "line"
) -> Chain:
    """Draw uniformly from the chains that the composer accepts."""
    composer = Composer(answer=answer, shape=shape)
    for _ in range(10_000):
        chain = composer.compose(rng.sample(seeds, depth), rng)
        if isinstance(chain, Chain):
            return chain
    raise RuntimeError(f"These seeds give no chain of depth {depth}. The last was refused as {chain}.")
