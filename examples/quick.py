"""A rough latency in this process, for summaries. `edgecnn bench` is the careful measurement."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from edgecnn.board.bundle import open_bundle
from edgecnn.board.engine import Unavailable, open_engine
from edgecnn.board.timing import Call, median_times


def quick_p50(
    bundles: Sequence[str | os.PathLike[str]], threads: int | None = None, seconds: float = 1.0
) -> list[float | None]:
    """Each bundle's median in milliseconds, from about `seconds` each in interleaved rounds.

    None stands for a bundle whose runtime or device this machine lacks: a stand-in is never timed.
    """
    calls: dict[int, Call] = {}
    for index, path in enumerate(bundles):
        bundle = open_bundle(Path(path))
        try:
            engine = open_engine(bundle, threads)
        except Unavailable:
            continue
        if not engine.info.stand_in:
            calls[index] = partial(engine.run, bundle.reference()[0])
    medians = (
        [seconds * 1e3 for seconds in median_times(list(calls.values()), seconds)] if calls else []
    )
    return list(map(dict(zip(calls, medians, strict=True)).get, range(len(bundles))))
