"""The folder that keeps compiled code between processes, and the fused machine code in it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from dubito.common.files import replacing


def cache_folder() -> Path | None:
    """This user's, if it can be written to. DUBITO_CACHE=0 turns the cache off."""
    if os.environ.get("DUBITO_CACHE") != "0":
        with suppress(OSError):
            folder = platformdirs.user_cache_path("dubito", ensure_exists=True)
            return folder if os.access(folder, os.W_OK) else None
    return None


class MachineCode:
    """The cache's entry for one source text. It begins with a digest, so damage is a miss."""

    def __init__(self, source: str) -> None:
        folder = cache_folder()
        self.path = folder and folder / f"{hashlib.sha256(source.encode()).hexdigest()}.o"

    def read(self) -> bytes | None:
        with suppress(OSError):
            stored = self.path.read_bytes() if self.path else b""
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                return stored[32:]
        return None

    def write(self, code: bytes) -> None:
        if self.path:
            with suppress(OSError), replacing(self.path) as file:
                file.write(hashlib.sha256(code).digest() + code)
