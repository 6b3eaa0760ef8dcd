"""A path, standard input or an open file, as bytes."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import IO, TypeAlias

from dubito.common.files import PathLike
from dubito.io import limits

Source: TypeAlias = PathLike | IO[bytes] | IO[str]
GZIP = b"\x1f\x8b"


def read_bytes(source: Source) -> bytes:
    """The content, unpacked if it is gzip. The path "-" is standard input."""
    if hasattr(source, "read"):
        content = source.read()
        data = content.encode() if isinstance(content, str) else content
    elif str(source) == "-":
        data = sys.stdin.buffer.read()
    else:
        data = checked(Path(source)).read_bytes()
    return _unpack(data) if data.startswith(GZIP) else data


def checked(path: Path) -> Path:
    path = path.expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the table's file.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file at {path}. Check the path.")
    return path


def _unpack(data: bytes) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while piece := file.read(1 << 24):
                unpacked.write(piece)
                limits.check_unpacked(unpacked.tell(), len(data))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise damaged_gzip(error) from None
    return unpacked.getvalue()


def damaged_gzip(error: Exception) -> ValueError:
    return ValueError(f"The gzip file is damaged ({error}). Fetch or pack it again.")
