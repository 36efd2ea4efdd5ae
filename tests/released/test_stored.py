"""Stored bundles and weights open whole. test_commands.py has the results and devices.yaml."""

import json

import numpy as np
import pytest
from cli_runner import invoke
from released.inputs import batch
from released.recorded import BUNDLES, STORED, assert_holds, expected

from edgecnn.models import create
from edgecnn.runtime import load

OUTPUTS = expected("outputs")


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_keeps_every_value_of_its_manifest(capfd, name):
    folder = STORED / "bundles" / name
    manifest = json.loads((folder / "manifest.json").read_bytes())
    assert_holds(invoke(capfd, "inspect", folder, "--json").json, manifest, tolerance=0)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_gives_its_outputs(name):
    outputs = load(STORED / "bundles" / name, threads=1).infer(batch=batch())
    assert isinstance(outputs, list)
    assert {output.dtype for output in outputs} == {np.dtype("float32")}
    assert_holds([output.tolist() for output in outputs], **OUTPUTS[name])


def test_trained_weights_give_their_outputs():
    import torch

    model = create(name="lenet5", weights=STORED / "lenet5.safetensors")
    assert isinstance(model, torch.nn.Module)
    assert not model.training
    grey = torch.from_numpy(np.resize(batch(), (1, 1, 32, 32)))
    assert_holds(model(grey).tolist(), **OUTPUTS["lenet5"])
