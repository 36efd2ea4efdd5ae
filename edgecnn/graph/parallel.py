"""Working on several images at once.

For one image, most of a CNN's operators are too small to keep two cores busy. So the threads that
torch would share within each operator are split among the images.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

import torch

from edgecnn.core.progress import track
from edgecnn.graph.core import Graph

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 4  # more would wait for each other's turn in Python
_LEAST_VALUES = 1 << 13  # of an average tensor, or Python takes longer than the arithmetic
_MOST_VALUES = 1 << 27  # of all workers' tensors together, which a backward pass holds


class Map(Protocol):
    def __call__(self, work: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]: ...


@contextmanager
def workers_for(graph: Graph) -> Iterator[Map]:
    """A `map` that keeps the order, and takes its items in the caller's thread as they are needed.
    The work may not count on torch's gradient mode, which each thread has for itself."""
    threads = torch.get_num_threads()
    values = sum(math.prod(graph.shapes[node.output]) for node in graph.nodes)
    count = min(threads, _MOST_WORKERS, _MOST_VALUES // max(values, 1))
    if count < 2 or values < _LEAST_VALUES * len(graph.nodes):
        yield map
        return

    def mapped(work: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]:
        pending = deque[Future[R]]()
        limit()  # the caller's idle threads would spin on the workers' cores
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        torch.set_num_threads(threads)

    def limit() -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo what follows
        torch.set_num_threads(threads // count)

    pool = ThreadPoolExecutor(count, initializer=limit)
    try:
        yield mapped
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def each_image(
    graph: Graph, work: Callable[[T], R], images: Iterable[T], description: str, total: int
) -> Iterator[R]:
    """For work that runs the graph once on each."""
    with workers_for(graph) as mapped:
        yield from track(mapped(work, images), description, total)
