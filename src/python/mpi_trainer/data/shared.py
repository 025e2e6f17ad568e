"""Arrays where the ranks can read them. The memory has no name, so it ends with its last user."""

import mmap
import os
from typing import Any

import numpy as np

from mpi_trainer.data.batch import Array


def stored_type(array: Array) -> np.dtype[Any]:
    """Bytes travel as bytes. The step takes all else as float32."""
    return np.dtype(np.uint8 if array.dtype in (np.uint8, np.bool_) else np.float32)


def write_arrays(path: str, arrays: list[Array], types: list[np.dtype[Any]]) -> None:
    """End to end, and a few samples at a time, so that no whole array is converted at once."""
    with open(path, "r+b") as file:  # noqa: PTH123
        for array, dtype in zip(arrays, types, strict=True):
            step = max(1, 2**22 // array[:1].size)
            for first in range(0, len(array), step):
                file.write(np.ascontiguousarray(array[first : first + step], dtype).data)


class SharedFile:
    def __init__(self) -> None:
        self._descriptor = os.memfd_create("mpi-trainer")
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def close(self) -> None:
        os.close(self._descriptor)


def place_in_file(array: Array) -> tuple[str, int] | None:
    """The file and the offset of a memory map, or of some consecutive samples of one."""
    whole: Any = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole, np.memmap) or not isinstance(whole.base, mmap.mmap):
        return None
    is_plain = array.flags.c_contiguous and array.dtype.isnative and array.itemsize <= 8
    if (
        not is_plain
        or whole.mode == "c"
        or not whole.filename
        or not os.access(whole.filename, os.R_OK)
    ):
        return None
    whole.flush()
    return str(whole.filename), whole.offset + array.ctypes.data - whole.ctypes.data
