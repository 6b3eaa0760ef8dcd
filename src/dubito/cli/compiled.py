"""The cache of compiled code that commands keep between runs."""

import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

_FOLDER, _MOST_BYTES = "JAX_COMPILATION_CACHE_DIR", 200_000_000
_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.+?)': ")


def keep_compiled_code() -> None:
    """Cache compiled code for this user between runs, unless they have a cache of their own."""
    if _FOLDER in os.environ:
        return
    try:
        folder = platformdirs.user_cache_path("dubito", ensure_exists=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        os.environ[_FOLDER] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def heal(warning: str) -> None:
    """Repair what JAX's warning about its cache points to.

    JAX never replaces an entry that it cannot read. The warning names the program and not the
    entry, so all of that name go. And one entry without its time of use stops all writing.
    """
    failure = _FAILURE.match(warning)
    if not failure or _FOLDER not in os.environ or warning.startswith("Timeout", failure.end()):
        return
    for entry in Path(os.environ[_FOLDER]).glob("*-cache"):
        used = entry.with_name(entry.name.removesuffix("cache") + "atime")
        with suppress(OSError):  # the cache only saves time
            if failure[1] == "reading" and entry.name.startswith(f"{failure[2]}-"):
                entry.unlink()
                used.unlink()
            elif failure[1] == "writing" and not used.exists():
                used.touch()
