"""Keep compiled code between processes: XLA's programs, and the fused machine code."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from dubito.common.files import replacing

_MOST_BYTES, _LEAST_SECONDS = 200_000_000, 0.05  # the second is a program's time to compile


def _folder() -> Path | None:
    """This user's, if it can be written to. DUBITO_CACHE=0 turns the cache off."""
    if os.environ.get("DUBITO_CACHE") != "0":
        with suppress(OSError):
            folder = platformdirs.user_cache_path("dubito", ensure_exists=True)
            return folder if os.access(folder, os.W_OK) else None
    return None


class MachineCode:
    """The cache's entry for one source text. It begins with a digest, so damage is a miss."""

    def __init__(self, source: str) -> None:
        folder = _folder()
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


@cache
def keep_compiled_code() -> None:
    """Point JAX to the folder, unless the process has a cache of its own."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := _folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_SECONDS)
        compilation_cache.reset_cache()  # JAX looks for a cache only once, at its first program


def heal_cache(warning: str) -> None:
    """Repair what JAX's warning about its cache points to.

    JAX never replaces an entry that it cannot read. The warning names the program and not the
    entry, so all of that name go. And one entry without its time of use stops all writing.
    """
    import jax

    pattern = r"Error (reading|writing) persistent compilation cache entry for '(.+?)': "
    failure = re.match(pattern, warning)
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not failure or folder is None or warning.startswith("Timeout", failure.end()):
        return
    for entry in Path(folder).glob("*-cache"):
        used = entry.with_name(entry.name.removesuffix("cache") + "atime")
        with suppress(OSError):  # the cache only saves time
            if failure[1] == "reading" and entry.name.startswith(f"{failure[2]}-"):
                entry.unlink()
                used.unlink()
            elif failure[1] == "writing" and not used.exists():
                used.touch()
