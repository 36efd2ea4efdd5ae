"""Results on stdout, progress and warnings on stderr, and nothing from the libraries."""

import io
import json
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from rich import box
from rich import progress as bars
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from edgecnn.core import progress
from edgecnn.core.errors import as_flag, spelling

_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - set(b"\t\n"))


def harmless(text: str) -> str:
    """Without the characters that would steer a terminal."""
    return text.translate(_CONTROLS)


class _Console(Console):
    def render(self, *args: Any, **keywords: Any) -> Iterable[Segment]:
        for part in super().render(*args, **keywords):
            yield part if part.control else Segment(harmless(part.text), part.style)


class _Unheard(io.FileIO):
    """Work goes on when nobody takes its progress any more."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError:
            return len(content)


class Terminal(logging.Handler):
    """Text is never read as markup, so users' names can be passed as they are."""

    def __init__(self, out: TextIO, err: TextIO, as_json: bool) -> None:
        super().__init__()
        self._out, self._err, self.as_json = _console(out), _console(err), as_json
        self._document: object = None
        self._printed = self._listing = False
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=self._err,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=4,
        )

    def result(self, document: object, *shown: RenderableType) -> None:
        """Call once: `document` is for --json, and `shown` is for people."""
        self.stop_bars()
        if self.as_json:
            self._document = document
            return
        for item in shown:
            self._out.print(item, soft_wrap=isinstance(item, str))

    def line(self, document: object) -> None:
        """In place of `result`: one of many, each on a line of its own."""
        print(json.dumps(document, allow_nan=False), file=self._out.file, flush=True)
        self._printed = True

    def entry(self, document: object) -> None:
        """For --json, in place of `result`: one of a list, which is not kept."""
        text = textwrap.indent(json.dumps(document, indent=1, allow_nan=False), " ")
        self._out.file.write((",\n" if self._listing else "[\n") + text)
        self._listing = True

    def finish(self, error: str | None = None) -> None:
        """Completes the JSON, with the `error` if the command failed."""
        document, failure = self._document, {"error": error} if error else {}
        if self._listing:
            if failure:
                self.entry(failure)
            print("\n]", file=self._out.file)
        elif self._printed:
            if failure and self.as_json:
                self.line(failure)
        elif self.as_json and (failure or document is not None):
            if document is None or isinstance(document, dict):
                document = (document or {}) | failure
            print(json.dumps(document, indent=1, allow_nan=False), file=self._out.file)
        self._out.file.flush()

    def emit(self, record: logging.LogRecord) -> None:
        start = Text("Warning: " if record.levelno >= logging.WARNING else "", "yellow")
        self._err.print(Text.assemble(start, self.format(record)), soft_wrap=True)

    @contextmanager
    def bar(self, description: str, total: int | None) -> Iterator[Callable[[], None]]:
        if self._err.is_terminal:
            self._bars.start()
        task = self._bars.add_task(description, total=total)
        try:
            yield lambda: self._bars.advance(task)
        finally:
            self._bars.remove_task(task)

    def stop_bars(self) -> None:
        self._bars.live.stop()


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], right: int = 0) -> Table:
    """The last `right` columns hold numbers."""
    first = len(columns) - right
    heads = (
        Column(name, justify="left" if index < first else "right", overflow="fold")
        for index, name in enumerate(columns)
    )
    result = Table(*heads, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        result.add_row(*map(str, row))
    return result


def facts(rows: Iterable[tuple[str, object]]) -> Table:
    """Names beside their values. A value of None is left out."""
    grid = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in rows:
        if value is not None:
            grid.add_row(name, str(value))
    return grid


@contextmanager
def take_terminal(as_json: bool, verbose: bool) -> Iterator[Terminal]:
    """The runtimes print from C, so the descriptors themselves are pointed elsewhere."""
    with ExitStack() as stack:
        sys.stdout.flush()
        out = stack.enter_context(os.fdopen(os.dup(1), "w", errors="backslashreplace"))
        err = stack.enter_context(
            io.TextIOWrapper(io.BufferedWriter(_Unheard(os.dup(2), "w")), errors="backslashreplace")
        )
        sink = err if verbose else stack.enter_context(Path(os.devnull).open("w"))
        for number, original in ((1, out), (2, err)):
            os.dup2(sink.fileno(), number)
            stack.callback(os.dup2, original.fileno(), number)
        # Loggers made meanwhile keep the stream that they find, so it must stay open afterwards.
        stack.callback(sys.stderr.flush)
        stack.enter_context(redirect_stdout(sys.stderr))

        terminal, logger = Terminal(out, err, as_json), logging.getLogger("edgecnn")
        stack.callback(terminal.stop_bars)
        stack.callback(progress.display.reset, progress.display.set(terminal.bar))
        stack.callback(spelling.reset, spelling.set(as_flag))
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, terminal)
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)
        logger.addHandler(terminal)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        logger.propagate = False
        yield terminal


def _console(file: TextIO) -> Console:
    width = None if file.isatty() else 10_000  # a pipe has no edge to wrap at
    return _Console(file=file, markup=False, emoji=False, highlight=False, width=width)
