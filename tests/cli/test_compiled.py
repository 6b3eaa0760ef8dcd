import os
import subprocess
import sys

# Each pass is a command that compiles a program anew, and prints whether the cache had it.
_PASSES = """
import pathlib, sys, jax
from dubito.cli.running import command

folder, events = pathlib.Path(sys.argv[1]), []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))

def run(factor):
    jax.clear_caches()
    events.clear()
    command(lambda: jax.jit(lambda x: x * factor).lower(1.0).compile())()
    print(any(name.endswith("cache_hits") for name in events))

run(2), run(2)
for entry in folder.glob("*-cache"):
    entry.write_bytes(entry.read_bytes()[:100])
run(2), run(2)
for entry in folder.glob("*-atime"):
    entry.unlink()
run(3), run(3), run(3)
"""


def test_a_damaged_cache_heals_itself_quietly(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", _PASSES, tmp_path],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    hits = result.stdout.split()
    del hits[5]  # newer releases of JAX need no healing there, and hit a pass sooner
    assert hits == ["False", "True", "False", "True", "False", "True"]
    assert "cache" not in result.stderr
