"""The terms that a recipe and a table call for."""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats
from dubito.data.location import Location
from dubito.fitting.config import FitConfig
from dubito.fitting.monotonic import directed
from dubito.forecast.terms import held_in, level_shifts, time_terms
from dubito.model.architectures.base import Architecture, design
from dubito.model.likelihoods.base import Likelihood
from dubito.model.model import Model, Numbers
from dubito.model.priors.auto import Auto
from dubito.model.priors.scales import LogNormal
from dubito.model.terms.base import Lookup, Term
from dubito.model.terms.curve import Embedding, curves
from dubito.model.terms.embeddings import categories, groups, words
from dubito.model.terms.line import Line, missing
from dubito.model.terms.network import Network
from dubito.model.terms.spatial import Cluster, place_term
from dubito.preprocessing.table import TrainingTable


def build_models(config: FitConfig, table: TrainingTable, likelihood: Likelihood) -> list[Model]:
    """One for each activation. On a table of numbers, a plain network is the only term."""
    schema, rows, outcomes = table.schema, len(table.x), len(table.targets.outcomes)
    outputs, logits = likelihood.outputs(outcomes), table.targets.classes is not None
    effort = config.effort_in_rounds if config.is_default else config.effort
    location = schema.location if config.is_default else None
    # A curve over a cluster's numbers could tell each cluster from the next.
    bent = curves(schema, table.x, outputs, table.clusters) if config.encoding.enrich else []
    lookups: list[Lookup] = [
        *bent,
        *categories(schema, config.hidden != ()),
        *groups(schema, config.hidden != ()),
    ]
    texts = words(schema, config.hidden != ())
    taken = [own.feature for own in lookups]
    taken += [own.feature + k for own in texts for k in range(own.lines)]
    plain = np.delete(np.arange(table.x.shape[1]), taken)
    numbers = Numbers(np.array([*(own.feature for own in bent), *plain], int), table.whitening)
    shifts = []
    if table.time_index:
        shifts = [] if logits else level_shifts(table.time_index, table.x, table.y)
        lookups += time_terms(table.time_index, rows, config.hidden != ())
        numbers = held_in(numbers, schema, table.x, table.time_index)
    signs = tuple(schema.directions.get(own, 0) for own in numbers.features.tolist())
    held = (signs, likelihood.rises) if any(signs) else ()
    line = [Line(len(signs), *held)] * bool(config.is_default and signs)
    noises = outcomes * bool(likelihood.side_outputs and not logits)
    absent = missing(schema, noises) if config.is_default else []
    terms: list[Term] = [
        *line,
        *lookups,
        *texts,
        *shifts,
        *absent,
        *(Embedding.beside(curve) for curve in bent if effort.is_deep),
        *([Cluster.of(table.clusters, table.x)] if table.clusters else []),
        *([place_term(location, table.x, _unexplained(table, location))] if location else []),
        *(own.bound(schema) for own in config.terms),
    ]
    terms = [replace(own, outputs=outputs, logits=logits) for own in terms]
    for own in terms[len(terms) - len(config.terms) :]:
        _check(own, table.x[:2].T)
        if getattr(own, "feature", None) in schema.directions:
            raise ValueError(f"The term {own.text()} could break its column's direction. Drop one.")
    inputs = max(1, len(plain) + sum(own.feeds for own in terms))
    if isinstance(config.hidden, Architecture):
        hidden, prior = design(config.hidden, rows, inputs, config.prior)
    else:
        layers = (effort.width_for(rows),) * (3 if effort.is_deep else 2)
        hidden = layers if config.hidden is None else config.hidden
        prior = config.prior or Auto()
    network = Network(
        inputs,
        hidden,
        outputs=outputs,
        side_outputs=outcomes * likelihood.side_outputs,
        negative_slope=config.negative_slope,
        prior=prior.for_logits() if logits else prior,
    )
    network = directed(network, signs, likelihood, table)
    model = Model((*terms, network), likelihood, config.output_bound, numbers=numbers)
    return [model.with_network(activation=own) for own in config.activations]


def _unexplained(table: TrainingTable, location: Location) -> Floats:
    """Return what a ridge regression on the inputs other than the place leaves of the target."""
    x, y = np.delete(table.uncoded(), location.features, axis=1), table.targets.summary(table.y)
    x = x - x.mean(axis=0)
    slopes = np.linalg.solve(x.T @ x + (1 + x.shape[1]) * np.eye(x.shape[1]), x.T @ y[:, 0])
    return np.asarray(y[:, 0] - x @ slopes)


def _check(term: Term, x: Floats) -> None:
    if (found := np.shape(term.basis(x))) != (expected := (term.lines, x.shape[1])):
        raise ValueError(
            f"The basis of the term {term.label()!r} has the shape {found}, and its `lines` call "
            f"for {expected}. Make the two agree."
        )
    if any(type(own) is not LogNormal for own in term.scaling().scales):
        raise ValueError(f"The scales of the term {term.label()!r} must be priors.LogNormal.")
