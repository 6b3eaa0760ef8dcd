"""A path, standard input or an open file, as bytes."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import IO, Any, TypeAlias

from dubito.common.files import PathLike
from dubito.io import limits

Source: TypeAlias = PathLike | IO[bytes] | IO[str]


def opened(source: Source) -> AbstractContextManager[Any]:
    """The path "-" is standard input."""
    if hasattr(source, "read"):
        content = source.read()
        return BufferedReader(BytesIO(content.encode() if isinstance(content, str) else content))
    if str(source) == "-":
        stream: Any = sys.stdin.buffer
        return nullcontext(stream if hasattr(stream, "peek") else BufferedReader(stream))
    path = Path(source).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the table's file.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file at {path}. Check the path.")
    return path.open("rb")


def blocks(file: Any, size: int, streaming: bool) -> Iterator[bytes]:
    """The content, unpacked if it is gzip. With `streaming`, it will not be held whole."""
    if not file.peek(2).startswith(b"\x1f\x8b"):
        yield from iter(lambda: file.read(size), b"")
        return
    file = file if file.seekable() else BytesIO(file.read())
    packed, unpacked = file.seek(0, os.SEEK_END), gzip.GzipFile(fileobj=file)
    file.seek(0)
    try:
        while block := unpacked.read(size):
            limits.check_unpacked(unpacked.tell(), packed, streaming)
            yield block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"The gzip file is damaged ({error}). Fetch or pack it again.") from None
