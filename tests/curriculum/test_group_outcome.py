import importlib.util
import json
import sys
from itertools import islice
from types import SimpleNamespace

import pytest

from simulated import make_bank, number_of, play, product
from verl_composition import CompositionError, Curriculum, Grader, GroupOutcome

PAIRS = {"mode": "stages", "stage_depths": [2], "answer": "all"}


def response(*answers):
    return "\n".join(f"Problem {number}: \\boxed{{{answer}}}" for number, answer in enumerate(answers, 1))


def test_grades_are_counted_for_the_group_and_for_each_problem():
    chain = Curriculum(make_bank(10), PAIRS).draw()
    first, tail = (seed.answer for seed in chain.seeds)
    texts = [response(first, tail), response(first, 7), response(first, 7), response(41, tail)]
    grades = [Grader().grade(text, chain, tokens=10) for text in texts]
    grades.append(Grader().grade(texts[0], chain, cut_off=True, tokens=50))
    outcome = GroupOutcome.from_grades(grades, chain)
    assert (outcome.correct, outcome.total, outcome.cut_off, outcome.tokens, outcome.lucky) == (1, 5, 1, 90, 1)
    assert outcome.parts == [
        {"tried": 4, "right": 3, "answers": {"41": 1}},
        {"tried": 3, "right": 1, "answers": {"7": 2}},
    ]
    assert outcome == GroupOutcome.from_grades(grades, chain.record)
    assert GroupOutcome.from_grades(grades).parts is None


def test_an_outcome_and_its_counts_teach_the_same():
    whole, counted = Curriculum(make_bank(20)), Curriculum(make_bank(20))
    for correct in range(9):
        whole.observe(whole.draw().key, GroupOutcome(correct, 8, cut_off=1, tokens=99))
        counted.observe(counted.draw().key, correct, 8, 1, 99)
    assert whole.end_step() == counted.end_step() and whole.state_dict() == counted.state_dict()
    with pytest.raises(CompositionError, match="total must be a count"):
        whole.observe(whole.draw().key, 3)


def test_smaller_groups_get_harder_chains_whether_the_size_is_given_or_learnt():
    """At a pass rate of 0.85, a group of 16 is mostly mixed already, and a group of 2 seldom is."""

    def depth(rollouts, given):
        curriculum = Curriculum(make_bank(60), group_size=given)
        play(curriculum, product(lambda number: 0.85), 15, rollouts=rollouts)
        resumed = Curriculum(make_bank(60), group_size=given)
        resumed.load_state_dict(json.loads(json.dumps(curriculum.state_dict())))
        assert resumed.policy.group_size == (given or rollouts)
        return play(resumed, product(lambda number: 0.85), 5, rollouts=rollouts).depth

    assert depth(2, None) > depth(2, 16) + 0.3 and depth(2, 2) > depth(16, None) + 0.3


@pytest.fixture
def trl_example(root, monkeypatch):
    """The example's own code, with the few names that it takes from TRL and its companions replaced."""
    modules = {
        "accelerate.utils": {"gather_object": list},
        "datasets": {"IterableDataset": SimpleNamespace(from_generator=lambda rows: rows()), "load_dataset": None},
        "transformers": dict.fromkeys(("AutoTokenizer", "HfArgumentParser", "TrainerState"))
        | {"TrainerCallback": type("TrainerCallback", (), {})},
        "transformers.trainer_callback": {"ExportableState": object},
        "transformers.trainer_utils": {"get_last_checkpoint": None},
        "trl": dict.fromkeys(("GRPOConfig", "GRPOTrainer")),
    }
    spec = importlib.util.spec_from_file_location("train_with_trl", root / "examples/train_with_trl.py")
    example = importlib.util.module_from_spec(spec)
    with monkeypatch.context() as patch:
        for name, names in modules.items():
            patch.setitem(sys.modules, name, SimpleNamespace(**names))
        spec.loader.exec_module(example)
    return example


def test_the_trl_example_names_a_wrong_label(trl_example):
    bank, logged = make_bank(12), {}
    live = trl_example.Live(Curriculum(bank, PAIRS), group_size=8)
    rows = live.dataset()
    for _ in range(6):
        batch = [row for row in islice(rows, 6) for _ in range(8)]
        seeds = [[bank[id_] for id_ in json.loads(row["key"])[1]] for row in batch]
        texts = [response(*(77 if number_of(seed) == 3 else seed.answer for seed in chain)) for chain in seeds]
        columns = {name: [row[name] for row in batch] for name in ("reward_model", "extra_info", "key")}
        columns |= {"prompts": [row["prompt"] for row in batch], "completion_ids": [[1, 0]] * len(batch)}
        columns |= {"completions": [[{"content": text}] for text in texts], "log_metric": logged.__setitem__}
        live.observe(trl_example.grade(64, 0, **columns), columns)
    suspects = [(row["answer"], row["suggested_answer"]) for row in live.curriculum.seeds() if row["suspect"]]
    assert suspects == [("5003", "77")] and logged["composition/suspect_seeds"] == 1 / 12
