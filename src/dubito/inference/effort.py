"""How much work each effort stands for."""

from typing import NamedTuple

from dubito.samplers.base import Sampler

_MANY_ROWS = 8192
_MINIBATCH_WARM_FACTOR = 24


class Schedule(NamedTuple):
    """The length of a chain. `tuning` and `thinning` count a sampler's transitions."""

    warm_steps: int
    tuning: int
    thinning: int
    draws: int

    @property
    def transitions(self) -> int:
        return self.tuning + self.thinning * self.draws


class Effort(NamedTuple):
    """Steps are counted in gradients of the default sampler."""

    width: int
    chains: int
    draws: int
    warm_steps: int
    tuning_steps: int
    steps_per_draw: int

    def schedule(self, sampler: Sampler, draws: int | None, rows: int) -> Schedule:
        cheap = sampler.minibatch is not None and rows > _MANY_ROWS
        return Schedule(
            self.warm_steps * (_MINIBATCH_WARM_FACTOR if cheap else 1),
            sampler.transitions(self.tuning_steps),
            sampler.transitions(self.steps_per_draw),
            int(draws or self.draws),
        )


EFFORTS = {
    "quick": Effort(16, 2, 50, warm_steps=300, tuning_steps=1000, steps_per_draw=20),
    "standard": Effort(32, 4, 100, warm_steps=500, tuning_steps=3000, steps_per_draw=40),
    "thorough": Effort(32, 8, 200, warm_steps=1000, tuning_steps=10000, steps_per_draw=80),
}
