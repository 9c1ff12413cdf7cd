"""usage: python -m verl_composition.plugin +composition=PRESET [OVERRIDES...]

Prints what a run would train on and how it would be scored, and says whether it would start. It takes the arguments
of `python -m verl.trainer.main_ppo`, makes every check that comes before Ray, and needs no GPU. PRESET is static,
stages or adaptive. The exit code is 1 if the run would not start.

example:
  python -m verl_composition.plugin +composition=adaptive actor_rollout_ref.model.path=MODEL \\
      data.train_files=train.parquet data.val_files=test.parquet ...

docs/training.md describes the composition.* keys. Hydra's `--cfg job` prints every key with its value.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def main() -> None:
    if not sys.argv[1:] or {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        sys.exit(0 if sys.argv[1:] else 2)
    if find_spec("verl") is None:
        sys.exit("error: verl is not installed. Run `pip install '.[train]'` in verl-composition's checkout.")
    import hydra
    import verl.trainer

    from verl_composition.plugin.preflight import Preflight

    Preflight.is_launching = False
    hydra.main(str(Path(verl.trainer.__file__).parent / "config"), "ppo_trainer", version_base=None)(_review)()


def _review(config: Any) -> None:
    """The preset's `Preflight` has checked the install and the settings by now."""
    if "mode" not in (config.get("composition") or ()):
        sys.exit("error: no preset is chosen. Add +composition=static, stages or adaptive.")
    from verl_composition.plugin.launcher import review

    plan, faults = review(config)
    print(f"[composition] {plan}", flush=True)
    if faults:
        sys.exit("\n".join(f"error: {fault}" for fault in faults))
    print("OK. Nothing that can be checked on this machine stops the run.")


if __name__ == "__main__":
    main()
