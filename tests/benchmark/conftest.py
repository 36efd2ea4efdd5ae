import logging

import pytest
from benchmark.loopback import Lab
from onnx_models import small_classifier

from edgecnn.export import export_model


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
