"""The state of a model's chains, which advance together, one chunk of transitions at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from dubito.common.arrays import Floats
from dubito.inference import warm_start
from dubito.inference.density import Data
from dubito.inference.effort import Schedule
from dubito.inference.programs import CHECK_DRAWS, DRAWS_PER_CHUNK, Programs, Span
from dubito.inference.rows import NO_FOLD
from dubito.inference.samplers.base import Sampler
from dubito.model.model import Model
from dubito.preprocessing.table import FOLDS


@dataclass(frozen=True)
class Chains:
    """This is one chain on a CPU, or a batch of chains on accelerators.

    It holds only plain arrays, so it can be saved or sent to another machine.
    """

    model: Model
    sampler: Sampler
    schedule: Schedule
    seeds: Any  # The shape is (chains, 2), and the type is uint32.
    state: Any
    folds: Any  # Each chain holds this fold out of its warm start and its check draws.
    warmed: int = 0  # This many steps of the warm start are done.
    transitions: int = 0
    pace: int = 1  # The next chunk makes this many transitions.
    loss: float = np.inf  # This is the pooled chains' held-out log loss after the last round.
    cost: float = 0.0  # The last chunk took this many seconds per transition; 0 if it compiled.

    @classmethod
    def begin(
        cls,
        model: Model,
        seeds: Sequence[np.random.SeedSequence],
        sampler: Sampler,
        schedule: Schedule,
        chains_per_fold: int = 1,
    ) -> "Chains":
        """Return one chain for each seed, at the beginning of its warm start."""
        states = [
            warm_start.begin(model, np.random.default_rng(seed), k, k // chains_per_fold % FOLDS)
            for seed in seeds
            for k in seed.spawn_key[-1:]
        ]
        state = jax.tree.map(lambda *parts: np.stack(parts), *states)
        keys = np.stack([seed.generate_state(2) for seed in seeds])
        return cls(model, sampler, schedule, keys, state, state.held_out)

    @property
    def warming(self) -> bool:
        return self.warmed < self.schedule.warm_steps

    @property
    def kept(self) -> int:
        """Return the number of draws that each chain has kept so far."""
        return max(0, self.transitions - self.schedule.tuning) // self.schedule.thinning

    @property
    def finished(self) -> bool:
        return self.transitions >= self.schedule.transitions

    @property
    def awaits_rule(self) -> bool:
        """Return whether a round has ended, so that the stopping rule must be applied."""
        return self.schedule.rounds_left > 0 and self.transitions == self.schedule.checking

    @property
    def done(self) -> float:
        """Return the work done so far, in transitions."""
        return self.warmed / self.sampler.steps + self.transitions

    @property
    def total(self) -> float:
        return self.schedule.warm_steps / self.sampler.steps + self.schedule.transitions

    @property
    def stage(self) -> str:
        if self.warming:
            return "warm start"
        return "tuning" if self.transitions < self.schedule.tuning else "sampling"

    @property
    def rejected(self) -> Floats:
        """Return the fraction of each chain's transitions after tuning that were rejected."""
        sampled = max(1, self.transitions - self.schedule.tuning)
        return np.asarray(self.state.rejected, float) / sampled

    def compiled(self, data: Data) -> Programs:
        return Programs(self.model, self.sampler, len(self.seeds), data)

    def shortened(self, share: float) -> "Chains":
        """Cut what is left of each stage to the fraction `share`, and allow no further round.

        The thinning is reduced before the number of draws is.
        """
        warm, tuning, thinning, draws, checking, splits, _ = self.schedule
        if self.warming:
            warm = self.warmed + 1 + int(share * (warm - self.warmed - 1))
        if self.transitions < tuning:
            retuning = tuning - max(checking, self.transitions)
            if self.transitions < checking:
                checking = self.transitions + int(share * (checking - self.transitions))
            tuning = max(checking, self.transitions) + 1 + int(share * (retuning - 1))
            sampling = share * thinning * draws
            thinning = max(1, int(sampling / draws + 0.5))
            draws = min(draws, max(1, int(sampling / thinning)))
        else:
            draws = max(1, self.kept + int(share * (draws - self.kept)))
        return replace(self, schedule=Schedule(warm, tuning, thinning, draws, checking, splits))

    def advance(
        self, programs: Programs, seconds: float, sharding: Any = None
    ) -> tuple["Chains", list[Floats]]:
        """Run for about `seconds`. Return the new chains and draws, each (chains, draw_size)."""
        began = time.perf_counter()
        state = self.state if sharding is None else jax.device_put(self.state, sharding)
        with jax.enable_x64(False):
            checking = self.transitions < self.schedule.checking
            step = self._warm if self.warming else self._check if checking else self._sample
            after, draws = step(state, programs)
        cost = (time.perf_counter() - began) / (after.done - self.done)
        is_first = self.done == 0 or (not self.warming and not self.transitions)
        compiled = is_first or self.warming != after.warming
        pace = 1 if compiled else int(np.clip(seconds / cost, 1, 8 * self.pace))
        return replace(after, pace=pace, cost=0.0 if compiled else cost), draws

    def _warm(self, state: Any, programs: Programs) -> tuple["Chains", list[Floats]]:
        total = self.schedule.warm_steps
        last = min(total, self.warmed + self.pace * self.sampler.steps)
        span = map(np.int32, (self.warmed, last, total))
        state = programs.warm(state, *span)
        if last == total:
            point = warm_start.handed_over(
                self.model, state.point, self.schedule.splits, programs.rows
            )
            state = programs.start(point, self.seeds)
        return replace(self, state=jax.device_get(state), warmed=last), []

    def _check(self, state: Any, programs: Programs) -> tuple["Chains", list[Floats]]:
        """Advance with the fold held out, and store the check draws of the round's second half."""
        end = self.schedule.checking
        thinning = max(1, round(end / 2 / CHECK_DRAWS))
        tuning = max(end // 2, end - thinning * CHECK_DRAWS, 1)
        last = min(self.transitions + self.pace, end)
        span = Span(*map(np.int32, (self.transitions, last, 0, tuning, thinning)))
        span = span._replace(keeps=np.False_)
        state, buffer = jax.device_get(programs.sample(state, self.folds, span))
        kept = slice(*(max(0, at - tuning) // thinning for at in (self.transitions, last)))
        checks = state.checks.copy()
        checks[:, kept] = buffer[:, kept]
        state = state._replace(checks=checks, rejected=0 * state.rejected)
        return replace(self, state=state, transitions=last), []

    def _sample(self, state: Any, programs: Programs) -> tuple["Chains", list[Floats]]:
        _, tuning, thinning, draws, checking, *_ = self.schedule
        most = tuning + thinning * min(draws, self.kept + DRAWS_PER_CHUNK)
        last = min(self.transitions + self.pace, most)
        span = Span(*map(np.int32, (self.transitions, last, checking, tuning, thinning)))
        folds = self.folds if checking else np.full_like(self.folds, NO_FOLD)
        state, buffer = jax.device_get(programs.sample(state, folds, span))
        after = replace(self, state=state, transitions=last)
        return after, [buffer[:, k % DRAWS_PER_CHUNK].copy() for k in range(self.kept, after.kept)]
