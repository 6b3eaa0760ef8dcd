"""Keep compiled code on disk, so that later processes need not compile it again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from dubito.common.files import replacing


def cache_folder() -> Path | None:
    """Return the user's cache folder, or None if it is not writable or DUBITO_CACHE is 0."""
    if os.environ.get("DUBITO_CACHE") != "0":
        with suppress(OSError):
            folder = platformdirs.user_cache_path("dubito", ensure_exists=True)
            return folder if os.access(folder, os.W_OK) else None
    return None


class MachineCode:
    """This is the cache entry for the machine code that is compiled from one source text.

    The file begins with a SHA-256 digest of the code, so a damaged entry counts as absent.
    """

    def __init__(self, source: str) -> None:
        folder = cache_folder()
        self.path = folder and folder / f"{hashlib.sha256(source.encode()).hexdigest()}.o"

    def read(self) -> bytes | None:
        """Return the cached code, or None if it is absent or damaged."""
        with suppress(OSError):
            stored = self.path.read_bytes() if self.path else b""
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                return stored[32:]
        return None

    def write(self, code: bytes) -> None:
        """Store the code. A failure to write is ignored, since the cache is optional."""
        if self.path:
            with suppress(OSError), replacing(self.path) as file:
                file.write(hashlib.sha256(code).digest() + code)
