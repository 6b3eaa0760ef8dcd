"""Executors run the chains on CPU cores, on accelerators or on a Dask cluster.

An executor runs `slots` chunks at a time. Its `open` sends the data once, and returns a description
of the hardware. This module also checks that the process is able to run a fit.
"""

import math
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dubito.common import checks, machine
from dubito.common.machine import GIB, TooLarge, capacity, need_address_space
from dubito.inference.chains import Chains
from dubito.inference.density import Data
from dubito.inference.plan import Plan
from dubito.inference.programs import DRAWS_PER_CHUNK

_CHUNK_SECONDS = 0.15  # Chunks are short, so that an interrupt takes effect at once.
_REMOTE_CHUNK_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0  # The wait for a worker is as long as joblib's.
_MIB = 2**20
# This much address space goes to a thread's stack, to a C library heap, and to compiling.
_STACK, _HEAP, _COMPILING = 8 * _MIB, 64 * _MIB, 128 * _MIB
_started_in: list[int] = []  # It holds the id of the process whose fit started XLA's threads.


def choose_executor(workers: int) -> "Local | Cluster":
    """Return the Dask cluster if joblib's Dask backend is active, or else this machine."""
    check_process()
    client = dask_client()
    return Local(workers) if client is None else Cluster(client)


def dask_client() -> Any:
    """Return the client of joblib's Dask backend, or None if it is inactive or this is a worker."""
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    if client is None or "distributed" not in sys.modules:
        return None
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return client
    return None


class Local:
    """This executor runs chunks in threads, since compiled code releases the interpreter lock.

    On one CPU, batching chains gains nothing. With several devices, each batch's chains are sharded
    over as many devices as divide their number.
    """

    def __init__(self, workers: int) -> None:
        self.devices, self.slots = jax.local_devices(), workers
        self.batched = self.devices[0].platform != "cpu" or len(self.devices) > 1
        self.pool = ThreadPoolExecutor(workers, thread_name_prefix="dubito")

    def open(self, batches: Sequence[Chains], data: Data) -> str:
        self.placed, by_model, copies, first = [], {}, {}, 0
        for batch in batches:
            count = math.gcd(len(batch.seeds), len(self.devices))
            devices = tuple(self.devices[(first + k) % len(self.devices)] for k in range(count))
            first += count
            mesh = Mesh(np.array(devices), ("chains",))
            if batch.model not in by_model:
                by_model[batch.model] = programs = batch.compiled(data)
                where = NamedSharding(mesh, PartitionSpec()) if self.batched else None
                parts, tree = jax.tree.flatten(programs.data)
                for part in parts:  # The models share the rows, which are sent once.
                    if (id(part), devices) not in copies:
                        copies[id(part), devices] = part, jax.device_put(part, where)
                programs.data = jax.tree.unflatten(tree, [copies[id(k), devices][1] for k in parts])
            sharding = NamedSharding(mesh, PartitionSpec("chains")) if self.batched else None
            self.placed.append((by_model[batch.model], sharding))
        if not self.batched:
            return f"the CPU ({checks.counted(min(self.slots, len(batches)), 'core')})"
        used = {device for _, devices in copies for device in devices}
        return f"{self.devices[0].device_kind} ({checks.counted(len(used), 'device')})"

    def submit(self, index: int, batch: Chains) -> Future:
        programs, sharding = self.placed[index]
        return self.pool.submit(batch.advance, programs, _CHUNK_SECONDS, sharding)

    def close(self) -> None:
        # After Ctrl-C, a chunk or a compilation in flight ends on its own.
        self.pool.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """This executor runs each chunk as a pure Dask task, which is sent again if its worker dies.

    Each worker gets the data under a separate key, and its chunks follow that key. Dask's memory
    manager would drop the copies of a broadcast as redundant, and fetch them again for each chunk.

    A thread waits for each task, because the futures of Dask's executor never end if a worker dies
    between finishing a task and handing over its result.
    """

    batched = False

    def __init__(self, client: Any) -> None:
        self.client = client
        backend = joblib.parallel.get_active_backend()[0]
        self.patience = backend.wait_for_workers_timeout or _PATIENCE_SECONDS
        self.sent: dict[str, Any] = {}  # The keys are the workers' addresses.
        self.tasks: dict[int, Any] = {}  # It holds the latest task of each batch.

    def open(self, batches: Sequence[Chains], data: Data) -> str:
        self.slots, self.data = len(batches), data
        self.pool = ThreadPoolExecutor(self.slots, thread_name_prefix="dubito")
        return f"a Dask cluster ({checks.counted(len(self._workers()), 'worker')})"

    def _workers(self) -> dict[str, int]:
        """Return the number of threads of each worker, by the worker's address."""
        deadline = time.monotonic() + self.patience
        while not (workers := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"The Dask cluster at {self.client.scheduler.address} has had no workers for "
                    f"{self.patience:g} s. Start some, or wait longer with joblib.parallel_config("
                    'backend="dask", wait_for_workers_timeout=...).'
                )
            time.sleep(0.1)
        return dict(workers)

    def submit(self, index: int, batch: Chains) -> Future:
        threads = sorted(
            (k, address) for address, count in self._workers().items() for k in range(count)
        )
        worker = threads[index % len(threads)][1]
        if worker not in self.sent or self.sent[worker].status != "finished":
            try:
                (self.sent[worker],) = self.client.scatter(
                    [_Parcel(self.data)], workers=[worker], hash=False, timeout=self.patience
                )
            except (OSError, RuntimeError):  # The worker has just died, so the chunk is lost.
                (lost := Future[Any]()).cancel()
                return lost
        task = self.client.submit(_advance, _Parcel(batch), self.sent[worker], pure=False)
        self.tasks[index] = task
        return self.pool.submit(task.result)

    def close(self) -> None:
        self.client.cancel(list(self.tasks.values()))
        self.pool.shutdown(wait=False)
        self.sent.clear()


class _Parcel:
    """This wrapper keeps Dask from searching its content for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _advance(batch: _Parcel, data: _Parcel) -> Any:
    return batch.content.advance(batch.content.compiled(data.content), _REMOTE_CHUNK_SECONDS)


def check_process() -> None:
    """Refuse a fit in a process where XLA would hang or crash, before XLA is touched."""
    if not _started_in:
        machine.need_address_space(_address_space_to_start(), "Starting a fit")
        _started_in.append(os.getpid())
    if _started_in[0] != os.getpid():
        raise RuntimeError(
            "This process was forked after a fit. JAX's threads do not survive a fork, so it can "
            'predict but not fit. Start workers with multiprocessing.get_context("spawn") or with '
            "joblib, or fork before the first fit."
        )


def _address_space_to_start() -> int:
    """Return the bytes that XLA reserves: a stack per thread, and heaps up to glibc's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    threads, stated = 12 + 4 * cores, os.environ.get("MALLOC_ARENA_MAX", "")
    heaps = (int(stated) if stated.isdecimal() else 0) or 8 * (os.cpu_count() or cores)
    return threads * _STACK + min(threads, heaps - 1) * _HEAP + _COMPILING


def check_memory(plan: Plan, data: Data, workers: int) -> None:
    """Refuse a request that cannot fit in memory, before any of it is allocated."""
    model, block_rows = plan.models[0], data.rows.x.shape[-1]
    active = min(workers, plan.chains)
    # The sizes count floats of four bytes. Draws are copied twice on their way into the posterior.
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
