"""What the machine offers: how much memory there is, and how many threads to use."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

_PAGES = Path("/proc/self/statm")
GIB = 2**30
_LIMITS: list[Any] = []
_LIMITS_LOCK = threading.Lock()


class TooLarge(MemoryError, ValueError):
    """It is a mistake in the arguments as much as a lack of memory."""


def capacity() -> float:
    """The machine's memory, or the container's if that is less."""
    sizes = [float("inf")]
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup versions 2 and 1
        path = Path("/sys/fs/cgroup", name)
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            sizes.append(int(text))
    return min(sizes)


def need_address_space(size: float, purpose: str) -> None:
    """Native code crashes when it meets a cap on the address space, so ask first (Linux)."""
    if sys.platform != "linux":
        return
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap == resource.RLIM_INFINITY or not os.access(_PAGES, os.R_OK):
        return
    taken = int(_PAGES.read_text().split()[0]) * resource.getpagesize()
    if taken + size > cap:
        raise TooLarge(
            f"{purpose} needs {size / GIB:,.2f} GiB of address space, and this process has taken "
            f"{taken / GIB:,.2f} of the {cap / GIB:,.2f} GiB that `ulimit -v` allows. Raise that "
            "limit, or start Python with MALLOC_ARENA_MAX=1, under which threads reserve less."
        )


def worker_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does.

    joblib tells each worker process its share of the cores through OMP_NUM_THREADS, so heeding it
    keeps a parallel cross-validation from oversubscribing them.
    """
    if n_jobs is None:
        import joblib

        return int(joblib.effective_n_jobs(None))  # 1, unless `parallel_config` says otherwise
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a whole number other than 0 (-1 for all), not {n_jobs!r}."
        )
    if n_jobs > 0:
        return int(n_jobs)
    import joblib  # it is slow to import, and a few rows need no threads

    cores = joblib.cpu_count()
    if (share := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = min(cores, int(share))
    return max(1, int(cores + 1 + n_jobs))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A fit's matrices are small, and BLAS's waiting threads would take the cores from its chains.

    The limit is the process's, so it is lifted only when the last of any overlapping fits ends.
    """
    from threadpoolctl import threadpool_limits

    with _LIMITS_LOCK:
        _LIMITS.append(None if _LIMITS else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _LIMITS_LOCK:
            if limit := _LIMITS.pop():
                limit.restore_original_limits()
