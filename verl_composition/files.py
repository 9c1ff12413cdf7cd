"""Output files that appear whole or not at all, and the one way to open parquet."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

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


@contextmanager
def open_parquet(path: StrPath) -> Iterator[pq.ParquetFile]:
    """Yield the file. Damage that shows while the block reads it is reported as that, too."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise CompositionError(f"{path}: no such file. Check the path.")
    try:
        with pq.ParquetFile(file) as parquet:
            yield parquet
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise CompositionError(
            f"{path} is not a whole parquet file ({error}). Copy or download it again (in a clone: `git lfs pull`); "
            "or, if it holds seeds in another format, run `verl-compose prepare` on it."
        ) from error
