"""A cache key changes with all that its value depends on, and with nothing else."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from data_sets import save_image, save_text
from onnx import helper, numpy_helper
from onnx_models import Net

from edgecnn.board.agent.sensors import Sensors
from edgecnn.core.errors import EdgeCNNError
from edgecnn.export.options import ExportOptions, Job
from edgecnn.export.source import open_source
from edgecnn.fit import identity
from edgecnn.fit.probe import probe
from edgecnn.fit.tasks import Kind, Task
from edgecnn.fit.work import perform

OPTIONS = {"calib": "photos", "eval": "data", "labels": "labels.txt", "head": "classifier"}
OPTIONS |= {"scale": 1 / 255}


def save_model(gain):
    """Its weights are a Constant, in a file of their own."""
    weights = numpy_helper.from_array(gain * np.eye(2, 3, dtype="f4")[..., None, None], "w")
    nodes = [
        helper.make_node("Constant", [], ["w"], value=weights),
        helper.make_node("Conv", ["x", "w"], ["maps"]),
        helper.make_node("ReduceMean", ["maps"], ["y"], axes=[2, 3], keepdims=0),
    ]
    x, y = (helper.make_tensor_value_info(*e) for e in (("x", 1, [1, 3, 4, 4]), ("y", 1, [1, 2])))
    graph = helper.make_graph(nodes, "net", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    Path("net.data").unlink(missing_ok=True)
    external = {"location": "net.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, "net.onnx", save_as_external_data=True, **external)


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    save_model(1)
    for name in ("photos/a.png", "data/cat/a.png", "data/dog/b.png"):
        save_image(Path(name))
    save_text(Path("labels.txt"), "cat\ndog")
    save_text(Path("devices.yaml"), "devices: {mine: {base: onnx, threads: 1}}")


def inputs():
    facts = probe(
        Task(Kind.PROBE, "net.onnx", "mine", ""), Job.of("mine", None, ExportOptions(**OPTIONS))
    )
    return {"model": facts["reference"]["identity"]} | {k: facts[k] for k in ("files", "labelled")}


CHANGES = {
    "a calibration image": lambda: save_image(Path("photos/a.png"), colour=(1, 2, 3)),
    "a labelled image": lambda: save_image(Path("data/cat/a.png"), colour=(1, 2, 3)),
    "a label": lambda: Path("data/cat/a.png").rename("data/dog/a.png"),
    "the class names": lambda: save_text(Path("labels.txt"), "dog\ncat"),
    "the target": lambda: Path("devices.yaml").write_text("devices: {mine: {base: onnx}}"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_gives_another_key_and_fails_a_task_that_expects_the_old(change):
    task = Task(Kind.SOURCE, "net.onnx", "mine", "", OPTIONS, inputs=inputs())
    assert perform(task, Path())["value"] == 0.5
    change()
    assert inputs() != task.inputs
    with pytest.raises(EdgeCNNError, match="changed during the search"):
        perform(task, Path())


def test_new_external_data_is_another_model_even_during_a_search():
    task = Task(Kind.SOURCE, "net.onnx", "mine", "", OPTIONS, inputs=inputs())
    assert perform(task, Path())["inputs"] == task.inputs
    save_model(2)
    assert perform(task, Path())["inputs"] == inputs() != task.inputs


GREY_NET = """
import torch
from fit_blocks import finish

class Net(torch.nn.Module):
    kernel = None

    def forward(self, x):
        if self.kernel is None:  # as a detector caches its grid
            self.kernel = torch.ones(2, 1, 1, 1)
        return finish(torch.nn.functional.conv2d(x, self.kernel).mean((2, 3)))
"""


@pytest.mark.slow
def test_the_users_code_is_known_by_what_it_computes():
    """The change shows only on inputs far larger than any that the probe runs."""

    def reference(code, comment=""):
        sys.modules.pop("fit_blocks", None)
        save_text(Path("fit_blocks.py"), f"def finish(y): return {code}")
        save_text(Path("net.py"), comment + GREY_NET)
        task = Task(Kind.PROBE, "net.py:Net", "mine", "", sizes=[(4, 6)])
        return probe(task, Job.of("mine", None, ExportOptions(**OPTIONS)))["reference"]

    first = reference("y.clamp(max=900)")
    assert first["shape"] == (1, 1, 4, 6)
    assert reference("y.clamp(max=9000)") != first
    assert reference("y.clamp(max=900)", "# Every line moves.\n") == first
    exported = open_source("net.py:Net", None, {"": first["shape"]})
    assert identity.identified(exported, "net.py:Net")[1] == first["identity"]


def test_masks_in_labels_and_a_size_that_the_model_lacks():
    net = Net((1, 3, 4, 4))
    net.save("masks.onnx", net.conv("x", 2, 1))
    save_image(Path("set/images/a.png"))
    save_image(Path("set/labels/a.png"), colour=(1, 1, 1))
    options = ExportOptions(**OPTIONS | {"eval": "set", "head": "segmentation"})
    task = Task(Kind.PROBE, "masks.onnx", "mine", "", sizes=[(4, 4), (8, 8)])
    facts = probe(task, Job.of("mine", None, options))
    assert facts["labelled"] and ["error" in each for each in facts["variants"]] == [False, True]


def test_where_the_files_lie_does_not_count(monkeypatch):
    before = inputs()
    monkeypatch.chdir(shutil.copytree(".", "../there"))
    assert inputs() == before


def test_the_tools_are_the_code_the_libraries_and_the_cpu(monkeypatch, tmp_path):
    monkeypatch.setattr(identity, "__file__", str(tmp_path / "package/fit/identity.py"))
    keys = [identity.of_tools()]
    assert identity.of_tools() == keys[0]
    save_text(tmp_path / "package/passes/new.py", "")
    keys.append(identity.of_tools())
    save_text(tmp_path / "site/timm-99.dist-info/METADATA", "Name: timm\nVersion: 99")
    monkeypatch.syspath_prepend(tmp_path / "site")
    keys.append(identity.of_tools())
    machine = Sensors().machine()
    monkeypatch.setattr(Sensors, "machine", lambda self: machine | {"vnni": not machine["vnni"]})
    assert len({*keys, identity.of_tools()}) == 4
