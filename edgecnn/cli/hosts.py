"""Where `run` and `eval` run their model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from edgecnn.runtime import Model, load
from edgecnn.runtime.board.engines.base import EngineInfo
from edgecnn.runtime.board.manifest import Manifest

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Opened:
    model: Model
    manifest: Manifest
    info: EngineInfo


def model_options(function: F) -> F:
    """The command takes these as `**where`, and hands them to `open_model`."""
    text = "[default: the target's, or every core]"
    return click.option("--threads", type=click.IntRange(1), metavar="N", help=text)(function)


@contextmanager
def open_model(bundle: str, threads: int | None) -> Iterator[Opened]:
    model = load(bundle, threads)
    yield Opened(model, model._engine.bundle.manifest, model._engine.info)
