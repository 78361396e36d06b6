"""Work that may leave this machine: in turn here, or side by side inside `on_cluster`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

from endcap.arrays import Array
from endcap.compute.scratch import scratch_in
from endcap.compute.threads import balanced_blocks
from endcap.errors import ConfigError

if TYPE_CHECKING:
    from endcap.compute.dask_client import DaskClient

Result = TypeVar("Result")

_cluster: ContextVar["DaskClient | None"] = ContextVar("cluster", default=None)


@contextmanager
def on_cluster(address: Any, *, staging: str | None = None) -> Iterator[None]:
    """Inside this, imports, training, updates, evaluations, batches and audiences run on a Dask cluster.

    Args:
        address: A scheduler's, such as "tls://10.0.0.5:8786", or a Dask `Client` or cluster object, which is
            left open. None changes nothing.
        staging: Where workers find a large history: a folder that they share with this machine (by default, the
            temporary folder), or an address such as "s3://bucket/tmp". What is put there is deleted at the end.
    """
    if staging is not None and address is None:
        raise ConfigError("Staging is for a cluster. Name one, or leave the staging out.")
    if address is None:
        yield
        return
    from endcap.compute.dask_client import DaskClient

    with closing(DaskClient(address, staging)) as cluster, scratch_in(cluster.files.scratch):
        token = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(token)


def worker_count() -> int:
    """0 where there is no cluster."""
    cluster = _cluster.get()
    return cluster.worker_count() if cluster else 0


def spread(
    task: Callable[..., Result], blocks: Iterable[tuple[Any, ...]], *shared: Any, ahead: int = 2
) -> Iterator[Result]:
    """`task(*block, *shared)` for each block, in order. Each worker runs at most `ahead` before the caller.

    A task has all the threads of its machine, for `run`. On a cluster it may be run twice and must not change
    its arguments. `shared` reaches each worker once.
    """
    if cluster := _cluster.get():
        return _results(cluster, _submitted(cluster, task, blocks, shared), ahead)
    return (task(*block, *shared) for block in blocks)


def hold(task: Callable[..., Any], blocks: Iterable[tuple[Any, ...]], *shared: Any) -> list[Any]:
    """As `spread`, but each result stays on its worker, and serves only as an argument of further tasks."""
    if cluster := _cluster.get():
        return list(_submitted(cluster, task, blocks, shared))
    return list(spread(task, blocks, *shared))


def reduced(
    task: Callable[..., Result],
    merge: Callable[[Result, Result], Result],
    blocks: Iterable[tuple[Any, ...]],
    *shared: Any,
) -> Result:
    """Merge the results of `spread`, first to last. A cluster's workers do, and hand back only the total."""
    if (cluster := _cluster.get()) is None:
        return reduce(merge, spread(task, blocks, *shared))
    futures = _submitted(cluster, task, blocks, shared)
    return cluster.result(reduce(lambda total, more: cluster.submit(merge, [total, more]), futures))


def keep(value: Any) -> Any:
    """Return what stands for `value`, as it is now, among the arguments of many tasks. It is sent once."""
    cluster = _cluster.get()
    return cluster.keep(value) if cluster else value


def shares(cumulative_cost: Array) -> list[tuple[int, int]]:
    """(start, stop) pairs of about equal cost, one for each worker; with no cluster, one for all the rows."""
    rows, workers = len(cumulative_cost) - 1, worker_count()
    return balanced_blocks(cumulative_cost, workers) if workers > 1 and rows else [(0, rows)]


def _submitted(
    cluster: "DaskClient", task: Callable[..., Any], blocks: Iterable[tuple[Any, ...]], shared: Iterable[Any]
) -> Iterator[Any]:
    kept = [each if isinstance(each, int | float | str | None) else cluster.keep(each) for each in shared]
    return (cluster.submit(task, [*block, *kept]) for block in blocks)


def _results(cluster: "DaskClient", futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    running: deque[Any] = deque()
    for future in futures:
        running.append(future)
        while len(running) >= ahead * cluster.worker_count():
            yield cluster.result(running.popleft())
    while running:
        yield cluster.result(running.popleft())
