"""`verl-compose docs`."""

from pathlib import Path

from verl_compose.cli.flags import FORCE
from verl_compose.cli.terminal import say
from verl_composition.options import option


def command(
    folder: Path = option(Path("verl-composition-docs"), "The folder to write.", "FOLDER"), *, force: bool = FORCE
) -> None:
    """Copy out the manual."""
    from verl_compose.copying import copy_out
    from verl_compose.shipped_files import MANUAL

    count = copy_out(MANUAL, folder, force)
    say(f"Wrote {count} files to {folder}. Begin with {folder / 'README.md'}.")
