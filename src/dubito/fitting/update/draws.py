"""Update a fit's draws: a linear model's exactly, and a network's by proximal steps."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np

from dubito.common.arrays import Floats
from dubito.fitting.config import FitConfig
from dubito.fitting.sampling import sampling_data
from dubito.fitting.update.preparation import Points
from dubito.inference import proximal, run
from dubito.inference.density import Data
from dubito.inference.progress import progress_bar
from dubito.inference.rows import arranged
from dubito.model.model import Member, Model
from dubito.model.priors.base import Sparse
from dubito.model.priors.multivariate import MultivariateGaussian
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import FOLDS, TrainingTable
from dubito.validation.recalibration import CheckResult, recheck

_MOST_ROWS = 4000  # of the new ones, for each draw
_CHECKED_DRAWS = 32  # for each fold


def is_linear(model: Model) -> bool:
    """Return whether the model is an unconstrained linear one."""
    return not (model.network.hidden or model.others or model.network.directions)


def resampled(config: FitConfig, before: Posterior, new: TrainingTable) -> tuple[Member, ...]:
    """Update a linear model, whose posterior a Gaussian carries whole (Kong and Kim, Example 3).

    Each chain's draws become its prior, and it samples the new rows alone.
    """
    ((model, draws),) = before.members
    models = [_with_prior_from(model, chain) for chain in draws]
    plan = config.plan(models, len(models), len(new.x))
    plan = replace(plan, schedule=plan.schedule._replace(draws=draws.shape[1]))
    data = sampling_data(model, before.units, new, False, plan.batches)
    options = config.options._replace(checkpoint=None)
    sampled = np.concatenate([member.draws for member in run.sample(plan, data, options).members])
    # If time ran out, there are fewer draws than before, and some are repeated.
    sampled = sampled[:, np.arange(draws.shape[1]) * sampled.shape[1] // draws.shape[1]]
    if isinstance(model.prior, Sparse):  # its zeros are lost
        model = model.with_network(prior=MultivariateGaussian())
    return (Member(model, sampled),)


def _with_prior_from(model: Model, draws: Floats) -> Model:
    """Return the model with a Gaussian prior that matches the moments of those draws."""
    weights, noise = np.split(draws.astype(float), [model.network.size], axis=1)
    mean = weights.mean(axis=0)
    # A few draws underestimate the narrowest directions, so a little of the diagonal is added.
    variance = weights.var(axis=0) * min(1, weights.shape[1] / len(weights)) ** 2 + 1e-12
    prior = MultivariateGaussian(mean, variance, (weights - mean).T / len(weights) ** 0.5)
    noise_prior = tuple(
        zip(noise.mean(axis=0).tolist(), (noise.std(axis=0) + 1e-3).tolist(), strict=True)
    )
    return replace(model.with_network(prior=prior), noise_prior=noise_prior)


class DrawUpdater:
    """Move each draw just far enough to fit new rows, and keep it in place on the old ones.

    `table` holds so many pseudo-inputs and then the new rows. `information` is the Fisher
    information of each of them.
    """

    def __init__(
        self,
        before: Posterior,
        table: TrainingTable,
        pseudo_inputs: int,
        information: Floats,
        seed: int,
    ) -> None:
        self.before, self.table, self.information, self.seed = before, table, information, seed
        self.old, self.new = np.split(np.arange(len(table.x)), [pseudo_inputs])
        # A draw is to learn every new group, so its folds are of single rows and their copies.
        shuffled = np.random.default_rng(seed).permutation(table.blocks.max() + 1)
        self.folds = shuffled[table.blocks] % FOLDS

    def moved(self, config: FitConfig, starts: Sequence[Points]) -> CheckResult:
        """Return the updated posterior, validated on the new rows that each draw held out."""
        jobs = [(start, at) for start in starts for at in np.ndindex(start.points.shape[:2])]
        options, updated = config.options, []
        paces: list[float] = []  # the seconds that a step took, for each draw so far

        def update_one(index: int) -> Member:
            (start, at), rng = jobs[index], np.random.default_rng([self.seed, index])
            steps, began = proximal.MOST_STEPS, time.monotonic()
            if options.deadline and paces:
                each = (options.deadline - began) * options.workers / (len(jobs) - len(paces))
                steps = int(np.clip(each / np.median(paces), 1, steps))
            data = self._data(start.member(start.points[at][None, None]), index % FOLDS, rng)
            point = proximal.proximal_update(
                start.model, start.points[at], start.scales[at], data, rng, steps
            )
            paces.append((time.monotonic() - began) / steps)
            return start.member(point[None, None])

        with progress_bar(options.verbose, "Updating.") as show:
            pool = ThreadPoolExecutor(options.workers, thread_name_prefix="dubito")
            try:
                for member in pool.map(update_one, range(len(jobs))):
                    updated.append(member)
                    show(len(updated) / len(jobs), "moving the draws")
            finally:
                pool.shutdown(cancel_futures=True)
        draws = iter(member.draws[0, 0] for member in updated)
        members = tuple(
            Member(start.model, np.array([[next(draws) for _ in chain] for chain in start.points]))
            for start in starts
        )
        spaced = 1 + len(updated) // FOLDS // _CHECKED_DRAWS
        without = {k: updated[k :: FOLDS * spaced] for k in range(min(FOLDS, len(updated)))}
        new = self.table.take(self.new, self.table.weight[:, self.new])
        rows = float(self.table.weight[0, self.old].sum())
        return recheck(
            replace(self.before, members=members), without, new, self.folds[self.new], rows
        )

    def _data(self, draw: Member, fold: int, rng: np.random.Generator) -> Data:
        """Return one draw's data: its own outputs on the pseudo-inputs, and reweighted new rows."""
        rows = np.append(self.old, np.sort(rng.permutation(self.new)[:_MOST_ROWS]))
        table, is_new = self.table.take(rows, self.table.weight[:, rows]), rows >= len(self.old)
        before, outputs = self.before, draw.model.network.outputs
        anchor = replace(before, members=(draw,)).last_layer(table.inputs(slice(None)))[0]
        anchor[:outputs] = draw.model.bounded(anchor[:outputs], before.units)
        usual = anchor[outputs:, ~is_new]  # far from the old rows, a draw's noise may be anything
        anchor[outputs:] = np.clip(anchor[outputs:], usual.min(1)[:, None], usual.max(1)[:, None])

        weight = table.weight * is_new * len(self.new) / is_new.sum()
        if table.counted:  # the sum of so many rows' lots
            weight = rng.gamma(weight)
        else:
            weight = weight * proximal.lots(self.folds[rows] == fold, 1 / FOLDS, rng)
        stands = table.weight.max(axis=0, keepdims=True) * ~is_new
        more = {"anchor": anchor, "information": self.information[:, rows], "stands": stands}
        table = table._replace(weight=table.weight * is_new)  # so the stand-ins' targets go unused
        data = sampling_data(draw.model, before.units, table, False)
        fields = data.rows.fields | {
            name: arranged(values, "constant") for name, values in more.items()
        }
        data = data._replace(
            rows=data.rows._replace(weight=arranged(weight, "constant"), fields=fields)
        )
        return jax.tree.map(lambda part: np.asarray(part, np.float32), data)
