"""Shaped rewards, groups of one and tool agents, in verl's trainer with scripted rollouts."""

import asyncio
import json
from unittest.mock import AsyncMock, Mock

import pytest

from plugin_harness import MIXED, RIGHT, WRONG, write_rows
from user_rows import GSM8K, chats, sums, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("queue")]

FORMAT_THEN_VALUE = """
def compute_score(solution_str, ground_truth, **row):
    return ("<answer>" in solution_str) + 2 * (f"<answer>{ground_truth}<" in solution_str)
"""


@pytest.mark.parametrize(("check", "trained"), [(True, [0, 3, 6, 9]), (False, [0, 1, 3, 4])])
def test_a_shaped_reward_needs_no_setting(harness, tmp_path, capsys, check, trained):
    (tmp_path / "mine.py").write_text(FORMAT_THEN_VALUE)
    file = write_rows(tmp_path / "rows.parquet", [f"Add {n} to {17 - n}. Use <answer> tags." for n in range(8)])
    changes = {
        "data.train_files": file,
        "data.val_files": file,
        "reward.custom_reward_function.path": str(tmp_path / "mine.py"),
        "composition.check_scorers": check,
    }
    groups = [[{"score": score} for score in scores] for scores in ([1, 3, 1, 3], [0, 1, 0, 1], [3] * 4)]
    step = harness("static", lambda row: groups[row["number"] % 3], changes).step()
    assert [row["number"] for row in step.trained] == trained
    assert step.metrics["solve_none"] == sum(row["number"] % 3 == 1 for row in step.submitted) / len(step.submitted)
    assert ("score) > 2" if check else "as in verl") in capsys.readouterr().out


def test_rows_that_pass_through_keep_their_share_in_groups_of_one(harness, tmp_path):
    file = write(tmp_path / "rows.parquet", sums(8) + chats(8, GSM8K))
    changes = {"data.train_files": file, "data.train_batch_size": 16, "actor_rollout_ref.rollout.n": 1}
    run = harness("adaptive", lambda row: [RIGHT if row["number"] % 2 else WRONG], changes)
    assert [sum("game" in text for text in run.step().texts) for _ in range(3)] == [8] * 3


def test_an_agent_that_is_stopped_at_a_tool_call_is_cut_off(harness, monkeypatch):
    """verl's own tool agent and parser, with a limit of two turns, around a scripted policy and tool."""
    import transfer_queue as tq
    from verl.experimental.agent_loop.tool_agent_loop import ToolAgentLoop
    from verl.experimental.agent_loop.tool_parser import ToolParser
    from verl.tools.schemas import ToolResponse
    from verl.utils.tensordict_utils import list_of_dict_to_tensordict
    from verl.workers.rollout.replica import TokenOutput

    from verl_composition.plugin.internals import VerlGroupQueue
    from verl_composition.sampling.filter import GroupRules

    trainer = harness("static", lambda row: MIXED).trainer
    trainer.config.actor_rollout_ref.rollout.multi_turn.tool_config_path = "tools.yaml"
    monkeypatch.setattr(trainer, "tokenizer", Mock(decode=lambda ids, **_: bytes(ids).decode()))
    call = f"\\boxed{{17}} <tool_call>{json.dumps({'name': 'add', 'arguments': {}})}</tool_call>"

    def merged(tokens, added, mask, generated):
        return Mock(token_ids=tokens + added), mask + [generated] * len(added), None

    async def rollout(turns, reply="ok"):
        agent = object.__new__(ToolAgentLoop)
        said = [TokenOutput(token_ids=list(turn.encode())) for turn in turns]
        replied = list(reply.encode())
        vars(agent).update(
            max_assistant_turns=2, max_user_turns=None, max_parallel_calls=1, response_length=400, tools={},
            tool_schemas=[], processor=None, rollout_config=Mock(full_determinism=False),
            tool_parser=ToolParser.get_tool_parser("hermes", trainer.tokenizer),
            server_manager=Mock(generate=AsyncMock(side_effect=said)),
            process_multi_modal_info=AsyncMock(return_value={}), _get_mm_processor_kwargs=lambda _: {},
            _assert_mm_supported=Mock(), build_sglang_video_payload=lambda *_: None,
            ct_build_initial_tokens=AsyncMock(return_value=[1]),
            ct_merge_assistant_token=AsyncMock(side_effect=lambda ids, new, mask, *_, **__: merged(ids, new, mask, 1)),
            ct_merge_context_msg=AsyncMock(side_effect=lambda _, __, ids, mask, *a, **k: merged(ids, replied, mask, 0)),
            _call_tool=AsyncMock(return_value=(ToolResponse(text=reply), None, {})),
        )  # fmt: skip
        output = await agent.run({}, raw_prompt=[{"role": "user", "content": "Add."}])
        output.reward_score = 1.0
        return {name: output.as_dict()[name] for name in ("responses", "response_mask", "rm_scores", "extra_fields")}

    scripts = [(["\\boxed{17}"],), ([call, "\\boxed{17}"],), ([call, call],), ([call], "x" * 400)]
    fields = [asyncio.run(rollout(*script)) for script in scripts]
    tags = [{"status": "success", "prompt_len": 1, "response_len": len(one["responses"])} for one in fields]
    tq.kv_batch_put([f"g_{n}_0" for n in range(4)], "train", fields=list_of_dict_to_tensordict(fields), tags=tags)
    queue = VerlGroupQueue(trainer.replay_buffer)
    queue.refresh()
    rollouts = sorted(queue.read(["g"])["g"], key=lambda one: one.keys)
    assert [GroupRules(4, 400).is_cut_off(one) for one in rollouts] == [False, False, True, True]
