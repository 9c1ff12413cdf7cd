"""Lets one process at a time change a file, or train in a folder."""

import errno
import fcntl
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from filelock import SoftFileLock, Timeout

from verl_composition.errors import CompositionError

# How long to wait for the lock before we suggest that a killed command left it behind.
_WAIT_SECONDS = 600
# Ray takes a few seconds to end the trainer of a launcher that was killed.
_DYING_SECONDS = 10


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


def claim_run_folder(folder: Path) -> TextIO:
    """Refuse if another process is training in `folder`. Otherwise it is ours until the returned file is closed.

    The system releases this kind of lock when its process dies, and a forked child does not inherit it.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / ".composition.lock").open("a+")
    except OSError as error:
        raise CompositionError(
            f"Cannot write in {folder}: {error.strerror}. Check trainer.default_local_dir."
        ) from error
    deadline = time.monotonic() + _DYING_SECONDS
    while not _take(file):
        if time.monotonic() > deadline:
            with file:
                file.seek(0)
                raise CompositionError(
                    f"Another run is training in {folder} ({file.read()}), and the two would overwrite each other's "
                    "checkpoints and logs. Stop it, or set another trainer.default_local_dir."
                )
        time.sleep(0.2)
    file.truncate(0)
    file.write(f"process {os.getpid()} on {platform.node()}")
    file.flush()
    return file


def _take(file: TextIO) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means that the file system has no locks, which must not keep a run from starting.
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True
