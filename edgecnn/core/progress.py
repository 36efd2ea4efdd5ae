"""Lets long work report its progress without printing. The CLI plugs in the display."""

from __future__ import annotations

from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Callable, ContextManager, Iterable, Iterator, Optional, TypeVar

T = TypeVar("T")

# Given a description and the number of steps (None if unknown), yields a function to call per step.
Display = Callable[[str, Optional[int]], ContextManager[Callable[[], None]]]


def silent(description: str, total: int | None) -> ContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


display: ContextVar[Display] = ContextVar("display", default=silent)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, counting each as a step."""
    with display.get()(description, total) as advance:
        for item in items:
            yield item
            advance()


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Work that has no steps to count."""
    with display.get()(description, None):
        yield


@contextmanager
def percent_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A bar that is told the share that is done."""
    shown = 0
    with display.get()(description, 100) as advance:

        def done(share: float) -> None:
            nonlocal shown
            while shown < share * 100:
                shown += 1
                advance()

        yield done
