"""Find out how much memory the machine has, and control how many threads are used."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

_MEMORY_STATUS = Path("/proc/self/statm")
GIB = 2**30
_BLAS_LIMITS: list[Any] = []
_BLAS_LOCK = threading.Lock()


class TooLarge(MemoryError, ValueError):
    """The task needs too much memory, which is as much a mistake in its arguments as a shortage."""


def capacity() -> float:
    """Return the machine's memory in bytes, or the container's limit if that is less."""
    sizes = [float("inf")]
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # These are cgroup v2 and v1.
        path = Path("/sys/fs/cgroup", name)
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            sizes.append(int(text))
    return min(sizes)


def need_address_space(size: float, purpose: str) -> None:
    """Raise `TooLarge` if `size` more bytes would exceed Linux's limit on the address space.

    Native code crashes when it meets that limit, so the check has to come first.
    """
    if sys.platform != "linux":
        return
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if cap == resource.RLIM_INFINITY or not os.access(_MEMORY_STATUS, os.R_OK):
        return
    taken = int(_MEMORY_STATUS.read_text().split()[0]) * resource.getpagesize()
    if taken + size > cap:
        raise TooLarge(
            f"{purpose} needs {size / GIB:,.2f} GiB of address space, and this process has taken "
            f"{taken / GIB:,.2f} of the {cap / GIB:,.2f} GiB that `ulimit -v` allows. Raise that "
            "limit, or start Python with MALLOC_ARENA_MAX=1, under which threads reserve less."
        )


def worker_count(n_jobs: int | None) -> int:
    """Return the number of workers that `n_jobs` stands for, by scikit-learn's convention.

    joblib tells each worker process its share of the cores through OMP_NUM_THREADS. Respecting that
    keeps a parallel cross-validation from oversubscribing them.
    """
    if n_jobs is None:
        import joblib

        return int(joblib.effective_n_jobs(None))  # It is 1 unless `parallel_config` sets it.
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a whole number other than 0 (-1 for all), not {n_jobs!r}."
        )
    if n_jobs > 0:
        return int(n_jobs)
    import joblib  # It is slow to import, and predicting a few rows needs no threads.

    cores = joblib.cpu_count()
    if (share := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = min(cores, int(share))
    return max(1, int(cores + 1 + n_jobs))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread within the block.

    A fit's matrices are small, and BLAS's waiting threads would take the cores from the chains. The
    limit applies to the whole process, so it is lifted only when the last overlapping fit ends.
    """
    from threadpoolctl import threadpool_limits

    with _BLAS_LOCK:
        _BLAS_LIMITS.append(None if _BLAS_LIMITS else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            if limit := _BLAS_LIMITS.pop():
                limit.restore_original_limits()
