"""Stops a run that cannot work before Ray starts, and so long before the models load.

The rest of the plugin is imported inside the functions, so that a broken install can still be reported.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from hydra import compose
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from verl_composition.errors import CompositionError
from verl_composition.plugin.install import broken

if TYPE_CHECKING:
    from verl_composition.plugin.settings import RunSettings

_HOOKS = ("data.custom_cls", "trainer.v1.sampler.custom_sampler", "reward.custom_reward_function")
# These are slow to import, so the check only looks for them.
_NEEDED = ("transfer_queue", "math_verify", "pydantic")


class Preflight(Callback):
    """The Hydra callback of every preset."""

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            _check_packages()
            from verl_composition.plugin import batch_sizes, verl_config

            settings = verl_config.check(config)
            verl_config.check_sampler(config)
            batch_sizes.check(config)
            _check_yaml_hooks(config)
            if verl_config.has_our_dataset(config):
                _check_data(config, settings)
        except CompositionError as error:
            # Hydra turns any other exception of a callback into a warning, and goes on.
            raise SystemExit(f"error: {error}") from None


def _check_packages() -> None:
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        raise broken(f"{' and '.join(missing)} cannot be found")
    try:
        import_module("verl_composition.plugin.verl_config")
        import_module("verl_composition.reward")
    except Exception as error:
        raise broken(error) from error


def _check_data(config: DictConfig, settings: "RunSettings") -> None:
    """Read and prepare the files, and try their scorers. The dataset does the same later, from the cache."""
    from verl_composition.plugin.data_files import file_names, paths_of, read_all
    from verl_composition.plugin.scorers import say_scorers, try_scorers
    from verl_composition.plugin.training_set import TrainingSet
    from verl_composition.sampling.source_rows import JoinedRows

    data = config.data
    train, validation = file_names(data, "train_files"), file_names(data, "val_files")
    # Files that are not on this machine may be in HDFS, or on the node where the trainer will run.
    if all(map(paths_of, train)):
        found = TrainingSet(train, data.get("train_max_samples", -1), data, settings)
        say_scorers("training", try_scorers(config, settings.training, "training", JoinedRows(found.all_rows())))
    if all(map(paths_of, validation)):
        files = read_all(validation, data.get("val_max_samples", -1), data, settings.curriculum.seed)
        table = JoinedRows(file.rows(data) for file in files)
        say_scorers("validation", try_scorers(config, settings.training, "validation", table))


def _check_yaml_hooks(config: DictConfig) -> None:
    """A preset overrides the user's YAML, so a reward, dataset or sampler that is set there would be silently lost."""
    given: Any = OmegaConf.to_container(config.hydra.overrides.task, resolve=False)
    theirs = [flag for flag in given if not flag.lstrip("+~").startswith(("composition=", "composition."))]
    try:
        without = compose(config.hydra.job.config_name, theirs)
    except HydraException:
        return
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
