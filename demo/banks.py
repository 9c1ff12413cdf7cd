"""Banks of generated problems, and Chains drawn from them. The miniature in benchmarks/ uses these too."""

import json
import random
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from verl_composition import Bank, Chain, Seed
from verl_composition.chains.composer import Composer
from verl_composition.chains.record import Question
from verl_composition.files import atomic_path

Rows = list[dict[str, str]]


def bank_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.bank.parquet"


def prepared(folder: Path, name: str, rows: Rows) -> Bank:
    """Write a seed file and put it through `verl-compose prepare`, unless `folder` has the bank already."""
    seeds, bank = folder / f"{name}.jsonl", bank_path(folder, name)
    if not bank.exists():
        with atomic_path(seeds) as temporary:
            temporary.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = [sys.executable, "-m", "verl_compose", "prepare", str(seeds), "-o", str(bank)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Bank.read(bank)


def draw_chain(
    seeds: Sequence[Seed], depth: int, rng: random.Random, answer: Question = "tail", shape: str = "line"
) -> Chain:
    """A Chain drawn uniformly from those that the product would build."""
    composer = Composer(answer=answer, shape=shape)
    for _ in range(10_000):
        chain = composer.compose(rng.sample(seeds, depth), rng)
        if isinstance(chain, Chain):
            return chain
    raise RuntimeError(f"These seeds give no chain of depth {depth}. The last was refused as {chain}.")
