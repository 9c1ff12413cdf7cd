"""Output files that appear whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from verl_composition.errors import CompositionError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends normally, and is removed if not."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise CompositionError(f"{target} is a folder. Give the name of a file to write.")
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        raise CompositionError(f"Cannot write {target}: {error.strerror}. Choose another output path.") from error
    try:
        yield temporary
        os.replace(temporary, target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise CompositionError(f"Cannot write {target}: {os.strerror(error.errno)}. Make room for it.") from error
    finally:
        temporary.unlink(missing_ok=True)
