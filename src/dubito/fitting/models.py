"""The terms that a recipe and a table call for."""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.architectures.base import Architecture, design
from dubito.core.likelihoods.base import Likelihood
from dubito.core.model import Model, Numbers
from dubito.core.priors.auto import Auto
from dubito.core.priors.scales import LogNormal
from dubito.core.table.places import Location
from dubito.core.terms.base import Lookup, Term
from dubito.core.terms.curve import Embedding, curves
from dubito.core.terms.embeddings import categories, groups, words
from dubito.core.terms.line import Line, missing
from dubito.core.terms.network import Network
from dubito.core.terms.spatial import Cluster, place_term
from dubito.fitting.directions import directed
from dubito.fitting.recipe import Recipe
from dubito.forecast.terms import held_in, level_shifts, time_terms
from dubito.training.table import Training


def models_for(recipe: Recipe, table: Training, likelihood: Likelihood) -> list[Model]:
    """One for each activation. On a table of numbers, a plain network is the only term."""
    schema, rows, outcomes = table.schema, len(table.x), len(table.targets.outcomes)
    outputs, logits = likelihood.outputs(outcomes), table.targets.classes is not None
    effort = recipe.effort_in_rounds if recipe.is_default else recipe.effort
    location = schema.location if recipe.is_default else None
    # A curve over a cluster's numbers could tell each cluster from the next.
    bent = curves(schema, table.x, outputs, table.clusters) if recipe.encoding.enrich else []
    lookups: list[Lookup] = [
        *bent,
        *categories(schema, recipe.hidden != ()),
        *groups(schema, recipe.hidden != ()),
    ]
    texts = words(schema, recipe.hidden != ())
    taken = [own.feature for own in lookups]
    taken += [own.feature + k for own in texts for k in range(own.lines)]
    plain = np.delete(np.arange(table.x.shape[1]), taken)
    numbers = Numbers(np.array([*(own.feature for own in bent), *plain], int), table.whitening)
    shifts = []
    if table.clock:
        shifts = [] if logits else level_shifts(table.clock, table.x, table.y)
        lookups += time_terms(table.clock, rows, recipe.hidden != ())
        numbers = held_in(numbers, schema, table.x, table.clock)
    signs = tuple(schema.directions.get(own, 0) for own in numbers.features.tolist())
    held = (signs, likelihood.rises) if any(signs) else ()
    line = [Line(len(signs), *held)] * bool(recipe.is_default and signs)
    noises = outcomes * bool(likelihood.side_outputs and not logits)
    absent = missing(schema, noises) if recipe.is_default else []
    terms: list[Term] = [
        *line,
        *lookups,
        *texts,
        *shifts,
        *absent,
        *(Embedding.beside(curve) for curve in bent if effort.is_deep),
        *([Cluster.of(table.clusters, table.x)] if table.clusters else []),
        *([place_term(location, table.x, _unexplained(table, location))] if location else []),
        *(own.bound(schema) for own in recipe.terms),
    ]
    terms = [replace(own, outputs=outputs, logits=logits) for own in terms]
    for own in terms[len(terms) - len(recipe.terms) :]:
        _check(own, table.x[:2].T)
        if getattr(own, "feature", None) in schema.directions:
            raise ValueError(f"The term {own.text()} could break its column's direction. Drop one.")
    inputs = max(1, len(plain) + sum(own.feeds for own in terms))
    if isinstance(recipe.hidden, Architecture):
        hidden, prior = design(recipe.hidden, rows, inputs, recipe.prior)
    else:
        layers = (effort.width_for(rows),) * (3 if effort.is_deep else 2)
        hidden = layers if recipe.hidden is None else recipe.hidden
        prior = recipe.prior or Auto()
    network = Network(
        inputs,
        hidden,
        outputs=outputs,
        side_outputs=outcomes * likelihood.side_outputs,
        negative_slope=recipe.negative_slope,
        prior=prior.for_logits() if logits else prior,
    )
    network = directed(network, signs, likelihood, table)
    model = Model((*terms, network), likelihood, recipe.output_bound, numbers=numbers)
    return [model.with_network(activation=own) for own in recipe.activations]


def _unexplained(table: Training, location: Location) -> Floats:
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
