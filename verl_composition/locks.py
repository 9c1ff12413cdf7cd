"""Lets one process at a time read, change and write back a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

from verl_composition.errors import CompositionError

# How long to wait for the lock before we suggest that a killed command left it behind.
_WAIT_SECONDS = 600


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file beside `path`. Cluster file systems often do not support the system's own locks."""
    lock = SoftFileLock(path.with_name(f".{path.name[:200]}.lock"), timeout=_WAIT_SECONDS)
    try:
        with lock:
            yield
    except Timeout as error:
        raise CompositionError(
            f"Another command has been writing {path} for {_WAIT_SECONDS} s. If none is running, remove "
            f"{lock.lock_file}. Then run this command again, which reuses its stored replies."
        ) from error
