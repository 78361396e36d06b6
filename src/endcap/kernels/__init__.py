"""Compiled loops: arrays in, arrays out, no knowledge of shops.

Every kernel is serial and releases the GIL. numba's cache watches only a kernel's own file, so after changing one
that other files call, delete `__pycache__` here.
"""

from endcap.kernels.cache_folder import ensure_cache_folder

ensure_cache_folder()
