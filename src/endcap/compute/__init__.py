"""Runs blocks of work side by side. Kernels are serial and release the GIL; threads start only here."""

from endcap.compute.threads import balanced_blocks, even_blocks, limit_threads, run, thread_count

__all__ = ["balanced_blocks", "even_blocks", "limit_threads", "run", "thread_count"]
