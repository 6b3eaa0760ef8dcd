"""A safetensors file with a JSON header, a format version and a checksum. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dubito.common.files import PathLike, replacing

Arrays = Mapping[str, np.ndarray]


def write(path: PathLike, kind: str, version: int, header: Any, arrays: Arrays) -> None:
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "format": f"dubito-{kind}",
        "version": str(version),
        "header": text,
        "sha256": _checksum(text, arrays),
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def is_container(path: PathLike) -> bool:
    """Whether the file starts as safetensors does: eight bytes of length, then JSON."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"


def read(path: PathLike, kind: str, newest: int) -> tuple[Any, Arrays]:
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
        if metadata["sha256"] != _checksum(metadata["header"], arrays):
            raise damaged
    except (safetensors.SafetensorError, KeyError, TypeError):
        raise damaged from None
    return json.loads(metadata["header"]), arrays


def _checksum(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
