"""`verl-compose recipes`."""

from pathlib import Path

from verl_compose.cli.flags import FORCE
from verl_compose.cli.terminal import say
from verl_composition.options import option


def command(folder: Path = option(Path("recipes"), "The folder to write.", "FOLDER"), *, force: bool = FORCE) -> None:
    """Copy out the scripts for training, serving, evaluation and the smoke test.

    The scripts that build the paper's data sets go into `FOLDER/datasets`.
    """
    from verl_compose.copying import copy_out
    from verl_compose.shipped_files import RECIPES

    count = copy_out(RECIPES, folder, force)
    say(f"Wrote {count} files to {folder}. Each script takes -h, and {folder / 'smoke.sh'} tries this machine.")
