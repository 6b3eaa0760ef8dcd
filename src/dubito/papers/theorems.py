"""Which assumptions of the two papers' theorems a fitted model meets."""

from typing import Any

from dubito.architectures import Adaptive, Besov, Compositional
from dubito.likelihoods import Bernoulli, Gaussian
from dubito.model.architectures.base import Architecture
from dubito.model.model import Model
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.scales import ScalePrior
from dubito.model.priors.sparse import SpikeAndSlab
from dubito.model.registries import architecture_of
from dubito.papers.theory.rates import check_shrinkage
from dubito.prediction.fitted import Fitted

CAVEAT = (
    "The theorems are asymptotic, with unknown constants. They also assume what no fit can check: "
    "independent rows, bounded inputs, a true function of the stated smoothness, and draws from "
    "the exact posterior. Standardising by the rows themselves is no part of them."
)


def theorems(fitted: Fitted, hidden: object) -> dict[str, Any]:
    """Return the theorem nearest to the model, and whether each of its assumptions is met."""
    models = [member.model for member in fitted.posterior.members]
    model, architecture = models[0], architecture_of(hidden)
    is_sparse = isinstance(architecture, Besov)
    activations = ("relu",) if is_sparse else ("relu", "leaky_relu")
    plain = all(m.network.activation in activations for m in models)
    is_unweighted = fitted.weight == fitted.rows and not (fitted.follow_up or fitted.schema.roles)
    assumptions = {
        "network": _either(
            plain and model.network.outputs == 1 and len(model.terms) == 1,
            f"a plain {' or '.join(activations)} network with one output",
        ),
        "size": _size(architecture, model, fitted.rows),
        "prior": model.prior.assumption(),
        "likelihood": _either(
            isinstance(model.likelihood, Gaussian if is_sparse else Gaussian | Bernoulli),
            "constant Gaussian noise" + ("" if is_sparse else ", or two classes"),
        ),
        "output": _either(model.output_bound is not None, "an output clipped by output_bound"),
        "posterior": _either(
            len(fitted.tables) == 1 and is_unweighted,
            "one fit to all rows, with no update, weights, censoring or other roles",
        ),
    }
    if isinstance(model.likelihood, Gaussian):
        assumptions["noise"] = _noise(model.likelihood, is_sparse)
    if isinstance(architecture, Besov):
        name, assumptions["prior"] = _sparse_theorem(model, architecture, fitted.rows)
    else:
        usual = "3" if fitted.targets.classes is not None else "2"
        number = {Compositional: "4", Adaptive: "5"}.get(type(architecture), usual)  # type: ignore[arg-type]
        name = f"Kong and Kim, Theorem {number}"
    return {
        "nearest": name,
        "applies": all(each.holds for each in assumptions.values()),
        "assumptions": {key: str(each) for key, each in assumptions.items()},
        "note": CAVEAT,
    }


def _either(holds: bool, wanted: str) -> Assumption:
    return Assumption(holds, wanted if holds else f"it asks for {wanted}")


def _size(architecture: Architecture | None, model: Model, rows: int) -> Assumption:
    if architecture is None:
        return _either(False, "a size that grows with the rows, as in dubito.architectures")
    size, hidden = architecture.size(rows, model.network.inputs), model.network.hidden
    if len(hidden) != size.depth or not (architecture.is_sampled or set(hidden) == {size.width}):
        return _either(False, f"{size} for these rows, which the fitted network is not")
    if isinstance(architecture, Adaptive):
        if architecture.depth_constant is None:
            return _either(False, "a depth that grows as log n; set depth_constant")
        if architecture.per_layer or not architecture.penalty:
            return _either(False, "one width for all layers, under a positive penalty")
        return Assumption(
            None, "depth and the width's prior are the theorem's, up to constants and max_width"
        )
    if isinstance(architecture, Besov) and architecture.literal:
        return Assumption(
            None, "the sizes are Lemma 6's, which hides a constant in B and needs N large enough"
        )
    return Assumption(None, "it grows as the theorem asks, with smaller constants than the proof's")


def _noise(likelihood: Gaussian, is_sparse: bool) -> Assumption:
    if is_sparse:
        return _either(not likelihood.parameter_count, "a known noise level")
    if isinstance(likelihood.scale, ScalePrior):
        return likelihood.scale.assumption()
    if likelihood.scale is None:
        return Assumption(
            False,
            "the default prior on the noise has a floor, below which Assumption 2 asks for a "
            "positive density; give the likelihood a prior such as inverse_gamma as its scale",
        )
    return _either(False, "a prior on the noise as in Assumption 2")


def _sparse_theorem(model: Model, architecture: Besov, rows: int) -> tuple[str, Assumption]:
    size, prior = architecture.size(rows, model.network.inputs), model.prior
    in_slab = isinstance(prior, SpikeAndSlab) and prior.bound == size.bound
    if architecture.s is None:
        if architecture.log_power != 2 or not (in_slab and architecture.bound_power):
            wanted = "a prior on N with log_power=2, and given N a slab whose bound grows with it"
            return "Lee and Lee, Theorem 2", _either(False, wanted)
        reason = "the priors on N and given N are the theorem's, but N runs from 2 to a limit"
        return "Lee and Lee, Theorem 2", Assumption(None, reason)
    if prior.log_marginal(1.0) is None:
        counted = isinstance(prior, SpikeAndSlab) and prior.nonzero == size.nonzero
        wanted = f"exactly {size.nonzero:,} weights in a uniform slab within ±{size.bound:.3g}"
        return "Lee and Lee, Theorem 1", _either(in_slab and counted, wanted)
    conditions = check_shrinkage(model.prior, rows, model.network.inputs, architecture)
    failed = "; ".join(each.statement for each in conditions if not each.holds)
    wanted = f"a prior under which {failed}" if failed else "its three conditions, at this n"
    return "Lee and Lee, Theorem 3", _either(not failed, wanted)
