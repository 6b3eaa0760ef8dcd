"""Refuse a fit that would hang, crash or run out of memory, before any of it starts."""

import os

from dubito.common import machine
from dubito.common.machine import GIB, TooLarge, capacity, need_address_space
from dubito.inference.density import Data
from dubito.inference.plan import Plan
from dubito.inference.programs import DRAWS_PER_CHUNK

_MIB = 2**20
# Address space: for a thread's stack, for one of the C library's heaps, and for compiling.
_STACK, _HEAP, _COMPILING = 8 * _MIB, 64 * _MIB, 128 * _MIB
_started_in: list[int] = []  # the process whose first fit started XLA's threads


def check_process() -> None:
    """Refuse a fit in a process where XLA would hang or crash, before XLA is touched."""
    if not _started_in:
        machine.need_address_space(_to_start(), "Starting a fit")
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


def check_memory(plan: Plan, data: Data, workers: int) -> None:
    """Refuse a request that cannot fit in memory, before any of it is allocated."""
    model, block_rows = plan.models[0], data.rows.x.shape[-1]
    active = min(workers, plan.chains)
    # In floats of four bytes. Draws are copied twice on their way into the posterior.
    needs = {
        "draws or chains": 3 * plan.chains * plan.schedule.draws * model.draw_size,
        "the widths in hidden": model.draw_size
        * (8 * plan.chains + (2 * DRAWS_PER_CHUNK + 30) * active)
        + 4 * active * block_rows * sum(model.network.hidden),
        "the number of rows or columns": 6 * data.rows.x.size,
    }
    total = 4 * sum(needs.values()) + GIB / 2
    if total > capacity():
        largest, second = sorted(needs, key=needs.__getitem__, reverse=True)[:2]
        raise TooLarge(
            f"This fit needs about {total / GIB:,.1f} GiB of memory, for {model.network.size:,} "
            f"parameters and {plan.chains * plan.schedule.draws:,} draws, and there is "
            f"{capacity() / GIB:,.1f} GiB. Lower {largest}, or else {second}."
        )
    need_address_space(4 * sum(needs.values()) + GIB / 16, "This fit")
