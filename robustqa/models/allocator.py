"""Tunes glibc's allocator for a model that runs on the CPU."""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MOST_KEPT = 1 << 30
LARGEST_REUSED = (256 << 20, 32 << 20)  # older versions refuse the first


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """By default each large tensor goes back to the system, which must then clear its pages for the next one."""
    is_users_own = any(name.startswith(("MALLOC_MMAP", "MALLOC_TRIM", "GLIBC_TUNABLES")) for name in os.environ)
    if (libc := _glibc()) and not is_users_own and any(libc.mallopt(M_MMAP_THRESHOLD, one) for one in LARGEST_REUSED):
        libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


def return_freed_memory() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)
