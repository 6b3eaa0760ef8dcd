"""What a sampler provides."""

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
ADAM = optax.scale_by_adam(b2=0.99)  # for the warm start, and for variational inference


class Target(NamedTuple):
    """The distribution to sample, and the number of rows that inform it.

    `batches(key, number, size)` picks minibatches, and `estimate(position, batch)` is an unbiased
    estimate of the log density from one. `bend(position, batch, direction)` gives that estimate's
    gradient, and its Hessian times the direction.

    For the default sampler, the rows are dealt to a `cycle` of minibatches instead, and
    `slope(position, number)` estimates the log density's gradient from one of those.
    """

    log_density: Callable[[Position], Scalar]
    rows: Array
    batches: Any = None
    estimate: Any = None
    bend: Any = None
    # Given the position, evens out a figure for each coordinate among those that may swap roles.
    pool: Callable[[Array, Array], Array] = lambda _, values: values
    dimension: Any = None  # without any idle coordinates that pad the position
    cycle: Any = 1
    slope: Any = None
    blocks: Any = None  # the network's layers, for a Kronecker-factored metric
    count: Any = 0  # transitions before this one
    until_draw: Any = jnp.inf  # transitions after this one, before a draw is kept


@dataclass(frozen=True)
class Sampler(Spec, ABC):
    """Pure functions over a state, which is a tree of arrays with a `position` attribute."""

    counts_divergences: ClassVar[bool] = False  # whether that is what it rejects
    approximates: ClassVar[bool] = False  # whether it fits a Gaussian instead of sampling
    # Whether it has `moved_to`, which the moves of a width and redraws need.
    moves: ClassVar[bool] = False
    # Whether its tuning can start again after `moved_to`, once rows that were held out join in.
    checks: ClassVar[bool] = False
    pads: ClassVar[bool] = False  # whether it picks no rows, and allows for a padded position
    in_rounds: ClassVar[bool] = False  # whether it takes a cycle of minibatches, until a rule stops

    @property
    def steps(self) -> int:
        """About how many gradients a transition takes."""
        return 10

    @property
    def minibatch(self) -> int | None:
        """How many rows a gradient takes, if not all."""
        return None

    @property
    def may_be_coarse(self) -> bool:
        """Whether its bias has no limit that it sees to itself."""
        return self.approximates or self.minibatch is not None

    def batches(self, rows: int) -> int:
        """How many minibatches the rows are to be dealt to, or 0 if it needs no cycle."""
        return 0

    @abstractmethod
    def start(self, target: Target, position: Position, key: Array) -> Any:
        """The state at a position."""

    @abstractmethod
    def step(self, target: Target, state: Any, key: Array, progress: Scalar) -> tuple[Any, Array]:
        """One transition, and whether it had to be undone.

        `progress` is the share of the tuning that is done. From 1 on, an exact sampler adapts
        nothing.
        """

    def drawn(self, state: Any) -> Position:
        """The draw that the last transition gave."""
        return state.position

    def moved_to(self, target: Target, state: Any, position: Position) -> Any:
        """The state at another position, with its tuning kept."""
        raise NotImplementedError

    def identity(self) -> object:
        """What tells this sampler from any other, in a form that JSON can hold."""
        return self

    def transitions(self, steps: int) -> int:
        """How many transitions of the tuning stand for that many of an effort's steps."""
        return max(1, steps // 10)

    def thinning(self, steps: int) -> int:
        """The same for the transitions between two draws."""
        return self.transitions(steps)


def choose(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
