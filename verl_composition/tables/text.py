"""A text file, compressed or not, as a stream that can be read more than once."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from verl_composition.errors import CompositionError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# To find the line of a bad byte, the file is read again with a character in its place that no valid text holds.
_MARK, _MARK_ERRORS = "\ud800", "verl_composition.mark"
codecs.register_error(_MARK_ERRORS, lambda error: (_MARK, error.end))


def codec_name(encoding: str) -> str:
    """Python's own name for a text encoding that the user gave."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError) as error:
        raise CompositionError(
            f"--encoding {encoding!r} is not a text encoding. Give a name such as cp1252, cp1250, gbk or shift_jis."
        ) from error
    return codecs.lookup(encoding).name


class TextFile:
    """A file is in the encoding that its byte-order mark names. Without a mark it is in `encoding`, or else UTF-8."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._encoding = path, codec_name(encoding or "utf-8")
        with self._bytes() as stream:
            start = stream.read(4)
        if start.startswith(codecs.BOM_UTF8):
            self._encoding = "utf-8"
        elif start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) and start != codecs.BOM_UTF32_LE:
            self._encoding = "utf-16"
        elif b"\0" in start and not encoding:  # UTF-16 without its mark may be valid UTF-8, with the wrong letters
            raise self._refusal(1)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self._text("strict") as stream:
                yield stream
        except UnicodeDecodeError as error:
            with self._text(_MARK_ERRORS) as stream:
                raise self._refusal(next((n for n, line in enumerate(stream, 1) if _MARK in line), 1)) from error
        except UnicodeError as error:  # the codec needs a byte-order mark, and the file has none
            raise self._refusal(1) from error

    def _refusal(self, line: int) -> CompositionError:
        return CompositionError(
            f"{self.path}, line {line} is not valid {self._encoding.upper()}. Correct that line, save the file as "
            'UTF-8, or give `verl-compose` its encoding with --encoding. Excel\'s plain "CSV" is usually cp1252.'
        )

    @contextmanager
    def _text(self, errors: str) -> Iterator[TextIO]:
        with self._bytes() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if self._encoding == "utf-8" else self._encoding, errors)

    @contextmanager
    def _bytes(self) -> Iterator[pa.NativeFile]:
        try:
            with pa.OSFile(os.fsencode(self.path)) as file:
                yield pa.input_stream(file, COMPRESSIONS.get(self.path.suffix.lower()))
        except OSError as error:
            raise CompositionError(
                f"{self.path} cannot be read ({error}). Check its permissions, or copy it again."
            ) from error
