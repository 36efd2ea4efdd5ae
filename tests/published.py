"""Other people's trained ONNX files, exported with their makers' preprocessing."""

import json

import needs

from edgecnn.export import export_model


def export_published(name, target, folder, images, **options):
    """The bundle, calibrated on that many photos, and the model's entry in the index."""
    models, photos = needs.data("models"), folder / "photos"
    [entry] = (e for e in json.loads((models / "index.json").read_text()) if name in e["file"])
    photos.mkdir()
    for photo in sorted(needs.data("photos/calibration").glob("*.jpg"))[:images]:
        (photos / photo.name).symlink_to(photo)
    options |= dict(entry["preprocess"], calib=photos)
    options["input_shape"] = options.pop("shape")
    if "opencv-linear" in entry["flags"]:
        options["interpolation"] = "opencv-linear"
    return export_model(models / entry["file"], target, folder / "out", **options), entry
