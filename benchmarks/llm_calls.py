"""Counts the calls that `prepare --analyser llm|hybrid` makes for the MATH bank.

    python benchmarks/llm_calls.py --data FOLDER_WITH_math_train.json

The server is scripted, so this counts calls and says nothing of quality. "accepts" takes every first proposal;
"worst" rejects every Site, which brings on the second choice and so the most calls that any model can cause.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from verl_compose.llm.analyser import analyse_bank
from verl_compose.llm.flags import make_client
from verl_compose.seeds import load_bank
from verl_compose.terminal import show_table
from verl_composition.chains.bank import Bank

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from scripted_composer import composer
from scripted_server import ScriptedServer

SCRIPTS = {"accepts": composer(), "worst": composer(confirm={"same_problem": False})}
PAPER_CALLS_PER_SEED = 11 * 20


def count(bank: Bank, hybrid: bool) -> list[list[object]]:
    rows = []
    # One store for both scripts would hide calls, so each run gets its own.
    for name, script in SCRIPTS.items():
        with ScriptedServer(script) as server, tempfile.TemporaryDirectory() as store:
            analyse_bank(bank, make_client([server.url], server.model, store, concurrency=16), hybrid=hybrid)
        calls, characters = len(server.calls), sum(len(call.prompt) for call in server.calls)
        figures = [f"{calls:,}", f"{calls / len(bank):.2f}", f"{characters / 1e6:.1f}"]
        rows.append(["hybrid" if hybrid else "llm", name, *figures])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    bank = load_bank([parser.parse_args().data / "math_train.json"])
    print(f"{len(bank):,} seeds. The paper's pipeline: up to {PAPER_CALLS_PER_SEED * len(bank):,} calls.")
    header = ["analyser", "script", "calls", "calls a seed", "prompt characters (millions)"]
    show_table(header, [*count(bank, hybrid=False), *count(bank, hybrid=True)])


if __name__ == "__main__":
    main()
