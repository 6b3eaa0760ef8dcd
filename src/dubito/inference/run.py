"""Run all chains to their end, one per core, and gather the posterior."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import jax
import numpy as np

from dubito.common.arrays import Floats
from dubito.inference.chains import Chains
from dubito.inference.effort import Schedule
from dubito.inference.progress import progress_bar
from dubito.model.model import Data, Model
from dubito.model.posterior import Member, Posterior
from dubito.samplers.base import Sampler


@dataclass(frozen=True)
class Plan:
    """What to sample. The chains are dealt to the models in turn."""

    models: tuple[Model, ...]
    sampler: Sampler
    schedule: Schedule
    chains: int
    seed: int


def sample(plan: Plan, data: Data, workers: int, verbose: bool) -> tuple[Posterior, Floats]:
    """Return the posterior, and each of its chains' share of rejected transitions."""
    batches = _begin(plan)
    on_device = jax.device_put(jax.tree.map(lambda part: np.asarray(part, np.float32), data))
    with progress_bar(verbose) as show:
        _drive(batches, on_device, workers, show)

    members, rejected = [], []
    for model in plan.models:
        own = [batch for batch in batches if batch.model == model]
        members.append(Member(model, np.concatenate([np.stack(b.draws, axis=1) for b in own])))
        rejected += [batch.rejected for batch in own]
    return Posterior(tuple(members), data.units), np.concatenate(rejected)


def _begin(plan: Plan) -> list[Chains]:
    """On a CPU, batching chains gains nothing, so each is on its own and takes one core."""
    seeds = np.random.SeedSequence(plan.seed).spawn(plan.chains)
    count = len(plan.models)
    if jax.default_backend() == "cpu":
        groups = [(plan.models[index % count], [seed]) for index, seed in enumerate(seeds)]
    else:
        groups = [(model, seeds[index::count]) for index, model in enumerate(plan.models)]
    return [Chains.begin(model, plan.sampler, plan.schedule, own) for model, own in groups]


def _drive(
    batches: Sequence[Chains], data: Data, workers: int, show: Callable[[float, str], None]
) -> None:
    """Hand out chunks in turn. Compiled code releases the interpreter lock, so threads do."""
    for batch in batches:
        batch.compiled(data)  # made here, so that threads share one copy
    waiting = deque(batches)
    running: dict[Future[None], Chains] = {}
    pool = ThreadPoolExecutor(workers, thread_name_prefix="dubito")
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                batch = waiting.popleft()
                running[pool.submit(batch.advance, data)] = batch
            for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                future.result()
                if not (batch := running.pop(future)).finished:
                    waiting.append(batch)
            slowest = min(batches, key=lambda batch: batch.progress)
            show(sum(batch.progress for batch in batches) / len(batches), slowest.stage)
    finally:
        # After Ctrl-C, a chunk or a compilation in flight ends on its own.
        pool.shutdown(wait=False, cancel_futures=True)
