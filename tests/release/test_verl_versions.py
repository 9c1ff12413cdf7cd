"""What a run does under another release of verl. tests/optional/test_releases.py tries the real ones."""

import re

import pytest

from async_harness import MODES
from plugin_harness import configure
from verl_composition.errors import CompositionError
from verl_composition.plugin import verl_config
from verl_composition.plugin.install import broken

pytestmark = pytest.mark.slow

BUFFER = "verl.trainer.ppo.v1.replay_buffer.ReplayBuffer"


@pytest.fixture
def later(monkeypatch):
    monkeypatch.setattr("verl.__version__", "0.9.2")
    return configure("static")


@pytest.mark.parametrize(
    ("version", "warned"),
    [("0.9.0", False), ("0.9.1.post1+local", False), *((one, True) for one in ("0.9.10", "0.10.0.dev", "1.0", "main"))],
)
def test_an_untested_release_that_has_our_names_goes_on_with_a_warning(monkeypatch, capsys, version, warned):
    monkeypatch.setattr("verl.__version__", version)
    assert verl_config.check(configure("static")).curriculum.mode == "static"
    assert (f"this is verl {version}. It has every name" in capsys.readouterr().err) == warned


@pytest.mark.parametrize("name", [f"{BUFFER}._clear_groups", "verl.utils.import_utils.load_extern_object"])
def test_a_missing_name_is_refused_by_name_unless_the_check_is_off(later, monkeypatch, name):
    monkeypatch.delattr(name)
    with pytest.raises(CompositionError, match=rf"this is verl 0.9.2, in which \S+{name.split('.')[-1]} is missing\."):
        verl_config.check(later)
    later.composition.check_verl_version = False
    assert verl_config.check(later).curriculum.mode == "static"


@pytest.mark.parametrize(
    "changed",
    [
        lambda self, uids, partition_id: None,
        lambda self, partition_id, uids, reason: None,
        lambda self, partition_id, reason=None, uids=(): None,
    ],
)
def test_a_call_that_no_longer_fits_is_refused(later, monkeypatch, changed):
    monkeypatch.setattr(f"{BUFFER}._clear_groups", changed)
    with pytest.raises(CompositionError, match=re.escape("_clear_groups no longer takes (self, partition_id, uids)")):
        verl_config.check(later)


def test_a_new_optional_parameter_does_no_harm(later, monkeypatch):
    monkeypatch.setattr(f"{BUFFER}._clear_groups", lambda self, partition_id, uids, reason=None: None)
    assert verl_config.check(later).curriculum.mode == "static"


def test_every_missing_module_and_key_is_named(later, monkeypatch):
    from verl_composition.plugin import contract

    monkeypatch.setitem(contract.CALLS, "verl.moved:function", "")
    later.trainer._set_flag("struct", False)
    del later.trainer["use_v1"]
    expected = r"verl.moved cannot be imported .*; the config key trainer.use_v1 is"
    with pytest.raises(CompositionError, match=expected):
        verl_config.check(later)


@pytest.mark.parametrize("mode", ["colocate", "separate"])
def test_only_an_async_run_needs_a_release_that_resumes_its_queue(later, monkeypatch, mode):
    config = configure("static", MODES[mode] | {"data.train_batch_size": 4})
    verl_config.check(config)
    monkeypatch.delattr("verl.trainer.ppo.v1.trainer_base.PPOTrainer._reissue_inflight_prompts")
    verl_config.check(later)
    with pytest.raises(CompositionError, match="_reissue_inflight_prompts is missing"):
        verl_config.check(config)
    monkeypatch.setattr("verl.__version__", "0.9.0")
    with pytest.raises(CompositionError, match=rf"{mode}_async needs verl 0\.9\.1"):
        verl_config.check(config)


def test_an_earlier_release_is_told_what_works_there_and_not_to_upgrade(monkeypatch):
    monkeypatch.setattr("verl.__version__", "0.8.0.dev")
    with pytest.raises(CompositionError, match=r"this is verl 0\.8\.0\.dev.*docs/scripts\.md") as refusal:
        verl_config.check(configure("static"))
    assert str(broken("no module")) == str(refusal.value) and "pip install" not in str(refusal.value)
