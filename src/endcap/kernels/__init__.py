"""Compiled loops: arrays in, arrays out, no knowledge of shops.

Every kernel is serial and releases the GIL. numba's cache watches only a kernel's own file, so after changing one
that other files call, delete `__pycache__` here.
"""
