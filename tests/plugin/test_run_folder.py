"""The run folder, the token budget and resumes, in verl's own training loop with a script for the rollouts."""

import hashlib
import shutil
from pathlib import Path

import pandas as pd
import pytest

from async_harness import MODES, AsyncRun
from plugin_harness import ALL_RIGHT, ALL_WRONG, MIXED, RIGHT, WRONG, Group, write_rows
from verl_composition import Bank, CompositionError
from verl_composition.sampling.run_folder import RunFolder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("queue")]

TOKENS, ACCURACY = "composition/tokens_total", "val-core/theirs/acc/mean@1"
OWN_CLASS = {
    "data.custom_cls.path": str(Path(__file__).with_name("own_classes.py")),
    "data.custom_cls.name": "Bare",
    "data.dataloader_num_workers": 0,
}


def script(row):
    """A third of the groups are dropped. Of the validation problems, only "easy" is solved."""
    if row["partition"] == "val":
        return [RIGHT if row["text"] == "easy" else WRONG]
    return ALL_WRONG if row["number"] % 3 == 0 else MIXED


@pytest.fixture
def start(harness, tmp_path):
    """All launches of one test share their folder."""
    validation = write_rows(tmp_path / "val.parquet", ["easy", "hard", "easy"])

    def build(steps, changes=None, mode=None, preset="static", script=script):
        usual = {
            "trainer.default_local_dir": str(tmp_path / "run"),
            "trainer.total_training_steps": steps,
            "trainer.val_before_train": False,
            "trainer.logger": ["console"],
            "data.val_files": validation,
            "composition.check_scorers": False,
        }
        run = AsyncRun(harness(preset, script, MODES.get(mode, {}) | usual | (changes or {})))
        run.trainer.actor_rollout_wg.save_checkpoint = lambda path, *_, **__: Path(path).mkdir(
            parents=True, exist_ok=True
        )
        return run

    return build


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "run")


def resuming(folder, step):
    return {"trainer.resume_mode": "resume_path", "trainer.resume_from_path": f"{folder.root}/global_step_{step}"}


def logged_tokens(folder):
    return pd.read_parquet(folder.groups_folder).groupby("step").tokens.sum().cumsum().to_dict()


def totals(folder):
    return {step: line[TOKENS] for step, line in folder.metrics().items() if step}


def test_the_folder_has_the_manifest_the_bank_all_metrics_and_each_problems_result(start, folder, plugin_bank):
    secrets = {
        "ray_kwargs.ray_init.runtime_env.env_vars.HF_TOKEN": "hush1",
        "reward.custom_reward_function.reward_kwargs": {"judge": "hush2", "more": [{"a": "hush3"}], "edge": 4},
        "trainer.wandb_proxy": "http://me:hush4@127.0.0.1",
        "trainer.rollout_data_dir": None,
        "trainer.default_hdfs_dir": "hdfs://me:hush5@127.0.0.1/runs?signature=hush6",
        "judge.password": 7654321,
    }
    changes = {"trainer.val_before_train": True, "trainer.test_freq": 5, "data.val_batch_size": 2}
    run = start(2, changes | secrets, preset="adaptive").fit()

    manifest, text = folder.manifest(), folder.manifest_file.read_text()
    assert "hush" not in text and "7654321" not in text
    assert manifest["files"][0]["sha256"] == hashlib.sha256(Path(plugin_bank).read_bytes()).hexdigest()
    assert (manifest["versions"]["verl"], manifest["settings"]["composition.mode"]) == ("0.9.1", "adaptive")
    assert manifest["settings"]["reward.custom_reward_function.reward_kwargs.edge"] == 4
    assert manifest["settings"]["data.prompt_key"] == "prompt"
    assert list(Bank.read(folder.bank_file)) == list(Bank.read(plugin_bank))

    metrics, trained = folder.metrics(), [row for row in run.rollouts.rows if row["partition"] == "train"]
    assert [line.get(ACCURACY) for line in metrics.values()] == pytest.approx([2 / 3, None, 2 / 3])
    assert (metrics[0][TOKENS], metrics[2][TOKENS]) == (0, 4 * 2 * len(trained)) and len(trained) > 8
    assert metrics[2]["composition/prompt_tokens_total"] == 4 * 5 * len(trained)
    seconds = metrics[2]["composition/seconds_total"]
    assert metrics[2]["composition/gpu_hours_total"] == pytest.approx(8 * seconds / 3600) and seconds > 0

    before, after = (sorted(results, key=lambda one: one.prompt) for results in folder.validation().values())
    assert before == after and [(one.prompt, one.correct, one.total) for one in after] == [
        ("easy", 2, 2),
        ("hard", 0, 1),
    ]
    assert folder.notes == [] and len(folder.metrics_file.read_text().splitlines()) == 3


@pytest.mark.parametrize("mode", [None, "colocate", "lending"])
def test_a_budget_saves_validates_and_ends_the_run_and_a_relaunch_changes_nothing(start, folder, mode):
    budget = {"composition.token_budget": 150, "trainer.save_freq": 2}
    start(99, budget, mode).fit(kill_after=2)
    start(99, budget | {"trainer.save_freq": -1}, mode).fit()
    *_, before, last = totals(folder).items()
    assert before[1] < 150 <= last[1] and totals(folder) == logged_tokens(folder)
    assert (folder.root / "latest_checkpointed_iteration.txt").read_text() == str(last[0])
    assert list(folder.validation()) == [last[0]] and ACCURACY in folder.metrics()[last[0]]

    written = {file: file.read_bytes() for file in folder.own.rglob("*.*")}
    assert start(99, budget | {"trainer.val_before_train": True}, mode).fit().trained == []
    assert {file: file.read_bytes() for file in folder.own.rglob("*.*")} == written
    assert start(99, {"composition.token_budget": last[1] + 1}, mode).fit().series("tokens_total") == [
        totals(folder)[last[0] + 1]
    ]


def test_a_run_that_was_killed_in_its_final_validation_makes_it_up(start, folder):
    def dying(row):
        assert row["partition"] == "train", "killed"
        return MIXED

    with pytest.raises(AssertionError, match="killed"):
        start(99, {"composition.token_budget": 1}, script=dying).fit()
    import transfer_queue as tq

    tq.kv_clear(keys=list(tq.kv_list()["val"]), partition_id="val")
    assert start(99, {"composition.token_budget": 1}).fit().trained == []
    assert list(folder.validation()) == [1] and folder.metrics()[1][TOKENS] == 32 and ACCURACY in folder.metrics()[1]


@pytest.mark.parametrize("dataset", [{}, OWN_CLASS], ids=["ours", "the user's"])
def test_the_logs_follow_the_checkpoint_that_is_resumed(start, folder, dataset, capsys):
    def longer(row):
        return Group(MIXED, lengths=[7] * 4) if row["partition"] == "train" else [WRONG]

    often = dataset | {"trainer.save_freq": 2, "trainer.test_freq": 1}
    start(6, often).fit()
    first, validated = totals(folder), folder.validation()
    start(99, often | resuming(folder, 2), script=longer).fit(kill_after=3)
    assert totals(folder) == logged_tokens(folder) == {1: first[1], 2: first[2], 3: first[2] + 4 * 28}

    start(7, often).fit()
    assert totals(folder) == logged_tokens(folder) and list(totals(folder).values())[:6] == list(first.values())
    assert {step: folder.validation()[step] for step in range(1, 7)} == validated
    assert len(list(folder.groups_folder.glob("_replaced_*/*"))) == 1 and "lacks" not in capsys.readouterr().out

    for file in sorted(folder.groups_folder.glob("step_*"))[2:4]:
        file.unlink()
    start(8, often).fit()
    assert "lacks steps 3 to 4" in capsys.readouterr().out


def test_a_folder_of_an_earlier_release_is_continued(start, folder):
    import torch

    start(2, {"trainer.save_freq": 2}).fit()
    shutil.rmtree(folder.own)
    (folder.root / "global_step_2/composition.json").unlink()
    state = torch.load(folder.root / "global_step_2/data.pt", weights_only=False)
    del state["dataset_state"]["verl_composition"]["run"]
    torch.save(state, folder.root / "global_step_2/data.pt")
    start(3).fit()
    assert list(logged_tokens(folder)) == [1, 2, 3] and totals(folder) == {3: logged_tokens(folder)[3]}


def test_only_validating_an_old_checkpoint_leaves_the_logs_alone(start, folder):
    start(2, {"trainer.save_freq": 1}).fit()
    before = folder.metrics()
    start(2, resuming(folder, 1) | {"trainer.val_only": True, "trainer.val_before_train": True}).fit()
    assert folder.metrics() == before


def test_an_async_resume_trains_on_no_score_of_the_old_reward(start):
    changes = {"trainer.save_freq": 1, "trainer.v1.colocate_async.num_warmup_batches": 2}
    held = set(start(1, changes, "colocate", script=lambda row: MIXED).fit().queued)
    resumed = start(3, changes, "colocate", script=lambda row: [RIGHT | {"score": 3.0}, WRONG] * 2).fit()
    assert set(resumed.rewards) == held and list(resumed.rewards.values()) == [[3, 0, 3, 0]] * 8

    held = set(resumed.queued)
    resumed = start(4, changes | {"composition.partial_credit": 0.5}, "colocate", script=lambda row: MIXED).fit()
    assert len(held) == 8 and not held & set(resumed.rewards)


def kept(folder, part):
    return sorted(int(path.parent.name.rpartition("_")[2]) for path in folder.root.glob(f"global_step_*/{part}"))


def test_the_users_limit_holds_across_resumes_and_spares_what_was_saved_without_it(start, folder):
    start(1, {"trainer.save_freq": 1}, "colocate").fit()
    for steps in (3, 4, 6):
        start(steps, {"trainer.save_freq": 1, "trainer.max_actor_ckpt_to_keep": 2}, "colocate").fit()
    assert kept(folder, "actor") == kept(folder, "transfer_queue") == [1, 5, 6]
    assert kept(folder, "data.pt") == [1, 2, 3, 4, 5, 6]
    start(4, {"trainer.save_freq": 1, "trainer.max_actor_ckpt_to_keep": 1} | resuming(folder, 1), "colocate").fit()
    assert kept(folder, "actor") == [1, 4, 5, 6]


@pytest.mark.parametrize("key", ["max_actor_ckpt_to_keep", "remove_previous_ckpt_in_save"])
def test_a_limit_of_one_removes_the_old_weights_only_when_the_new_checkpoint_is_whole(start, folder, key):
    from verl.utils.checkpoint.checkpoint_manager import BaseCheckpointManager

    manager, resumable = object.__new__(BaseCheckpointManager), []
    manager.previous_saved_paths = []

    def save(path, remote, step, max_ckpt_to_keep):
        manager.ensure_checkpoint_capacity(max_ckpt_to_keep)
        Path(path).mkdir(parents=True)
        manager.register_checkpoint(path, max_ckpt_to_keep)
        resumable.append(kept(folder, "actor"))

    run = start(3, {"trainer.save_freq": 1, f"trainer.{key}": 1})
    run.trainer.actor_rollout_wg.save_checkpoint = save
    run.fit()
    assert resumable == [[1], [1, 2], [2, 3]] and kept(folder, "actor") == [3]


@pytest.mark.parametrize(
    ("preset", "files", "edit"),
    [
        ("static", 1, lambda rows: rows[3:]),
        ("static", 1, lambda rows: rows[::-1]),
        ("static", 2, lambda rows: rows[5:] + ["new"] * 2),
        ("stages", 2, lambda rows: rows[3:]),
        ("adaptive", 1, lambda rows: rows[3:]),
    ],
)
def test_after_a_resume_on_edited_files_unseen_rows_come_first(harness, tmp_path, preset, files, edit):
    def launch(name, rows):
        paths = [
            write_rows(tmp_path / f"{name}.parquet", rows),
            write_rows(tmp_path / f"{name}2.parquet", ["other"], data_source="b"),
        ]
        changes = {"data.train_files": paths[:files], "composition.filter": "off", "composition.check_scorers": False}
        return harness(preset, changes=changes | {"data.train_batch_size": 2, "composition.max_depth": 1})

    def served(run, steps):
        return [text for _ in range(steps) for text in run.step().texts if text != "other"]

    rows = [f"Row {letter}" for letter in "abcdefghijklmnopqrst"]
    first = launch("first", rows)
    seen = served(first, 6)
    unseen = sorted(row for row in edit(rows) if row not in seen)
    second = launch("second", edit(rows)).resume(first.save(tmp_path / "first.pt"), 6)
    later = served(second, 1)
    later += served(launch("third", edit(rows)).resume(second.save(tmp_path / "second.pt"), 7), 6)
    assert sorted(later[: len(unseen)]) == unseen and len(later) > len(unseen)


def test_a_stop_goes_back_exactly_although_no_step_copies_the_curriculum(harness, tmp_path, monkeypatch):
    from unittest.mock import Mock

    from plugin_harness import write_bank
    from verl_composition import CompositionError, Curriculum

    changes = {
        "data.train_files": write_bank(tmp_path / "bank.parquet", range(800)),
        "trainer.default_local_dir": str(tmp_path),
        "composition.max_gen_batches": 2,
    }
    run = harness("adaptive", lambda row: MIXED if run.trainer.global_steps < 5 else ALL_RIGHT, changes)
    run.trainer.actor_rollout_wg = run.trainer.checkpoint_manager = Mock()
    run.step()
    with monkeypatch.context() as patch:
        patch.setattr(Curriculum, "state_dict", None)
        run.step(), run.step(), run.step()
    curriculum = run.trainer.train_dataset.prompts.curriculum
    expected = curriculum.state_dict()
    with pytest.raises(CompositionError, match="Step 4 is saved"):
        run.step()
    assert curriculum.state_dict() == expected


@pytest.mark.parametrize(
    ("preset", "kind"),
    [("static", "rows"), ("static", "bank"), ("adaptive", "rows"), ("adaptive", "bank"), ("adaptive", "table")],
)
def test_a_moved_folder_names_each_seeds_file_and_row(start, folder, tmp_path, preset, kind):
    from verl_compose import prepare
    from verl_compose.report.seeds import seeds_of_run

    problems = [
        f"Ada has {n} pens and buys {40 - n - 23} more. How many has she now? Box it in \\boxed{{}}."
        for n in range(3, 11)
    ]
    source = train = write_rows(tmp_path / "rows.parquet", problems)
    if kind == "bank":
        prepare(source).write(train := str(tmp_path / "bank.parquet"))
    elif kind == "table":
        source = train = str(tmp_path / "seeds.csv")
        Path(source).write_text("problem,answer\n" + "".join(f"{one},17\n" for one in problems))

    def disputing(row):
        return [WRONG | {"pred": "41"}] * 4 if "has 5 pens" in row["text"] else MIXED

    changes = {"data.train_files": train, "data.cache_dir": str(tmp_path / "cache"), "trainer.save_freq": 9}
    start(9, changes | {"composition.max_depth": 1}, preset=preset, script=disputing).fit()
    for gone in (tmp_path / "cache", Path(source), Path(train)):
        shutil.rmtree(gone) if gone.is_dir() else gone.unlink(missing_ok=True)
    (folder.groups_folder / "step_0000009.parquet").write_text("damaged")
    found = seeds_of_run(folder.root.rename(tmp_path / "moved"))
    name = "rows.parquet" if kind == "bank" else source
    assert sorted((row["file"], row["row"]) for row in found.rows) == [(name, row) for row in range(8)]
    assert all(row["problem"][:20] in problems[row["row"]] and row["answer"] == "17" for row in found.rows)
    if preset == "static":
        assert [(row["row"], row["suggested_answer"]) for row in found.rows if row["suspect"]] == [(2, "41")]
        assert "step_0000009.parquet is damaged" in found.notes[0]


def test_with_async_save_a_stop_leaves_a_checkpoint_that_resumes_before_it_removes_the_last(start, folder):
    """Under that key verl marks no checkpoint, and never asks Megatron to finish the save that would."""
    keys = [f"{role}.checkpoint.async_save" for role in ("actor_rollout_ref.actor", "critic")]
    changes = dict.fromkeys(keys, True) | {"trainer.save_freq": 2, "trainer.max_actor_ckpt_to_keep": 1}
    stopped = start(9, changes, script=lambda row: MIXED if row["number"] < 12 else ALL_WRONG)
    config = stopped.trainer.config
    assert not (config.actor_rollout_ref.actor.checkpoint.async_save or config.critic.checkpoint.async_save)
    with pytest.raises(CompositionError, match="Step 3 is saved"):
        stopped.fit()
    assert kept(folder, "actor") == [3] and start(4, changes).trainer.global_steps == 3
