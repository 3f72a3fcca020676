"""The files of the kernel cache. Each starts with a checksum of its key and its contents."""

import hashlib
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CHECKSUM_BYTES = 32


def file_name(function: Callable[..., Any], variant: object) -> str:
    """Name the file for one variant of a kernel. A later release overwrites it."""
    digest = hashlib.sha256(repr(variant).encode()).hexdigest()[:24]
    module = function.__module__.rpartition(".")[2]
    return f"{module}.{function.__name__}-{digest}.{sys.implementation.cache_tag}.nbc"


def read(path: Path, key: str) -> bytes | None:
    """Return what was written under this key, or None if the file holds anything else."""
    contents = path.read_bytes()
    checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(path: Path, key: str, payload: bytes) -> None:
    """Replace a file in one step, so that other processes see the old contents or the new."""
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(key, payload) + payload)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
