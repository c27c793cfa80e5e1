"""Keeps freed memory in the process between steps."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_freed_memory() -> None:
    """Stop glibc from handing each freed activation back to the kernel.

    A step on the CPU would otherwise pay a page fault for every 4 KB that it allocates.
    """
    _set({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1})


def return_large_blocks() -> None:
    """Undo that for large blocks. Where their sizes keep changing, the heap would grow without end."""
    _set({_M_MMAP_MAX: 2**16, _M_MMAP_THRESHOLD: 2**24, _M_TRIM_THRESHOLD: 2**28})


def _set(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in options.items():
            libc.mallopt(option, value)
