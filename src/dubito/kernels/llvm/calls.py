"""Call the fused kernels from NumPy. LLVM is imported only when it is first needed."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from dubito.common import notes
from dubito.common.arrays import Floats, Ints
from dubito.kernels.llvm.instructions import TILE, Instructions

_LOCK = threading.Lock()


def installed(name: str) -> Any:
    """Return the compiled kernel of that name, or None if it fails or DUBITO_FUSED is 0."""
    if os.environ.get("DUBITO_FUSED") == "0":
        return None
    with _LOCK:
        return _installed(name)


@cache
def _installed(name: str) -> Any:
    try:
        from dubito.kernels.llvm import library, normal_sums, passes

        if name in normal_sums.TERMS:
            return library.for_python(partial(normal_sums.add_up, name), 6)
        if name == "outputs":
            return library.for_python(passes.outputs, 7)
        if name == "rotation":
            return library.for_xla(passes.rotate, (5, 2))
        return library.for_xla(passes.gradient, (7, 4))
    except (ImportError, OSError, RuntimeError) as error:
        notes.note(f"The fused CPU code could not be set up ({error}), so dubito runs slower.")
        return None


def check_can_compile() -> None:
    """Refuse to sample in a process whose first compiled code would crash it."""
    try:
        from llvmlite.binding import check_jit_execution

        check_jit_execution()
    except ImportError:
        return
    except PermissionError as error:
        raise PermissionError(
            "Sampling compiles code, and this process may not make memory executable. Lift that "
            "restriction (MemoryDenyWriteExecute in systemd), or fit elsewhere and load the model."
        ) from error


def outputs(
    instructions: Instructions, negative_slope: float
) -> Callable[[Floats, Floats, Ints], Floats]:
    """Return a function that computes the network's outputs for many draws.

    It takes the draws, one or more versions of the features, and the version that each draw uses.
    """
    code, slope = installed("outputs"), np.array([negative_slope], np.float32)
    template, header = instructions.array(), instructions.header
    at = header._fields.index("blocks")

    def evaluate(draws: Floats, x: Floats, versions: Ints) -> Floats:
        rows, filled = x.shape[-1], template.copy()
        padded = np.zeros((*x.shape[:-1], -(-rows // TILE) * TILE), np.float32)
        padded[..., :rows], filled[at : at + 2] = x, (len(draws), padded.shape[-1])
        result = np.empty((len(draws), header.outputs, padded.shape[-1]), np.float32)
        sizes = np.array([draws.shape[1], *versions], np.int32)
        scratch = np.empty(instructions.scratch, np.float32)
        code(filled, sizes, np.ascontiguousarray(draws, np.float32), padded, slope, result, scratch)
        return result[..., :rows]

    return evaluate
