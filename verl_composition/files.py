"""Output files that appear whole or not at all, and the one way to write and to open parquet."""

import errno
import os
import platform
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from verl_composition.errors import CompositionError

StrPath = str | os.PathLike[str]

_TEMPORARY = re.compile(r"\..*\.verl-compose-(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.tmp", re.DOTALL)
_ABANDONED_SECONDS = 24 * 3600

# Page checksums cover neither page headers nor the footer, so the footer also holds a checksum of the whole file.
# It states its own offset: a tool that rewrites the file and copies the entry does not make the file look damaged.
_SEAL_KEY, _SEAL = "verl_composition.checksum", b"at %016x crc32 %08x"
_SEALED = re.compile(rb"at ([0-9a-f]{16}) crc32 ([0-9a-f]{8})")
_CHUNK_BYTES = 1 << 20


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends normally, and is removed if not."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise CompositionError(f"{target} is a folder. Give the name of a file to write.")
    writer = f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    temporary = target.with_name(f".{target.name[:50]}.verl-compose-{writer}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale(target)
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
def parquet_writer(path: StrPath, schema: pa.Schema, **options: Any) -> Iterator[pq.ParquetWriter]:
    """Yield a writer whose file has checksums, and replaces `path` if the block ends normally."""
    with atomic_path(path) as temporary:
        with (
            _native(temporary, "w") as sink,
            pq.ParquetWriter(sink, schema, write_page_checksum=True, **options) as writer,
        ):
            yield writer
            writer.add_key_value_metadata({_SEAL_KEY: _SEAL % (0, 0)})
        with temporary.open("r+b") as file:
            start, footer = _footer(file)
            offset = start + footer.rindex(_SEAL % (0, 0))
            seal = _SEAL % (offset, _checksum(file, offset))
            file.seek(offset)
            file.write(seal)


@contextmanager
def open_parquet(path: StrPath, *, verify: bool = True) -> Iterator[pq.ParquetFile]:
    """Yield the file. Damage that shows while the block reads it is reported as that, too.

    A file that we wrote is first read through for its checksum. `verify=False` spares that for a look at the footer.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise CompositionError(f"{path}: no such file. Check the path.")
    try:
        with _native(file, "r") as source, pq.ParquetFile(source, page_checksum_verification=True) as parquet:
            if verify and _has_changed(file):
                raise CompositionError(
                    f"{path} is damaged: its checksum differs from the one that it was written with. "
                    "Copy or download it again, or make it again."
                )
            yield parquet
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise CompositionError(
            f"{path} is not a whole parquet file ({error}). Copy or download it again (in a clone: `git lfs pull`); "
            "or, if it holds seeds in another format, run `verl-compose prepare` on it."
        ) from error


def _native(path: Path, mode: str) -> pa.OSFile:
    """By the bytes of its name, which pyarrow could not encode if the locale left some of them undecoded."""
    return pa.OSFile(os.fsencode(path), mode)


def _has_changed(path: Path) -> bool:
    with path.open("rb") as file:
        start, footer = _footer(file)
        return any(
            int(seal[1], 16) == start + seal.start() and int(seal[2], 16) != _checksum(file, start + seal.start())
            for seal in _SEALED.finditer(footer)
        )


def _footer(file: BinaryIO) -> tuple[int, bytes]:
    """Its offset and its bytes. A parquet file ends with the footer, the footer's length, and `PAR1`."""
    end = file.seek(-8, os.SEEK_END)
    return file.seek(end - int.from_bytes(file.read(4), "little")), file.read()


def _checksum(file: BinaryIO, seal_offset: int) -> int:
    """Of every byte but those of the seal."""
    checksum = file.seek(0)
    while chunk := file.read(min(_CHUNK_BYTES, seal_offset - file.tell())):
        checksum = zlib.crc32(chunk, checksum)
    file.seek(len(_SEAL % (0, 0)), os.SEEK_CUR)
    return zlib.crc32(file.read(), checksum)


def _machine() -> str:
    """A name for the place in which a process id has its meaning: containers on one host each count their own."""
    namespace = Path("/proc/self/ns/pid")
    place = f"{platform.node()} {namespace.stat().st_ino if namespace.exists() else ''}"
    return f"{zlib.crc32(os.fsencode(place)):08x}"


def _remove_stale(target: Path) -> None:
    """Remove what this user's killed writers left beside `target`. One on another machine is given a day."""
    of_an_earlier_release = re.compile(rf"\.{re.escape(target.name)}\.[0-9a-f]{{8}}\.tmp")
    for file in target.parent.glob(".*.tmp"):
        named = _TEMPORARY.fullmatch(file.name)
        if not (named or of_an_earlier_release.fullmatch(file.name)):
            continue
        with suppress(OSError):  # another writer was quicker, or the file is not ours to remove
            status = file.lstat()
            if named and named["machine"] == _machine():
                is_stale = _has_ended(int(named["pid"]))
            else:
                is_stale = time.time() - status.st_mtime > _ABANDONED_SECONDS
            if is_stale and status.st_uid == os.getuid():
                file.unlink()


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
    except ProcessLookupError:
        return True
    return False
