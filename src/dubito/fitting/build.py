"""Build the model for a table: its terms, its network and their priors."""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats
from dubito.data.location import Location
from dubito.fitting.config import FitConfig
from dubito.fitting.monotonic import constrained
from dubito.model.architectures.base import Architecture, design
from dubito.model.likelihoods.base import Likelihood
from dubito.model.model import Model, Numbers
from dubito.model.priors.auto import Auto
from dubito.model.priors.scales import LogNormal
from dubito.model.terms.base import Lookup, Term
from dubito.model.terms.curve import Embedding, curves
from dubito.model.terms.embeddings import categories, groups, words
from dubito.model.terms.line import Line, factors, missing
from dubito.model.terms.network import Network
from dubito.model.terms.spatial import Cluster, place_term
from dubito.model.terms.treatment import CurveByLevel
from dubito.preprocessing.table import TrainingTable


def build_models(config: FitConfig, table: TrainingTable, likelihood: Likelihood) -> list[Model]:
    """Return the ensemble's models, one for each activation.

    The default sums a line, curves, embeddings, random effects and a network. On a table of
    numbers, a plain network is the only term.
    """
    schema, rows, outcomes = table.schema, len(table.x), len(table.targets.outcomes)
    outputs, logits = likelihood.outputs(outcomes), table.targets.classes is not None
    effort = config.effort_in_rounds if config.is_default else config.effort
    location = schema.location if config.is_default else None
    # A curve over a cluster's numbers could tell each cluster from the next.
    splines = curves(schema, table.x, outputs, table.clusters) if config.encoding.enrich else []
    lookups: list[Lookup] = [
        *splines,
        *categories(schema, config.hidden != ()),
        *groups(schema, config.hidden != ()),
    ]
    texts = words(schema, config.hidden != ())
    taken = [term.feature for term in lookups]
    taken += [term.feature + k for term in texts for k in range(term.lines)]
    plain = np.delete(np.arange(table.x.shape[1]), taken)
    numbers = Numbers(np.array([*(term.feature for term in splines), *plain], int), table.whitening)
    shifts = []
    if table.time_index:
        shifts = [] if logits else config.time.level_shifts(table.time_index, table.x, table.y)
        lookups += config.time.time_terms(table.time_index, rows, config.hidden != ())
        numbers = config.time.held_in(numbers, schema, table.x, table.time_index)
    signs = tuple(schema.directions.get(feature, 0) for feature in numbers.features.tolist())
    constraints = (signs, likelihood.rises) if any(signs) else ()
    line = [Line(len(signs), *constraints)] * bool(config.is_default and signs)
    noises = outcomes * bool(likelihood.side_outputs and not logits)
    indicators = missing(schema, noises) if config.is_default else []
    terms: list[Term] = [
        *line,
        *lookups,
        *texts,
        *shifts,
        *indicators,
        *(factors(table.x, numbers.features[np.equal(signs, 0)]) if line else []),
        *(Embedding.beside(curve) for curve in splines if effort.is_deep),
        *([Cluster.of(table.clusters, table.x)] if table.clusters else []),
        *([place_term(location, table.x, _unexplained(table, location))] if location else []),
        *([replace(table.treatment, feeds=int(config.hidden != ()))] if table.treatment else []),
        *(CurveByLevel.beside(curve, table.treatment) for curve in splines if table.treatment),
        *(term.bound(schema) for term in config.terms),
    ]
    terms = [replace(term, outputs=outputs, logits=logits) for term in terms]
    for term in terms[len(terms) - len(config.terms) :]:
        _check(term, table.x[:2].T)
        if getattr(term, "feature", None) in schema.directions:
            raise ValueError(
                f"The term {term.text()} could break its column's direction. Drop one."
            )
    inputs = max(1, len(plain) + sum(term.feeds for term in terms))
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
    network = constrained(network, signs, likelihood, table)
    model = Model((*terms, network), likelihood, config.output_bound, numbers=numbers)
    return [model.with_network(activation=name) for name in config.activations]


def _unexplained(table: TrainingTable, location: Location) -> Floats:
    """Return what a ridge regression on the inputs other than the place leaves of the target."""
    x, y = np.delete(table.uncoded(), location.features, axis=1), table.targets.summary(table.y)
    x = x - x.mean(axis=0)
    slopes = np.linalg.solve(x.T @ x + (1 + x.shape[1]) * np.eye(x.shape[1]), x.T @ y[:, 0])
    return np.asarray(y[:, 0] - x @ slopes)


def _check(term: Term, x: Floats) -> None:
    """Refuse a user's term whose basis or prior is not as the interface requires."""
    if (actual := np.shape(term.basis(x))) != (expected := (term.lines, x.shape[1])):
        raise ValueError(
            f"The basis of the term {term.label()!r} has the shape {actual}, and its `lines` call "
            f"for {expected}. Make the two agree."
        )
    if any(type(scale) is not LogNormal for scale in term.scaling().scales):
        raise ValueError(f"The scales of the term {term.label()!r} must be priors.LogNormal.")
