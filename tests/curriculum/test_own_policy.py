import json
import sys

import pytest

from manual import blocks
from simulated import make_bank, make_seed, number_of, play, product
from verl_composition import Bank, CompositionError, Curriculum, SelectionPolicy
from verl_composition.plugin.settings import RunSettings

LADDER = {"policy": "ladder:Ladder"}


def even_tails_are_easy(chain):
    return 0.5 if number_of(chain.tail) % 2 else 1.0


@pytest.fixture
def ladder(tmp_path, monkeypatch):
    """The example of docs/curriculum.md, as an importable module."""
    (example,) = blocks("docs/curriculum.md", "python")
    (tmp_path / "ladder.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("ladder", None)


class Pairs(SelectionPolicy):
    def draw(self, source):
        return self.join(self.rng.sample(self.tails(2), 2)) or self.draw(source)


@pytest.mark.parametrize("mode", ["static", "stages", "adaptive"])
def test_the_documented_policy_deepens_the_tails_that_are_solved(ladder, mode):
    curriculum = Curriculum(make_bank(32), LADDER | {"mode": mode})
    play(curriculum, even_tails_are_easy, 3)
    run = play(curriculum, even_tails_are_easy, 1)
    assert {group.chain.depth for group in run.groups if number_of(group.chain.tail) % 2 == 0} == {3}
    assert run.share(lambda group: group.chain.depth == 1) > 0.4
    assert run.metrics[0]["ladder/raised"] >= 16 and run.metrics[0]["groups"] == 32


def test_its_state_is_a_snapshot_that_only_the_same_class_is_given(ladder, caplog):
    running, resumed = (Curriculum(make_bank(32), LADDER) for _ in range(2))
    play(running, even_tails_are_easy, 1)
    state = running.state_dict()
    expected = play(running, even_tails_are_easy, 3)
    resumed.load_state_dict(json.loads(json.dumps(state)))
    assert play(resumed, even_tails_are_easy, 3) == expected
    Curriculum(make_bank(32), {"policy": Pairs}).load_state_dict(state)
    assert "that of the policy Ladder, so Pairs starts afresh" in caplog.text


def test_a_class_is_accepted_and_plain_share_holds_for_it():
    run = play(Curriculum(make_bank(32), {"policy": Pairs, "plain_share": 0.25}), product(lambda number: 0.7), 2)
    assert run.depth == 1.75


def test_a_depth_that_the_bank_cannot_reach_gives_a_shorter_chain(ladder):
    bank = Bank(make_seed(number, head=number < 9, site=number >= 9) for number in range(18))
    linked = {"answer": "tail"}  # Every problem but the first then needs a site.
    assert max(group.chain.depth for group in play(Curriculum(bank, LADDER | linked), lambda chain: 1, 4).groups) == 2
    deepest = {"policy": policy(draw=lambda self, source: self.random_chain(3))}
    assert Curriculum(bank, deepest | linked).draw().depth == 2


def policy(**methods):
    return type("Mine", (SelectionPolicy,), {"draw": lambda self, source: self.random_chain(1), **methods})


@pytest.mark.parametrize(
    "given, words",
    [
        ("no_such_module:Mine", "policy=no_such_module:Mine cannot be imported"),
        ("json:Missing", "policy=json:Missing cannot be imported"),
        ("adaptive", "set the mode instead"),
        ("json:JSONDecoder", "derives from verl_composition.SelectionPolicy"),
        (3, "derives from verl_composition.SelectionPolicy"),
        (SelectionPolicy, "must define draw"),
        (policy(__init__=lambda self: None), "Set its attributes in a method `setup"),
        (policy(draw=lambda self, source: None), "Mine.draw must return a Chain, got None"),
        (policy(), "must return a tail of the source 'rare'"),
        (policy(draw=lambda self, source: self.random_chain(1, source), state_dict=lambda self: {"seen": {1}}), "JSON"),
    ],
)
def test_a_faulty_policy_is_named(given, words):
    bank = make_bank(20)
    with pytest.raises(CompositionError, match=words):
        curriculum = Curriculum(bank, {"policy": given}, sources={next(iter(bank)).id: "rare"})
        for _ in range(2):
            curriculum.draw("rare")
        curriculum.state_dict()


def test_verls_settings_refuse_a_policy_that_cannot_be_imported():
    with pytest.raises(CompositionError, match="no_such_module:Mine cannot be imported"):
        RunSettings.from_mapping({"mode": "adaptive", "policy": "no_such_module:Mine"})
