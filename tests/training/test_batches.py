"""What the model is shown: which images, which pixels and which boxes."""

from pathlib import Path

import data_sets
import numpy as np
import pytest
import torch
from data_sets import save_image, save_text, save_voc, voc_object
from PIL import Image

from edgecnn.board.spec import HeadSpec, Preprocessing
from edgecnn.data.datasets import read_labelled
from edgecnn.runtime.preprocess import preprocess
from edgecnn.training.augment import augment
from edgecnn.training.data import Cache, divide
from edgecnn.training.recipes import Augmentation, Recipe, rate_factor

CLASSIFIER, DETECTOR = HeadSpec("classifier", 2), HeadSpec("yolov1", 2, grid=(2, 2), boxes=2)
CPU = torch.device("cpu")


def names(samples):
    return {Path(sample.name).stem for sample in samples}


def test_a_tenth_of_each_class_is_held_out_and_the_test_split_is_left_alone(tmp_path):
    for label, count in (("cat", 30), ("dog", 4)):
        for number in range(count):
            save_image(tmp_path / "train" / label / f"{label}{number}.png")
    save_image(tmp_path / "test/cat/unseen.png")
    training, validation, _ = divide(tmp_path, None, CLASSIFIER)
    assert [sample.label for sample in validation] == ["cat"] * 3 + ["dog"]
    assert len(names(training) - names(validation) - {"unseen"}) == len(training) == 30


def test_a_validation_list_is_used_unless_it_is_trained_on(tmp_path):
    data_sets.blobs(tmp_path, train=10, test=1)
    save_text(tmp_path / "ImageSets/Main/train.txt", "trainval0\ntrainval1\ntrainval2")
    save_text(tmp_path / "ImageSets/Main/val.txt", "trainval8\ntrainval9")
    training, validation, _ = divide(tmp_path, None, DETECTOR)
    assert (len(training), names(validation)) == (3, {"trainval8", "trainval9"})
    training, validation, _ = divide(tmp_path, "trainval", DETECTOR)
    assert (len(validation), len(names(training) - names(validation))) == (1, 9)


@pytest.mark.parametrize(
    "spec",
    [
        Preprocessing(24, 32, mean=(0.5, 0.4, 0.3), std=(1.0, 0.5, 0.25)),
        Preprocessing(24, 24, resize="crop", crop_fraction=0.875, interpolation="bicubic"),
        Preprocessing(28, 28, channels=1, mean=(0.1,), std=(0.8,)),
    ],
)
def test_an_ordinary_photo_folder_gives_the_tensors_of_inference(spec, tmp_path):
    (tmp_path / "cat/more").mkdir(parents=True)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 100, 3), np.uint8))
    files = {"RGBA": "a.png", "P": "b.png", "L": "more/c.JPG", "CMYK": "d.jpg"}
    for mode, name in files.items():
        noise.convert(mode).save(tmp_path / "cat" / name)
    Image.fromarray(np.asarray(noise)[..., 0] * np.uint16(257)).save(tmp_path / "cat/e.png")
    for junk in (".DS_Store", "cat/._a.jpg"):
        save_text(tmp_path / junk, "junk")
    samples = read_labelled(tmp_path)
    images, targets = Cache(samples, {"cat": 1}, spec, tmp_path).batch(range(5), CPU)
    expected = np.concatenate([preprocess(sample.pixels(), spec) for sample in samples])
    half_a_level = 0.51 / 255 / min(spec.std)
    np.testing.assert_allclose(images, expected, atol=half_a_level)
    assert targets.tolist() == [1] * 5


def test_boxes_match_a_photo_that_exif_turns(tmp_path):
    stored, exif = Image.new("RGB", (100, 40)), Image.Exif()
    stored.paste("white", (0, 0, 50, 20))  # Turned clockwise, the top left is at the top right.
    exif[0x0112] = 6
    stored.save(tmp_path / "a.jpg", exif=exif)
    save_voc(
        tmp_path / "a.xml",
        voc_object("cat", (21, 1, 45, 50)),  # pokes out of the image
        voc_object("cat", (5, 5, 5, 5)),
        voc_object("cat", (1, 60, 20, 90), "<difficult>1</difficult>"),
    )
    cache = Cache(read_labelled(tmp_path), {"cat": 1}, Preprocessing(8, 8), tmp_path)
    images, objects = cache.batch([0], CPU)
    assert objects.tolist() == [[0, 1, 0.5, 0, 1, 0.5]]
    assert (images[0, 0] > 0.5).nonzero().tolist() == [
        [y, x] for y in range(4) for x in range(4, 8)
    ]


@pytest.mark.parametrize(("flip", "corners"), [("none", 1), ("horizontal", 2), ("both", 4)])
def test_augmented_boxes_stay_on_their_pixels(flip, corners):
    torch.manual_seed(0)
    images = torch.zeros(64, 1, 60, 100)
    images[..., 6:24, 5:35] = 1
    objects = torch.tensor([[image, 0, 0.05, 0.1, 0.35, 0.4] for image in range(64)])
    images, objects = augment(images, objects, Augmentation(turn=30, light=0), flip)
    assert len(objects) > 55
    for image, _, *box in objects.tolist():
        rows, columns = (images[int(image), 0] > 0.5).nonzero().T.tolist()
        edges = [min(columns), min(rows), max(columns) + 1, max(rows) + 1]
        assert np.multiply(box, [100, 60] * 2) == pytest.approx(edges, abs=1)
    assert len((objects[:, 2:4] + objects[:, 4:] > 1).unique(dim=0)) == corners


def test_no_batch_has_a_single_image():
    for recipe in (Recipe(), Recipe(epoch_images=10)):
        for images in range(2, 70):
            for part in torch.arange(images).tensor_split(recipe.epochs_per_pass(images)):
                sizes = [len(batch) for batch in part.tensor_split(recipe.batches(images, 2))]
                assert min(sizes) >= 2


def test_the_rate_warms_up_and_then_falls_to_zero():
    rates = [rate_factor(step, 1000) for step in (0, 50, 100, 550, 999)]
    assert rates == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.01)
