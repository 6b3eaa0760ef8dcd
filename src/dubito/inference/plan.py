"""The plan of what to sample, the state of a run, and the checkpoint that saves that state."""

import hashlib
import json
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from dubito.common import container, notes
from dubito.common.arrays import Floats
from dubito.common.files import PathLike, check_writable
from dubito.common.specs import to_json
from dubito.common.version import VERSION as RELEASE
from dubito.inference.chains import Chains
from dubito.inference.density import Data
from dubito.inference.effort import Schedule
from dubito.inference.samplers.base import Sampler
from dubito.model.model import Member, Model

_CHECKPOINT_VERSION = 5
_SECONDS_BETWEEN_SAVES = 2.0
_MOST_SHARE = 0.05  # At most this fraction of the time goes into saving.


@dataclass(frozen=True)
class Plan:
    """A plan holds all that determines the draws, besides the data.

    The chains are assigned to the models in turn.
    """

    models: tuple[Model, ...]
    sampler: Sampler
    schedule: Schedule
    chains: int
    seed: int
    # This many consecutive chains hold out one fold, and are scored together.
    chains_per_fold: int = 1
    # The rows are split into this many minibatches, if the sampler cycles through them.
    batches: int = 0
    tolerance: float = 0.0


class Run(NamedTuple):
    """A run holds the current state of all chains, and the draws kept so far."""

    batches: list[Chains]
    draws: list[list[Floats]]  # There is one list for each batch.

    @classmethod
    def begin(cls, plan: Plan, batched: bool) -> "Run":
        """Return a new run. If `batched` is true, the chains of each model advance as one batch."""
        seeds, count = np.random.SeedSequence(plan.seed).spawn(plan.chains), len(plan.models)
        if batched:
            groups = [(model, seeds[index::count]) for index, model in enumerate(plan.models)]
        else:
            groups = [(plan.models[index % count], [seed]) for index, seed in enumerate(seeds)]
        given = plan.sampler, plan.schedule, plan.chains_per_fold
        batches = [Chains.begin(model, chain_seeds, *given) for model, chain_seeds in groups]
        return cls(batches, [[] for _ in batches])

    @property
    def checks(self) -> dict[int, list[Member]]:
        """Return, for each fold, the latest draws of the chains that held it out."""
        checks = defaultdict(list)
        for batch in self.batches:
            for draws, fold in zip(batch.state.checks, batch.folds, strict=True):
                if len(made := draws[np.isfinite(draws).all(axis=1)]):
                    checks[int(fold)].append(Member(batch.model, made[None]))
        return dict(sorted(checks.items()))


class Checkpoint:
    """A checkpoint saves a run between chunks, and resumes it if settings and data are the same.

    The number of draws may differ, so a finished run can be extended.
    """

    def __init__(self, path: PathLike, plan: Plan, data: Data, batched: bool) -> None:
        check_writable(path)
        self.path, self.plan, self.data, self.batched = Path(path), plan, data, batched
        self.due, self.failed = 0.0, False
        digest = hashlib.sha256()
        for part in jax.tree.leaves(data):
            digest.update(part.tobytes())
        self.identity = {
            "settings": _settings(plan),
            "data": digest.hexdigest(),
            "devices": batched,
            "code": RELEASE,
        }

    def resume(self, any_seed: bool) -> Run:
        """Return the saved run, or a new one. With `any_seed`, the checkpoint's seed is adopted."""
        if not self.path.exists():
            return Run.begin(self.plan, self.batched)
        header, arrays = container.read(self.path, "checkpoint", _CHECKPOINT_VERSION)
        if any_seed:
            self.plan = replace(self.plan, seed=header["seed"])
        differing = [key for key, value in self.identity.items() if header[key] != value]
        if differing or header["seed"] != self.plan.seed:
            raise ValueError(
                f"The checkpoint {self.path} belongs to a run with other "
                f"{' and other '.join(differing or ['settings (its seed)'])}. Repeat that run's "
                "call exactly, or remove the file, or name another."
            )
        run = Run.begin(self.plan, self.batched)
        for index, (warmed, transitions, loss, schedule) in enumerate(header["progress"]):
            schedule = Schedule(*schedule)._replace(draws=self.plan.schedule.draws)
            batch = replace(run.batches[index], warmed=warmed, transitions=transitions)
            batch = replace(batch, loss=float(loss), schedule=schedule)
            like = batch.state
            if not batch.warming:
                with jax.enable_x64(False):
                    like = batch.compiled(self.data).start(like.point, batch.seeds)
            tree: Any = jax.tree.structure(like)
            state = tree.unflatten(arrays[f"{index}/{k}"] for k in range(tree.num_leaves))
            run.batches[index] = replace(batch, state=state)
            run.draws[index].extend(arrays[f"{index}/draws"])
        done = sum(min(b.done, b.total) for b in run.batches) / sum(b.total for b in run.batches)
        notes.note(f"Resumed from the checkpoint {self.path}, with {done:.0%} of the run done.")
        return run

    def save(self, run: Run, now: bool = False) -> None:
        """Save the run if a save is due. A failure only warns, and leaves the last file intact."""
        if not now and time.monotonic() < self.due:
            return
        began = time.monotonic()
        arrays: dict[str, np.ndarray] = {}
        for index, (batch, draws) in enumerate(zip(*run, strict=True)):
            arrays |= {f"{index}/{k}": leaf for k, leaf in enumerate(jax.tree.leaves(batch.state))}
            arrays[f"{index}/draws"] = np.array(draws[: batch.kept], np.float32)
        progress = [(b.warmed, b.transitions, str(b.loss), b.schedule) for b in run.batches]
        header = self.identity | {"seed": self.plan.seed, "progress": progress}
        try:
            container.write(self.path, "checkpoint", _CHECKPOINT_VERSION, header, arrays)
        except OSError as error:
            if not self.failed:
                notes.warn(f"The checkpoint could not be saved ({error}). Free some space for it.")
            self.failed = True
        ended = time.monotonic()
        self.due = ended + max(_SECONDS_BETWEEN_SAVES, (ended - began) / _MOST_SHARE)


def _settings(plan: Plan) -> str:
    models = [
        [m.with_network(prior=None).terms, m.prior.identity(), m.likelihood, m.output_bound]
        for m in plan.models
    ]
    settings = [models, plan.sampler.identity(), plan.schedule._replace(draws=0), plan.chains]
    return hashlib.sha256(json.dumps(to_json(settings)).encode()).hexdigest()
