"""A user's own files in verl's real trainer, loader and queue: composed, passed through, weighed and resumed."""

import json
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import pytest

from plugin_harness import ALL_RIGHT, ALL_WRONG, ENGINE, MIXED, compose, config_folder, configure
from user_rows import GSM8K, HASHES, SYSTEM, chats, row, sums, write
from verl_composition import CompositionError
from verl_composition.chains.record import record_of
from verl_composition.plugin import data_files, preparing
from verl_composition.reward.context import context_of

# The harness gives `datasets` a cache of the tests' own.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("harness")]

UNCHECKED = {"composition.check_scorers": False}


def code(count):
    tests = json.dumps({"inputs": ["1 2\n"], "outputs": ["3\n"]})
    rows = [row("taco", [{"role": "user", "content": f"Write program {n} to add."}], tests, n) for n in range(count)]
    return [one | {"ability": "code", "extra_info": {"index": f"task-{n}"}} for n, one in enumerate(rows)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three files whose types do not join, under names that `datasets` would take for patterns."""
    folder = tmp_path_factory.mktemp("raw")
    return [
        write(folder / "gsm8k[a].parquet", [*sums(24, level=3), *chats(8, GSM8K, level=0)]),
        write(folder / "chat*.parquet", chats(8, agent_name="single_turn_agent", level="easy")),
        write(folder / "code.parquet", code(8)),
    ]


def served(run, count):
    batch = run.trainer._next_train_batch(count)
    names = set(batch.keys()) - {"dummy_tensor", "global_steps"}
    return [{name: batch.get(name)[n].data for name in names} for n in range(count)]


def source(one):
    return one["extra_info"]["composition_source"]


def test_chains_keep_their_tails_rows_and_the_rest_pass_through(harness, files):
    run = harness("stages", changes={"data.train_files": files[0], "composition.stage_depths": [2]})
    assert len(run.trainer.train_dataset) == 32
    rows = served(run, 32)
    chains = [one for one in rows if "depth" in one["extra_info"]]
    assert len(chains) == 24
    for one in chains:
        tail = sums(24)[one["extra_info"]["index"]]
        assert one["raw_prompt"][0] == SYSTEM and one["raw_prompt"][1]["content"].count(HASHES) == 1
        assert (one["data_source"], one["level"], one["reward_model"]) == (GSM8K, 3, tail["reward_model"])
        assert one["extra_info"].items() >= {**tail["extra_info"], "depth": 2}.items()
    passed = sorted((one for one in rows if one not in chains), key=lambda one: one["index"])
    for one, given in zip(passed, chats(8, GSM8K), strict=True):
        assert one["raw_prompt"] == given["prompt"] and one["extra_info"].items() >= given["extra_info"].items()


@pytest.mark.parametrize("own_reward", [False, True])
def test_adaptive_changes_a_tail_only_if_its_scorer_reads_nothing_but_the_gold(harness, tmp_path, own_reward):
    given = []
    for index, count in enumerate(range(23, 90, 6)):
        problem = f"A lorry carries {count} crates of 7 pears. How many pears does it carry? {HASHES}"
        worked = f"It carries {count}*7=<<{count}*7={count * 7}>>{count * 7} pears.\n#### {count * 7}"
        given.append(row(GSM8K, [{"role": "user", "content": problem}], str(count * 7), index, worked))
    changes = {"data.train_files": write(tmp_path / "pears.parquet", given), "composition.min_depth": 2, **UNCHECKED}
    if own_reward:
        (tmp_path / "mine.py").write_text("def compute_score(**row):\n    return 1.0\n")
        changes["reward.custom_reward_function.path"] = str(tmp_path / "mine.py")
    for one in served(harness("adaptive", changes=changes), 8):
        record, tail = record_of(one["extra_info"]), given[one["extra_info"]["index"]]
        assert [bool(part.change) for part in record.parts] == [True] * (record.depth - 1) + [not own_reward]
        count, size = map(int, re.findall(r"\d+", record.parts[-1].problem(one["raw_prompt"][-1]["content"])))
        assert one["reward_model"]["ground_truth"] == str(count * size)
        assert one["extra_info"]["answer"] == (tail["extra_info"]["answer"] if own_reward else "")


@pytest.mark.parametrize("preset", ["static", "adaptive"])
def test_files_whose_types_do_not_join_train_and_validate_together(harness, files, plugin_bank, preset):
    names = [*files, plugin_bank]
    run = harness(
        preset, changes={"data.train_files": names, "data.val_files": names, "data.train_batch_size": 88, **UNCHECKED}
    )
    rows = served(run, 88)
    assert sorted(Counter(one["data_source"] for one in rows).values()) == [8, 8, 32, 40]
    assert {one["agent_name"] for one in rows} == {"single_turn_agent"}
    (batch,) = run.trainer.val_dataloader
    assert {len(column) for column in batch.values()} == {88}
    assert all(context_of(info) for info in [*batch["extra_info"], *(one["extra_info"] for one in rows)])


@pytest.mark.usefixtures("queue")
@pytest.mark.parametrize("preset", ["static", "stages", "adaptive"])
def test_weights_hold_after_filtering_and_over_a_resume(harness, files, tmp_path, preset):
    def script(one):
        odd = sum(one["text"].encode()) % 2
        return {GSM8K: MIXED, "chat": MIXED if odd else ALL_RIGHT, "taco": ALL_WRONG}[source(one)]

    mixed = write(tmp_path / "mixed.parquet", [*sums(8), *chats(8), *chats(4, "taco")])
    changes = {
        "data.train_files": [mixed, mixed] if preset == "stages" else files,
        "data.train_batch_size": 8,
        "composition.weights": {GSM8K: 1, "chat": 3, "taco": 1},
        **UNCHECKED,
    }
    unbroken = harness(preset, script, changes)
    steps = [unbroken.step() for _ in range(2)]
    checkpoint = unbroken.save(tmp_path / "data.pt")
    steps += [unbroken.step() for _ in range(2)]
    for step in steps:
        assert Counter(map(source, step.trained)) == {GSM8K: 2, "chat": 6}
        assert step.metrics["groups"] == len(step.submitted) < 60
        assert (step.metrics["source/chat/share"], step.metrics["source/taco/pass_rate"]) == (0.75, 0)
    resumed = harness(preset, script, changes).resume(checkpoint, 2)
    for step in steps[2:]:
        again = resumed.step()
        assert again.texts == step.texts
        assert again.metrics == step.metrics


@pytest.mark.usefixtures("queue")
def test_adaptive_serves_a_row_less_while_it_is_always_right_or_wrong(harness, files):
    def script(one):
        return (MIXED, ALL_RIGHT, MIXED, ALL_WRONG)[one["extra_info"]["index"] % 4]

    run = harness("adaptive", script, {"data.train_files": files[1], "composition.max_depth": 1, **UNCHECKED})
    counts = Counter(one["extra_info"]["index"] for _ in range(16) for one in run.step().submitted)
    assert min(counts[index] for index in (0, 2, 4, 6)) > 3 * max(counts[index] for index in (1, 3, 5, 7))
    assert min(counts.values()) >= 3


def test_the_users_keys_and_max_samples_are_honoured(harness, tmp_path):
    rows = [{"messages": one["prompt"], "task": one.pop("data_source")} | one | {"prompt": 7} for one in sums(24)]
    changes = {"data.prompt_key": "messages", "data.reward_fn_key": "task", "data.shuffle": False}
    file = write(tmp_path / "keys.parquet", rows)
    changes |= {"data.train_files": file, "data.val_files": file, "data.train_max_samples": 10}
    run = harness("adaptive", changes=changes | {"composition.min_depth": 2, "composition.weights": {GSM8K: 1}})
    rows = served(run, 40)
    assert {one["index"] for one in rows} == set(range(10)) and len(run.trainer.train_dataset) == 10
    assert {(one["task"], one["data_source"], one["prompt"]) for one in rows} == {(GSM8K, GSM8K, 7)}
    assert all("Problem 2" in one["raw_prompt"][-1]["content"] for one in rows)


def test_pictures_composed_rows_and_another_sources_copies_are_served_as_they_are(harness, files, tmp_path, cli):
    cli("build", files[0], "--keep-format", "-o", tmp_path / "built.parquet", "--limit", 4)
    pictures = write(tmp_path / "pictures.parquet", sums(2, "seen", images=["a.png"]))
    data = configure("adaptive", {"data.cache_dir": str(tmp_path)}).data
    assert preparing.prepare_rows(data_files.read(pictures, data), data).left_out == {"has_media": [0, 1]}
    names = [files[0], str(tmp_path / "built.parquet"), write(tmp_path / "copies.parquet", sums(6, "copy"))]
    run = harness(
        "adaptive",
        changes={"data.train_files": names, "composition.min_depth": 3, "composition.max_depth": 3, **UNCHECKED},
    )
    kinds = Counter((one["data_source"], one["extra_info"].get("depth")) for one in served(run, 42))
    assert kinds == {(GSM8K, 3): 24, (GSM8K, None): 8, (GSM8K, 2): 4, ("copy", None): 6}


def test_the_run_says_what_it_took_for_the_instruction(harness, tmp_path, capsys):
    rows = sums(48)
    for one in rows:
        one["prompt"][1]["content"] = one["prompt"][1]["content"].replace(HASHES, "End on a line that has #### first.")
    run = harness(
        "stages", changes={"data.train_files": write(tmp_path / "own.parquet", rows), "composition.min_depth": 3}
    )
    assert "End on a line" in capsys.readouterr().out
    assert served(run, 1)[0]["raw_prompt"][1]["content"].count("End on a line") == 1


def test_a_file_of_problems_and_answers_is_prepared_too(harness, tmp_path):
    lines = [f"Ada has {n} pens and buys 900 more. How many has she now?,{n + 900}\n" for n in range(100, 120)]
    (tmp_path / "seeds.csv").write_text("".join(["problem,answer\n", *lines]))
    run = harness("adaptive", changes={"data.train_files": str(tmp_path / "seeds.csv"), "composition.min_depth": 2})
    assert {one["extra_info"]["depth"] for one in served(run, 4)} == {2}


def test_verls_length_filter_applies_to_raw_files(harness, tmp_path, capsys):
    rows = [*sums(12), *chats(4)]
    rows[12]["data_source"] = "long"
    for one in rows[::2]:
        one["prompt"] = [{"role": "system", "content": "word " * 600}, *one["prompt"][1:]]
    changes = {"data.train_files": write(tmp_path / "long.parquet", rows), **UNCHECKED}
    with pytest.raises(CompositionError, match=r"long\.parquet: 8 of 16 sampled prompts are longer"):
        harness("adaptive", changes=changes)
    run = harness("adaptive", changes=changes | {"data.filter_overlong_prompts": True, "composition.max_depth": 1})
    assert len(run.trainer.train_dataset) == 8 and {one["index"] % 2 for one in served(run, 16)} == {1}
    assert "the source long is left out" in capsys.readouterr().out


def test_json_rows_keep_fields_that_differ_from_row_to_row(harness, tmp_path):
    rows = sums(8)
    for number, one in enumerate(rows):
        one["extra_info"] |= [{"tags": ["a"], "level": 1}, {"level": "hard"}][number % 2]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
    run = harness("adaptive", changes={"data.train_files": str(tmp_path / "rows.jsonl"), "composition.min_depth": 2})
    for one in served(run, 8):
        assert one["extra_info"].items() >= rows[one["index"]]["extra_info"].items()
        assert one["extra_info"]["depth"] > 1


def test_the_cache_goes_by_content_and_survives_races_and_damage(files, tmp_path, capsys):
    data = configure("adaptive", {"data.cache_dir": str(tmp_path / "cache")}).data

    def prepare(name):
        prepared = preparing.prepare_rows(data_files.read(name, data), data)
        return [seed.id for seed in prepared.bank], prepared.left_out

    data_files.read(files[0], data)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(prepare, [files[0]] * 2)
    assert first == second and first[1] == {"conversation": list(range(24, 32))}
    capsys.readouterr()
    assert prepare(str(shutil.copy(files[0], tmp_path / "renamed.parquet"))) == first
    assert "Preparing" not in capsys.readouterr().out
    (bank,) = (tmp_path / "cache").rglob("*.parquet")
    bank.write_bytes(bank.read_bytes()[:-100])
    assert prepare(files[0]) == first
    assert len(prepare(write(tmp_path / "renamed.parquet", sums(5)))[0]) == 5


def test_a_file_that_cannot_be_prepared_is_reported_and_not_cached(tmp_path):
    data = configure("adaptive", {"data.cache_dir": str(tmp_path)}).data
    (tmp_path / "seeds.csv").write_text("problem,answer\nWhat is 14 times 23?,\n")
    with pytest.raises(CompositionError, match=r"seeds\.csv could not be prepared.*no_answer: 1; the first is line 2"):
        preparing.prepare_seeds(tmp_path / "seeds.csv", data)
    assert not list((tmp_path / "composition").iterdir())


def test_rows_that_are_left_out_keep_their_numbers_among_skipped_rows_and_copies(tmp_path):
    data = configure("adaptive", {"data.cache_dir": str(tmp_path)}).data
    seen, first, second = sums(3)
    wrong = first | {"reward_model": {"style": "rule", "ground_truth": "1"}}
    rows = [seen | {"images": ["a.png"]}, *(one | {"images": []} for one in (first, second, first, wrong))]
    prepared = preparing.prepare_rows(data_files.read(write(tmp_path / "mixed.parquet", rows), data), data)
    assert prepared.left_out == {"has_media": [0], "conflicting_duplicate": [1, 3]} and len(prepared.bank) == 1
    pictures = preparing.prepare_rows(data_files.read(write(tmp_path / "pictures.parquet", rows[:1]), data), data)
    assert (pictures.left_out, len(pictures.bank)) == ({"has_media": [0]}, 0)


def test_merged_copies_are_remarked_on(harness, tmp_path, capsys):
    alike = [one | {"extra_info": one["extra_info"] | {"split": "extra"}} for one in sums(3)]
    harness("adaptive", changes={"data.train_files": write(tmp_path / "twice.parquet", sums(8) * 2 + alike)})
    output = capsys.readouterr().out
    assert "8 rows are copies" in output and "duplicates merged: 3" in output and "19 rows, 19 composed" in output


def test_a_thread_prepares_without_forking(tmp_path, monkeypatch):
    data = configure("adaptive", {"data.cache_dir": str(tmp_path)}).data
    asked = [[{"role": "user", "content": f"How many jars are in 17 crates of {n}?"}] for n in range(810)]
    file = data_files.read(
        write(tmp_path / "many.parquet", [row(GSM8K, one, str(17 * n), n) for n, one in enumerate(asked)]), data
    )
    monkeypatch.setattr("os.fork", None)
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(preparing.prepare_rows, file, data).result().bank) == 810


def test_rows_say_that_the_template_opens_the_thinking_and_a_users_reward_is_told(harness, plugin_model, tmp_path):
    from transformers import AutoTokenizer

    shutil.copytree(plugin_model, tmp_path / "model")
    tokenizer = AutoTokenizer.from_pretrained(plugin_model)
    tokenizer.add_tokens(["<think>"])
    tokenizer.chat_template += " <think>"
    tokenizer.save_pretrained(tmp_path / "model")
    (tmp_path / "mine.py").write_text("def compute_score(**row):\n    return 1.0\n")
    own = {"reward.custom_reward_function.path": str(tmp_path / "mine.py")}
    thinks = {"actor_rollout_ref.model.path": str(tmp_path / "model")}
    for changes, expected in [
        ({}, (False, 0)),
        (thinks, (True, 0)),
        ({"composition.partial_credit": 0.5}, (False, 0.5)),
    ]:
        trainer = harness("static", changes=own | changes).trainer
        for dataset in (trainer.train_dataset, trainer.val_dataset):
            context = context_of(dataset[0]["extra_info"])
            assert (context.thinking_open, context.partial_credit) == expected
        assert trainer.config.reward.custom_reward_function.path.endswith("reward.custom") == bool(changes)


def preflight(folder, *flags):
    """Call the preset's callback as Hydra does."""
    with hydra.initialize_config_dir(config_folder(), version_base=None):
        flags = ["+composition=adaptive", f"+data.cache_dir='{folder}'", "composition.check_paths=false", *flags]
        config = hydra.compose("ppo_trainer", [ENGINE, *flags], return_hydra_config=True)
        hydra.utils.instantiate(config.hydra.callbacks.composition).on_job_start(config=config)


def test_faults_in_the_data_stop_the_run_before_ray_starts(files, tmp_path):
    rules = [row("ifeval", [{"role": "user", "content": "Write no comma."}], '{"func": "no_comma"}', 0)]
    Path(cut := tmp_path / "cut.parquet").write_bytes(Path(files[2]).read_bytes()[:-9])
    for flags, message in [
        (["data.train_files='a${x}.parquet'"], r"data\.train_files=a\$\{x\}\.parquet.*Rename the file"),
        ([r"data.val_files=['a\${x}.parquet']"], r"data\.val_files names a\$\{x\}\.parquet"),
        ([f"data.train_files='{cut}'"], r"cut\.parquet is not a whole parquet file"),
        ([f"data.val_files='{write(tmp_path / 'rules.parquet', rules)}'"], "validation ifeval"),
        ([f"data.train_files='{files[2]}'", "composition.weights={tacos:1}"], "names 'tacos'.*They are: taco"),
        ([f"data.train_files='{files[2]}'", "data.prompt_key=text"], r"code\.parquet is not a verl .*`text`"),
    ]:
        with pytest.raises(SystemExit, match=message):
            preflight(tmp_path, *flags)


@pytest.mark.parametrize("plus", ["", "+", "++"])
def test_weights_are_written_with_the_sources_own_names(plus):
    config = compose("+composition=static", plus + "composition.weights={openai/gsm8k:0.7,math-v1.5:0.3}")
    assert config.composition.weights == {GSM8K: 0.7, "math-v1.5": 0.3}
