"""A text file, compressed or not, as a stream that can be read more than once."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa
from charset_normalizer import CharsetMatches, from_bytes

from verl_composition.errors import CompositionError
from verl_composition.progress import data_log

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Unicode, and what Excel writes in the West, China, Taiwan, Japan, Korea and Russia.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "gbk", "cp950", "cp932", "cp949", "cp1251"]
_CLOSE_SCORE = 0.2  # cp1252 is chosen if its score is within this of the best
_SAMPLE_BYTES = 8 << 20  # the encoding is detected from this much of the file
_REMEDY = 'Save the file with the UTF-8 encoding: in Excel, as "CSV UTF-8" or .xlsx.'


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._bytes() as stream:
            sample = bytearray(stream.read(_SAMPLE_BYTES))
            while not sample[-1:].isascii() and (more := stream.read(4)):  # never end inside a character
                sample += more
        # No threshold, because LaTeX looks like noise in every encoding.
        matches = from_bytes(bytes(sample), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
        if not matches:
            raise CompositionError(f"{path} is not text in a known encoding. {_REMEDY}")
        self.encoding = _likeliest(matches)
        if self.encoding != "utf_8":
            data_log.warning(f"{path} is not UTF-8, and is read as {self._encoding_name}.")

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self._bytes() as stream:
                yield io.TextIOWrapper(stream, "utf_8_sig" if self.encoding == "utf_8" else self.encoding)
        except UnicodeError as error:
            raise CompositionError(
                f"{self.path} starts as {self._encoding_name}, but does not go on so. {_REMEDY}"
            ) from error

    @property
    def _encoding_name(self) -> str:
        return self.encoding.replace("utf_", "UTF-")

    @contextmanager
    def _bytes(self) -> Iterator[pa.NativeFile]:
        try:
            with pa.OSFile(os.fsencode(self.path)) as file:
                yield pa.input_stream(file, COMPRESSIONS.get(self.path.suffix.lower()))
        except OSError as error:
            raise CompositionError(
                f"{self.path} cannot be read ({error}). Check its permissions, or copy it again."
            ) from error


def _likeliest(matches: CharsetMatches) -> str:
    """Prefer UTF-8, and cp1252 in a close call, because the library takes `3×4` and Excel's `30°C` for Korean."""
    scores = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    if "utf_8" in scores:
        return "utf_8"
    return "cp1252" if scores.get("cp1252", math.inf) < matches[0].chaos + _CLOSE_SCORE else matches[0].encoding
