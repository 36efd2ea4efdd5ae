import pytest
from onnx_models import small_classifier
from pictures import picture_folder


@pytest.fixture
def model(tmp_path, monkeypatch):
    """net.onnx, in an otherwise empty current folder."""
    monkeypatch.chdir(tmp_path)
    return small_classifier(tmp_path / "net.onnx")


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return picture_folder(tmp_path_factory.mktemp("pictures"))
