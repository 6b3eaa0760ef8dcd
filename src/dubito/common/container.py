"""Read and write the container format of dubito's files, which never uses pickle.

A container is a safetensors file whose metadata hold a JSON header, a format version and a
checksum.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dubito.common.files import PathLike, replacing

Arrays = Mapping[str, np.ndarray]
_MIN_BYTES_TO_DEFLATE = 2**14


def write(
    path: PathLike, kind: str, version: int, header: Any, arrays: Arrays, deflate: bool = False
) -> None:
    """Write a header and arrays atomically. With `deflate`, compress large arrays losslessly."""
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "format": f"dubito-{kind}",
        "version": str(version),
        "header": text,
        "sha256": _checksum(text, arrays),
    }
    if large := [
        name for name in arrays if deflate and arrays[name].nbytes >= _MIN_BYTES_TO_DEFLATE
    ]:
        metadata["deflated"] = json.dumps(
            {k: (arrays[k].dtype.str, arrays[k].shape) for k in large}
        )
        arrays |= {name: _deflated(arrays[name]) for name in large}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def is_container(path: PathLike) -> bool:
    """Return whether the file starts as safetensors does: eight bytes of length, then JSON."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"


def read(path: PathLike, kind: str, newest: int) -> tuple[Any, Arrays]:
    """Return a file's header and arrays, after checking its kind, version and checksum.

    `newest` is the highest format version that the caller can read.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no {kind} file at {path}. Check the path.")
    foreign = ValueError(f"{path} is not a dubito {kind} file. Give a file that dubito saved.")
    damaged = ValueError(
        f"{path} is damaged: it was cut short or changed. Restore it from a copy, or fit again."
    )
    if not is_container(path):
        raise foreign
    try:
        with safetensors.safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call]
            metadata = file.metadata() or {}
            if metadata.get("format") != f"dubito-{kind}":
                raise foreign
            if not metadata["version"].isdecimal() or int(metadata["version"]) < 1:
                raise damaged
            if int(metadata["version"]) > newest:
                raise ValueError(
                    f"{path} was saved by a newer dubito (format version {metadata['version']}; "
                    f"this release reads up to {newest}). Upgrade dubito to open it."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        for name, (dtype, shape) in json.loads(metadata.get("deflated", "{}")).items():
            arrays[name] = _inflated(arrays[name], np.dtype(dtype), shape, damaged)
        if metadata["sha256"] != _checksum(metadata["header"], arrays):
            raise damaged
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError, zlib.error):
        raise damaged from None
    return json.loads(metadata["header"]), arrays


def _deflated(array: np.ndarray) -> np.ndarray:
    """Compress an array, with all first bytes together, then all second bytes, and so on.

    Bytes in the same position of their values are similar, so they compress better in this order.
    """
    planes = array.reshape(-1, 1).view(np.uint8).T
    return np.frombuffer(zlib.compress(planes.tobytes(), 4), np.uint8)


def _inflated(
    data: np.ndarray, dtype: np.dtype, shape: list[int], damaged: Exception
) -> np.ndarray:
    """Invert `_deflated`, and raise `damaged` if the result has the wrong size."""
    planes = np.frombuffer(zlib.decompress(data.tobytes()), np.uint8)
    if planes.size != dtype.itemsize * np.prod(shape):
        raise damaged
    return planes.reshape(dtype.itemsize, -1).T.copy().view(dtype).reshape(shape)


def _checksum(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
