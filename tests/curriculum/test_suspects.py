import json
import random
from collections import Counter

import pytest

from simulated import make_bank, make_seed, number_of
from verl_composition import Bank, CompositionError, Curriculum

DEEP = {"mode": "stages", "stage_depths": [3]}
PLAIN = {"mode": "static"}


def mislabelled(*numbers):
    """A policy that is nearly always right, so it disagrees with the labels of `numbers`."""

    def answer(number, position, rng):
        if rng.random() < 0.15:
            return str(rng.randrange(1000))
        return f"true {number}" if number in numbers else None

    return answer


def play(curriculum, answer, steps, batch=40):
    """`answer(number, position, rng)` is a wrong answer, or None for the label. Returns the Chains and last metrics."""
    rng, chains = random.Random(0), []
    for _ in range(steps):
        for chain in [curriculum.draw() for _ in range(batch)]:
            parts, left = [], 8
            for position, seed in enumerate(chain.seeds):
                given = Counter(answer(number_of(seed), position, rng) for _ in range(left))
                parts.append({"tried": left, "right": (left := given.pop(None, 0)), "answers": given})
            curriculum.observe(chain.key, left, 8, parts=parts)
            chains.append(chain)
        metrics = curriculum.end_step()
    return chains, metrics


def suspects(curriculum):
    return {int(row["problem"][5:9]) - 1000: row["suggested_answer"] for row in curriculum.seeds() if row["suspect"]}


def depths_with(chains, *numbers):
    return Counter(chain.depth for chain in chains if any(number_of(seed) in numbers for seed in chain.seeds))


@pytest.mark.parametrize(
    "settings", [PLAIN, DEEP, {}, {"min_depth": 2}, {"min_depth": 4, "shape": "tree", "answer": "all"}], ids=str
)
def test_wrong_labels_are_named_leave_the_chains_and_are_retried_alone(settings, caplog):
    bank = make_bank(40)
    curriculum = Curriculum(bank, settings)
    play(curriculum, mislabelled(3, 17), 30)
    assert suspects(curriculum) == {3: "true 3", 17: "true 17"}
    assert [(row["suspect"], row["answer"]) for row in curriculum.seeds()[:3]].count((True, "5003")) == 1
    assert caplog.text.count("is suspect") == 2 and "label is '5003', but rollouts agree on 'true 3'" in caplog.text

    chains, metrics = play(curriculum, mislabelled(3, 17), 12)
    assert set(depths_with(chains, 3, 17)) == {1} and 4 <= depths_with(chains, 3, 17)[1] <= 8
    assert all(chain.answer == bank[chain.tail.id].answer for chain in chains)
    assert metrics["suspect_seeds"] == 2 / 40


def test_adaptive_names_wrong_labels_although_it_shuns_what_is_never_solved():
    curriculum = Curriculum(make_bank(200), {"max_depth": 1})
    play(curriculum, mislabelled(3, 17, 90), 3, batch=200)
    assert set(suspects(curriculum)) == {3, 17, 90}


@pytest.mark.parametrize("suspects_setting, source, looks", [("bar", "b", 4), ("bar", "a", 0), ("keep", "b", 0)])
def test_doubts_get_a_bounded_share_of_their_own_sources_draws(suspects_setting, source, looks):
    bank = make_bank(80)
    sources = {seed.id: "ab"[number_of(seed) % 2] for seed in bank}
    first = Curriculum(bank, PLAIN)
    play(first, mislabelled(*range(1, 40, 2)), 1, batch=80)
    state = first.state_dict()
    state["ledger"]["doubts"] = [0, [seed.id for seed in bank]]
    settings = {"min_depth": 2, "max_depth": 2, "suspects": suspects_setting}
    curriculum = Curriculum(bank, settings, sources=sources)
    curriculum.load_state_dict(state)
    alone = [number_of(chain.tail) for chain in (curriculum.draw(source) for _ in range(100)) if chain.depth == 1]
    assert len(set(alone)) == len(alone) == looks and set(alone) <= set(range(1, 40, 2))


def test_a_suspect_that_the_policy_learns_to_solve_returns():
    curriculum = Curriculum(make_bank(40), DEEP)
    play(curriculum, mislabelled(3), 8)
    assert 3 in suspects(curriculum)
    chains, _ = play(curriculum, mislabelled(), 8)
    assert not suspects(curriculum) and depths_with(chains, 3)[3]


def test_keep_names_suspects_and_changes_no_draw():
    kept, blind = (Curriculum(make_bank(40), DEEP | {"suspects": "keep"}) for _ in range(2))
    assert play(kept, mislabelled(3), 8)[0] == play(blind, mislabelled(), 8)[0]
    assert list(suspects(kept)) == [3]


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda number, position, rng: str(rng.randrange(60)) if number < 4 else None, id="hard"),
        pytest.param(lambda number, position, rng: "7" if number < 4 and rng.random() < 0.5 else None, id="half"),
        pytest.param(lambda number, position, rng: "0", id="collapsed"),
        pytest.param(lambda number, position, rng: str(5000 + number), id="the label, refused"),
    ],
)
def test_other_failures_are_not_suspect(answer):
    curriculum = Curriculum(make_bank(40), PLAIN)
    play(curriculum, answer, 12)
    assert suspects(curriculum) == {}


def test_a_seed_that_fails_only_after_a_link_is_not_suspect_for_long():
    curriculum = Curriculum(make_bank(40), DEEP)
    chains, _ = play(curriculum, lambda number, position, rng: "7" if number == 3 and position else None, 12)
    assert suspects(curriculum) == {} and depths_with(chains[-160:], 3)[3]


@pytest.mark.parametrize("settings", [DEEP, {"min_depth": 2}, DEEP | {"head_domains": ["physics"]}], ids=str)
def test_a_bank_of_wrong_labels_still_draws_and_does_not_flood_the_log(settings, caplog):
    bank = Bank(make_seed(number, domain="physics" if number < 10 else "math") for number in range(40))
    curriculum, wrong = Curriculum(bank, settings), range(10 if "head_domains" in settings else 40)
    chains, metrics = play(curriculum, mislabelled(*wrong), 8, batch=80)
    assert metrics["suspect_seeds"] == len(wrong) / 40 and {chain.depth for chain in chains[-40:]} == {1}
    assert caplog.text.count("is suspect") <= 5 * 8


def test_the_measure_of_progress_keeps_its_suspects():
    curriculum = Curriculum(make_bank(40), {"uniform_share": 1})
    _, metrics = play(curriculum, mislabelled(*range(10)), 30)
    assert metrics["suspect_seeds"] == 0.25
    assert metrics["uniform_pass_rate"] == pytest.approx(0.75 * 0.85, abs=0.03)


def test_a_retry_is_of_the_source_that_was_asked_for():
    bank = make_bank(40)
    curriculum = Curriculum(bank, DEEP, sources={seed.id: "ab"[number_of(seed) % 2] for seed in bank})
    play(curriculum, mislabelled(3), 8)
    assert not depths_with([curriculum.draw("a") for _ in range(200)], 3)
    assert curriculum.draw("b").seed_ids == [make_seed(3).id]


@pytest.mark.parametrize("settings", [DEEP, {}], ids=str)
@pytest.mark.parametrize("steps", [2, 20])
def test_a_resume_goes_on_exactly(settings, steps):
    running, resumed = (Curriculum(make_bank(40), settings) for _ in range(2))
    play(running, mislabelled(3, 17), steps)
    resumed.load_state_dict(json.loads(json.dumps(running.state_dict())))
    assert play(resumed, mislabelled(3, 17), 8) == play(running, mislabelled(3, 17), 8)
    assert resumed.state_dict() == running.state_dict()


def test_a_mended_label_starts_afresh_and_a_newer_ledger_is_refused():
    old = Curriculum(make_bank(40), DEEP)
    play(old, mislabelled(3, 17), 8)
    new = Curriculum(Bank(make_seed(number, answer=99 if number == 3 else None) for number in range(40)), DEEP)
    new.load_state_dict(state := old.state_dict())
    assert list(suspects(new)) == [17]
    state["ledger"]["version"] += 1
    with pytest.raises(CompositionError, match="Upgrade"):
        new.load_state_dict(state)


@pytest.mark.parametrize("records_labels", [True, False])
@pytest.mark.parametrize("settings", [{}, {"suspects": "keep"}], ids=str)
def test_a_mended_seed_is_served_in_the_next_lap_with_nothing_held_against_it(settings, records_labels):
    def answer(number, position, rng):
        """Seed 3 becomes a suspect. Seed 5 does not, because its answers are scattered."""
        return {3: "99", 5: "98" if rng.random() < 0.15 else str(rng.random())}.get(number)

    old = Curriculum(make_bank(40), settings | {"uniform_share": 1})
    play(old, answer, 12)
    assert list(suspects(old)) == [3]
    state = old.state_dict()
    if not records_labels:
        del state["labels"], state["absent"]
    new = Curriculum(Bank(make_seed(number, answer={3: 99, 5: 98}.get(number)) for number in range(40)), settings)
    new.load_state_dict(state)
    assert new.match == (38, 2, 0, 0)
    assert {row["answer"] for row in new.seeds() if row["pass_rate"] is None and not row["groups"]} == {"98", "99"}
    assert {3, 5} <= {number_of(new.draw().tail) for _ in range(42)}


@pytest.mark.parametrize("hard_seeds, named", [(0, {0, 1}), (12, {0})])
def test_a_repeated_mistake_is_suspect_only_where_mistakes_are_rare(hard_seeds, named):
    def answer(number, position, rng):
        repeats = number == 0 or (number <= 1 + hard_seeds and rng.random() < 0.4)
        return f"usual {number}" if repeats else str(rng.random()) if number <= 1 + hard_seeds else None

    curriculum = Curriculum(make_bank(40), PLAIN)
    play(curriculum, answer, 8)
    assert set(suspects(curriculum)) == named


def test_the_table_needs_no_verdicts():
    curriculum = Curriculum(make_bank(4), PLAIN)
    for correct in (6, 2):
        curriculum.observe(curriculum.draw().key, correct, 8)
    found = [(row["groups"], row["pass_rate"], row["suspect"]) for row in curriculum.seeds()]
    assert found == [(1, 0.25, False), (1, 0.75, False), (0, None, False), (0, None, False)]
