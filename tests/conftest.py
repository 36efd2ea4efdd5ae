import os
import signal

import pytest

if os.environ.get("PYTEST_XDIST_WORKER"):  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_engine_cache(monkeypatch, tmp_path_factory):
    """Built engines stay out of the user's cache. Downloaded weights are shared with it."""
    cache = tmp_path_factory.mktemp("engines")
    monkeypatch.setattr("edgecnn.board.engines.tensorrt.build.cache_folder", lambda: cache)
