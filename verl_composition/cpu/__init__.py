"""verl on a CPU, for trying a recipe on a laptop: `python -m verl_composition.cpu OVERRIDES...`.

Importing this package changes nothing. verl loads the backend only where `environment` has asked it to.
"""

from verl_composition.cpu.launch import environment, overrides, ray_options, scratch_folder

__all__ = ["environment", "overrides", "ray_options", "scratch_folder"]
