"""Stages over several steps, and checkpoints through verl's real StatefulDataLoader."""

from pathlib import Path

import pytest

from plugin_harness import ALL_RIGHT, MIXED, write_bank, write_rows
from verl_composition import CompositionError, SelectionPolicy

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("queue")]


def by_text(row):
    """The same prompt always has the same outcome, so two runs that draw alike stay alike."""
    return MIXED if sum(row["text"].encode()) % 3 else ALL_RIGHT


@pytest.fixture
def stage_files(tmp_path):
    """Three people's files, which `datasets` could not join."""
    return [
        write_rows(tmp_path / "a.parquet", [f"a{n}" for n in range(6)]),
        write_rows(tmp_path / "b.parquet", [f"b{n}" for n in range(3)], extra_info={"index": "uuid"}, level=3),
        write_rows(tmp_path / "c.parquet", [f"c{n}" for n in range(9)], level="hard"),
    ]


def test_one_file_a_stage_switches_at_given_steps(harness, stage_files):
    run = harness("stages", changes={"data.train_files": stage_files, "composition.stage_steps": [1, 3]})
    steps = [run.step() for _ in range(4)]
    assert [{text[0] for text in step.texts} for step in steps] == [{"a"}, {"b"}, {"b"}, {"c"}]
    assert [step.metrics["stage"] for step in steps] == [1, 2, 2, 3]


def test_one_file_a_stage_switches_on_the_unfiltered_signal(harness, stage_files, plugin_bank):
    def script(row):
        return ALL_RIGHT if "Ada" in row["text"] and row["number"] % 5 else MIXED

    run = harness(
        "stages", script, {"data.train_files": [plugin_bank, *stage_files], "composition.saturation_window": 2}
    )
    assert [run.step().metrics["stage"] for _ in range(5)] == [1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("preset", "files", "changes"),
    [
        ("static", False, {}),
        ("static", False, {"data.shuffle": False}),
        ("stages", False, {"composition.stage_steps": [2, 4]}),
        ("stages", True, {"composition.stage_steps": [2, 4]}),
        ("adaptive", False, {}),
    ],
)
def test_a_resumed_run_submits_what_the_unbroken_run_does(harness, stage_files, tmp_path, preset, files, changes):
    changes = {**changes, "data.train_files": stage_files} if files else changes
    unbroken = harness(preset, by_text, changes)
    unbroken.step()
    unbroken.step()
    checkpoint = unbroken.save(tmp_path / "data.pt")  # with stages, at the very step of a switch
    expected = [unbroken.step() for _ in range(3)]
    resumed = harness(preset, by_text, changes).resume(checkpoint, 2)
    for step in expected:
        again = resumed.step()
        assert (again.texts, again.metrics) == (step.texts, step.metrics)


@pytest.mark.parametrize("preset", ["static", "adaptive"])
def test_resume_at_the_very_end_of_an_epoch(harness, tmp_path, preset):
    changes = {"data.train_files": write_bank(tmp_path / "eight.parquet", range(8)), "composition.filter": "off"}
    unbroken = harness(preset, changes=changes)
    unbroken.step()
    unbroken.step()
    checkpoint = unbroken.save(tmp_path / "data.pt")
    resumed = harness(preset, changes=changes).resume(checkpoint, 2)
    assert [resumed.step().texts for _ in range(3)] == [unbroken.step().texts for _ in range(3)]


def test_a_stage_reached_by_saturation_is_restored(harness, tmp_path):
    def script(row):
        return ALL_RIGHT if row["extra_info"]["depth"] == 1 and row["number"] % 5 else MIXED

    run = harness("stages", script, {"composition.saturation_window": 1})
    assert run.step().depths == {1}
    assert harness("stages").resume(run.save(tmp_path / "data.pt"), 1).step().depths == {2}


class DeeperEachStep(SelectionPolicy):
    def setup(self):
        self.depth, self.groups = 1, 0

    def draw(self, source):
        return self.random_chain(self.depth, source)

    def observe(self, key, outcome):
        self.groups += outcome.mixed

    def end_step(self):
        self.depth += 1
        return {"own/groups": self.groups, "own/group_size": self.group_size}

    def state_dict(self):
        return {"depth": self.depth, "groups": self.groups}

    def load_state_dict(self, state):
        self.depth, self.groups = state["depth"], state["groups"]


@pytest.mark.parametrize("preset", ["static", "adaptive"])
def test_a_users_policy_chooses_the_chains_and_is_resumed(harness, tmp_path, preset):
    changes = {"composition.policy": f"{__name__}:DeeperEachStep", "composition.filter": "off"}
    run = harness(preset, changes=changes)
    first = run.step()
    assert (first.depths, first.metrics["own/groups"], first.metrics["own/group_size"]) == ({1}, 4, 4)
    second = harness(preset, changes=changes).resume(run.save(tmp_path / "data.pt"), 1).step()
    assert (second.depths, second.metrics["own/groups"]) == ({2}, 8)


def plain_checkpoint(harness, path, batches, changes):
    run = harness(None, changes=changes)
    rows = [run.trainer._next_train_batch() for _ in range(batches)]
    return run.save(path), [cell.data[0]["content"] for batch in rows for cell in batch.get("raw_prompt")]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_plain_runs_checkpoint_is_a_warm_start(harness, tmp_path, workers):
    checkpoint, seen = plain_checkpoint(harness, tmp_path / "data.pt", 8, {"data.dataloader_num_workers": workers})
    same_file = harness("static").resume(checkpoint, 8)
    assert len({*seen, *same_file.step().texts[:4], *same_file.step().texts[:4]}) == 40

    smaller = write_bank(tmp_path / "small.parquet", range(12))
    changes = {"data.train_files": smaller, "composition.stage_steps": [8, 9]}
    stages = harness("stages", changes=changes).resume(checkpoint, 8)
    assert [stages.step().depths for _ in range(2)] == [{2}, {3}]
    assert len(harness("adaptive", changes={"data.shuffle": False}).resume(checkpoint, 8).step().trained) == 4


def test_the_state_of_a_users_dataset_class_is_passed_over(harness, tmp_path):
    own = str(Path(__file__).with_name("own_classes.py"))
    changes = {"data.custom_cls.path": own, "data.custom_cls.name": "Bare", "data.dataloader_num_workers": 0}
    checkpoint, _ = plain_checkpoint(harness, tmp_path / "data.pt", 1, changes)
    assert len(harness("adaptive").resume(checkpoint, 1).step().trained) == 4


def test_known_seeds_keep_their_state_in_a_re_prepared_bank(harness, tmp_path):
    run = harness("adaptive", changes={"data.train_batch_size": 32})
    seen = [run.step() for _ in range(2)][-1].metrics["seeds_seen"]
    checkpoint = run.save(tmp_path / "data.pt")
    changes = {"data.train_files": write_bank(tmp_path / "other.parquet", range(10, 45)), "composition.max_depth": 3}
    fresh = harness("adaptive", changes=changes).step().metrics["seeds_seen"]
    warm = harness("adaptive", changes=changes).resume(checkpoint, 2).step().metrics["seeds_seen"]
    assert warm > 0.7 * seen > fresh


@pytest.mark.parametrize(("preset", "files"), [("static", False), ("stages", True), ("adaptive", False)])
def test_a_checkpoint_from_before_there_were_weights_goes_on_exactly(harness, stage_files, tmp_path, preset, files):
    import torch

    changes = {"data.train_files": stage_files} if files else {}
    unbroken = harness(preset, by_text, changes)
    first = unbroken.step()
    state = unbroken.trainer.train_dataloader.state_dict()
    ours = state["dataset_state"]["verl_composition"]
    del ours["shares"], ours["prompts"]["whole" if preset == "adaptive" else "laps"]
    if files:
        ours["prompts"]["turns"] = [len(first.submitted), 0, 0]
    torch.save(state, tmp_path / "data.pt")
    expected = unbroken.step().texts
    assert harness(preset, by_text, changes).resume(tmp_path / "data.pt", 1).step().texts == expected


def test_a_checkpoint_of_a_later_release_is_refused(harness, tmp_path):
    import torch

    run = harness("adaptive")
    run.step()
    state = run.trainer.train_dataloader.state_dict()
    state["dataset_state"]["verl_composition"]["version"] = 2
    torch.save(state, tmp_path / "data.pt")
    with pytest.raises(CompositionError, match=r"data.pt has format version 2.*Upgrade"):
        harness("adaptive").resume(tmp_path / "data.pt", 1).step()
