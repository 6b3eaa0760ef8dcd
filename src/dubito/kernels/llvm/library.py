"""Compile code for this processor, and hand it to XLA or to Python.

A handler follows version 0.3 of XLA's foreign function interface, a stable C ABI. The offsets are
those of `xla/ffi/api/c_api.h` on a 64-bit machine. The requirements bound JAX to the releases in
which they were tested; before raising that bound, compare them with the header that jaxlib ships.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir

from dubito.common.machine import need_address_space
from dubito.kernels.cache import MachineCode
from dubito.kernels.llvm.emitter import INT32, POINTER, Buffer, Emitter, Value

_EXTENSION, _ARGUMENTS, _RESULTS = 8, 72, 112  # in XLA_FFI_CallFrame
_EXTENSION_TYPE, _METADATA, _IS_METADATA = 8, 24, 1  # in XLA_FFI_Metadata_Extension
_ANSWER = {24: 0, 28: 3, 32: 0}  # in XLA_FFI_Metadata: the major and minor version, and the traits
_DATA, _DIMENSIONS = 24, 40  # in XLA_FFI_Buffer
_ENGINES: list[Any] = []  # The engines keep the code alive, for as long as the process runs.
_LOCK = threading.Lock()
_ROOM = 32 * 2**20  # Compiling needs this many bytes, and LLVM aborts without them.


def compiled(body: Callable[..., Value], result: ir.Type, arguments: Sequence[ir.Type]) -> int:
    """Compile a function and return its address. `body` takes an emitter and the arguments."""
    need_address_space(_ROOM, "Compiling")
    binding.check_jit_execution()  # It raises OSError where running the code would crash.
    with _LOCK:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        features, module = binding.get_host_cpu_features(), ir.Module()
        module.triple = binding.get_process_triple()
        function = ir.Function(module, ir.FunctionType(result, arguments), "dubito")
        e = Emitter(function.append_basic_block(), _lanes(features))
        e.ret(body(e, *function.args) or result(None))
        processor, source = (binding.get_host_cpu_name(), features.flatten()), str(module)
        target = binding.Target.from_triple(module.triple)
        machine = target.create_target_machine(*processor, opt=2, jit=True)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(source), machine)
        entry = MachineCode(repr((binding.llvm_version_info, processor, source)))
        engine.set_object_cache(lambda _, code: entry.write(code), lambda _: entry.read())
        engine.finalize_object()
        _ENGINES.append(engine)
        return int(engine.get_function_address("dubito"))


def for_python(body: Callable[..., None], pointers: int) -> Callable[..., None]:
    """Return a Python function of contiguous arrays, which releases the interpreter lock."""
    kind = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * pointers)
    function = kind(compiled(body, POINTER, [POINTER] * pointers))
    return lambda *arrays: function(*(array.ctypes.data for array in arrays))


def for_xla(body: Callable[..., None], counts: tuple[int, int]) -> Any:
    """Return a handler for XLA. `counts` has its numbers of arguments and of results."""

    def handler(e: Emitter, frame: Value) -> None:
        extension = e.field(frame, _EXTENSION)
        with e.if_then(e.icmp_unsigned("!=", extension, POINTER(None))):
            kind = e.field(extension, _EXTENSION_TYPE, INT32)
            with e.if_then(e.icmp_signed("==", kind, INT32(_IS_METADATA))):
                metadata = e.field(extension, _METADATA)
                for offset, value in _ANSWER.items():
                    e.store(INT32(value), e.address(metadata, offset, ir.IntType(8)))
                e.ret(POINTER(None))

        def buffers(offset: int, count: int) -> list[Buffer]:
            each = [e.field(e.field(frame, offset), 8 * k) for k in range(count)]
            return [Buffer(e.field(one, _DATA), e.field(one, _DIMENSIONS)) for one in each]

        body(e, buffers(_ARGUMENTS, counts[0]), buffers(_RESULTS, counts[1]))

    return ctypes.CFUNCTYPE(ctypes.c_void_p)(compiled(handler, POINTER, [POINTER]))


def _lanes(features: Any) -> int:
    """Return the number of floats that a vector register holds."""
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4
