"""Keep XLA's compiled programs between processes, in JAX's persistent cache."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from dubito.kernels.cache import cache_folder

# A program is cached only if it took at least that long to compile.
_MOST_BYTES, _LEAST_SECONDS = 200_000_000, 0.05


@cache
def keep_compiled_code() -> None:
    """Point JAX to the folder, unless the process has a cache of its own."""
    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_SECONDS)
        compilation_cache.reset_cache()  # JAX looks for a cache only once, at its first program


def heal_cache(warning: str) -> None:
    """Repair the fault that a warning from JAX reports in its cache.

    JAX never replaces an entry that it cannot read. The warning names the program and not the
    entry, so all entries of that name are deleted. An entry that lacks its access time stops all
    writing, so it is given one.
    """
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
