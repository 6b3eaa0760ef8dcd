"""Settings of XLA's CPU compiler, for this package's programs alone."""

from functools import cache
from typing import Any

import jax

# A chain's step is many small loops. These halve the time to compile it, and it runs as fast.
_WANTED = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}


@cache
def compiler_options() -> dict[str, Any]:
    """Those that this release of XLA knows."""
    if jax.default_backend() != "cpu":
        return {}
    return {name: value for name, value in _WANTED.items() if _is_known(name, value)}


def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda x: x, compiler_options={name: value}).lower(0).compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True
