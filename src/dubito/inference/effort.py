"""How much work each effort stands for."""

from typing import NamedTuple

from dubito.inference.samplers.base import Sampler

_MANY_ROWS = 8192
_MINIBATCH_WARM_FACTOR = 10
_CHECKING, _RETUNING = 0.7, 0.55  # shares of an effort's tuning
_WIDTH_AT_ONE_ROW, _WIDEST = 6.1, 48  # the first gives 32 units at 4,000 rows
_TUNING_PER_THINNING = 32  # transitions of the rounds, for each one between two draws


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
    rounds_left: int = 0  # how often the check may yet be doubled

    def with_check(self) -> "Schedule":
        """The check does most of the tuning's work, which so gets only a quarter longer."""
        checking = max(2, round(_CHECKING * self.tuning))
        retuning = max(1, round(_RETUNING * self.tuning))
        return self._replace(tuning=checking + retuning, checking=checking)

    def doubled(self) -> "Schedule":
        """With one more round. A chain that is slow to settle needs its draws further apart."""
        checking = 2 * self.checking
        return self._replace(
            tuning=max(self.tuning + self.checking, checking + checking // 4),
            thinning=max(self.thinning, checking // _TUNING_PER_THINNING),
            checking=checking,
            rounds_left=self.rounds_left - 1,
        )

    @property
    def longest(self) -> "Schedule":
        """What it comes to, if the stopping rule does not end it early."""
        return self.doubled().longest if self.rounds_left else self

    @property
    def transitions(self) -> int:
        return self.tuning + self.thinning * self.draws


class Effort(NamedTuple):
    """Steps are counted in gradients. With several rounds, the counts are those of the first."""

    width: int
    chains: int
    draws: int
    warm_steps: int
    tuning_steps: int
    steps_per_draw: int
    rounds: int = 1
    tolerance: float = 0.0  # of the stopping rule, in nats a row
    is_deep: bool = False  # whether the network has a third layer, and embeddings of numbers

    def width_for(self, rows: int) -> int:
        """It grows as the fifth root of the rows, in steps of four units, from `width` on."""
        wanted = 4 * round(_WIDTH_AT_ONE_ROW * rows**0.2 / 4)
        return min(max(self.width, wanted), 2 * self.width, max(self.width, _WIDEST))

    def schedule(self, sampler: Sampler, rows: int, checked: bool) -> Schedule:
        cheap = sampler.minibatch is not None and rows > _MANY_ROWS
        plain = Schedule(
            self.warm_steps * (_MINIBATCH_WARM_FACTOR if cheap else 1),
            sampler.transitions(self.tuning_steps),
            sampler.thinning(self.steps_per_draw),
            self.draws,
        )
        return plain.with_check()._replace(rounds_left=self.rounds - 1) if checked else plain


# The default sampler's.
IN_ROUNDS = {
    "quick": Effort(16, 2, 50, 1000, 920, 32, rounds=3, tolerance=0.06),
    "standard": Effort(24, 4, 36, 1000, 550, 32, rounds=4, tolerance=0.025),
    "thorough": Effort(32, 8, 100, 1600, 2925, 96, rounds=4, tolerance=0.01, is_deep=True),
}
# The other samplers', which make one round.
EFFORTS = {
    "quick": Effort(16, 2, 50, warm_steps=600, tuning_steps=1400, steps_per_draw=30),
    "standard": Effort(32, 4, 100, warm_steps=1200, tuning_steps=4000, steps_per_draw=50),
    "thorough": Effort(32, 8, 200, warm_steps=2400, tuning_steps=10000, steps_per_draw=80),
}
# A width moves far more slowly than a prediction, so it takes long chains to agree on one.
_LONG = EFFORTS["standard"]._replace(tuning_steps=20_000, steps_per_draw=140)
FOR_WIDTHS = EFFORTS | {
    "standard": _LONG,
    "thorough": _LONG._replace(chains=32, draws=50, steps_per_draw=200),
}
