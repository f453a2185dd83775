"""Configures glibc's allocator for training. With another C library these functions do nothing.

Each step frees tensors of the model's size and allocates them again. By default glibc returns them
to the kernel, which must then zero new pages. But it often cannot reuse a freed block for an
aligned request of the same size, so a heap that serves every request can grow by an embedding
matrix per step. The heap therefore grows only during the first steps. After them, a large request
that fits no free block gets its own mapping, which is returned when it is freed.
"""

import ctypes
import gc
import platform

WARM_UP_STEP_COUNT = 2  # the first allocates the optimizer state, the second runs beside it

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from malloc.h
_DEFAULT_MMAP_MAX = 65536
_MEBIBYTE = 2**20
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def start_heap_growth() -> None:
    """Serve every request from the heap, and keep freed memory in it."""
    if _LIBC:
        _LIBC.mallopt(_M_MMAP_MAX, 0)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def stop_heap_growth() -> None:
    """Keep reusing the heap's free blocks, but extend it for no request of 1 MiB or more."""
    if _LIBC:
        _LIBC.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _MEBIBYTE)


def release_heap() -> None:
    """Return free pages to the kernel, and set the thresholds to glibc's own dynamic maxima."""
    if _LIBC:
        gc.collect()
        _LIBC.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 64 * _MEBIBYTE)
        _LIBC.malloc_trim(0)
