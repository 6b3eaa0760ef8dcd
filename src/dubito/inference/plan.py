"""What to sample, and the state of a run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.model import Model
from dubito.inference.chains import Chains
from dubito.inference.effort import Schedule
from dubito.inference.samplers.base import Sampler


@dataclass(frozen=True)
class Plan:
    """All that the draws depend on, beside the data. The chains are dealt to the models in turn."""

    models: tuple[Model, ...]
    sampler: Sampler
    schedule: Schedule
    chains: int
    seed: int
    chains_per_fold: int = 1  # neighbours that hold out the same rows, and are checked as a pool


class Run(NamedTuple):
    batches: list[Chains]
    draws: list[list[Floats]]  # for each batch

    @classmethod
    def begin(cls, plan: Plan, batched: bool) -> "Run":
        """Batched, the chains of each model advance as one."""
        seeds, count = np.random.SeedSequence(plan.seed).spawn(plan.chains), len(plan.models)
        if batched:
            groups = [(model, seeds[index::count]) for index, model in enumerate(plan.models)]
        else:
            groups = [(plan.models[index % count], [seed]) for index, seed in enumerate(seeds)]
        given = plan.sampler, plan.schedule, plan.chains_per_fold
        batches = [Chains.begin(model, own, *given) for model, own in groups]
        return cls(batches, [[] for _ in batches])
