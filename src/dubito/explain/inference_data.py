"""The conversion of the posterior draws for ArviZ."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.diagnostics.convergence import Widths
from dubito.prediction.fitted import Fitted, Observed
from dubito.prediction.posterior import Posterior, log_likelihoods

# This is a variable's name, its values by draw, and the names of its other axes.
Variable: TypeAlias = tuple[str, np.ndarray, list[str]]


def to_arviz(fitted: Fitted, observed: Observed, weights: bool) -> Any:
    """Return the draws, and what each of them says about the observed rows, for ArviZ."""
    checks.flag("weights", weights)
    try:
        import arviz
    except ImportError:
        raise ImportError("to_arviz needs ArviZ. Install it with: pip install arviz") from None

    targets = fitted.targets
    log_likelihood, simulated, function, variance = _at_rows(fitted, observed)
    latent = [_by_outcome("function", function.swapaxes(1, 2), ["row"])]
    if targets.classes is None:
        latent.append(_by_outcome("noise_sd", np.sqrt(variance.mean(axis=-1)), []))
    if fitted.widths is not None:
        latent += _sizes(fitted.widths)
    if weights:
        latent += _parameters(fitted.posterior)
    names = ["y"] if len(observed.y) == 1 else [f"y_{name}" for name in targets.names]
    variables: dict[str, list[Variable]] = {
        "posterior": latent,
        "posterior_predictive": [(name, simulated[:, k], ["row"]) for k, name in enumerate(names)],
        "log_likelihood": [("y", log_likelihood[:, 0], ["row"])],
        "sample_stats": [("energy", -log_likelihood.sum(axis=(1, 2)), [])],
    }
    by_chain = fitted.posterior.size // fitted.diagnostics.draws, fitted.diagnostics.draws
    groups: dict[str, Any] = {
        group: {name: values.reshape(*by_chain, *values.shape[1:]) for name, values, _ in each}
        for group, each in variables.items()
    }
    groups["observed_data"] = dict(zip(names, observed.y, strict=True))
    labels: dict[str, Any] = {
        "coords": {"row": observed.positions, "outcome": targets.outcomes},
        "dims": {name: axes for each in variables.values() for name, _, axes in each},
    }
    # ArviZ 0.23 takes the nested form of 1.x without complaint, and makes nonsense of it.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **labels)
    return arviz.from_dict(groups, **labels)


def _at_rows(fitted: Fitted, observed: Observed) -> list[Floats]:
    """Return each draw's log likelihoods, simulated targets, means and variances, by row."""

    def of_block(each: Any, rows: slice) -> Floats:
        by_row = log_likelihoods(each, observed.y[:, rows]).sum(axis=1, keepdims=True)
        simulated = each.sample(np.random.default_rng(rows.start))
        moments = np.broadcast_arrays(each.mean(), each.variance())
        return np.concatenate([by_row, simulated, *moments], axis=1)

    # The local term is fitted after sampling, and would make leave-one-out scores too kind.
    posterior = replace(fitted.posterior, local=None) if observed.seen else fitted.posterior
    cuts = np.cumsum([1, len(observed.y), len(fitted.targets.outcomes)])
    return np.split(posterior.map_rows(of_block, observed.inputs), cuts, axis=1)


def _by_outcome(name: str, values: Floats, axes: list[str]) -> Variable:
    """Return a variable whose last axis is the outcomes, without that axis if there is only one."""
    is_single = values.shape[-1] == 1
    return (name, values[..., 0], axes) if is_single else (name, values, [*axes, "outcome"])


def _sizes(widths: Widths) -> Iterator[Variable]:
    trace = widths.trace.reshape(-1, widths.trace.shape[-1])
    if widths.resolutions.size:
        yield "resolution", widths.resolutions[np.searchsorted(widths.values, trace[:, 0])], []
    else:
        yield ("width", trace, ["layer"]) if trace.shape[1] > 1 else ("width", trace[:, 0], [])


def _parameters(posterior: Posterior) -> Iterator[Variable]:
    """Yield each layer's weights and biases, and the learned scales of the other terms."""
    model = posterior.model
    flat = np.vstack([draws.reshape(-1, model.draw_size) for _, draws in posterior.members])
    weights, _, rest = model.unpack(flat)
    for layer, (matrix, bias) in enumerate(zip(weights.matrices, weights.biases, strict=True), 1):
        yield f"weights_{layer}", matrix, [f"unit_{layer}", f"unit_{layer - 1}"]
        yield f"biases_{layer}", bias, [f"unit_{layer}"]
    counts: Counter[str] = Counter()
    for term, (_, scales, _) in zip(model.others, model.places, strict=True):
        if scales.stop > scales.start:
            counts[kind := type(term).__name__.lower()] += 1
            yield f"scales_{kind}_{counts[kind]}", rest[:, scales], [f"{kind}_{counts[kind]}"]
