"""The dataset class as verl's real trainer builds it, before any model loads."""

import json
import shutil
from pathlib import Path

import pytest

from plugin_harness import write_bank, write_rows
from verl_composition import CompositionError

pytestmark = pytest.mark.slow

LONG = "word " * 600


def fetch(run, count):
    """The next rows from the trainer's own loader."""
    batch = run.trainer._next_train_batch(count)
    return [{name: batch.get(name)[n].data for name in ("raw_prompt", "extra_info")} for n in range(count)]


def texts(rows):
    return [row["raw_prompt"][-1]["content"] for row in rows]


def test_one_file_serves_training_composed_and_validation_as_it_is(harness):
    run = harness("stages", changes={"composition.stage_depths": [3]})
    assert {row["extra_info"]["depth"] for row in fetch(run, 8)} == {3}
    validation = run.trainer.val_dataset
    assert [validation[n]["extra_info"]["depth"] for n in range(len(validation))] == [1] * 40


def test_a_composed_row_has_the_label_of_its_tail(harness):
    from verl_composition.plugin.reward.auto import compute_score

    row = harness("adaptive", changes={"composition.min_depth": 2}).trainer.train_dataset[0]
    tail = json.loads(row["extra_info"]["chain"])["parts"][-1]
    assert row["raw_prompt"] == row["prompt"] and "Problem 2" in row["prompt"][0]["content"]
    assert row["reward_model"]["ground_truth"] == tail["answer"] == str(tail["site"]["value"] + 900)
    assert compute_score(row["data_source"], f"\\boxed{{{tail['answer']}}}", tail["answer"], row["extra_info"])["links"]


@pytest.mark.parametrize("is_train", [True, False])
def test_a_verl_that_says_which_set_it_builds_is_believed(harness, is_train):
    from verl_composition.plugin import CompositionDataset

    trainer = harness("stages", changes={"composition.stage_depths": [2]}).trainer
    if not is_train:
        del trainer.train_dataset
    data = trainer.config.data
    dataset = CompositionDataset(data.train_files, trainer.tokenizer, data, is_train=is_train)
    assert dataset[0]["extra_info"]["depth"] == (2 if is_train else 1)
    assert not hasattr(dataset, "on_groups_finished")


def test_without_our_sampler_it_is_verls_own_dataset(harness):
    from verl.utils.dataset.rl_dataset import RLHFDataset

    from verl_composition.plugin import CompositionDataset

    trainer = harness("adaptive").trainer
    data = trainer.config.data.copy()
    ours, theirs = (kind(data.train_files, trainer.tokenizer, data) for kind in (CompositionDataset, RLHFDataset))
    assert len(ours) == len(theirs) and ours[3] == theirs[3]


def test_a_derived_class_composes_too(harness):
    own = {"data.custom_cls.path": str(Path(__file__).with_name("own_classes.py")), "data.custom_cls.name": "Derived"}
    (row,) = fetch(harness("stages", changes={**own, "composition.stage_depths": [2]}), 1)
    assert row["raw_prompt"][0]["content"] == "Be brief." and row["extra_info"]["depth"] == 2


@pytest.mark.parametrize("preset", ["static", "adaptive"])
def test_loader_workers_are_switched_off(harness, preset, capsys):
    run = harness(preset, changes={"data.dataloader_num_workers": 8, "data.gen_batch_size": 4})
    assert (run.trainer.train_dataloader.num_workers, run.trainer.train_dataloader.batch_size) == (0, 1)
    assert "data.dataloader_num_workers is 0, not 8" in capsys.readouterr().out


@pytest.mark.parametrize("preset", ["static", "stages", "adaptive"])
def test_a_bank_smaller_than_a_batch_gives_the_steps_asked_for(harness, preset):
    changes = {"data.train_batch_size": 64, "trainer.total_epochs": 2, "trainer.total_training_steps": 500}
    run = harness(preset, changes=changes)
    assert (
        run.trainer.steps_per_epoch * run.trainer.config.trainer.total_epochs >= run.trainer.total_training_steps == 500
    )
    assert len(set(texts(fetch(run, 130)))) >= 30


def test_without_a_number_of_steps_an_epoch_is_one_pass_over_the_seeds(harness):
    assert harness("adaptive", changes={"trainer.total_epochs": 3}).trainer.total_training_steps == 3 * 40 // 4


def test_several_banks_are_one_and_max_samples_limits_the_seeds(harness, tmp_path):
    banks = [write_bank(tmp_path / f"{start}.parquet", range(start, start + 10)) for start in (0, 10)]
    assert len(set(texts(fetch(harness("stages", changes={"data.train_files": banks}), 20)))) == 20
    limited = harness("stages", changes={"data.train_files": banks, "data.train_max_samples": 6})
    assert len(set(texts(fetch(limited, 20)))) == 6


def test_remote_files_go_through_verls_copy_to_local(harness, plugin_bank, tmp_path, monkeypatch):
    monkeypatch.setattr("verl.utils.fs.copy", lambda source, target: shutil.copy(plugin_bank, target))
    run = harness("adaptive", changes={"data.train_files": "hdfs://bank.parquet", "data.cache_dir": str(tmp_path)})
    assert len(run.trainer.train_dataset) == 40


def test_long_rows_are_redrawn_and_never_cut(harness, tmp_path):
    file = write_rows(tmp_path / "rows.parquet", [LONG if n % 10 == 0 else f"row {n}" for n in range(20)])
    run = harness("static", changes={"data.train_files": file})
    assert set(texts(fetch(run, 20))) == {f"row {n}" for n in range(20) if n % 10}
    assert 2 / 22 <= run.trainer.train_dataset.prompts.end_step(0)["redrawn"] < 0.2


def test_long_chains_are_redrawn_and_never_cut(harness, tmp_path):
    banks = [write_bank(tmp_path / "short.parquet"), write_bank(tmp_path / "long.parquet", [50, 51], " word" * 490)]
    run = harness("stages", changes={"data.train_files": banks, "composition.stage_depths": [2]})
    assert max(len(text.split()) for text in texts(fetch(run, 100))) < 512
    assert run.trainer.train_dataset.prompts.end_step(0)["redrawn"] > 0.02


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        (
            "stages",
            {"data.max_prompt_length": 100},
            r"depth 3: 200 of 200.*data.max_prompt_length=100.*longest has \d+",
        ),
        ("adaptive", {"data.max_prompt_length": 10}, r"depth 1.*data.max_prompt_length=10"),
        (
            "static",
            {"actor_rollout_ref.rollout.prompt_length": 10},
            r"bank.parquet: 40 of 40.*rollout.prompt_length=10",
        ),
        ("static", {"data.max_prompt_length": 10, "data.filter_overlong_prompts": True}, "no rows to train on"),
        ("stages", {"composition.stage_steps": [3]}, "composition.stage_steps must give"),
        ("adaptive", {"composition.tail_domains": ["physics"]}, "tail_domains"),
        ("adaptive", {"data.train_files": "absent.parquet"}, "absent.parquet: no such file"),
        ("static", {"data.train_files": []}, "data.train_files is empty"),
    ],
)
def test_data_that_cannot_serve_is_refused_before_models_load(harness, preset, changes, message):
    with pytest.raises(CompositionError, match=message):
        harness(preset, changes=changes)


def test_files_of_the_wrong_kind_are_refused(harness, tmp_path):
    plain = write_rows(tmp_path / "plain.parquet", ["one", "two"])
    seeds = tmp_path / "seeds.jsonl"
    seeds.write_text('{"problem": "1 + 1?", "answer": "2"}\n')
    for preset, changes, message in [
        (
            "stages",
            {"data.train_files": [plain, plain], "composition.stage_depths": [1, 2]},
            "stage_depths needs a bank",
        ),
        ("static", {"data.train_files": str(seeds)}, "seeds.jsonl is not a verl training file: `prompt`"),
        ("static", {"data.train_files": write_rows(tmp_path / "s.parquet", ["x"], prompt="x")}, "list of messages"),
    ]:
        with pytest.raises(CompositionError, match=message):
            harness(preset, changes=changes)


def test_long_validation_prompts_are_filtered_or_refused_and_never_cut(harness, tmp_path):
    changes = {"data.val_files": write_rows(tmp_path / "val.parquet", [LONG, "short"])}
    with pytest.raises(CompositionError, match="1 of 2 validation prompts"):
        harness("static", changes=changes)
    (row,) = harness("static", changes=changes | {"data.filter_overlong_prompts": True}).trainer.val_dataset.dataframe
    assert row["prompt"][0]["content"] == "short"


def test_a_model_without_a_chat_template_is_refused_until_it_is_given_one(harness, plugin_model, tmp_path):
    shutil.copytree(plugin_model, tmp_path / "model", ignore=shutil.ignore_patterns("chat_template*"))
    changes = {"actor_rollout_ref.model.path": str(tmp_path / "model")}
    with pytest.raises(CompositionError, match=r"cannot render a chat prompt.*custom_chat_template"):
        harness("adaptive", changes=changes)
    template = {"actor_rollout_ref.model.custom_chat_template": "{{ messages[0].content }}"}
    assert fetch(harness("adaptive", changes=changes | template), 1)
