"""An estimator's arguments, checked and resolved in one place."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from dubito import likelihoods, methods
from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.common.machine import worker_count
from dubito.data.roles import Measured, check_roles
from dubito.data.targets import Targets
from dubito.fitting.monotonic import check_directions
from dubito.fitting.time_model import TimeModel
from dubito.inference.effort import EFFORTS, FOR_WIDTHS, IN_ROUNDS, Effort
from dubito.inference.plan import Plan
from dubito.inference.run import Options
from dubito.inference.samplers.annealed import Annealed
from dubito.inference.samplers.base import Sampler
from dubito.inference.samplers.choice import sampler_for
from dubito.inference.samplers.tempering import ParallelTempering
from dubito.inference.widths import WidthMoves
from dubito.io.cells.parser import name_rows
from dubito.io.options import check_kinds
from dubito.model.architectures.base import Architecture
from dubito.model.likelihoods.base import Likelihood, in_words
from dubito.model.likelihoods.classes import ForClasses
from dubito.model.likelihoods.ranges import within
from dubito.model.model import Model
from dubito.model.priors.auto import Auto
from dubito.model.priors.base import Prior, Sparse
from dubito.model.priors.sizes import SizePrior
from dubito.model.registries import LIKELIHOODS, METHODS, PRIORS, architecture_of, is_auto
from dubito.model.terms.base import Term
from dubito.model.terms.network import ACTIVATIONS
from dubito.preprocessing.families.scoring import OPEN, Range
from dubito.preprocessing.families.selection import Choice, choose, together
from dubito.preprocessing.table import FOLDS, Encoding, TrainingTable

# Smooth functions favour tanh and kinked ones leaky ReLU. Pooling keeps most of both gains.
_ENSEMBLE = ("tanh", "leaky_relu")
_FOR_SAMPLING = 0.9  # of a time limit; the checks that follow take the rest
_LEAST_CHECKED_BLOCKS = 2 * FOLDS
_MOST_FULL_BATCH_ROWS = 20_000  # under a named prior
_BATCH_ROWS_A_SECOND = 1000  # of a time limit; with larger minibatches one round would not fit


@dataclass(frozen=True)
class FitConfig:
    """All the settings of a fit. One that is None follows from the table."""

    hidden: tuple[int, ...] | Architecture | None
    activations: tuple[str, ...]  # one for each model
    negative_slope: float
    is_default: bool  # whether it is the ensemble, and no plain network
    terms: tuple[Term, ...]  # those that the user added
    prior: Prior | None
    likelihood: Likelihood | None
    target_range: Any  # None to guess it, a pair of ends, or a mapping from names to either
    positive: Any  # a class, or None
    output_bound: float | None
    sampler: Sampler | None
    effort: Effort
    effort_in_rounds: Effort  # the same, for the default sampler
    encoding: Encoding
    seed: int
    options: Options
    time: TimeModel

    @classmethod
    def of(cls, given: Any, classifies: bool, time_model: TimeModel) -> "FitConfig":
        """Resolve an estimator's arguments. This starts the clock of `time_limit`."""
        _check(given)
        check_roles(given.roles or {}, classifies)
        # An explicit `hidden`, `activation` or `prior` asks for the plain network of the papers.
        ensemble = all(map(is_auto, (given.hidden, given.activation, given.prior)))
        single = "leaky_relu" if is_auto(given.activation) else given.activation
        if (directions := check_directions(given.monotonic_cst)) is not None:
            if not (is_auto(given.activation) or single == "tanh"):
                raise ValueError(
                    "A direction (monotonic_cst) needs the activation 'tanh' or 'auto'. With "
                    f"{single!r}, the effect could bend only one way, or would not keep to it."
                )
            single = "tanh"
        counts: dict[str, Any] = {
            name: int(n) for name in ("chains", "draws") if (n := getattr(given, name))
        }
        hidden = _hidden(given.hidden)
        efforts = FOR_WIDTHS if isinstance(hidden, Architecture) and hidden.is_sampled else EFFORTS
        effort = efforts[given.effort]._replace(**counts)
        likelihood = None if is_auto(given.likelihood) else LIKELIHOODS.resolve(given.likelihood)
        if likelihood and isinstance(likelihood, ForClasses) != classifies:
            raise ValueError(
                f"The {likelihood.label()!r} likelihood is for "
                + ("numbers. Use BNNRegressor" if classifies else "classes. Use BNNClassifier")
                + f" (--task {'regression' if classifies else 'classification'}), or another one."
            )
        return cls(
            hidden,
            _ENSEMBLE[: effort.chains] if ensemble and directions is None else (single,),
            float(given.negative_slope),
            ensemble,
            _terms(given.terms),
            None if is_auto(given.prior) else PRIORS.resolve(given.prior),
            likelihood,
            _target_range(getattr(given, "target_range", "auto")),
            getattr(given, "positive", None),
            given.output_bound and float(given.output_bound),
            None if is_auto(given.method) else sampler_for(METHODS.resolve(given.method)),
            effort,
            IN_ROUNDS[given.effort]._replace(**counts),
            Encoding(
                given.column_kinds or {},
                given.standardize,
                enrich=ensemble and given.standardize,
                screens_outliers=not (classifies or likelihood),
                roles=given.roles or {},
                # Whoever writes the whole model down gets its posterior, on the rows as given.
                literal=bool(hidden is not None and likelihood),
                directions=directions,
            ),
            _seed(given.random_state),
            Options(
                worker_count(given.n_jobs),
                bool(given.verbose),
                time.monotonic() + _FOR_SAMPLING * given.time_limit if given.time_limit else None,
                given.checkpoint,
                any_seed=given.random_state is None,
            ),
            time_model,
        )

    def ranges(self, targets: Targets) -> list[Range | None]:
        """Return the range that the user stated for each target, if any."""
        if not isinstance(self.target_range, dict):
            return [self.target_range] * len(targets.names)
        for name in self.target_range:
            checks.one_of("target in target_range", name, targets.names)
        return [self.target_range.get(name) for name in targets.names]

    def check(self, targets: Targets, measured: Measured) -> None:
        """Refuse, by row, a target that the settings rule out."""
        for name, stated, values in zip(
            targets.names, self.ranges(targets), measured.y, strict=True
        ):
            if stated and (outside := (values < stated[0]) | (values > stated[1])).any():
                raise ValueError(
                    f"The target {name!r} is {name_rows(outside, None, values)}, but its stated "
                    f"range runs{in_words(*stated)}. Correct those rows, or widen the range."
                )
        if likelihood := self._named(measured.fields):
            likelihood.check_measured(targets.names, measured)

    def _named(self, fields: Mapping[str, Floats]) -> Likelihood | None:
        """Return the likelihood that the user named, or that a column of trials implies."""
        if self.likelihood or "trials" not in fields:
            return self.likelihood
        return likelihoods.Binomial() if "side" in fields else likelihoods.BetaBinomial()

    def choice_for(self, table: TrainingTable) -> Choice:
        """Return the likelihood for a table: the named one, or the best by cross-validation."""
        if (classes := table.targets.classes) is not None:
            usual = likelihoods.Categorical if len(classes) > 2 else likelihoods.Bernoulli
            order, named = table.targets.order, self.likelihood
            # Of two ordered classes, a direction concerns the higher.
            is_ordered = len(order) > 2 or (order and table.schema.directions)
            if isinstance(named, likelihoods.Ordinal) or (is_ordered and not named):
                return Choice(likelihoods.Ordinal(order))
            return Choice(named or usual())
        # An output bound is to hold for every component, so it takes concentric ones.
        noise = likelihoods.Heteroscedastic() if self.output_bound else likelihoods.Flexible()
        ranges = self.ranges(table.targets)
        named = self._named(table.fields)
        if self.chooses_family and not named:
            alone = table.without_copies()
            given = alone.y, alone.weight, ranges, noise, alone.fields, table.times
            moves = (
                [self.time.movement(table.time_index, alone.x, y) for y in alone.y]
                if table.time_index
                else []
            )
            return choose(alone.uncoded(), *given, moves, self.options.seconds_left)
        walls = (stated or OPEN for stated in ranges)
        each = [
            within(named or noise, low, high, (low in y, high in y))
            for (low, high), y in zip(walls, table.y, strict=True)
        ]
        return Choice(together(each), is_multimodal=isinstance(named, likelihoods.NormalMixture))

    @property
    def chooses_family(self) -> bool:
        """Return whether the data choose the family. An output bound needs the identity link."""
        return self.likelihood is None and self.output_bound is None

    @property
    def recalibrates(self) -> bool:
        """Return whether the fit may be recalibrated. A named model keeps its exact posterior."""
        return self.chooses_family and self.is_default

    def plan(self, models: Sequence[Model], chains: int, rows: int, blocks: int = 0) -> Plan:
        """Return the sampler and its schedule for those models.

        Every prior is continuous in its coordinates, so gradient samplers suit all. With enough
        independent `blocks` of rows, some are held out for validation.
        """
        network, prior = models[0].network, models[0].prior
        needs_moves = isinstance(prior, SizePrior) or prior.needs_redraws
        is_usual = isinstance(prior, Auto) or (rows > _MOST_FULL_BATCH_ROWS and not needs_moves)
        sampler = self.sampler or sampler_for(methods.Annealed() if is_usual else methods.MCLMC())
        effort = self.effort_in_rounds if sampler.in_rounds else self.effort
        if isinstance(sampler, Annealed):
            sampler = replace(sampler, caution=effort.caution)
        is_checked = sampler.checks and blocks >= _LEAST_CHECKED_BLOCKS
        schedule = effort.schedule(sampler, rows, is_checked and not isinstance(prior, SizePrior))
        schedule = schedule._replace(warm_steps=schedule.warm_steps * prior.warm_multiple(network))
        prior.check(network)
        if isinstance(sampler, ParallelTempering):
            if isinstance(prior, SizePrior):  # Swaps are frequent, so each move is short.
                moves = WidthMoves(sampler.sampler, prior, network, arrivals=1)
                sampler, schedule = replace(sampler, sampler=moves), moves.schedule(schedule, rows)
        elif isinstance(prior, SizePrior):
            sampler = WidthMoves(sampler, prior, network)
            schedule = sampler.schedule(schedule, rows, effort.lengthening)
        if sampler.approximates and isinstance(prior, Sparse):
            raise ValueError(
                f"The method {sampler.label()!r} fits a Gaussian, which cannot switch the weights "
                f"of the prior {prior.label()!r} on and off. Use the method 'mclmc' (or 'auto'), "
                "or a prior such as 'laplace'."
            )
        if prior.needs_redraws and not (sampler.moves or isinstance(sampler, ParallelTempering)):
            raise ValueError(
                f"The method {sampler.label()!r} cannot swap the weights that are on, as a fixed "
                "count of them needs. Use 'mclmc' (or 'auto'), 'mams' or 'nuts'; or give the prior "
                "a slab_weight in place of nonzero."
            )
        if batches := sampler.batches(rows):
            largest = _BATCH_ROWS_A_SECOND * max(1, self.options.seconds_left)
            batches = max(batches, int(rows / largest))
        given = chains, self.seed, len(_ENSEMBLE), batches, effort.tolerance
        return Plan(tuple(models), sampler, schedule, *given)


def _check(given: Any) -> None:
    checks.one_of("effort", given.effort, EFFORTS)
    checks.one_of("activation", given.activation, ["auto", *ACTIVATIONS])
    checks.flag("standardize", given.standardize)
    check_kinds(given.column_kinds or {})
    checks.slope(given.negative_slope)
    for name in ("chains", "draws", "output_bound", "time_limit"):
        if (value := getattr(given, name)) is not None:
            (checks.whole if name in ("chains", "draws") else checks.positive)(name, value)
    if not isinstance(given.checkpoint, str | os.PathLike | None):
        raise ValueError(f"checkpoint must be a path, not {given.checkpoint!r}.")


def _terms(given: Any) -> tuple[Term, ...]:
    terms = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    if not all(isinstance(term, Term) for term in terms):
        raise ValueError(f"terms must be a list of objects of dubito.terms.Term, not {given!r}.")
    return terms


def _hidden(hidden: Any) -> tuple[int, ...] | Architecture | None:
    if (architecture := architecture_of(hidden)) or is_auto(hidden):
        return architecture
    if not isinstance(hidden, tuple | list):
        raise ValueError(
            "hidden must be 'auto', 'adaptive', a tuple of widths such as (32, 32), or an object "
            f"from dubito.architectures, not {hidden!r}."
        )
    for each in hidden:
        checks.whole("Each width in hidden", each)
    return tuple(map(int, hidden))


def _target_range(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {str(name): _target_range(ends) for name, ends in given.items()}
    if given is None or is_auto(given):
        return None if given else OPEN
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise ValueError(
            "target_range must be 'auto', None or (low, high) with None for an open end, or a "
            f"mapping from targets to those, not {given!r}."
        )
    low, high = (None if end == side else end for end, side in zip(given, OPEN, strict=True))
    checks.ends("target_range's", low, high)
    return OPEN[0] if low is None else float(low), OPEN[1] if high is None else float(high)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))
