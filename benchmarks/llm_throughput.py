"""The client's request rate against scripted servers, beside the rate that its concurrency allows.

    python benchmarks/llm_throughput.py

No model runs: each server is a process on loopback that sleeps and then sends a fixed reply of 4 kB.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection as PipeEnd
from pathlib import Path

from verl_compose.cli.terminal import show_table
from verl_compose.llm.connection import Connection
from verl_compose.llm.request import Request

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from scripted_server import ScriptedServer, completion

PROMPT, REPLY = "word " * 200, completion("word " * 800)


def serve(latency: float, parent: PipeEnd) -> None:
    with ScriptedServer(lambda call: REPLY, latency=latency) as server:
        parent.send(server.url)
        parent.recv()


@contextmanager
def endpoint(latency: float) -> Iterator[str]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=serve, args=(latency, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send("stop")
        process.join()


def measure(endpoints: int, latency: float, concurrency: int, seconds: float) -> list[object]:
    """One whole run is timed: connecting, every request, storing every reply, and closing."""
    count = concurrency * round(seconds / latency)
    with ExitStack() as stack:
        urls = [stack.enter_context(endpoint(latency)) for _ in range(endpoints)]
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        client = Connection(urls, "scripted", concurrency=concurrency).client(folder)
        requests = (Request([{"role": "user", "content": f"{number} {PROMPT}"}]) for number in range(count))
        wall, cpu = time.perf_counter(), time.process_time()
        answered = sum(not reply.failure for _, reply in client.sample(requests))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    rate, allowed = answered / wall, concurrency / latency
    return [
        endpoints,
        latency,
        count,
        f"{allowed:.0f}",
        f"{rate:.0f}",
        f"{rate / allowed:.1%}",
        f"{1000 * cpu / count:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=256)
    parser.add_argument("--latency", type=float, nargs="+", default=[4.0, 2.0, 1.0, 0.5])
    parser.add_argument("--endpoints", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=20, help="The length of each run at the allowed rate.")
    arguments = parser.parse_args()
    show_table(
        ["endpoints", "latency (s)", "requests", "allowed/s", "reached/s", "share", "client CPU ms/request"],
        [
            measure(endpoints, latency, arguments.concurrency, arguments.seconds)
            for endpoints in arguments.endpoints
            for latency in arguments.latency
        ],
    )


if __name__ == "__main__":
    main()
