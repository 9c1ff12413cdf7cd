"""Copies the recipes or the manual out of the package."""

from collections.abc import Mapping
from pathlib import Path

from verl_compose import shipped_files
from verl_compose.overwriting import copy_of, refuse_overwrite
from verl_composition.errors import CompositionError
from verl_composition.files import atomic_path


def copy_out(patterns: Mapping[str, str], folder: Path, force: bool) -> int:
    """Return the number of files. None is written if one of them is refused."""
    targets = {source: folder.expanduser() / path for source, path in shipped_files.files(patterns).items()}
    if not targets:
        raise CompositionError("This install lacks the files to copy. Install verl-composition again with pip.")
    refuse_overwrite([(target, copy_of(source)) for source, target in targets.items()], targets.keys(), force)
    for source, target in targets.items():
        content = source.read_bytes()
        with atomic_path(target) as temporary:
            temporary.write_bytes(content)
            if content.startswith(b"#!"):  # Whoever may read a script may run it.
                mode = temporary.stat().st_mode
                temporary.chmod(mode | (mode & 0o444) >> 2)
    return len(targets)
