"""Naming a model: built in, from a library, or from the user's own file."""

import subprocess
import sys

import huggingface_hub
import needs
import pytest
import timm
import torch
import torchvision
from cli_runner import invoke

from edgecnn.core.errors import EdgeCNNError, UsageError
from edgecnn.models import create
from edgecnn.models.loading import load_model

OWN = """
from torch import nn
from my_layers import WIDTH

def build():
    return nn.Sequential(nn.Conv2d(3, WIDTH, 3), nn.BatchNorm2d(WIDTH), nn.ReLU())

def trained():
    model = build()
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.1)
    return model

def broken():
    return 1 / 0

def nothing():
    pass

def sized(width):
    pass

instance = build()
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "my_layers.py").write_text("WIDTH = 4")
    (tmp_path / "net.py").write_text(OWN)
    return tmp_path / "net.py"


def same_outputs(ours, theirs, size=64):
    image = torch.randn(1, 3, size, size)
    with torch.no_grad():
        torch.testing.assert_close(ours(image), theirs.eval()(image), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_built_in_models_import_neither_timm_nor_torchvision():
    code = (
        "import sys; from edgecnn.models import create, imagenet; create('lenet5'); "
        "imagenet.labels(1000); print({'timm', 'torchvision'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["resnet18", "timm:resnet18"])
def test_public_weights_are_the_default(name):
    needs.hub_checkpoint("timm/resnet18.a1_in1k")
    model = load_model(name)
    same_outputs(model.module, timm.create_model("resnet18.a1_in1k", pretrained=True))
    assert model.weights.source == "timm/resnet18.a1_in1k"
    assert model.weights.trained
    assert (model.labels[1], len(set(model.labels))) == ("goldfish", 1000)


def test_mobilenetv2_has_timms_trained_weights():
    needs.hub_checkpoint("timm/mobilenetv2_100.ra_in1k")
    theirs = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True)
    same_outputs(create("mobilenetv2"), theirs)


def test_a_pretrained_backbone_under_a_random_head_is_for_timing_only():
    needs.hub_checkpoint("timm/resnet18.a1_in1k")
    model = load_model("yolov1-resnet18", input_shape=(1, 3, 64, 64))
    assert torch.equal(model.module.backbone.conv1.weight, create("resnet18").conv1.weight)
    assert "edgecnn train yolov1-resnet18" in model.weights.warning


@pytest.mark.parametrize("name", ["resnet34", "alexnet", "timm:resnet34", "torchvision:resnet34"])
def test_a_failed_download_offers_both_ways_out(name, monkeypatch, tmp_path):
    def offline(*args, **kwargs):
        raise OSError("no route to host")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    with pytest.raises(EdgeCNNError, match=r"no route to host.*weights=FILE.*weights=random"):
        load_model(name)


def test_torchvisions_public_weights_come_from_its_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    url = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.url
    theirs = torchvision.models.squeezenet1_1()
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(theirs.state_dict(), tmp_path / "hub/checkpoints" / url.rpartition("/")[2])
    model = load_model("torchvision:squeezenet1_1")
    same_outputs(model.module, theirs)
    assert (model.preprocessing.crop_fraction, model.labels[1]) == (0.875, "goldfish")


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("timm:mobilenetv3_small_050", timm.create_model),
        ("torchvision:shufflenet_v2_x0_5", torchvision.models.get_model),
        ("torchvision:regnet_x_400mf", torchvision.models.get_model),
    ],
)
def test_a_library_model_takes_a_fine_tuned_checkpoint(name, build, tmp_path):
    theirs = build(name.partition(":")[2], num_classes=7)
    torch.save({"state_dict": torch.nn.DataParallel(theirs).state_dict()}, tmp_path / "w.pt")
    model = load_model(name, tmp_path / "w.pt")
    same_outputs(model.module, theirs.cpu())
    assert (model.head.classes, model.labels, model.assumed) == (7, None, True)


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("timm:efficientnet_b0", 3),
        ("timm:convnext_atto", 3),
        ("timm:resnet10t", 1),
        ("torchvision:densenet121", 3),
        ("torchvision:mobilenet_v3_small", 3),
        ("torchvision:googlenet", 3),
    ],
)
def test_a_library_model_with_random_weights_responds_to_the_image(name, channels):
    model = load_model(name, "random", (1, channels, 64, 64))
    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(torch.randn(3, channels, 4, 4), 64, mode="bilinear")
    with torch.no_grad():
        outputs = model.module(images)
    assert 0.1 < outputs.std() < 20
    assert outputs.std(0).mean() > 0.1 * outputs.std()
    assert model.preprocessing.shape == (1, channels, 64, 64)
    assert not model.weights.trained


def test_a_factory_takes_a_checkpoint(own, tmp_path):
    original = create(f"{own}:build", "random")
    torch.save(torch.nn.DataParallel(original).state_dict(), tmp_path / "w.pt")
    model = load_model(f"{own}:build", tmp_path / "w.pt")
    same_outputs(model.module, original.cpu())
    assert (model.name, model.weights.source, model.weights.trained) == ("net", "w.pt", True)
    assert str(tmp_path) not in sys.path


def test_a_factorys_own_weights_count_as_trained_unless_they_are_random(own):
    assert load_model(f"{own}:trained").weights.trained
    assert "timing only" in load_model(f"{own}:build").weights.warning
    same_outputs(create(f"{own}:build"), create(f"{own}:build"))


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (":biuld", "Did you mean 'build'"),
        (":broken", "line 15: ZeroDivisionError"),
        (":nothing", "returned NoneType"),
        (":sized", "must take none"),
        (":instance", "is a model already"),
        ("", r"net\.py:build"),
    ],
)
def test_a_wrong_factory_is_explained(own, factory, message):
    with pytest.raises(EdgeCNNError, match=message):
        load_model(f"{own}{factory}")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet81", "Did you mean 'resnet18'"),
        ("timm:efficientnet-b0", "Did you mean 'efficientnet_b0'"),
        ("timm:resnet18.a1_in1", "Did you mean 'resnet18.a1_in1k'"),
        ("torchvision:mobilenetv2", "Did you mean 'mobilenet_v2'"),
        ("torchvision:fcos_resnet50_fpn", "FILE.py:FACTORY"),
        ("tim:resnet18", "Did you mean 'timm:resnet18'"),
        ("best.pt", "weights=best.pt"),
        ("missing.py:build", "does not exist"),
    ],
)
def test_a_wrong_name_gets_the_nearest(name, message):
    with pytest.raises(UsageError, match=message):
        load_model(name, "random")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("lenet5", (1, 1, 28, 28)), ("resnet18", (1, 1, 64, 64)), ("xception", (1, 3, 4, 4))],
)
def test_a_shape_that_the_model_cannot_take_is_refused(name, shape):
    with pytest.raises(UsageError, match="input_shape"):
        load_model(name, "random", shape)


@pytest.mark.slow
def test_the_models_command_gives_the_published_costs(capfd):
    models = {model["name"]: model for model in invoke(capfd, "models", "--json").json}
    assert models["lenet5"]["parameters"] == 60_000
    assert models["xception"]["input_shape"] == [1, 3, 299, 299]
    assert models["resnet18"]["weights"] == "timm/resnet18.a1_in1k"
    for name in ("alexnet", "vgg16", "googlenet", "resnet50"):
        billions = torchvision.models.get_model_weights(name).DEFAULT.meta["_ops"]
        assert models[name]["macs"] / 1e9 == pytest.approx(billions, abs=1e-3)
