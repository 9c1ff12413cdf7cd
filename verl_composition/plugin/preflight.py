"""Readies a run on the launcher, and stops one that cannot work before Ray starts, and so long before the models load.

The rest of the plugin is imported inside the functions, so that a broken install can still be reported.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hydra import compose
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from verl_composition.errors import CompositionError
from verl_composition.plugin.install import broken

_HOOKS = ("data.custom_cls", "trainer.v1.sampler.custom_sampler", "reward.custom_reward_function")
# These are slow to import, so the check only looks for them.
_NEEDED = ("transfer_queue", "math_verify", "pydantic")


class Preflight(Callback):
    """The Hydra callback of every preset."""

    is_launching = True
    """`python -m verl_composition.plugin` switches this off, and checks the files itself."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        """Only this hook can change the config. Hydra has copied it for verl by the time of `on_job_start`."""
        with _exiting_on_error():
            _check_packages()
            from verl_composition.plugin import cluster, paths

            with cluster.workers_home(config):
                paths.resolve_paths(config, config.hydra.run.dir if config.hydra.job.chdir else ".")
            cluster.place_transfer_queue(config)

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        with _exiting_on_error():
            _check_packages()
            from verl_composition.plugin import async_config, batch_sizes, cluster, launcher, verl_config

            verl_config.check(config)
            verl_config.check_sampler(config)
            batch_sizes.check(config)
            if self.is_launching and not cluster.may_run_elsewhere(config):
                async_config.check_backend(config)
            with cluster.workers_home(config):
                _check_yaml_hooks(config)
                if self.is_launching:
                    launcher.check_launch(config)


@contextmanager
def _exiting_on_error() -> Iterator[None]:
    try:
        yield
    except CompositionError as error:
        # Hydra turns any other exception of a callback into a warning, and goes on.
        raise SystemExit(f"error: {error}") from None


def _check_packages() -> None:
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        raise broken(f"{' and '.join(missing)} cannot be found")
    try:
        import_module("verl_composition.plugin.launcher")
        import_module("verl_composition.reward")
    except Exception as error:
        raise broken(error) from error


def _check_yaml_hooks(config: DictConfig) -> None:
    """A preset overrides the user's YAML, so a reward, dataset or sampler that is set there would be silently lost."""
    from verl_composition.plugin.paths import resolve_paths

    given: Any = OmegaConf.to_container(config.hydra.overrides.task, resolve=False)
    theirs = [flag for flag in given if not flag.lstrip("+~").startswith(("composition=", "composition."))]
    try:
        without = compose(config.hydra.job.config_name, theirs)
    except HydraException:
        return
    resolve_paths(without)
    for hook in _HOOKS:
        own, effective = OmegaConf.select(without, hook), OmegaConf.select(config, hook)
        if own and own.get("path") and not own.path.startswith("pkg://verl_composition"):
            for key in ("path", "name"):
                if own.get(key) not in (None, effective[key]):
                    raise CompositionError(
                        f"Your YAML config sets {hook}.{key}={own[key]}, and the preset would replace it. To keep it, "
                        f"add {hook}.path={own.path} {hook}.name={own.get('name')} to the command line, where it "
                        "overrides the preset. Otherwise remove it from the YAML."
                    )
