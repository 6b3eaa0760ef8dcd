"""Refuse a fit in a process where XLA would hang or crash, before XLA is touched."""

import os

from dubito.common import memory

_MIB = 2**20
# Address space: for a thread's stack, for one of the C library's heaps, and for compiling.
_STACK, _HEAP, _COMPILING = 8 * _MIB, 64 * _MIB, 128 * _MIB
_started_in: list[int] = []  # the process whose first fit started XLA's threads


def check() -> None:
    if not _started_in:
        memory.need_address_space(_to_start(), "Starting a fit")
        _started_in.append(os.getpid())
    if _started_in[0] != os.getpid():
        raise RuntimeError(
            "This process was forked after a fit. JAX's threads do not survive a fork, so it can "
            'predict but not fit. Start workers with multiprocessing.get_context("spawn") or with '
            "joblib, or fork before the first fit."
        )


def _to_start() -> int:
    """XLA's threads each reserve a stack, and a heap of their own up to glibc's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    threads, stated = 12 + 4 * cores, os.environ.get("MALLOC_ARENA_MAX", "")
    heaps = (int(stated) if stated.isdecimal() else 0) or 8 * (os.cpu_count() or cores)
    return threads * _STACK + min(threads, heaps - 1) * _HEAP + _COMPILING
