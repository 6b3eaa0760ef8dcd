"""Chains of one model, advanced together a chunk at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from dubito.common.arrays import Floats
from dubito.inference import warm_start
from dubito.inference.effort import Schedule
from dubito.inference.programs import DRAWS_PER_CHUNK, Programs, Span, programs
from dubito.model.model import Data, Model
from dubito.samplers.base import Sampler

_CHUNK_SECONDS = 0.15
_WARM_STEPS_PER_TRANSITION = 10


@dataclass
class Chains:
    """One chain on a CPU, or a batch of them on an accelerator. It holds only plain arrays."""

    model: Model
    sampler: Sampler
    schedule: Schedule
    seeds: Any  # (chains, 2) of uint32
    state: Any
    warmed: int = 0
    transitions: int = 0
    draws: list[Floats] = field(default_factory=list)  # each (chains, the model's draw_size)
    pace: int = 1  # transitions in the next chunk

    @classmethod
    def begin(
        cls,
        model: Model,
        sampler: Sampler,
        schedule: Schedule,
        seeds: Sequence[np.random.SeedSequence],
    ) -> "Chains":
        states = [warm_start.begin(model, np.random.default_rng(seed)) for seed in seeds]
        state = jax.tree.map(lambda *parts: np.stack(parts), *states)
        return cls(model, sampler, schedule, np.stack([s.generate_state(2) for s in seeds]), state)

    @property
    def finished(self) -> bool:
        return self.transitions >= self.schedule.transitions

    @property
    def progress(self) -> float:
        done = self.warmed + _WARM_STEPS_PER_TRANSITION * self.transitions
        total = self.schedule.warm_steps + _WARM_STEPS_PER_TRANSITION * self.schedule.transitions
        return done / total

    @property
    def stage(self) -> str:
        if self.warmed < self.schedule.warm_steps:
            return "warm start"
        return "tuning" if self.transitions < self.schedule.tuning else "sampling"

    @property
    def rejected(self) -> Floats:
        """The share of each chain's transitions, after tuning, that had to be undone."""
        sampled = max(1, self.transitions - self.schedule.tuning)
        return np.asarray(self.state.tally.rejected, float) / sampled

    def compiled(self, data: Data) -> Programs:
        return programs(self.model, self.sampler, len(self.seeds), data.rows.x.shape)

    def advance(self, data: Data) -> None:
        """Run one chunk, short enough that an interrupt is felt at once."""
        began = time.perf_counter()
        with jax.enable_x64(False):
            if self.warmed < self.schedule.warm_steps:
                self._warm(data)
            else:
                self._sample(data)
        ratio = _CHUNK_SECONDS / (time.perf_counter() - began)
        self.pace = int(np.clip(self.pace * min(ratio, 8), 1, 4096))

    def _warm(self, data: Data) -> None:
        total = self.schedule.warm_steps
        last = min(total, self.warmed + self.pace * _WARM_STEPS_PER_TRANSITION)
        span = map(np.int32, (self.warmed, last, total))
        state = jax.device_get(self.compiled(data).warm(self.state, data, *span))
        if last == total:
            state = jax.device_get(self.compiled(data).start((state.point, self.seeds), data))
            self.pace = 1
        self.state, self.warmed = state, last

    def _sample(self, data: Data) -> None:
        _, tuning, thinning, draws = self.schedule
        most_draws = min(draws, len(self.draws) + DRAWS_PER_CHUNK)
        last = min(self.transitions + self.pace, tuning + thinning * most_draws)
        span = Span(*map(np.int32, (self.transitions, last, tuning, thinning)))
        state, buffer = jax.device_get(self.compiled(data).sample(self.state, data, span))
        kept = range(len(self.draws), (last - tuning) // thinning)
        self.draws += [buffer[:, index % DRAWS_PER_CHUNK].copy() for index in kept]
        self.state, self.transitions = state, last
