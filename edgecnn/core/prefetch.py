"""Making items in a thread of their own, while the last one is used."""

import threading
from collections import deque
from collections.abc import Generator, Iterable
from typing import TypeVar

T = TypeVar("T")

_AHEAD = 2
_PATIENCE_S = 0.1


def prefetched(items: Iterable[T], live: bool, stop: threading.Event) -> Generator[T, None, None]:
    """Of a `live` source, only the newest item waits. Ends soon after `stop` is set, even if the
    source has stalled. An error in the source is raised after the items before it."""
    waiting: deque[T] = deque(maxlen=1 if live else None)
    changed, errors, over = threading.Condition(), list[Exception](), threading.Event()

    def make() -> None:
        try:
            for item in items:
                with changed:
                    changed.wait_for(lambda: len(waiting) < _AHEAD or over.is_set())
                    if over.is_set():
                        return
                    waiting.append(item)
                    changed.notify()
        except Exception as error:
            errors.append(error)
        finally:
            with changed:
                over.set()
                changed.notify()

    (thread := threading.Thread(target=make, daemon=True)).start()
    try:
        while not stop.is_set():
            with changed:
                if not changed.wait_for(lambda: waiting or over.is_set(), _PATIENCE_S):
                    continue
                if not waiting:
                    break
                item = waiting.popleft()
                changed.notify()
            yield item
        if errors and not stop.is_set():
            raise errors[0]
    finally:
        with changed:
            over.set()
            changed.notify()
        thread.join(10 * _PATIENCE_S)
