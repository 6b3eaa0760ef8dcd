"""Where chunks run: on this machine's cores, on its accelerators, or on a Dask cluster.

A place runs `slots` chunks at a time. `open` sends the data once, and says where it went.
"""

import math
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dubito.common import checks
from dubito.inference.chains import Chains
from dubito.model.model import Data

_CHUNK_SECONDS = 0.15  # short enough that an interrupt is felt at once
_REMOTE_CHUNK_SECONDS = 1.0


def choose_place(workers: int) -> "Local | Cluster":
    client = dask_client()
    return Local(workers) if client is None else Cluster(client)


def dask_client() -> Any:
    """The client of joblib's Dask backend, if that is active and this is not one of its workers."""
    client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
    if client is None or "distributed" not in sys.modules:
        return None
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return client
    return None


class Local:
    """Compiled code releases the interpreter lock, so threads use the cores.

    On one CPU, batching chains gains nothing. With several devices, each batch's chains are
    sharded over as many of them as divide it.
    """

    def __init__(self, workers: int) -> None:
        self.devices, self.slots = jax.local_devices(), workers
        self.batched = self.devices[0].platform != "cpu" or len(self.devices) > 1
        self.pool = ThreadPoolExecutor(workers, thread_name_prefix="dubito")

    def open(self, batches: Sequence[Chains], data: Data) -> str:
        self.placed, by_model, copies, first = [], {}, {}, 0
        for batch in batches:
            count = math.gcd(len(batch.seeds), len(self.devices))
            own = tuple(self.devices[(first + k) % len(self.devices)] for k in range(count))
            first += count
            mesh = Mesh(np.array(own), ("chains",))
            if batch.model not in by_model:
                by_model[batch.model] = programs = batch.compiled(data)
                if (key := (id(programs.data), own)) not in copies:
                    where = NamedSharding(mesh, PartitionSpec()) if self.batched else None
                    copies[key] = programs.data, jax.device_put(programs.data, where)
                programs.data = copies[key][1]
            sharding = NamedSharding(mesh, PartitionSpec("chains")) if self.batched else None
            self.placed.append((by_model[batch.model], sharding))
        if not self.batched:
            return f"the CPU ({checks.counted(min(self.slots, len(batches)), 'core')})"
        used = {device for _, own in copies for device in own}
        return f"{self.devices[0].device_kind} ({checks.counted(len(used), 'device')})"

    def submit(self, index: int, batch: Chains) -> Future:
        programs, sharding = self.placed[index]
        return self.pool.submit(batch.advance, programs, _CHUNK_SECONDS, sharding)

    def close(self) -> None:
        # After Ctrl-C, a chunk or a compilation in flight ends on its own.
        self.pool.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """Each chunk is a Dask task. It is pure, so Dask can rerun one whose worker died."""

    batched = False

    def __init__(self, client: Any) -> None:
        self.client, self.executor = client, client.get_executor(pure=False)

    def open(self, batches: Sequence[Chains], data: Data) -> str:
        self.slots, self.data = len(batches), data
        self._scatter()
        return f"a Dask cluster ({checks.counted(len(self.client.nthreads()), 'worker')})"

    def _scatter(self) -> None:
        self.client.wait_for_workers(1)
        (self.sent,) = self.client.scatter([_Parcel(self.data)], broadcast=True, hash=False)

    def submit(self, index: int, batch: Chains) -> Future:
        if self.sent.status != "finished":  # every worker that held the data has gone
            self._scatter()
        return self.executor.submit(_advance, _Parcel(batch), self.sent)

    def close(self) -> None:
        self.executor.shutdown(wait=False)


class _Parcel:
    """Keeps Dask from looking inside its content for tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _advance(batch: _Parcel, data: _Parcel) -> Any:
    return batch.content.advance(batch.content.compiled(data.content), _REMOTE_CHUNK_SECONDS)
