"""`python -m verl_composition.plugin OVERRIDES...` makes every check that comes before Ray, with no GPU."""

from pathlib import Path

import hydra
import verl.trainer
from omegaconf import DictConfig
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import validate_config

from verl_composition.plugin import verl_config


@hydra.main(str(Path(verl.trainer.__file__).parent / "config"), "ppo_trainer", version_base=None)
def main(config: DictConfig) -> None:
    """A preset's `Preflight` has run by now."""
    if "mode" not in (config.get("composition") or ()):
        raise SystemExit("error: no preset is chosen. Add +composition=static, stages or adaptive.")
    validate_config(config, need_reference_policy(config), need_critic(config))
    settings = verl_config.check(config)
    print(verl_config.describe(config, settings, verl_config.adjust(config, settings)))


if __name__ == "__main__":
    main()
