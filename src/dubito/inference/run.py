"""Run all chains to their end, a chunk at a time, and gather their draws."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from dubito.common.arrays import Floats
from dubito.common.files import PathLike
from dubito.inference import executors
from dubito.inference.chains import Chains
from dubito.inference.density import Data
from dubito.inference.executors import Cluster, Local, choose_executor
from dubito.inference.plan import Checkpoint, Plan, Run
from dubito.inference.progress import progress_bar
from dubito.model.model import Member

_PATIENCE = 0.6  # of the time limit, for which a checkpointed run keeps its full schedule
_MOST_LOST_CHUNKS = 50


class Options(NamedTuple):
    """How to run. Only the deadline can change the draws."""

    workers: int = 1
    verbose: bool = False
    deadline: float | None = None  # on the clock of time.monotonic
    checkpoint: PathLike | None = None
    any_seed: bool = False

    @property
    def seconds_left(self) -> float:
        """For planning. A run with a checkpoint can go on later, so it plans for no limit."""
        return self.deadline - time.monotonic() if self.deadline and not self.checkpoint else np.inf


class Sampled(NamedTuple):
    members: tuple[Member, ...]
    rejected: Floats  # each chain's share of transitions
    transitions: float  # each chain's, after tuning, on average
    share: float  # of the planned work that the time allowed
    states: list[Any]  # the sampler's last, for each batch of chains
    warm: list[tuple[Member, int]]  # each chain's warm start, and the fold that it held out
    checks: dict[int, list[Member]]  # by fold: the draws of each chain that went without it


# From a round's held-out draws, by fold, to two figures in nats a row: their log loss, and how much
# of it is Monte Carlo error.
Judge: TypeAlias = Callable[[dict[int, list[Member]]], tuple[float, float]]


def sample(plan: Plan, data: Data, options: Options, judge: Judge | None = None) -> Sampled:
    """Only a plan of several rounds needs a `judge`."""
    place = choose_executor(options.workers)
    executors.check_memory(plan, data, options.workers)
    single = jax.tree.map(lambda part: np.asarray(part, np.float32), data)
    path = options.checkpoint
    checkpoint = None if path is None else Checkpoint(path, plan, single, place.batched)
    run = checkpoint.resume(options.any_seed) if checkpoint else Run.begin(plan, place.batched)
    driver = _Driver(run, place, checkpoint, options.deadline, judge, plan.tolerance)
    try:
        where = place.open(run.batches, single)
        with progress_bar(options.verbose, f"Sampling on {where}.") as show:
            driver.drive(show)
    finally:
        place.close()

    count = min(plan.schedule.draws, *map(len, run.draws))
    members, rejected = [], []
    for model in plan.models:
        own = [index for index, batch in enumerate(run.batches) if batch.model == model]
        kept = np.concatenate([np.stack(run.draws[i][:count], 1) for i in own])
        members.append(Member(model, kept))
        rejected += [run.batches[index].rejected for index in own]
    return Sampled(
        tuple(members),
        np.concatenate(rejected),
        float(np.mean([batch.transitions - batch.schedule.tuning for batch in run.batches])),
        min(1.0, sum(batch.total for batch in run.batches) / driver.planned),
        [batch.state.sampler for batch in run.batches],
        [
            (Member(batch.model, draw[None, None]), fold)
            for batch in run.batches
            for draw, fold in zip(batch.state.warm, batch.folds, strict=True)
        ],
        run.checks,
    )


class _Driver:
    """Hands out chunks in turn, so that all chains advance together."""

    def __init__(
        self,
        run: Run,
        place: Local | Cluster,
        checkpoint: Checkpoint | None,
        deadline: float | None,
        judge: Any,
        tolerance: float,
    ) -> None:
        self.run, self.place, self.checkpoint, self.deadline = run, place, checkpoint, deadline
        self.began, self.lost = time.monotonic(), 0
        self.judge, self.tolerance = judge, tolerance
        self.planned = sum(batch.total for batch in run.batches)

    def drive(self, show: Callable[[float, str], None]) -> None:
        batches = self.run.batches
        waiting = deque(range(len(batches)))
        running: dict[Future, int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < self.place.slots:
                    index = waiting.popleft()
                    batches[index] = self._in_time(batches[index])
                    if not (batches[index].finished or batches[index].awaits_rule):
                        running[self.place.submit(index, batches[index])] = index
                # A cancelled future does not always wake `wait`, so each is looked at.
                wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                for future in [future for future in running if future.done()]:
                    waiting.append(running.pop(future))
                    self._collect(waiting[-1], future)
                if not (waiting or running) and any(batch.awaits_rule for batch in batches):
                    self._end_round()
                    waiting.extend(range(len(batches)))
                most = sum(
                    replace(batch, schedule=batch.schedule.longest).total for batch in batches
                )
                done = sum(batch.done for batch in batches) / most
                show(done, min(batches, key=lambda batch: batch.done / batch.total).stage)
        finally:
            if self.checkpoint:
                self.checkpoint.save(self.run, now=True)

    def _end_round(self) -> None:
        """Apply the stopping rule.

        Another round would change the held-out log score by half as much as the last one did, and
        could remove the Monte Carlo error. The rounds end once those two together are below the
        tolerance, or the time left is too short for a longer run. Then the folds join in, and
        draws are kept.
        """
        batches = self.run.batches
        goes_on, loss = all(batch.awaits_rule for batch in batches), np.inf
        if goes_on:
            loss, error = self.judge(self.run.checks)
            goes_on = abs(batches[0].loss - loss) / 2 + error > self.tolerance
        if goes_on:
            longer = [
                replace(batch, schedule=batch.schedule.doubled(), loss=loss) for batch in batches
            ]
            self.planned = sum(batch.total for batch in longer)
            if time.monotonic() + self._seconds_for(longer[0]) < (self.deadline or np.inf):
                batches[:] = longer
                return
            self._leave_checkpoint()
        batches[:] = (replace(b, schedule=b.schedule._replace(rounds_left=0)) for b in batches)

    def _collect(self, index: int, future: Future) -> None:
        try:
            batch, draws = future.result()
        except CancelledError:  # a cluster lost the data; the chunk is sent again
            self.lost += 1
            if self.lost > _MOST_LOST_CHUNKS:
                raise ConnectionError(
                    "The cluster keeps losing its workers. Check their logs."
                ) from None
            return
        self.run.draws[index] += draws
        self.run.batches[index] = batch
        if self.checkpoint:
            self.checkpoint.save(self.run)

    def _in_time(self, batch: Chains) -> Chains:
        """Shorten a chain's schedule if, at the present pace, the run would miss its deadline."""
        if self.deadline is None or batch.finished:
            return batch
        now, needed = time.monotonic(), self._seconds_for(batch)
        if now + needed <= self.deadline:
            return batch
        if self.checkpoint and now < self.deadline:
            patient = now < self.began + _PATIENCE * (self.deadline - self.began)
            if patient or batch.stage == "sampling":
                return batch
        self._leave_checkpoint()
        return batch.shortened(max(0.0, self.deadline - now) / needed if needed else 0.0)

    def _seconds_for(self, batch: Chains) -> float:
        """How long the run would take at the present pace, if all chains had as far to go."""
        unfinished = [each for each in self.run.batches if not each.finished]
        cost = batch.cost and float(np.mean([each.cost for each in unfinished if each.cost]))
        return (batch.total - batch.done) * cost * max(1, len(unfinished) / self.place.slots)

    def _leave_checkpoint(self) -> None:
        """Save it a last time. A run that is cut short is not the one that it stands for."""
        if self.checkpoint:
            self.checkpoint.save(self.run, now=True)
        self.checkpoint = None
