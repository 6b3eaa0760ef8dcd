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

_PATIENCE = 0.6  # A checkpointed run keeps its full schedule for this fraction of the time limit.
_MOST_LOST_CHUNKS = 50


class Options(NamedTuple):
    """The options say how to run a plan. Only the deadline can change the draws."""

    workers: int = 1
    verbose: bool = False
    deadline: float | None = None  # It is a value of time.monotonic().
    checkpoint: PathLike | None = None
    any_seed: bool = False

    @property
    def seconds_left(self) -> float:
        """Return the time to plan for, which is unlimited if a checkpoint lets the run resume."""
        return self.deadline - time.monotonic() if self.deadline and not self.checkpoint else np.inf


class Sampled(NamedTuple):
    """This is the result of sampling: each model's draws, and the records for diagnostics."""

    members: tuple[Member, ...]
    rejected: Floats  # This is the fraction of each chain's transitions that were rejected.
    transitions: float  # This is the mean number of transitions per chain after tuning.
    share: float  # The time limit allowed this fraction of the planned work.
    states: list[Any]  # These are the sampler's final states, one for each batch of chains.
    warm: list[tuple[Member, int]]  # Each pair is a chain's warm start and the fold it held out.
    checks: dict[int, list[Member]]  # For each fold, these are the draws made with it held out.


# A judge takes a round's draws, by held-out fold. It returns their held-out log loss, and the
# part of that loss which is Monte Carlo error, both in nats per row.
Judge: TypeAlias = Callable[[dict[int, list[Member]]], tuple[float, float]]


def sample(plan: Plan, data: Data, options: Options, judge: Judge | None = None) -> Sampled:
    """Run the plan's chains and return their draws. A plan of several rounds needs a `judge`."""
    executor = choose_executor(options.workers)
    executors.check_memory(plan, data, options.workers)
    single = jax.tree.map(lambda part: np.asarray(part, np.float32), data)
    path = options.checkpoint
    checkpoint = None if path is None else Checkpoint(path, plan, single, executor.batched)
    run = checkpoint.resume(options.any_seed) if checkpoint else Run.begin(plan, executor.batched)
    driver = _Driver(run, executor, checkpoint, options.deadline, judge, plan.tolerance)
    try:
        where = executor.open(run.batches, single)
        with progress_bar(options.verbose, f"Sampling on {where}.") as show:
            driver.drive(show)
    finally:
        executor.close()

    count = min(plan.schedule.draws, *map(len, run.draws))
    members, rejected = [], []
    for model in plan.models:
        indices = [index for index, batch in enumerate(run.batches) if batch.model == model]
        kept = np.concatenate([np.stack(run.draws[i][:count], 1) for i in indices])
        members.append(Member(model, kept))
        rejected += [run.batches[index].rejected for index in indices]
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
    """The driver submits chunks in turn, so that all chains advance together."""

    def __init__(
        self,
        run: Run,
        executor: Local | Cluster,
        checkpoint: Checkpoint | None,
        deadline: float | None,
        judge: Any,
        tolerance: float,
    ) -> None:
        self.run, self.executor = run, executor
        self.checkpoint, self.deadline = checkpoint, deadline
        self.began, self.lost = time.monotonic(), 0
        self.judge, self.tolerance = judge, tolerance
        self.planned = sum(batch.total for batch in run.batches)

    def drive(self, show: Callable[[float, str], None]) -> None:
        batches = self.run.batches
        waiting = deque(range(len(batches)))
        running: dict[Future, int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < self.executor.slots:
                    index = waiting.popleft()
                    batches[index] = self._within_deadline(batches[index])
                    if not (batches[index].finished or batches[index].awaits_rule):
                        running[self.executor.submit(index, batches[index])] = index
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

        Another round is expected to change the held-out log score by half as much as the last one
        did, and could remove the Monte Carlo error. The rounds end once the sum of those two is
        below the tolerance, or the time left is too short for a longer run. The held-out folds are
        then added to the data, and draws are kept.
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
        except CancelledError:  # The cluster lost the data, so the chunk is sent again.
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

    def _within_deadline(self, batch: Chains) -> Chains:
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
        """Return the time left at the present pace, if all chains had as far to go as this one."""
        unfinished = [each for each in self.run.batches if not each.finished]
        cost = batch.cost and float(np.mean([each.cost for each in unfinished if each.cost]))
        return (batch.total - batch.done) * cost * max(1, len(unfinished) / self.executor.slots)

    def _leave_checkpoint(self) -> None:
        """Save the checkpoint a last time, since a shortened run no longer follows its plan."""
        if self.checkpoint:
            self.checkpoint.save(self.run, now=True)
        self.checkpoint = None
