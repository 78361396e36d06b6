"""Runs blocks of work side by side: `run` on threads, which start only here, and `spread` on a Dask cluster."""

from endcap.compute.mapped import by_path
from endcap.compute.scratch import empty_like, scratch_array, scratch_columns
from endcap.compute.tasks import hold, keep, on_cluster, reduced, shares, spread, worker_count
from endcap.compute.threads import balanced_blocks, even_blocks, limit_threads, run, thread_count

__all__ = [
    "balanced_blocks",
    "by_path",
    "empty_like",
    "even_blocks",
    "hold",
    "keep",
    "limit_threads",
    "on_cluster",
    "reduced",
    "run",
    "scratch_array",
    "scratch_columns",
    "shares",
    "spread",
    "thread_count",
    "worker_count",
]
