"""Keeps named arrays in one file, which every process maps and so shares."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]
_PATIENCE = 120  # seconds to wait for another process that is making the same file


def cached(folder: Path, subject: str, version: str, make: Callable[[], Arrays]) -> Arrays:
    """Return what `make` gives. It replaces the subject's other versions, and appears whole or not at all."""
    path = folder / f"{subject}.{version}.npy"
    if arrays := _read(path):
        return arrays
    from filelock import FileLock

    # A cache that is full, read-only or stuck costs only time.
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{subject}.lock", timeout=_PATIENCE):
            if not _read(path):
                arrays = make()
                _write(arrays, folder / f"{subject}.partial").replace(path)
                for older in set(folder.glob(f"{subject}.*.npy")) - {path}:
                    older.unlink()
    return _read(path) or arrays or make()


def _read(path: Path) -> Arrays | None:
    try:
        record = np.asarray(np.lib.format.open_memmap(path, "c"))
    except OSError, ValueError:
        return None
    return {name: record[name][0] for name in record.dtype.names or ()}


def _write(arrays: Arrays, path: Path) -> Path:
    fields = np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()], align=True)
    with path.open("wb") as file:
        # Field by field, since np.save would first need a copy of them all.
        header = {"descr": np.lib.format.dtype_to_descr(fields), "fortran_order": False, "shape": (1,)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for name, array in arrays.items():
            file.seek(start + fields.fields[name][1])  # type: ignore[index]
            array.tofile(file)
        file.truncate(start + fields.itemsize)
        file.flush()
        os.fsync(file.fileno())
    return path
