import errno
import os
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dubito import BNNRegressor
from dubito.common.notes import Note
from dubito.fitting.coreset import rounding_step
from dubito.fitting.fit import encode
from dubito.inference import executors, plan
from dubito.inference.chains import Chains

pytestmark = pytest.mark.filterwarnings("ignore:Resumed from")


def draws(model):
    return np.concatenate([member.draws for member in model._fitted.posterior.members])


@pytest.fixture
def model(regressor, tmp_path):
    return clone(regressor).set_params(checkpoint=tmp_path / "run")


@pytest.fixture
def chunks(monkeypatch):
    """Records the stage of each chunk, and interrupts the first that passes `stop_at`."""

    class Chunks(list):
        stop_at = np.inf

    seen, advance = Chunks(), Chains.advance

    def watched(self, *arguments):
        if self.done / self.total > seen.stop_at:
            raise KeyboardInterrupt
        seen.append(self.done / self.total)
        return advance(self, *arguments)

    monkeypatch.setattr(Chains, "advance", watched)
    monkeypatch.setattr(executors, "_CHUNK_SECONDS", 1e-4)
    return seen


@pytest.mark.parametrize("share", [0.05, 0.4, 0.8])
def test_an_interrupted_run_resumes_to_the_same_draws(model, regressor, houses, chunks, share):
    chunks.stop_at = share
    with pytest.raises(KeyboardInterrupt):
        model.fit(*houses)
    chunks.clear()
    chunks.stop_at = np.inf
    with pytest.warns(Note, match=r"Resumed from the checkpoint .*run, with [1-9]\d?% of"):
        model.fit(*houses)
    np.testing.assert_array_equal(draws(model), draws(regressor))
    assert max(chunks[:2]) > share


def test_a_full_disk_keeps_the_last_checkpoint(model, regressor, houses, chunks, monkeypatch):
    def fsync(_):
        if chunks and chunks[-1] > 0.3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr(plan, "_SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(plan, "_MOST_SHARE", 1)
        with pytest.warns(UserWarning, match="could not be saved"):
            model.fit(*houses)
    chunks.clear()
    np.testing.assert_array_equal(draws(model.fit(*houses)), draws(regressor))
    assert 0 < chunks[0] < 0.5


def test_a_finished_run_is_extended_by_more_draws(model, regressor, houses):
    first = draws(model.set_params(random_state=None).fit(*houses))
    longer = draws(model.set_params(draws=80).fit(*houses))
    assert longer.shape[1] == 80
    np.testing.assert_array_equal(longer[:, :50], first)


def test_later_draws_do_not_change_how_the_earlier_ones_are_rounded(regressor, houses):
    table = encode(regressor._config(), regressor._targets, *houses, None)
    posterior = regressor._fitted.posterior
    members = tuple(
        member._replace(draws=np.concatenate([member.draws, 30 * member.draws], axis=1))
        for member in posterior.members
    )
    longer = replace(posterior, members=members)
    assert rounding_step(longer, table) == rounding_step(posterior, table) > 0


def test_a_checkpoint_of_another_run_is_refused_and_kept(model, houses):
    model.fit(*houses)
    saved = model.checkpoint.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        model.fit(houses[0], houses[1] ** 2)
    for change in ({"random_state": 1}, {"effort": "standard"}, {"likelihood": "gaussian"}):
        with pytest.raises(ValueError, match="other settings"):
            clone(model).set_params(**change).fit(*houses)
    assert model.checkpoint.read_bytes() == saved


def test_no_time_at_all_gives_a_fit_that_says_so(model, regressor, houses):
    with (
        pytest.warns(UserWarning, match="cut to"),
        pytest.warns(ConvergenceWarning, match="time limit"),
    ):
        model.set_params(time_limit=1e-3).fit(*houses)
    assert np.isfinite(model.predict_interval(houses[0])).all()
    np.testing.assert_array_equal(
        draws(model.set_params(time_limit=None).fit(*houses)), draws(regressor)
    )


def test_a_time_limit_shortens_every_stage(regressor, houses, clock):
    """The plan takes 467 seconds. Sampling gets nine tenths of the limit."""
    with pytest.warns(UserWarning, match="cut to [45]\\d%"):
        model = clone(regressor).set_params(time_limit=260, n_jobs=1).fit(*houses)
    assert 195 < clock[0] <= 237
    assert model.score(*houses) > 0.9


@pytest.mark.parametrize(
    ("arguments", "remedy"), [({"hidden": (10**6, 10**6)}, "hidden"), ({"draws": 10**10}, "draws")]
)
def test_what_cannot_fit_in_memory_is_refused(houses, arguments, remedy):
    with pytest.raises(MemoryError, match=f"needs about .* GiB.*{remedy}"):
        BNNRegressor(**arguments).fit(*houses)
