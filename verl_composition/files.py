"""Atomic writes, and parquet files with checksums."""

import errno
import hashlib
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
# We cannot tell whether a process on another machine is alive, so its temporary file is removed at this age.
_ABANDONED_SECONDS = 24 * 3600

# Page checksums cover neither page headers nor the footer, so the footer also holds a checksum of the whole file.
# That entry records its own offset. If another tool rewrites the file and copies the entry, it moves and is ignored.
_CHECKSUM_KEY, _CHECKSUM_ENTRY = "verl_composition.checksum", b"at %016x crc32 %08x"
_CHECKSUM_PATTERN = re.compile(rb"at ([0-9a-f]{16}) crc32 ([0-9a-f]{8})")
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
        _remove_stale(target.parent)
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
            writer.add_key_value_metadata({_CHECKSUM_KEY: _CHECKSUM_ENTRY % (0, 0)})
        with temporary.open("r+b") as file:
            start, footer = _footer(file)
            offset = start + footer.rindex(_CHECKSUM_ENTRY % (0, 0))
            entry = _CHECKSUM_ENTRY % (offset, _checksum(file, offset))
            file.seek(offset)
            file.write(entry)


@contextmanager
def open_parquet(path: StrPath, *, verify: bool = True) -> Iterator[pq.ParquetFile]:
    """Open a parquet file, and raise `CompositionError` for damage, also if it shows only while the block reads.

    Checking our checksum reads the whole file. Pass `verify=False` if you need only the footer.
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


def is_our_parquet(path: Path) -> bool:
    """Whether `parquet_writer` wrote this file, and no other program has rewritten it."""
    with suppress(OSError), path.open("rb") as file:
        return _checksum_entry(file) is not None
    return False


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_CHUNK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _native(path: Path, mode: str) -> pa.OSFile:
    """Open by the name's bytes, because pyarrow cannot encode a name that is invalid in the current locale."""
    return pa.OSFile(os.fsencode(path), mode)


def _has_changed(path: Path) -> bool:
    with path.open("rb") as file:
        entry = _checksum_entry(file)
        return entry is not None and int(entry[2], 16) != _checksum(file, int(entry[1], 16))


def _checksum_entry(file: BinaryIO) -> re.Match[bytes] | None:
    start, footer = _footer(file)
    return next((one for one in _CHECKSUM_PATTERN.finditer(footer) if int(one[1], 16) == start + one.start()), None)


def _footer(file: BinaryIO) -> tuple[int, bytes]:
    """Return the footer's offset and bytes. A parquet file ends with the footer, the footer's length, and `PAR1`."""
    end = file.seek(-8, os.SEEK_END)
    return file.seek(end - int.from_bytes(file.read(4), "little")), file.read()


def _checksum(file: BinaryIO, entry_offset: int) -> int:
    """The CRC-32 of the whole file, except for the checksum entry itself."""
    checksum = file.seek(0)
    while chunk := file.read(min(_CHUNK_BYTES, entry_offset - file.tell())):
        checksum = zlib.crc32(chunk, checksum)
    file.seek(len(_CHECKSUM_ENTRY % (0, 0)), os.SEEK_CUR)
    return zlib.crc32(file.read(), checksum)


def _machine() -> str:
    """Identify this host and its PID namespace, since each container on a host has its own process ids."""
    namespace = Path("/proc/self/ns/pid")
    name = f"{platform.node()} {namespace.stat().st_ino if namespace.exists() else ''}"
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _remove_stale(folder: Path) -> None:
    """Remove the temporary files that this user's killed processes left in `folder`."""
    for file in folder.glob(".*.tmp"):
        if not (writer := _TEMPORARY.fullmatch(file.name)):
            continue
        with suppress(OSError):  # another process removed it first, or we may not remove it
            status = file.lstat()
            is_old = time.time() - status.st_mtime > _ABANDONED_SECONDS
            is_stale = _has_ended(int(writer["pid"])) if writer["machine"] == _machine() else is_old
            if is_stale and status.st_uid == os.getuid():
                file.unlink()


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # signal 0 only checks that the process exists
    except ProcessLookupError:
        return True
    return False
