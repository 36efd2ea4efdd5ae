import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke
from pictures import picture_folder
from PIL import Image

from edgecnn import EdgeCNNError
from edgecnn.board.spec import Preprocessing, Tensor
from edgecnn.calibration import images
from edgecnn.data.datasets import read_images
from edgecnn.evaluation import prepare_evaluation
from edgecnn.export import export_model
from edgecnn.runtime import load


def test_no_image_both_calibrates_and_verifies_even_if_it_was_copied(tmp_path):
    folder = picture_folder(tmp_path / "photos", 30)
    shutil.copytree(folder, tmp_path / "copies")
    spec = Preprocessing(8, 8)
    sets = images.split_images(read_images(tmp_path), [Tensor("x", spec.shape)], spec, 0)
    calibration, held_out = (
        {x.tobytes() for x in part} for part in (sets.calibration, sets.held_out)
    )
    assert (len(sets.calibration), len(held_out)) == (27, 3)
    assert calibration.isdisjoint(held_out)


def test_other_images_or_preprocessing_give_other_scales(model, pictures):
    Path("dim").mkdir()
    for file in pictures.iterdir():
        Image.open(file).point(lambda value: 100 + value // 4).save(f"dim/{file.name}")
    first, dim, shifted = (
        export_model(model, "arm", "out", effort="fast", std=[1], **options).manifest
        for options in ({"calib": pictures}, {"calib": "dim"}, {"calib": pictures, "mean": [0.5]})
    )
    assert first.calibration.sha256 != dim.calibration.sha256
    assert dim.input.scale < first.input.scale * 0.7
    assert shifted.input.zero_point > first.input.zero_point + 100


def test_a_photo_folder_as_people_have_it(capfd, model, pictures):
    folder = Path("my photos/été")
    folder.mkdir(parents=True)
    kinds = [("RGBA", "png"), ("P", "gif"), ("L", "JPG"), ("CMYK", "jpeg"), ("I;16", "tif")]
    for file, (mode, suffix) in zip(sorted(pictures.iterdir()), kinds, strict=False):
        picture = Image.open(file)
        if mode == "I;16":
            picture = Image.fromarray(np.array(picture.convert("L"), np.uint16) * 257)
        picture.convert(mode).save(folder / f"{file.stem}.{suffix}")
    for junk in (".DS_Store", "._a.jpg", "Thumbs.db"):
        (folder / junk).write_bytes(b"\0" * 99)
    (folder / "cut.png").write_bytes(next(pictures.iterdir()).read_bytes()[:500])
    result = invoke(capfd, "export", model, "--target", "arm", "--calib", folder.parent, "--json")
    assert result.json["calibration"]["images"] + result.json["verification"]["images"] == 5
    assert [line for line in result.err.splitlines() if "Skipped" in line and "cut.png" in line]
    assert result.err.count("Skipped") == 1


def test_a_folder_of_unreadable_images_is_an_error(model):
    Path("photos").mkdir()
    Path("photos/a.jpg").write_text("<html>")
    with pytest.raises(EdgeCNNError, match=r"None of the calibration images.*a\.jpg"):
        export_model(model, "arm", calib="photos")


def test_calibration_predict_and_eval_see_the_same_tensor(model, monkeypatch):
    pixels = np.zeros((100, 300, 3), np.uint8)
    pixels[..., 0], pixels[:, :110, 1], pixels[-9:, :, 2] = 255, 200, 255
    Path("one").mkdir()
    Image.fromarray(pixels).save("one/wide.png")
    bundle = export_model(
        model, "onnx", bgr=True, crop_fraction=0.875, interpolation="bicubic", std=0.25
    )
    [calibrated] = images.split_images(
        read_images("one"), [Tensor("x", (1, 3, 16, 16))], bundle.manifest.preprocessing, 0
    ).calibration
    loaded, seen = load(bundle), []
    run = loaded._engine.run
    monkeypatch.setattr(loaded._engine, "run", lambda x: seen.append(x.copy()) or run(x))
    loaded.predict("one/wide.png")
    Path("one/labels.txt").write_text("wide.png 0")
    manifest = bundle.manifest
    prepare_evaluation("one", manifest.head, None, manifest.preprocessing).score(loaded.infer)
    np.testing.assert_array_equal(seen, [calibrated] * 2)
    assert calibrated[0, 2].min() > 2  # red is last


@pytest.mark.slow
def test_calibration_holds_no_more_images_when_it_is_given_more(model, tmp_path, monkeypatch):
    alive, most, preprocess = weakref.WeakValueDictionary(), [], images.preprocess

    def counted(*arguments):
        image = preprocess(*arguments)
        alive[id(image)] = image
        most[-1] = max(most[-1], len(alive))
        return image

    monkeypatch.setattr(images, "preprocess", counted)
    for count in (150, 500):
        most.append(0)
        export_model(model, "arm", calib=picture_folder(tmp_path / str(count), count, (16, 16)))
    assert most[1] <= most[0] <= 96 + 16  # those for the weights, and those set aside
