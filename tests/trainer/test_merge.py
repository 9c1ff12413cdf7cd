"""What a CPU run leaves behind, through recipes/eval.sh and `report`. verl's merger is real; `vllm` is a stand-in."""

import json
import re
import subprocess

import pytest

from fake_vllm import install_fake_vllm

pytestmark = pytest.mark.slow


def test_a_checkpoint_is_merged_served_and_loads_as_the_trained_model(static_run, root, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    (tmp_path / "own.json").write_text(json.dumps([{"problem": "Double 2.", "answer": 4}]))
    command = [root / "recipes/eval.sh", static_run.checkpoints, "own.json", "-n", "1", "-o", "out dir"]
    done = subprocess.run(command, cwd=tmp_path, env=install_fake_vllm(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (merged,) = (tmp_path / "out dir").glob("merged-*")
    assert json.loads((tmp_path / "vllm.json").read_text())["arguments"][1] == str(merged)
    assert "global_step_3@" in json.loads((tmp_path / "out dir/result.json").read_text())["settings"]["model"]

    model, loading = AutoModelForCausalLM.from_pretrained(merged, dtype=torch.bfloat16, output_loading_info=True)
    assert not any(loading.values()), loading
    shard = torch.load(static_run.checkpoints / "global_step_3/actor/model_world_size_1_rank_0.pt", weights_only=False)
    trained = {name: getattr(tensor, "_local_tensor", tensor).bfloat16() for name, tensor in shard.items()}
    torch.testing.assert_close(model.state_dict(), trained, rtol=0, atol=0)
    start = AutoModelForCausalLM.from_pretrained(static_run.model, dtype=torch.bfloat16).state_dict()
    assert any(not torch.equal(start[name], tensor) for name, tensor in trained.items())

    tokenizer = AutoTokenizer.from_pretrained(merged)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Double 2."}], add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    said = model.generate(prompt["input_ids"], max_new_tokens=1, do_sample=False)[0, -1:]
    assert re.fullmatch(r"\\boxed\{\d+\}", tokenizer.decode(said).strip())


def test_the_report_reads_what_verls_file_logger_wrote(static_run, cli, tmp_path):
    shown = cli("report", f"run={static_run.metrics_file}", "-o", tmp_path / "report.html").stdout
    last = static_run.metrics[-1]
    shares = " +".join(f"{last[f'composition/{name}']:.1%}" for name in ("solve_all", "solve_none", "mixed"))
    assert re.search(f"run +3 +{shares}", shown)
    assert "Rollouts a kept group</b>" in (tmp_path / "report.html").read_text()
