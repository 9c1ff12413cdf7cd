import subprocess
import sys

import pytest

from verl_compose.intervals import wilson
from verl_compose.llm.request import Reply, Request
from verl_compose.llm.store import ReplyStore
from verl_compose.llm.wire import key_and_body
from verl_composition.errors import CompositionError

WRITER = """
import sys
from verl_compose.llm.request import Reply
from verl_compose.llm.store import ReplyStore

store = ReplyStore(sys.argv[1])
for number in range(200):
    store.put(f"{sys.argv[2]}{number}", Reply(sys.argv[2] * 20_000))
    store.put(f"both{number}", Reply(sys.argv[2]))
"""


def test_a_write_torn_at_any_byte_loses_only_its_own_reply(store):
    first, second = Reply("é\n\u2028", "why", "stop", 3, 4), Reply("two")
    writer = ReplyStore(store)
    writer.put("a", first)
    writer.put("b", second)
    (file,) = store.iterdir()
    whole = file.read_bytes()
    for end in range(whole.index(b"\n") + 1, len(whole) - 1):
        file.write_bytes(whole[:end])
        assert (ReplyStore(store).get("a"), ReplyStore(store).get("b")) == (first, None)
    ReplyStore(store).put("b", second)
    assert ReplyStore(store).get("b") == second


def test_two_processes_share_a_store(store):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store, name]) for name in "xy"]
    assert [writer.wait() for writer in writers] == [0, 0]
    replies = ReplyStore(store)
    assert all(replies.get(f"both{number}").text in ("x", "y") for number in range(200))
    assert all(replies.get(f"{name}{number}").text == name * 20_000 for name in "xy" for number in range(200))


def test_a_version_1_store_is_read_and_a_newer_one_refused(store):
    key = "baf992564f8a2c05dbd537ef4c385cff01251ae719656786c432fc1cce668b1a"
    line = (
        f'{{"version":1,"key":"{key}","text":"4","reasoning":"","finish_reason":"stop","tokens":1,"prompt_tokens":9}}'
    )
    store.mkdir()
    (store / "replies-1.jsonl").write_text(f'[1]\n{{"version":1,"key":"bare"}}\n{line}\n')
    # A change to how keys are made would have every user pay for their replies again.
    assert key_and_body(Request([{"role": "user", "content": "2 + 2?"}]), "m", {}, 0)[0] == key
    assert ReplyStore(store).get(key) == Reply("4", "", "stop", 1, 9)
    assert ReplyStore(store).get("bare") is None
    (store / "replies-2.jsonl").write_text('{"version":3}\n')
    with pytest.raises(CompositionError, match="Upgrade"):
        ReplyStore(store).get(key)


@pytest.mark.parametrize(
    "hits, total, interval", [(0, 0, (0, 1)), (0, 20, (0, 0.1611)), (81, 263, (0.2553, 0.3662)), (20, 20, (0.8389, 1))]
)
def test_wilson_interval(hits, total, interval):
    assert wilson(hits, total) == pytest.approx(interval, abs=1e-4)
