"""This module defines the interface of a sampler, and the target distribution that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from dubito.common.arrays import Position, Scalar
from dubito.common.specs import Spec

Tree = TypeVar("Tree")
ADAM = optax.scale_by_adam(b2=0.99)  # The warm start and variational inference use this.


class Target(NamedTuple):
    """A target is the distribution to sample, with the number of rows that inform it.

    `batches(key, number, size)` draws random minibatches, and `estimate(position, batch)` is an
    unbiased estimate of the log density from one. `bend(position, batch, direction)` returns that
    estimate's gradient and its Hessian-vector product with the direction.

    For the default sampler, the rows are instead partitioned into a fixed cycle of `cycle`
    minibatches, and `slope(position, number)` estimates the log density's gradient from one of
    them.
    """

    log_density: Callable[[Position], Scalar]
    rows: Array
    batches: Any = None
    estimate: Any = None
    bend: Any = None
    # `pool(position, values)` pools a per-coordinate statistic over exchangeable coordinates.
    pool: Callable[[Array, Array], Array] = lambda _, values: values
    dimension: Any = None  # This excludes the unused coordinates that pad the position.
    cycle: Any = 1
    slope: Any = None
    blocks: Any = None  # These are the network's layers, for a Kronecker-factored metric.
    count: Any = 0  # This many transitions came before the current one.
    until_draw: Any = jnp.inf  # This many more transitions follow before a draw is kept.
    factors: Any = None  # This returns the log prior and the log likelihood at a position.


@dataclass(frozen=True)
class Sampler(Spec, ABC):
    """A sampler is a Markov kernel with its adaptation, written as pure functions of a state.

    The state is a tree of arrays with a `position` attribute. A transition is one call of `step`,
    and may take many gradient steps.
    """

    counts_divergences: ClassVar[bool] = False  # If set, `step` flags HMC's divergent transitions.
    approximates: ClassVar[bool] = False  # If set, it fits a Gaussian instead of sampling.
    # If set, it implements `moved_to`, which width moves and redrawn coordinates need.
    moves: ClassVar[bool] = False
    # If set, it can adapt again once the held-out rows are added back, so it allows that check.
    checks: ClassVar[bool] = False
    pads: ClassVar[bool] = False  # If set, it draws no random rows and accepts a padded position.
    # If set, it uses a fixed cycle of minibatches, and runs in rounds until a stopping rule is met.
    in_rounds: ClassVar[bool] = False

    @property
    def steps(self) -> int:
        """The approximate number of gradient evaluations in one transition."""
        return 10

    @property
    def minibatch(self) -> int | None:
        """The number of rows in a random minibatch, or None if the sampler draws none."""
        return None

    @property
    def may_be_coarse(self) -> bool:
        """Whether the bias may be large, because the sampler's tuning does not bound it."""
        return self.approximates or self.minibatch is not None

    def batches(self, rows: int) -> int:
        """Return the number of minibatches in the fixed cycle, or 0 if there is no cycle."""
        return 0

    @abstractmethod
    def start(self, target: Target, position: Position, key: Array) -> Any:
        """Return the initial state at a position."""

    @abstractmethod
    def step(self, target: Target, state: Any, key: Array, progress: Scalar) -> tuple[Any, Array]:
        """Make one transition, and return the new state and whether the transition diverged.

        `progress` is the fraction of the warm-up that is done. From 1 on, an exact sampler adapts
        nothing.
        """

    def drawn(self, state: Any) -> Position:
        """Return the draw that the last transition produced."""
        return state.position

    def moved_to(self, target: Target, state: Any, position: Position) -> Any:
        """Return the state at another position, with its tuning parameters kept."""
        raise NotImplementedError

    def identity(self) -> object:
        """Return what distinguishes this sampler from any other, in a form that JSON can hold."""
        return self

    def transitions(self, steps: int) -> int:
        """Return the number of warm-up transitions for an effort's budget of `steps`."""
        return max(1, steps // 10)

    def thinning(self, steps: int) -> int:
        """Return the number of transitions between two draws for a budget of `steps`."""
        return self.transitions(steps)


def choose(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """Return one of two trees of arrays, according to a condition that may be traced."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
