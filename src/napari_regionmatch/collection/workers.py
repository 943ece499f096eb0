"""One function over many items on Dask: on this machine, or on a cluster."""

import operator
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol, TypeVar

from .._kernels import CORES
from ..progress import Cancelled, report, watch

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25  # between chances to cancel, while a cluster works


class ParallelMap(Protocol):
    """`parallel_map`, with the place to run already chosen."""

    def __call__(self, function: Any, items: Any, *, stage: str) -> list[Any]: ...


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    stage: str,
    scheduler: str | None = None,
    workers: int | None = None,
    on_error: Callable[[Item, Exception], Result] | None = None,
    on_result: Callable[[Item, Result], object] | None = None,
) -> list[Result]:
    """`[function(item) for item in items]`, in parallel, with progress, and open to cancelling.

    Parameters
    ----------
    function
        For a cluster it must be importable there, or a `partial` of such a function. What a `partial`
        holds is sent once, so put the data that all items share in it.
    stage : str
        What progress reports call the work.
    scheduler : str, optional
        The address of a `dask.distributed` scheduler. By default the work runs in threads here.
    workers : int, optional
        How many items run at a time on this machine.
    on_error : optional
        Gives the result for an item that raised, or that killed its worker. Without it, the first
        error stops the work and is raised.
    on_result : optional
        Hears of each result as it arrives, from any thread.
    """
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}.")
    results: dict[int, Result] = {}

    def tell(*_: object) -> None:
        report(f"{stage} ({len(results)} of {len(items)} done)", len(results) / len(items))

    def collect(index: int, outcome: Callable[[], Result]) -> None:
        try:
            results[index] = outcome()
        except Exception as error:
            if on_error is None or isinstance(error, Cancelled):
                raise
            results[index] = on_error(items[index], error)
        if on_result:
            on_result(items[index], results[index])
        tell()

    if len(items):
        tell()
        if scheduler:
            _on_cluster(function, items, collect, tell, scheduler)
        else:
            _in_threads(function, items, collect, tell, workers or CORES)
    return [results[index] for index in range(len(items))]


def _in_threads(
    function: Callable[[Item], Any],
    items: Sequence[Item],
    collect: Callable[..., None],
    tell: Callable[[], None],
    workers: int,
) -> None:
    import dask.threaded

    caller, stopped = copy_context(), threading.Event()

    def relay(*_: object) -> None:
        if stopped.is_set():
            raise Cancelled
        caller.copy().run(tell)

    def job(index: int) -> None:
        with watch(relay):
            collect(index, partial(function, items[index]))

    jobs = {("item", index): (partial(job, index),) for index in range(len(items))}
    with ThreadPoolExecutor(workers) as pool:  # so that no item still runs once this has returned
        try:
            dask.threaded.get(jobs, list(jobs), pool=pool)
        finally:
            stopped.set()


def _on_cluster(
    function: Callable[[Item], Any],
    items: Sequence[Item],
    collect: Callable[..., None],
    tell: Callable[[], None],
    address: str,
) -> None:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:  # closing it cancels what has not run
        shared = client.submit(partial, function, pure=False)
        futures = client.map(operator.call, [shared] * len(items), list(items), pure=False)
        finished: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index, future in enumerate(futures):
            future.add_done_callback(lambda _, index=index: finished.put(index))
        waiting = len(futures)
        while waiting:
            try:
                index = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                tell()
                continue
            collect(index, futures[index].result)
            futures[index].release()
            waiting -= 1
