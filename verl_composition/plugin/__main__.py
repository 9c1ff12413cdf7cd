"""usage: python -m verl_composition.plugin +composition=PRESET [OVERRIDES...]

Prints what a run would train on and how it would be scored, and says whether it would start. It takes the arguments
of `python -m verl.trainer.main_ppo`, makes every check that comes before Ray, and needs no GPU. PRESET is static,
stages or adaptive. The exit code is 1 if the run would not start.

example:
  python -m verl_composition.plugin +composition=adaptive actor_rollout_ref.model.path=MODEL \\
      data.train_files=train.parquet data.val_files=test.parquet ...

Write a setting as composition.KEY=VALUE. Hydra's `--cfg job` prints every key with its value.
"""

import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from verl_composition.manual import GET_MANUAL, NO_VERL, terms_in
from verl_composition.plugin.settings import by_presets, shown_default


def main() -> None:
    if not sys.argv[1:] or {"-h", "--help"} & set(sys.argv):
        print(_help())
        sys.exit(0 if sys.argv[1:] else 2)
    if find_spec("verl") is None:
        sys.exit(f"error: {NO_VERL}")
    import hydra
    import verl.trainer

    from verl_composition.plugin.preflight import Preflight

    Preflight.is_launching = False
    hydra.main(str(Path(verl.trainer.__file__).parent / "config"), "ppo_trainer", version_base=None)(_review)()


def _help() -> str:
    lines = [__doc__]
    for presets, keys in by_presets().items():
        lines.append(f"settings of {', '.join(presets)}:")
        for key in keys:
            text = f"{key.metadata['help']} [default: {shown_default(key.name, presets)}]"
            lines.append(textwrap.fill(text, 120, initial_indent=f"  {key.name:<22}", subsequent_indent=" " * 24))
        lines.append("")
    return "\n".join([*lines, *terms_in(" ".join(lines)), "", GET_MANUAL])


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
