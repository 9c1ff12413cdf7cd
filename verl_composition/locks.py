"""Lets one process at a time read, change and write back a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

from verl_composition.errors import CompositionError

_WAIT_SECONDS = 600


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock is a file beside `path`, since cluster file systems often have no other kind."""
    lock = SoftFileLock(path.with_name(f".{path.name[:200]}.lock"), timeout=_WAIT_SECONDS)
    try:
        with lock:
            yield
    except Timeout as error:
        raise CompositionError(
            f"Another command has been writing {path} for {_WAIT_SECONDS} s. If none is running, remove "
            f"{lock.lock_file}. Then run this command again, which reuses its stored replies."
        ) from error
