"""How much work each effort stands for."""

from typing import NamedTuple

from dubito.inference.samplers.base import Sampler

MOST_FULL_BATCH_ROWS = 20_000  # docs/benchmarks.md has the measurements
_MANY_ROWS = 8192
_ROWS_OF_ALL_DRAWS, _LEAST_SHARE = 250_000, 0.25
_MINIBATCH_WARM_FACTOR = 10
_CHECKING, _RETUNING = 0.7, 0.55  # shares of an effort's tuning


class Schedule(NamedTuple):
    """The length of a chain. `tuning`, `thinning` and `checking` count a sampler's transitions.

    For the first `checking` of its tuning, a chain holds a fold out. It tunes for half of those,
    and then keeps a few draws by which the fit is checked. Then the fold joins in.
    """

    warm_steps: int
    tuning: int
    thinning: int
    draws: int
    checking: int = 0
    splits: bool = False  # whether sampling starts with the likelihood's humps apart

    def with_check(self) -> "Schedule":
        """The check does most of the tuning's work, which so gets only a quarter longer."""
        checking = max(2, round(_CHECKING * self.tuning))
        retuning = max(1, round(_RETUNING * self.tuning))
        return self._replace(tuning=checking + retuning, checking=checking)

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

    def width_for(self, rows: int) -> int:
        """Half as wide again for a large table, which needs it and, by minibatches, affords it."""
        return self.width * 3 // 2 if rows > MOST_FULL_BATCH_ROWS else self.width

    def shortened(self, share: float) -> "Effort":
        """The warm start stays whole, since fine structure is learned there or not at all."""
        tuning, draws = (max(1, round(share * own)) for own in (self.tuning_steps, self.draws))
        return self._replace(tuning_steps=tuning, draws=draws)

    def with_fewer_draws(self, rows: int) -> "Effort":
        """Each costs a pass over a very large table, whose noise dwarfs the doubt between them."""
        share = min(1, max(_ROWS_OF_ALL_DRAWS / rows, _LEAST_SHARE))
        return self._replace(draws=max(1, round(share * self.draws)))

    def schedule(self, sampler: Sampler, rows: int) -> Schedule:
        cheap = sampler.minibatch is not None and rows > _MANY_ROWS
        return Schedule(
            self.warm_steps * (_MINIBATCH_WARM_FACTOR if cheap else 1),
            sampler.transitions(self.tuning_steps),
            sampler.thinning(self.steps_per_draw),
            self.draws,
        )


EFFORTS = {
    "quick": Effort(16, 2, 50, warm_steps=600, tuning_steps=1400, steps_per_draw=30),
    "standard": Effort(32, 4, 100, warm_steps=1200, tuning_steps=4000, steps_per_draw=50),
    "thorough": Effort(32, 8, 200, warm_steps=2400, tuning_steps=10000, steps_per_draw=80),
}
TRIAL = EFFORTS["quick"]._replace(draws=75, steps_per_draw=20)  # what "standard" tries first
# A width moves far more slowly than a prediction, so it takes long chains to agree on one.
_LONG = EFFORTS["standard"]._replace(tuning_steps=20_000, steps_per_draw=140)
FOR_WIDTHS = EFFORTS | {
    "standard": _LONG,
    "thorough": _LONG._replace(chains=32, draws=50, steps_per_draw=200),
}
