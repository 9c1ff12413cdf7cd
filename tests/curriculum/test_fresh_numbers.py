import json
import random
from collections import Counter

import pytest

from simulated import make_seed, number_of
from verl_composition import Bank, Curriculum

WRONG = "1003->2003"
MODES = [{"mode": "static"}, {"mode": "stages", "stage_depths": [2]}, {"max_depth": 2}]


def varied_bank(size=24):
    return Bank(make_seed(number, variants=2) for number in range(size))


def play(curriculum, answer, steps):
    """`answer(seed)` is a wrong answer that every rollout gives, or None if the model solves most of them."""
    rng, chains = random.Random(0), []
    for _ in range(steps):
        for chain in [curriculum.draw() for _ in range(24)]:
            parts, left = [], 8
            for seed in chain.seeds:
                given = Counter(
                    answer(seed) or (str(rng.random()) if rng.random() < 0.2 else None) for _ in range(left)
                )
                parts.append({"tried": left, "right": (left := given.pop(None, 0)), "answers": given})
            curriculum.observe(chain.key, left, 8, parts=parts)
            chains.append(chain)
        metrics = curriculum.end_step()
    return chains, metrics


def one_wrong_variant(seed):
    return "41" if seed.variant == WRONG else None


def asked(chains, number):
    return {seed.variant for chain in chains for seed in chain.seeds if number_of(seed) == number}


@pytest.mark.parametrize("settings", MODES, ids=str)
def test_a_wrong_variant_is_barred_and_its_seed_is_not_blamed(settings, caplog):
    curriculum = Curriculum(varied_bank(), settings | {"numbers": "fresh"})
    play(curriculum, one_wrong_variant, 14)
    chains, metrics = play(curriculum, one_wrong_variant, 6)
    assert asked(chains, 3) - {""} == {"1003->3003"} and f"The variant {WRONG} of seed" in caplog.text
    assert (metrics["suspect_variants"], metrics["suspect_seeds"]) == (1, 0)
    rows = curriculum.seeds()
    assert len(rows) == 24 and min(row["pass_rate"] for row in rows) > 0.55


def test_a_seed_with_no_variant_left_has_its_original_number():
    curriculum = Curriculum(varied_bank(), {"mode": "static", "numbers": "fresh"})
    chains, metrics = play(curriculum, lambda seed: "41" if number_of(seed) == 3 and seed.variant else None, 12)
    assert asked(chains[-48:], 3) == {""} and (metrics["suspect_seeds"], metrics["fresh_share"]) == (0, 23 / 24)


def test_reciting_the_original_answer_bars_no_variant():
    curriculum = Curriculum(varied_bank(), {"mode": "static", "numbers": "fresh"})
    _, metrics = play(curriculum, lambda seed: seed.original.answer, 12)
    assert (metrics["suspect_variants"], metrics["fresh_share"]) == (0, 1)


@pytest.mark.parametrize("steps", [2, 14])
def test_a_resume_goes_on_exactly(steps):
    running, resumed = (Curriculum(varied_bank(), {"numbers": "fresh"}) for _ in range(2))
    play(running, one_wrong_variant, steps)
    resumed.load_state_dict(json.loads(json.dumps(running.state_dict())))
    assert play(resumed, one_wrong_variant, 4) == play(running, one_wrong_variant, 4)
    assert resumed.state_dict() == running.state_dict()


def test_original_numbers_change_no_problem():
    chains, metrics = play(Curriculum(varied_bank(), {"numbers": "original"}), one_wrong_variant, 1)
    assert not any(any(chain.variants) for chain in chains) and "fresh_share" not in metrics
