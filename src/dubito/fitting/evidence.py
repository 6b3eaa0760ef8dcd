"""The marginal likelihood of a model, from the final states of parallel tempering."""

import numpy as np
from scipy.special import logsumexp

from dubito.diagnostics.convergence import Evidence
from dubito.inference.density import Density
from dubito.inference.samplers.tempering import State, log_evidences
from dubito.model.model import Member, Model
from dubito.model.units import Units
from dubito.prediction.posterior import Posterior, log_likelihoods
from dubito.preprocessing.table import TrainingTable


def estimate_evidence(
    states: list[State], model: Model, units: Units, table: TrainingTable
) -> Evidence:
    """Pool the chains' estimates. The first state must be that of a chain of `model`.

    The standard error is the larger of those from the spread of the chains and of their blocks.
    """
    of_chains, of_blocks = map(np.concatenate, zip(*map(log_evidences, states), strict=True))
    errors = [x.std(ddof=1) / len(x) ** 0.5 for x in (of_chains, of_blocks) if len(x) > 1]
    pooled = logsumexp(of_chains) - np.log(len(of_chains))
    return Evidence(
        float(pooled + _log_jacobian(states[0], model, units, table)),
        float(max(errors, default=np.inf)),
        int(sum(np.sum(state.round_trips) for state in states)),
        float(np.mean([np.mean(state.rejections) for state in states])),
    )


def _log_jacobian(state: State, model: Model, units: Units, table: TrainingTable) -> float:
    """Return what the log likelihood gains from the sampler's units of y to the user's.

    That depends on which rows have a density and which a probability, and not on the parameters.
    So it is read off one draw, whose log likelihood in the sampler's units is known.
    """
    draw = np.asarray(Density(model).draw(state.positions[0, -1]))
    by_row = Posterior((Member(model, draw[None, None]),), units).map_rows(
        lambda each, rows: log_likelihoods(each, table.y[:, rows])[0], table.inputs(slice(None))
    )
    total = np.sum(np.where(table.weight > 0, by_row, 0) * table.weight)
    return float(total - state.log_likelihood[0])
