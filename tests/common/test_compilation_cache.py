"""The library keeps its compiled code between processes, in the user's cache folder."""

import os
import subprocess
import sys

import pytest

_FIT = """
import jax, numpy as np, dubito
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
x = np.random.default_rng(0).normal(size=(40, 2))
model = dubito.BNNClassifier(effort="quick", random_state=0).fit(x, x[:, 0] > x[:, 1])
print(any(name.endswith("cache_hits") for name in events), model.predict_proba(x).std())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it moves the folder as Linux does")
def test_a_second_process_reuses_the_code_and_survives_damage_to_it(tmp_path):
    def fit(**more):
        plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
        more |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
        done = subprocess.run([sys.executable, "-c", _FIT], env=plain | more, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    _, expected = fit(DUBITO_CACHE="0")
    assert not (tmp_path / "dubito").exists()
    assert fit() == [b"False", expected]
    damaged, *others = (tmp_path / "dubito").glob("*.o")
    whole, times = damaged.read_bytes(), [own.stat().st_mtime_ns for own in others]
    damaged.write_bytes(whole[:-100])
    assert fit() == [b"True", expected]
    assert damaged.read_bytes() == whole
    assert others
    assert [own.stat().st_mtime_ns for own in others] == times
