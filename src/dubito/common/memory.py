"""How much memory there is."""

import os
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
GIB = 2**30


class TooLarge(MemoryError, ValueError):
    """It is a mistake in the arguments as much as a lack of memory."""


def capacity() -> float:
    """The machine's memory, or the container's if that is less."""
    sizes = [float("inf")]
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            sizes.append(int(text))
    return min(sizes)
