"""The network's size and the chains' lengths for each value of `effort`."""

from typing import NamedTuple

from dubito.inference.samplers.base import Sampler

_MANY_ROWS = 8192
_MINIBATCH_WARM_FACTOR = 10
_CHECKING, _RETUNING = 0.7, 0.55  # These are fractions of an effort's tuning steps.
_WIDTH_AT_ONE_ROW, _WIDEST = 6.1, 48  # The first gives 32 units at 4,000 rows.
_TUNING_PER_THINNING = 32  # The thinning is at least the rounds' transitions divided by this.


class Schedule(NamedTuple):
    """A schedule gives a chain's length. `tuning`, `thinning` and `checking` count transitions.

    For the first `checking` transitions of its tuning, a chain holds out one fold of the rows. It
    adapts for half of those, and then stores a few "check draws", which are scored on that fold.
    The fold is then added to the data, and tuning goes on.
    """

    warm_steps: int
    tuning: int
    thinning: int
    draws: int
    checking: int = 0
    splits: bool = False  # If true, sampling starts with the likelihood's modes set apart.
    rounds_left: int = 0  # The held-out stage may be doubled this many more times.

    def with_check(self) -> "Schedule":
        """Add a held-out stage. It does most of the tuning, which grows by only a quarter."""
        checking = max(2, round(_CHECKING * self.tuning))
        retuning = max(1, round(_RETUNING * self.tuning))
        return self._replace(tuning=checking + retuning, checking=checking)

    def doubled(self) -> "Schedule":
        """Add a round that doubles the held-out stage. A slow chain also gets more thinning."""
        checking = 2 * self.checking
        return self._replace(
            tuning=max(self.tuning + self.checking, checking + checking // 4),
            thinning=max(self.thinning, checking // _TUNING_PER_THINNING),
            checking=checking,
            rounds_left=self.rounds_left - 1,
        )

    @property
    def longest(self) -> "Schedule":
        """Return the schedule that results if the stopping rule never ends the rounds early."""
        return self.doubled().longest if self.rounds_left else self

    @property
    def transitions(self) -> int:
        return self.tuning + self.thinning * self.draws


class Effort(NamedTuple):
    """An effort sets the size of a fit. Steps count gradients, and are those of the first round."""

    width: int
    chains: int
    draws: int
    warm_steps: int
    tuning_steps: int
    steps_per_draw: int
    rounds: int = 1
    tolerance: float = 0.0  # This is the stopping rule's tolerance, in nats per row.
    is_deep: bool = False  # If true, the network has a third layer and embeds numeric inputs.
    lengthening: float = 1.0  # On a small table, chains over widths are so many times as long.
    caution: int = 1  # The default sampler allows for this multiple of the minibatches' noise.

    def width_for(self, rows: int) -> int:
        """Return a width that grows as rows^(1/5), in steps of four units, from `width` upwards."""
        wanted = 4 * round(_WIDTH_AT_ONE_ROW * rows**0.2 / 4)
        return min(max(self.width, wanted), 2 * self.width, max(self.width, _WIDEST))

    def schedule(self, sampler: Sampler, rows: int, checked: bool) -> Schedule:
        """Return the sampler's schedule, which has a held-out stage if `checked` is true."""
        cheap = sampler.minibatch is not None and rows > _MANY_ROWS
        plain = Schedule(
            self.warm_steps * (_MINIBATCH_WARM_FACTOR if cheap else 1),
            sampler.transitions(self.tuning_steps),
            sampler.thinning(self.steps_per_draw),
            self.draws,
        )
        return plain.with_check()._replace(rounds_left=self.rounds - 1) if checked else plain


# These are the efforts of the default sampler, which runs in rounds.
IN_ROUNDS = {
    "quick": Effort(16, 2, 50, 1000, 920, 32, rounds=3, tolerance=0.06),
    "standard": Effort(24, 4, 36, 1000, 550, 32, rounds=4, tolerance=0.025),
    "thorough": Effort(
        32, 8, 100, 1600, 2925, 96, rounds=4, tolerance=0.01, is_deep=True, caution=5
    ),
}
# These are the efforts of the other samplers, which make a single round.
EFFORTS = {
    "quick": Effort(16, 2, 50, warm_steps=600, tuning_steps=1400, steps_per_draw=30),
    "standard": Effort(32, 4, 100, warm_steps=1200, tuning_steps=4000, steps_per_draw=50),
    "thorough": Effort(32, 8, 200, warm_steps=2400, tuning_steps=10000, steps_per_draw=80),
}
# A network's width mixes far more slowly than its predictions, so it needs long chains.
_LONG = EFFORTS["standard"]._replace(tuning_steps=20_000, steps_per_draw=140, lengthening=6)
FOR_WIDTHS = EFFORTS | {
    "standard": _LONG,
    "thorough": _LONG._replace(chains=32, draws=50, steps_per_draw=200),
}
