"""Compile code for this processor, and hand it to XLA.

The handlers follow version 0.3 of XLA's foreign function interface, a stable C ABI. The offsets are
those of `xla/ffi/api/c_api.h` on a 64-bit machine.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import jax
from llvmlite import binding, ir

from dubito.model.fused import layer
from dubito.model.fused.emitter import INT32, POINTER, Buffer, Emitter

_EXTENSION, _ARGUMENTS, _RESULTS = 8, 72, 112  # in XLA_FFI_CallFrame
_EXTENSION_TYPE, _METADATA, _IS_METADATA = 8, 24, 1  # in XLA_FFI_Metadata_Extension
_ANSWER = {24: 0, 28: 3, 32: 0}  # in XLA_FFI_Metadata: the major and minor version, and the traits
_DATA, _DIMENSIONS = 24, 40  # in XLA_FFI_Buffer
_LAYER = {"dubito_forward": (layer.forward, 5, 1), "dubito_backward": (layer.backward, 5, 3)}


def install(handlers: dict[str, Any] = _LAYER) -> Any:
    """Register handlers: by name, its body and its counts of arguments and results.

    The result owns their code, and must be kept for good.
    """
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features()
    module = ir.Module()
    module.triple = binding.get_process_triple()
    for name, (body, *counts) in handlers.items():
        _handler(module, name, body, _lanes(features), counts)
    machine = binding.Target.from_triple(module.triple).create_target_machine(
        binding.get_host_cpu_name(), features.flatten(), opt=2, jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    for name in handlers:
        function = ctypes.CFUNCTYPE(ctypes.c_void_p)(engine.get_function_address(name))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")
    return engine


def _lanes(features: Any) -> int:
    """How many floats a vector register holds."""
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


def _handler(
    module: ir.Module, name: str, body: Callable[..., None], lanes: int, counts: list[int]
) -> None:
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER]), name)
    e, (frame,), no_error = Emitter(function.append_basic_block()), function.args, POINTER(None)
    extension = e.field(frame, _EXTENSION)
    with (
        e.if_then(e.icmp_unsigned("!=", extension, POINTER(None))),
        e.if_then(
            e.icmp_signed("==", e.field(extension, _EXTENSION_TYPE, INT32), INT32(_IS_METADATA))
        ),
    ):
        metadata = e.field(extension, _METADATA)
        for offset, value in _ANSWER.items():
            e.store(INT32(value), e.address(metadata, offset, ir.IntType(8)))
        e.ret(no_error)

    def buffers(offset: int, count: int) -> list[Buffer]:
        each = [e.field(e.field(frame, offset), 8 * k) for k in range(count)]
        return [Buffer(e.field(one, _DATA), e.field(one, _DIMENSIONS)) for one in each]

    body(e, lanes, buffers(_ARGUMENTS, counts[0]), buffers(_RESULTS, counts[1]))
    e.ret(no_error)
