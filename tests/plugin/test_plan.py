"""The plan, and the runs that are refused before Ray starts."""

import json
import os
import re
import subprocess
import sys

import pytest

from plugin_harness import configure, write_bank, write_rows
from user_rows import GSM8K, HASHES, SYSTEM, chats, row, sums, write
from verl_composition import CompositionError
from verl_composition.plugin import launcher, verl_config

# The harness gives `datasets` a cache of the tests' own.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("harness")]

MODEL, TOOLS = "actor_rollout_ref.model.path", "actor_rollout_ref.rollout.multi_turn.tool_config_path"
FILTER, LONG = {"data.filter_overlong_prompts": True}, "word " * 600
PENALTY = "reward.reward_kwargs.overlong_buffer_cfg"
LORA = {"actor_rollout_ref.model.lora_rank": 8}


@pytest.fixture
def usual(plugin_model, tmp_path_factory, tmp_path, monkeypatch):
    """A sound run on one machine, on which no Ray cluster has been started."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setenv("VERL_COMPOSITION_PLAN", "")
    return {
        MODEL: plugin_model,
        "actor_rollout_ref.rollout.name": "vllm",
        "actor_rollout_ref.rollout.n": 4,
        "actor_rollout_ref.actor.use_dynamic_bsz": True,
        "algorithm.adv_estimator": "grpo",
        "data.train_files": write(tmp_path / "train.parquet", [*sums(24), *chats(8, GSM8K), *chats(4)]),
        "data.val_files": write(tmp_path / "val.parquet", sums(30)[24:]),
        "data.cache_dir": str(tmp_path_factory.getbasetemp() / "cache"),
        "composition.check_scorers": False,
    }


@pytest.fixture
def review(usual):
    def run(changes=None, preset="adaptive"):
        plan, faults = launcher.review(configure(preset, usual | (changes or {})))
        assert not faults
        return plan

    return run


@pytest.fixture
def refusal(usual):
    """The message with which a launch stops. The check before queueing must give it too."""

    def run(changes, preset="adaptive"):
        with pytest.raises(CompositionError) as error:
            launcher.check_launch(configure(preset, usual | changes))
        assert str(error.value) in map(str, launcher.review(configure(preset, usual | changes))[1])
        return str(error.value)

    return run


def asked(problem, gold="17", source="sums", ending=" Put the result in \\boxed{}."):
    return row(source, [{"role": "user", "content": problem + ending}], gold, 0)


def test_the_plan_says_what_becomes_of_each_source_and_json_holds_it(review, usual, tmp_path):
    train = write(tmp_path / "both.parquet", [*sums(24), *chats(8, GSM8K)] * 3 + [asked("Name a prime.")] * 4)
    plan = review({"data.train_files": train, "composition.check_scorers": True, "composition.max_depth": 4})
    first, second = plan.training
    assert (first.name, first.rows, first.composed, first.passed) == (GSM8K, 96, 72, {"conversation": 24})
    assert (second.rows, second.composed, sum(second.passed.values())) == (4, 0, 4)
    assert first.instructions == [HASHES] and "verl's scorer" in first.scorer and first.correct == "acc is 1"
    assert plan.settings.keys() >= {"depth", "answer", "numbers", "partial credit", "reward manager"}
    assert "1 to 4" in plan.settings["depth"] and plan.settings["reward manager"] == "naive"
    assert json.loads(json.dumps(plan.as_dict()))["training"][0]["composed"] == 72
    screen = str(plan)
    assert "96 rows, 72 composed, 24 pass through (conversation 24)" in screen and len(screen.splitlines()) < 60


def test_the_example_is_a_chain_in_the_models_own_template(review):
    template = "{% for one in messages %}<{{ one.role }}>{{ one.content }}{% endfor %}<go>"
    plan = review({"actor_rollout_ref.model.custom_chat_template": template})
    assert plan.example.startswith(f"<system>{SYSTEM['content']}<user>") and plan.example.endswith("<go>")
    assert plan.example_depth == 2 and "Problem 2" in plan.example and plan.example.count(HASHES) == 1


def test_the_plan_says_where_numbers_can_be_fresh(review, tmp_path):
    rows = sums(24)
    for one in rows[:12]:
        first, second = re.findall(r"\d+", one["prompt"][1]["content"])
        gold = one["reward_model"]["ground_truth"]
        one["extra_info"]["answer"] = f"So {first}+{second} = <<{first}+{second}={gold}>>{gold}.\n#### {gold}"
    (tmp_path / "mine.py").write_text("def compute_score(**row):\n    return 1.0\n")
    changes = {"composition.numbers": "fresh", "data.train_files": write(tmp_path / "worked.parquet", rows)}
    assert re.fullmatch(r"fresh, .*\([1-9]\d*% of 24\)", review(changes).settings["numbers"])
    own = review(changes | {"reward.custom_reward_function.path": str(tmp_path / "mine.py")})
    assert "Tails keep theirs" in own.settings["numbers"]


def test_a_run_prints_its_plan_once(usual, harness, capsys):
    changes = usual | {"data.train_batch_size": 4, "data.max_response_length": 8, "data.seed": 1}
    launcher.check_launch(configure("adaptive", changes))
    at_launch = capsys.readouterr().out
    harness("adaptive", changes=changes)
    assert "24 composed" in at_launch and "24 composed" not in capsys.readouterr().out
    os.environ["VERL_COMPOSITION_PLAN"] = ""  # as in a cluster that was started earlier
    harness("adaptive", changes=changes)
    assert capsys.readouterr().out.count(at_launch[at_launch.index("[composition] verl-composition") :]) == 1


def test_stages_on_two_raw_files_says_that_it_composes_nothing(review, usual):
    plan = review({"data.train_files": [usual["data.train_files"], usual["data.val_files"]]}, "stages")
    assert "warning: stages composes nothing" in str(plan)
    assert [source.composed for source in plan.training] == [0, 0] and plan.example_depth == 1


@pytest.mark.parametrize("preset", ["static", "adaptive"])
def test_validation_problems_in_training_are_counted_and_can_be_left_out(review, usual, harness, tmp_path, preset):
    problems = [one["prompt"][1]["content"].removesuffix(f" {HASHES}") for one in sums(30)[21:27]]
    held_out = [asked(f"Solve the following problem. {text.upper()}") for text in problems]
    changes = {
        "data.train_files": write(tmp_path / "twice.parquet", sums(24) * 2),
        "data.val_files": write(tmp_path / "half.parquet", held_out),
    }
    assert "warning: 3 of 6 validation problems also stand in the training files, in 6" in str(review(changes, preset))
    changes["composition.exclude_validation"] = True
    assert review(changes, preset).training[0].left_out == {"in_validation": 6}
    dataset = harness(preset, changes=usual | changes).trainer.train_dataset
    served = " ".join(dataset[index % 42]["raw_prompt"][-1]["content"] for index in range(200))
    assert len(dataset) == 42 and "Cleo has" in served and not any(text in served for text in problems)


def test_validation_problems_are_found_in_banks_and_inside_finished_chains(review, refusal, plugin_bank, tmp_path, cli):
    held_out = write_bank(tmp_path / "held_out.parquet", range(35, 45))
    changes = {"data.train_files": plugin_bank, "data.val_files": held_out, "composition.exclude_validation": True}
    plan = review(changes)
    assert (plan.overlap.in_training, plan.overlap.problems, plan.training[0].composed) == (5, 10, 35)
    cli("build", plugin_bank, "-o", tmp_path / "chains.parquet", "--per-seed", 3)
    plan = review(changes | {"data.train_files": str(tmp_path / "chains.parquet")}, "static")
    assert plan.overlap.in_training == 5 and plan.overlap.training_rows > 15 and plan.example_depth == 2
    assert "leaves no row to train on" in refusal(changes | {"data.val_files": plugin_bank})


def test_a_source_can_be_kept_from_composing(review, refusal, tmp_path):
    files = [write(tmp_path / "a.parquet", sums(24)), write(tmp_path / "b.parquet", sums(48, "other")[24:])]
    for name in ("other", "b.parquet"):
        plan = review({"data.train_files": files, "composition.never_compose": [name]})
        assert [(one.composed, one.passed) for one in plan.training] == [(24, {}), (0, {"never_compose": 24})]
    assert "names 'othre'" in refusal({"data.train_files": files, "composition.always_compose": ["othre"]})


@pytest.mark.parametrize("preset", ["stages", "adaptive"])
def test_a_preset_that_composes_is_refused_if_no_row_can_be(review, refusal, tmp_path, preset):
    words = [asked(f'Spell "{word}" backwards.', word[::-1]) for word in ("lamp", "river", "stone", "cloud", "apple")]
    changes = {"data.train_files": write(tmp_path / "words.parquet", words)}
    assert "no row can be composed: 0 of 5 rows" in refusal(changes, preset)
    assert review(changes, "static").training[0].rows == 5
    assert review(changes | {"composition.max_depth": 1}, preset).training[0].composed == 0


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("static", {"data.max_prompt_length": 10}, "longer than data.max_prompt_length=10"),
        ("static", {"data.max_prompt_length": 10, **FILTER}, "no rows to train on"),
        ("adaptive", {"data.max_prompt_length": 10, **FILTER}, "no rows to train on"),
        ("stages", {"data.max_prompt_length": 70}, "sampled prompts are longer"),
        ("adaptive", {"data.max_prompt_length": 70}, "next to nothing would be composed"),
        ("static", {"composition.numbers": "fresh"}, "numbers=fresh has no effect"),
        ("adaptive", {MODEL: "/no/such/model"}, "model.path=/no/such/model is neither a folder"),
        ("adaptive", {MODEL: "./models/qwen/4b"}, "is neither a folder"),
        ("adaptive", {MODEL: "."}, "has no config.json"),
        ("static", {"algorithm.adv_estimator": "gae", "critic.model.path": "/no/critic"}, "critic.model.path=/no"),
        ("static", {TOOLS: "tools.yaml"}, "tool_config_path: there is no file tools.yaml"),
        ("static", {TOOLS: "/no/tools.yaml"}, "there is no file /no/tools.yaml"),
        ("static", {"data.val_files": "absent.parquet"}, "data.val_files: there is no file absent.parquet"),
    ],
)
def test_what_cannot_work_is_refused(refusal, preset, changes, message):
    assert message in refusal(changes, preset)


@pytest.mark.parametrize(
    "changes",
    [
        {MODEL: "an-owner/a-model-on-the-hub"},
        {MODEL: "hdfs://models/qwen"},
        {MODEL: "/scratch/model", "trainer.nnodes": 2},
        {MODEL: "/scratch/model", TOOLS: "/scratch/tools.yaml", "composition.check_paths": False},
    ],
)
def test_a_model_that_may_be_elsewhere_is_not_refused_and_the_plan_says_what_is_unchecked(review, changes):
    plan = review(changes)
    assert "lengths are checked only when the trainer starts" in str(plan) and "Problem 2" in plan.example


def test_a_tool_config_is_read_but_its_tools_are_not_made(review, refusal, tmp_path):
    (file := tmp_path / "tools.yaml").write_text("tools: [{class_name: no.Such, tool_schema: {type: function}}]")
    template = {"actor_rollout_ref.model.custom_chat_template": "{{ tools }} {{ messages[-1].content }}"}
    assert review({TOOLS: str(file), **template}).example.startswith("[{'type': 'function'}]")
    file.write_text("tool: []")
    assert "must be YAML with a list `tools`" in refusal({TOOLS: str(file)})


def test_a_source_with_no_weight_is_left_out(review):
    assert [source.left_out for source in review({"composition.weights": {"chat": 0}}).training] == [
        {},
        {"weight_0": 4},
    ]


def test_validation_prompts_are_refused_only_if_verl_would_cut_them(review, refusal, tmp_path):
    changes = {"data.val_files": write_rows(tmp_path / "long.parquet", [LONG, *map(str, range(1500))])}
    assert "1 of 1,501 validation prompts are longer than data.max_prompt_length=512" in refusal(changes)
    assert review(changes | FILTER).validation[0].left_out == {"too_long": 1}
    review(changes | {"trainer.val_before_train": False, "trainer.test_freq": -1})
    # verl filters by one key and cuts by another.
    lengths = {"data.max_prompt_length": 700, "actor_rollout_ref.rollout.prompt_length": 512}
    assert "would cut them" in refusal(changes | FILTER | lengths)
    assert "none left" in refusal({"data.val_files": write_rows(tmp_path / "all.parquet", [LONG]), **FILTER})


def test_long_training_rows_that_verl_would_filter_are_counted_and_not_refused(review, refusal, tmp_path):
    rows = sums(24)
    for one in rows[:12]:
        one["prompt"] = [{"role": "system", "content": LONG}, one["prompt"][1]]
    changes = {"data.train_files": write(tmp_path / "long.parquet", rows * 2)}
    assert "12 of 24 sampled prompts are longer" in refusal(changes)
    (source,) = review(changes | FILTER).training
    assert (source.rows, source.composed, source.left_out) == (48, 24, {"too_long": 24})


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"reward_model.overlong_buffer": {"enable": True, "len": 512}}, f"write {PENALTY}.len"),
        ({"reward_model.reward_kwargs.overlong_buffer_cfg.enable": True}, f"write {PENALTY}.enable"),
        ({"reward_model.reward_manager": "dapo"}, "write reward.reward_manager.name"),
        ({"reward_model.enable": True, "reward_model.model.path": "/rm"}, "write reward.reward_model.model_path"),
        ({"sandbox_fusion.url": "unused"}, "write reward.sandbox_fusion.url"),
        ({f"{PENALTY}.enable": True}, "needs reward.reward_manager.name=dapo"),
        ({"reward_model.enable": False, "reward_model.reward_manager": "naive"}, None),
        ({"reward_model.overlong_buffer": {"enable": False, "len": 512}}, None),
        ({f"{PENALTY}.enable": True, "reward.reward_manager.name": "dapo"}, None),
        ({"reward_model.overlong_buffer.enable": True, "reward.reward_manager.source": "importlib"}, None),
    ],
)
def test_a_key_that_verl_never_reads_is_refused_unless_it_changes_nothing(changes, remedy):
    if remedy is None:
        verl_config.check(configure("static", changes))
    else:
        with pytest.raises(CompositionError, match=remedy):
            verl_config.check(configure("static", changes))


def test_a_run_that_names_no_rollout_engine_is_refused(refusal):
    assert "rollout.name is not set" in refusal({"actor_rollout_ref.rollout.name": "???"})


def test_lora_without_vllm_gets_a_verdict(review, usual, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    assert "needs vLLM" in str(review(LORA))
    _, (fault,) = launcher.review(
        configure("static", usual | LORA | {"actor_rollout_ref.actor.use_dynamic_bsz": False})
    )
    assert "verl refuses these settings" in str(fault) and "micro_batch_size" in str(fault)
    with pytest.raises(CompositionError, match="needs vLLM"):
        launcher.check_launch(configure("static", usual | LORA))


@pytest.mark.parametrize(("flag", "code", "text"), [("--help", 0, "usage:"), ("+composition=static", 1, "pip install")])
def test_the_command_answers_without_verl(flag, code, text):
    hide = "import sys, runpy; sys.modules.update(dict.fromkeys(['verl', 'hydra', 'omegaconf', 'torch']))\n"
    command = [sys.executable, "-c", hide + "runpy.run_module('verl_composition.plugin', run_name='__main__')", flag]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == code and text in result.stdout + result.stderr and "Traceback" not in result.stderr
