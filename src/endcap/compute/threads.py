"""Blocks of rows on a pool of threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from endcap.arrays import Array

Block = TypeVar("Block")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_BLOCKS_PER_THREAD = 8  # enough that one slow block does not leave the other threads idle


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or cores or 1


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Hold our kernels, BLAS and OpenMP to `count` threads. None leaves the limit as it is."""
    token = _limit.set(count or _limit.get())
    try:
        with _native_pools().limit(limits=count):
            yield
    finally:
        _limit.reset(token)


@cache
def _native_pools() -> ThreadpoolController:
    # The controller sees only libraries already loaded, and kernels call scipy's BLAS.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def run(work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """`work` on each block, results in order. Work that calls `run` again stays on its own thread."""
    threads = min(thread_count(), len(blocks)) if len(blocks) > 1 else 1
    if threads == 1:
        return [work(block) for block in blocks]
    with limit_threads(1), ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(copy_context().run, work, block) for block in blocks]
        try:
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)


def even_blocks(rows: int, size: int) -> list[tuple[int, int]]:
    """(start, stop) pairs of at most `size` rows."""
    return [(start, min(start + size, rows)) for start in range(0, rows, size)]


def balanced_blocks(cumulative_cost: Array, count: int | None = None) -> list[tuple[int, int]]:
    """(start, stop) pairs of about equal cost, given a running total from 0, such as CSR offsets."""
    rows = len(cumulative_cost) - 1
    shares = np.linspace(0, cumulative_cost[-1], (count or thread_count() * _BLOCKS_PER_THREAD) + 1)[1:-1]
    edges = np.unique([0, *np.searchsorted(cumulative_cost, shares).clip(0, rows), rows])
    return list(pairwise(edges.tolist()))
