import shutil

import pytest
from released import stand_ins
from released.inputs import write_inputs
from released.recorded import STORED


@pytest.fixture(scope="session")
def _inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    shutil.copytree(STORED, folder / "stored")
    return folder


@pytest.fixture
def workspace(_inputs, tmp_path, monkeypatch):
    """The current folder has the inputs and stored/, as it had when the release was recorded."""
    for entry in _inputs.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    stand_ins.board(monkeypatch, tmp_path / "bin")
