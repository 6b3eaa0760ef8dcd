"""Write files atomically, so that a failure leaves the old file intact."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse a destination that is bound to fail, before any time is spent on its content."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if not _is_stream(path) and not os.access(path.parent, os.W_OK):
        raise PermissionError(f"The folder {path.parent} is read-only. Choose another place.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` once the block succeeds."""
    check_writable(path)
    if _is_stream(Path(path)):
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(path).resolve()
    temporary = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, temporary)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Return whether the path is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file()
