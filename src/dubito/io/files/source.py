"""Read a path, standard input or an open file in blocks, decompressed and recoded to UTF-8."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import chardet
import pyarrow as pa

from dubito.common import notes
from dubito.common.files import PathLike
from dubito.io import limits

Source: TypeAlias = PathLike | IO[bytes] | IO[str]
# With more code pages to choose from, Western European files would be misread, as tests show.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_ENCODINGS += ["cp1251", "cp1256", "cp932", "cp949", "gb18030", "big5hkscs"]
_BONUS: dict[str | None, float] = {"cp1252": 0.1}  # A lone é or ³ fits many code pages.
_RECODE_BYTES = 1 << 22  # This many bytes cover a table's head, and still fit in the CPU's cache.
_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*[\x80-\xff][\x40-\xff]*")


class Stream(io.RawIOBase):
    """This presents an iterator of blocks as a file, and counts the bytes that have been read."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self.blocks, self.left, self.count = filter(None, blocks), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.left = self.left or memoryview(next(self.blocks, b""))
        size = min(len(buffer), len(self.left))
        buffer[:size], self.left, self.count = self.left[:size], self.left[size:], self.count + size
        return size


def opened(source: Source) -> AbstractContextManager[Any]:
    """Return the source as a buffered binary file. The path "-" means standard input."""
    if hasattr(source, "read"):
        content = source.read()
        return io.BufferedReader(
            io.BytesIO(content.encode() if isinstance(content, str) else content)
        )
    if str(source) == "-":
        stream: Any = sys.stdin.buffer
        return nullcontext(stream if hasattr(stream, "peek") else io.BufferedReader(stream))
    path = Path(source).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the table's file.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file at {path}. Check the path.")
    return path.open("rb")


def blocks(file: Any, size: int, streaming: bool) -> Iterator[bytes]:
    """Yield the content, decompressed if it is gzip. If `streaming`, it is not held whole."""
    start = file.tell() if file.seekable() else None
    known = 0 if start is None else file.seek(0, os.SEEK_END) - file.seek(start)
    if not file.peek(2).startswith(b"\x1f\x8b"):
        yield from iter(lambda: file.read(size if streaming else known or size), b"")
        return
    packed, unpacked = Stream(iter(lambda: file.read(size), b"")), 0
    try:
        with pa.input_stream(packed, "gzip") as stream:
            while block := stream.read(size):
                limits.check_unpacked(
                    unpacked := unpacked + len(block), known or packed.count, streaming
                )
                yield block
    except OSError as error:
        raise ValueError(f"The gzip file is damaged ({error}). Fetch or pack it again.") from None


def as_utf8(
    first: bytes, rest: Iterator[bytes], encoding: str | None
) -> tuple[Iterator[bytes], str]:
    """Return the blocks in UTF-8, and their encoding, by default guessed from the first block."""
    if encoding is None:
        # Digits say nothing of a code page, and would drown the few words that do.
        words = dict.fromkeys([] if first.isascii() else _WORD.findall(first))
        sample = first[:4096] if b"\0" in first[:4096] else b" ".join([*words, b""])
        guesses = chardet.detect_all(sample, True, include_encodings=_ENCODINGS, compat_names=False)
        best = max(
            guesses, key=lambda guess: guess["confidence"] + _BONUS.get(guess["encoding"], 0)
        )
        encoding = best["encoding"]
        if encoding is None:
            raise ValueError(
                "The file is not a table that dubito reads: CSV, TSV, xlsx, Parquet or JSON Lines. "
                "Save it as one of those or, if it is text, name its --encoding."
            )
        if not encoding.startswith("utf"):
            notes.note(f"Read the text as {encoding}. If letters look wrong, set --encoding.")
    return _recoded(chain([first], rest), encoding), encoding


def _recoded(content: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    parts = (
        block[at : at + _RECODE_BYTES]
        for block in content
        for at in range(0, len(block), _RECODE_BYTES)
    )
    try:
        for index, text in enumerate(codecs.iterdecode(parts, encoding)):
            yield (text if index else text.removeprefix("\ufeff")).encode()
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {encoding} text ({error}). Name its encoding with --encoding."
        ) from None
