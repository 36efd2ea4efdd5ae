import gc
import logging
import os
import signal

import pytest

if os.environ.get("PYTEST_XDIST_WORKER"):  # the workers already fill the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(50_000)  # as the command line does
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

from loopback import Lab  # noqa: E402
from onnx_models import small_classifier  # noqa: E402
from pictures import picture_folder  # noqa: E402

from edgecnn.export import export_model  # noqa: E402


@pytest.fixture(autouse=True)
def _own_engine_cache(monkeypatch, tmp_path_factory):
    """Built engines stay out of the user's cache. Downloaded weights are shared with it."""
    cache = tmp_path_factory.mktemp("engines")
    monkeypatch.setattr("edgecnn.board.engines.tensorrt.build.cache_folder", lambda: cache)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """net.onnx, in an otherwise empty current folder."""
    monkeypatch.chdir(tmp_path)
    return small_classifier(tmp_path / "net.onnx")


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return picture_folder(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """`bundle(target)` is the path of a small classifier's bundle, which is not to be changed."""
    folder = tmp_path_factory.mktemp("bundles")
    model = small_classifier(folder / "small.onnx")

    def export(target):
        if not (path := folder / f"small-{target}").exists():
            logging.disable(logging.WARNING)
            try:
                export_model(model, target, path, effort="fast")
            finally:
                logging.disable(logging.NOTSET)
        return path

    return export


@pytest.fixture
def lab(tmp_path_factory, monkeypatch):
    lab = Lab(tmp_path_factory.mktemp("lab"), monkeypatch)
    yield lab
    for board in lab.boards:
        board.close()
