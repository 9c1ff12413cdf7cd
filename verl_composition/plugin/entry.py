"""The `verl.plugins` entry point. It runs on every `import verl`, and only stores the presets with Hydra."""

import sys
from typing import Any

from hydra.core.config_store import ConfigStore

from verl_composition.plugin.install import PLUGIN, broken

PRESETS = ("static", "stages", "adaptive")
REWARDS = f"{PLUGIN}.reward"


def _preset(mode: str, defaults: dict[str, Any]) -> dict[str, Any]:
    # `static` may be given a user's own dataset class, which keeps its workers.
    workers = {} if mode == "static" else {"dataloader_num_workers": 0}
    return {
        # Every key is spelt out, so that Hydra takes `composition.max_depth=4` without a `+`.
        "composition": {**defaults, "mode": mode},
        "data": {"custom_cls": {"path": PLUGIN, "name": "CompositionDataset"}, "gen_batch_size": 1, **workers},
        "trainer": {"v1": {"sampler": {"custom_sampler": {"path": PLUGIN, "name": "CompositionSampler"}}}},
        # `composition.reward` picks a module. We set no `reward_kwargs` and keep verl's default function name,
        # because a user who overrides only the path would inherit both.
        "reward": {"custom_reward_function": {"path": REWARDS + ".${composition.reward}", "name": "compute_score"}},
        "hydra": {"callbacks": {"composition": {"_target_": "verl_composition.plugin.preflight.Preflight"}}},
    }


def _store() -> None:
    try:
        from verl_composition.plugin.settings import defaults

        values = defaults()
    except Exception as error:
        # verl would hide this error, and Hydra would find no preset. Store them anyway, so that `Preflight` reports it.
        print(f"[composition] {broken(error)}", file=sys.stderr)
        values = {"reward": "auto"}
    for mode in PRESETS:
        ConfigStore.instance().store(
            name=mode, node=_preset(mode, values), group="composition", package="_global_", provider="verl-composition"
        )


_store()
