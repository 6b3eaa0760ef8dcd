"""Check an estimator's arguments, and turn them into a plan for sampling."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from dubito.architectures.base import Architecture, Design, design
from dubito.architectures.lookup import ARCHITECTURES
from dubito.common import checks
from dubito.common.workers import worker_count
from dubito.inference.effort import EFFORTS, MOST_FULL_BATCH_ROWS, for_sampled_width
from dubito.inference.plan import Plan
from dubito.inference.run import Options
from dubito.likelihoods.base import ForClasses, Likelihood
from dubito.methods.lookup import SAMPLERS
from dubito.model.model import Model
from dubito.network.network import ACTIVATIONS, Network
from dubito.priors.auto import Auto
from dubito.priors.base import Sparse
from dubito.priors.lookup import PRIORS
from dubito.tables.options import check_kinds

# Smooth functions favour tanh and kinked ones leaky ReLU. Pooling keeps most of both gains.
_ENSEMBLE = ("tanh", "leaky_relu")
_LEAST_MIXTURE_ROWS = 2000


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def uses_ensemble(estimator: Any) -> bool:
    """An explicit `hidden`, `activation` or `prior` asks for the plain network of the papers."""
    return all(map(is_auto, (estimator.hidden, estimator.activation, estimator.prior)))


def usual_noise(estimator: Any, rows: int) -> str:
    """A mixture's shape takes many rows to learn, and its mean cannot be clipped."""
    affordable = estimator.effort == "thorough" and rows >= _LEAST_MIXTURE_ROWS
    mixed = affordable and uses_ensemble(estimator) and estimator.output_bound is None
    return "normal_mixture" if mixed else "heteroscedastic"


def check_arguments(estimator: Any) -> None:
    checks.one_of("effort", estimator.effort, EFFORTS)
    checks.one_of("activation", estimator.activation, ["auto", *ACTIVATIONS])
    checks.flag("standardize", estimator.standardize)
    check_kinds(estimator.column_kinds or {})
    checks.slope(estimator.negative_slope)
    for name in ("chains", "draws"):
        if getattr(estimator, name) is not None:
            checks.whole(name, getattr(estimator, name))
    if estimator.output_bound is not None:
        checks.positive("output_bound", estimator.output_bound)


def run_options(estimator: Any) -> Options:
    """Check the arguments, and start the clock."""
    check_arguments(estimator)
    if estimator.max_time is not None:
        checks.positive("max_time", estimator.max_time)
    if not isinstance(estimator.checkpoint, str | os.PathLike | None):
        raise ValueError(f"checkpoint must be a path, not {estimator.checkpoint!r}.")
    return Options(
        worker_count(estimator.n_jobs),
        bool(estimator.verbose),
        estimator.max_time and time.monotonic() + estimator.max_time,
        estimator.checkpoint,
        any_seed=estimator.random_state is None,
    )


def make_plan(estimator: Any, likelihood: Likelihood, shape: tuple[int, ...], outputs: int) -> Plan:
    rows, inputs = shape
    effort = EFFORTS[estimator.effort]
    chains = int(estimator.chains or effort.chains)
    ensemble = uses_ensemble(estimator)
    single = "leaky_relu" if is_auto(estimator.activation) else estimator.activation
    hidden, prior, ladder = _design(estimator, effort.width_for(rows), rows, inputs)
    if isinstance(prior, Auto) and isinstance(likelihood, ForClasses):
        prior = replace(prior, logits=True)
    networks = [
        Network(
            inputs,
            hidden,
            outputs,
            outputs * likelihood.side_outputs,
            activation,
            float(estimator.negative_slope),
            linear_path=ensemble,
        )
        for activation in (_ENSEMBLE[:chains] if ensemble else [single])
    ]
    bound = estimator.output_bound and float(estimator.output_bound)
    return plan_for(
        estimator,
        [Model(each, prior, likelihood, bound, ladder=ladder) for each in networks],
        chains,
        rows,
    )


def plan_for(estimator: Any, models: Sequence[Model], chains: int, rows: int) -> Plan:
    """Every prior is continuous in its own coordinates, so the default samplers suit them all."""
    usual = "mclmc" if rows <= MOST_FULL_BATCH_ROWS or models[0].ladder else "annealed"
    sampler = SAMPLERS.resolve(usual if is_auto(estimator.method) else estimator.method)
    for model in models:
        model.check()
        if model.ladder and not sampler.moves_widths:
            raise ValueError(
                f"The method {sampler.label()!r} cannot weigh several widths against each "
                "other. Use 'mclmc' (or 'auto'), 'mams' or 'nuts', or give widths in hidden."
            )
        if sampler.approximates and isinstance(model.prior, Sparse):
            raise ValueError(
                f"The method {sampler.label()!r} fits a Gaussian, which cannot switch the weights "
                f"of the prior {model.prior.label()!r} on and off. Use the method 'mclmc' (or "
                "'auto'), or a prior such as 'laplace'."
            )
    schedule = EFFORTS[estimator.effort].schedule(sampler, estimator.draws, rows)
    if ladder := models[0].ladder:
        schedule = for_sampled_width(schedule, rows * models[0].network.size, ladder.warm_effort)
    return Plan(tuple(models), sampler, schedule, chains, seed_from(estimator.random_state))


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def architecture_of(hidden: object) -> Architecture | None:
    named = isinstance(hidden, str) and hidden[:1].isalpha() and not is_auto(hidden)
    return ARCHITECTURES.resolve(hidden) if named or isinstance(hidden, Architecture) else None


def _design(estimator: Any, width: int, rows: int, inputs: int) -> Design:
    hidden, prior = estimator.hidden, PRIORS.resolve(estimator.prior)
    if is_auto(hidden):
        return Design((width, width), prior)
    if architecture := architecture_of(hidden):
        return design(architecture, rows, inputs, None if is_auto(estimator.prior) else prior)
    if not isinstance(hidden, tuple | list):
        raise ValueError(
            "hidden must be 'auto', 'adaptive', a tuple of widths such as (32, 32), or an object "
            f"from dubito.architectures, not {hidden!r}."
        )
    for each in hidden:
        checks.whole("Each width in hidden", each)
    return Design(tuple(map(int, hidden)), prior)
