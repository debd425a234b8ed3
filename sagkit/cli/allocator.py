"""Tuning glibc's allocator. That changes the whole process, so only the command line does it."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """For models on a CPU. glibc hands each large tensor back to the kernel, which must zero its pages every step."""
    from sagkit.models.device import get_device

    if platform.libc_ver()[0] == "glibc" and get_device().type == "cpu":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
