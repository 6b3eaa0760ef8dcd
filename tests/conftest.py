import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Compiling dominates the tests' time, so the workers and their subprocesses share a cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(tempfile.mkdtemp()) / "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(10**9))  # a cap brings a file lock
# The workers already fill the cores, and waiting threads of OpenMP or OpenBLAS would spin on them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    """A fit with no `random_state` takes its seed from NumPy's global generator."""
    import numpy as np  # only now, since its BLAS reads the settings above when it loads

    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def houses():
    from helpers import make_houses

    return make_houses()


@pytest.fixture(scope="session")
def regressor(houses):
    from dubito import BNNRegressor

    return BNNRegressor(effort="quick", random_state=0).fit(*houses)


@pytest.fixture(scope="session")
def shops():
    """Three years to learn from, and the next."""
    from helpers import make_shops

    rows = make_shops()
    return rows[:108], rows[108:]


@pytest.fixture(scope="session")
def forecaster(shops):
    """It is told of no role."""
    from dubito import BNNRegressor

    past = shops[0]
    return BNNRegressor(effort="quick", random_state=0).fit(past.iloc[:, :-1], past["sales"])


@pytest.fixture(scope="session")
def classifier(houses):
    import pandas as pd

    from dubito import BNNClassifier

    inputs, price = houses
    band = pd.qcut(price, 3, labels=["cheap", "fair", "dear"]).astype(str).rename("band")
    return BNNClassifier(effort="quick", random_state=0).fit(inputs, band)


@pytest.fixture
def clock(monkeypatch):
    """A made-up clock, on which a chain's transition takes a second."""
    from dubito.inference import run
    from dubito.inference.chains import Chains

    now, advance = [0.0], Chains.advance

    def timed(self, *arguments):
        after, kept = advance(self, *arguments)
        now[0] += after.done - self.done
        return type(after)(**vars(after) | {"cost": 1.0, "pace": 1}), kept

    monkeypatch.setattr(Chains, "advance", timed)
    monkeypatch.setattr(run.time, "monotonic", lambda: now[0])
    return now
