"""Tuning glibc's malloc for CPU tensors. It affects the whole process, so only the command line does it."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
# oneDNN and torch each keep 1,024 kernels, one for each shape of product. Batches of text seldom repeat a shape, and
# the kernels that pile up between large tensors leave the freed memory in pieces too small to use again.
_KERNEL_CACHES, _KEPT_KERNELS = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), 64


def keep_freed_memory() -> None:
    """For models on a CPU. glibc hands each large tensor back to the kernel, which must zero its pages every step."""
    from sagkit.models.device import get_device

    if platform.libc_ver()[0] == "glibc" and get_device().type == "cpu":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        for name in _KERNEL_CACHES:
            os.environ.setdefault(name, str(_KEPT_KERNELS))
