"""Code rows reach verl's sandbox under the presets' reward. The server here runs nothing: it always prints 2."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plugin_harness import configure
from scored_rows import arguments, chain_row, plain_row

pytestmark = pytest.mark.slow


class PrintsTwo(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        alone = self.server.busy.acquire(blocking=False)
        self.server.seen.append((request["memory_limit_MB"], alone))
        time.sleep(0.02)
        if alone:
            self.server.busy.release()
        self.send_response(200)
        self.end_headers()
        result = {"status": "Success", "run_result": {"status": "Finished", "stdout": "2", "return_code": 0}}
        self.wfile.write(json.dumps(result).encode())


@pytest.fixture
def sandbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), PrintsTwo) as server:
        server.busy, server.seen = threading.Lock(), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_code_goes_to_the_sandbox_within_its_limits_and_mathematics_does_not(sandbox):
    from verl.trainer.ppo.reward import get_custom_reward_fn

    from verl_composition.plugin import verl_config

    limits = {"url": f"http://127.0.0.1:{sandbox.server_port}/run_code", "max_concurrent": 1, "memory_limit_mb": 77}
    config = configure("adaptive", {f"reward.sandbox_fusion.{key}": value for key, value in limits.items()})
    verl_config.adjust(config, verl_config.check(config))
    function = get_custom_reward_fn(config)

    def score(outputs):
        row = plain_row("taco", "", json.dumps({"inputs": ["1", "1"], "outputs": outputs}))
        return function(**arguments(row, "```python\nprint(2)\n```"))["score"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(score, (["2", "2"], ["2", "3"], ["3", "3"]))) == [1, 0.5, 0]
    assert function(**arguments(chain_row("tail"), "\\boxed{196}"))["score"] == 1
    assert sandbox.seen == [(77, True)] * 6
