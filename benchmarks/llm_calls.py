"""Counts the calls that `prepare --analyser llm|hybrid` makes for the MATH bank.

    python benchmarks/llm_calls.py --data FOLDER_WITH_math_train.json

The model is scripted, so this counts calls and says nothing of quality. "accepts" takes every first proposal;
"worst" rejects every Site, which brings on the second choice and so the most calls that any model can cause.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from verl_compose import prepare
from verl_compose.cli.terminal import show_table
from verl_compose.llm.analyser import analyse_bank
from verl_compose.llm.client import Client
from verl_compose.llm.connection import Connection
from verl_compose.llm.request import Reply, Request
from verl_compose.llm.store import ReplyStore
from verl_compose.llm.wire import key_and_body
from verl_composition.analysis.bank import Bank

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from scripted_composer import composer
from scripted_server import Call

SCRIPTS = {"accepts": composer(), "worst": composer(confirm={"same_problem": False})}
PAPER_CALLS_PER_SEED = 11 * 20


class CountingClient(Client):
    """Hands each request straight to a script: HTTP would add minutes and change no count."""

    def __init__(self, script: Callable[[Call], str], store: str) -> None:
        super().__init__(Connection(model="scripted"), [], "", {}, ReplyStore(store))
        self.script, self.characters = script, 0

    async def ask(self, request: Request, index: int = 0) -> Reply:
        call = Call(self.usage.calls, key_and_body(request, self.model, {}, index)[1], {})
        self.usage.calls += 1
        self.characters += len(call.prompt)
        return Reply(self.script(call))


def count(bank: Bank, analyser: str, script: str) -> list[str]:
    with tempfile.TemporaryDirectory() as store:
        client = CountingClient(SCRIPTS[script], store)
        analyse_bank(bank, client, hybrid=analyser == "hybrid")
    calls = client.usage.calls
    return [analyser, script, f"{calls:,}", f"{calls / len(bank):.2f}", f"{client.characters / 1e6:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    bank = prepare([parser.parse_args().data / "math_train.json"])
    print(f"{len(bank):,} seeds. The paper's pipeline: up to {PAPER_CALLS_PER_SEED * len(bank):,} calls.")
    header = ["analyser", "script", "calls", "calls a seed", "prompt characters (millions)"]
    show_table(header, [count(bank, analyser, script) for analyser in ("llm", "hybrid") for script in SCRIPTS])


if __name__ == "__main__":
    main()
