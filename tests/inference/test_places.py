import os
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError

import jax
import joblib
import numpy as np
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

from dubito import BNNRegressor
from dubito.cli.app import app
from dubito.inference import executors

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="draws are exact only on a CPU")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore")
def test_each_worker_keeps_its_data_when_dask_drops_spare_copies(client, monkeypatch):
    monkeypatch.setattr(executors, "_advance", lambda batch, data: data.content)
    with joblib.parallel_config(backend="dask"):
        place = executors.choose_executor(1)
    place.open([None, None], "rows")
    assert [place.submit(index, None).result() for index in (0, 1)] == ["rows", "rows"]
    client.amm.run_once()
    time.sleep(0.3)
    assert all(any("Parcel" in key for key in keys) for keys in client.has_what().values())
    place.close()


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_without_workers_is_reported(houses):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=0.2),
        pytest.raises(ConnectionError, match=r"no workers for 0\.2 s\. Start some"),
    ):
        BNNRegressor(effort="quick").fit(*houses)


@on_cpu
@pytest.mark.filterwarnings("ignore")
def test_a_cluster_gives_the_same_draws_though_a_worker_is_killed(
    client, regressor, houses, monkeypatch
):
    submit, scatter, killed, sent = executors.Cluster.submit, client.scatter, [], []
    victim = next(iter(client.run(os.getpid).values()))

    def submit_and_kill(self, index, batch):
        future = submit(self, index, batch)
        if batch.stage == "tuning" and batch.transitions > 5 and not killed:
            killed.append(os.kill(victim, signal.SIGKILL))
        return future

    monkeypatch.setattr(executors.Cluster, "submit", submit_and_kill)
    monkeypatch.setattr(
        client, "scatter", lambda *a, **k: sent.extend(k["workers"]) or scatter(*a, **k)
    )
    with joblib.parallel_config(backend="dask"):
        model = clone(regressor).fit(*houses)
    assert killed
    assert len(set(sent)) >= 2
    assert len(sent) <= len(set(sent)) + 2  # a copy can be lost with the worker, on its way
    np.testing.assert_array_equal(model.predict(houses[0]), regressor.predict(houses[0]))


@pytest.mark.filterwarnings("ignore")
def test_a_chunk_is_lost_if_its_worker_dies_before_handing_it_over(client, monkeypatch):
    class Fatal:
        def __reduce__(self):
            os._exit(1)

    monkeypatch.setattr(executors, "_advance", lambda batch, data: Fatal())
    with joblib.parallel_config(backend="dask"):
        place = executors.choose_executor(1)
    place.open([None], "rows")
    with pytest.raises(CancelledError):
        place.submit(0, None).result(timeout=30)
    place.close()
    client.wait_for_workers(2)


@on_cpu
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_commands_take_a_scheduler(client, houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses[0].join(houses[1]).to_csv("houses.csv", index=False)
    common = "houses.csv --target price --effort quick"
    remote = f"--scheduler {client.scheduler.address}"
    assert "a Dask cluster" in CliRunner().invoke(app, f"fit {common} {remote}").stderr
    there, here = (CliRunner().invoke(app, f"cv {common} --json {where}") for where in (remote, ""))
    assert there.exit_code == 0, there.output
    assert there.stdout == here.stdout


def test_chains_are_sharded_over_devices():
    code = (
        "import helpers, dubito\n"
        "x, y, new = helpers.linear_problem()\n"
        "model = dubito.BNNRegressor((), prior='gaussian', likelihood='gaussian:scale=0.5')\n"
        "model.set_params(standardize=False, draws=400, random_state=0, verbose=True).fit(x, y)\n"
        "helpers.assert_agrees(model, new, helpers.linear_posterior(x, y, new, 1, 0.5))\n"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    tests = os.path.dirname(os.path.dirname(__file__))
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=tests, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "4 devices" in result.stderr
