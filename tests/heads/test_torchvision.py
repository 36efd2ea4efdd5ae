"""torchvision's SSDs and segmenters, against its own answers for the same checkpoint."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models

from edgecnn.data.generated import generated_image
from edgecnn.evaluation import evaluation_for
from edgecnn.export import export_model
from edgecnn.models.loading import load_model
from edgecnn.models.torchvision_tasks import wide_tail
from edgecnn.runtime import load

pytestmark = pytest.mark.slow

SSD, LRASPP = "ssdlite320_mobilenet_v3_large", "lraspp_mobilenet_v3_large"


def lively(net, layers, file):
    """With the norms' statistics of real activity, so that the outputs depend on the image."""
    for part in net.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = 1.0
            torch.nn.init.constant_(part.weight, 0.5)
            torch.nn.init.constant_(part.bias, 0.5)
    images = np.stack([generated_image(seed, 160, 160) for seed in range(4)])
    with torch.no_grad():
        layers(torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1)
    torch.save(net.state_dict(), file)
    return net.eval()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_ssdlite_fine_tuned_from_an_imagenet_backbone(tmp_path):
    with wide_tail():
        net = models.get_model(SSD, num_classes=4, weights_backbone=None, score_thresh=0.4)
    lively(net, lambda x: net.head(list(net.backbone(x).values())), tmp_path / "a.pth")
    bundle = export_model(
        f"torchvision:{SSD}", "arm", tmp_path / "out", weights=tmp_path / "a.pth", precision="fp32"
    )
    assert (bundle.manifest.head.kind, bundle.manifest.head.classes) == ("ssd", 4)
    image = generated_image(7, 320, 320)
    with torch.no_grad():
        [theirs] = net([torch.from_numpy(image).permute(2, 0, 1) / 255])
    found = load(bundle).predict(image, score=0.4, iou=net.nms_thresh, top=40)
    assert len(found) == 40
    assert [each.index for each in found] == theirs["labels"][:40].tolist()
    np.testing.assert_allclose([each.box for each in found], theirs["boxes"][:40], atol=0.02)
    np.testing.assert_allclose([each.score for each in found], theirs["scores"][:40], atol=1e-4)


def test_lraspp_gives_each_pixel_its_class_and_scores_its_own_masks(tmp_path):
    net = models.get_model(LRASPP, num_classes=3, weights_backbone=None)
    lively(net, net, tmp_path / "a.pth")
    options = {"weights": tmp_path / "a.pth", "input_shape": (1, 3, 96, 128), "precision": "fp32"}
    bundle = export_model(f"torchvision:{LRASPP}", "arm", tmp_path / "out", **options)
    image, usual = generated_image(7, 96, 128), models.get_model_weights(LRASPP).DEFAULT
    with torch.no_grad():
        x = usual.transforms(resize_size=None)(Image.fromarray(image))
        expected = net(x[None])["out"][0].argmax(0).numpy()
    found = load(bundle).predict(image)
    assert len(found) == len(np.unique(expected)) > 1
    assert (sum(each.index * each.mask for each in found) == expected).mean() > 0.999

    for name, pixels in (("images", image), ("masks", expected.astype(np.uint8))):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name / "a.png")
    evaluation = evaluation_for(bundle.manifest, tmp_path / "data", None)
    assert evaluation.score(load(bundle).infer).value > 0.99


def test_a_checkpoint_with_an_auxiliary_classifier_loads(tmp_path):
    name = "deeplabv3_mobilenet_v3_large"
    net = models.get_model(name, aux_loss=True, weights_backbone=None)
    torch.save(net.state_dict(), tmp_path / "a.pth")
    loaded = load_model(f"torchvision:{name}", tmp_path / "a.pth")
    assert (loaded.head.kind, loaded.labels[15]) == ("segmentation", "person")
