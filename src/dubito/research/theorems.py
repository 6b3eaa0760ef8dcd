"""Which assumptions of the two papers' theorems a fitted model meets."""

from typing import Any

from dubito.architectures import Adaptive, Besov, Compositional, Holder
from dubito.fitted.fitted import Fitted
from dubito.likelihoods import Bernoulli, Gaussian
from dubito.model.model import Model
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.scales import ScalePrior
from dubito.model.priors.spike_and_slab import SpikeAndSlab
from dubito.registries import architecture_of
from dubito.research.theory.shrinkage import check_shrinkage

CAVEAT = (
    "The theorems are asymptotic, with unknown constants. They also assume what no fit can check: "
    "independent rows, bounded inputs, and a true function of the stated smoothness."
)


def theorems(fitted: Fitted, hidden: object) -> dict[str, Any]:
    """The theorem nearest to the model, and each of its assumptions: met, not met or unknown."""
    models = [member.model for member in fitted.posterior.members]
    model, architecture = models[0], architecture_of(hidden)
    is_sparse = isinstance(architecture, Besov)
    activations = ("relu",) if is_sparse else ("relu", "leaky_relu")
    plain = all(m.network.activation in activations and not m.network.linear_path for m in models)
    assumptions = {
        "network": _either(
            plain and model.network.outputs == 1,
            f"a plain {' or '.join(activations)} network with one output",
        ),
        "size": _size(architecture),
        "prior": model.prior.assumption(),
        "likelihood": _either(
            isinstance(model.likelihood, Gaussian if is_sparse else Gaussian | Bernoulli),
            "constant Gaussian noise" + ("" if is_sparse else ", or two classes"),
        ),
        "output": _either(model.output_bound is not None, "an output clipped by output_bound"),
        "posterior": _either(len(fitted.tables) == 1, "one fit to all rows, with no update"),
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


def _size(architecture: object) -> Assumption:
    if isinstance(architecture, Adaptive):
        return Assumption(
            False,
            "the width has the theorem's prior up to a constant, but a limit, and the depth is "
            "fixed where the theorem's grows as log n",
        )
    if isinstance(architecture, Besov) and architecture.literal:
        return Assumption(True, "the sizes are those of Lemma 6")
    if isinstance(architecture, Holder | Compositional | Besov):
        return Assumption(
            None, "it grows as the theorem asks, with smaller constants than the proof's"
        )
    return _either(False, "a size that grows with the rows, as in dubito.architectures")


def _noise(likelihood: Gaussian, is_sparse: bool) -> Assumption:
    if is_sparse:
        return _either(not likelihood.parameter_count, "a known noise level")
    if isinstance(likelihood.scale, ScalePrior):
        return likelihood.scale.assumption()
    return _either(likelihood.scale is None, "a prior on the noise as in Assumption 2")


def _sparse_theorem(model: Model, architecture: Besov, rows: int) -> tuple[str, Assumption]:
    if architecture.s is None:
        wanted = "a prior on N with log_power=2, and a spike-and-slab prior given N"
        return "Lee and Lee, Theorem 2", _either(architecture.log_power == 2, wanted)
    if model.prior.log_marginal(1.0) is None:
        fixed = isinstance(model.prior, SpikeAndSlab) and model.prior.nonzero is not None
        return "Lee and Lee, Theorem 1", _either(fixed, "exactly S weights in a uniform slab")
    conditions = check_shrinkage(model.prior, rows, model.network.inputs, architecture)
    failed = "; ".join(each.statement for each in conditions if not each.holds)
    wanted = f"a prior under which {failed}" if failed else "its three conditions, at this n"
    return "Lee and Lee, Theorem 3", _either(not failed, wanted)
