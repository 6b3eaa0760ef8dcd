import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

from dubito.common import machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and sets Linux's limits")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_prediction_works_and_a_fit_names_the_remedy(regressor, classifier, houses):
    rows = houses[0].sample(3000, replace=True, random_state=0)

    def answers():
        return regressor.predict_interval(rows), classifier.predict_proba(rows)

    def child():
        there.send(answers())
        try:
            clone(regressor).fit(*houses)
        except RuntimeError as error:
            there.send(str(error))

    context = multiprocessing.get_context("fork")
    (here, there), process = context.Pipe(), context.Process(target=child)
    process.start()
    try:
        assert here.poll(60)
        for found, expected in zip(here.recv(), answers(), strict=True):
            np.testing.assert_array_equal(found, expected)
        assert here.poll(60)
        assert 'get_context("spawn")' in here.recv()
    finally:
        process.kill()
        process.join()


def test_a_fit_under_a_cap_on_the_address_space_gives_a_message():
    """The cap leaves what 1.5 GB leaves on two cores, whatever the imports take here."""
    code = (
        "import resource, numpy, dubito\n"
        "model, x = dubito.BNNRegressor(effort='quick'), numpy.random.rand(50, 2)\n"
        "model.prior_predictive(x, draws=2)\n"
        "taken = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (taken + 200 * 2**20,) * 2)\n"
        "model.fit(x, x.sum(axis=1))\n"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 1
    assert "that `ulimit -v` allows. Raise that limit" in result.stderr.splitlines()[-1]


def test_only_what_exceeds_the_cap_is_refused(monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (2**50, 2**50))
    machine.need_address_space(2**49, "This")
    with pytest.raises(MemoryError, match="This needs"):
        machine.need_address_space(2**50 - 2**20, "This")
