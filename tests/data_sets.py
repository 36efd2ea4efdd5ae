"""Small labelled data sets, drawn on the spot in each of the layouts that edgecnn reads."""

import gzip
import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from edgecnn.data.datasets import read_labelled

COLOURS = {"green": (40, 200, 60), "red": (220, 40, 40)}


def save_image(path, size=(40, 20), colour=(90, 90, 90)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)
    return path


def save_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def save_idx(folder, split, images, labels, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in (("images-idx3", images), ("labels-idx1", labels)):
        array = np.asarray(array, np.uint8)
        content = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        content += array.tobytes()
        file = folder / f"{split}-{name}-ubyte{suffix}"
        file.write_bytes(gzip.compress(content) if suffix else content)


def voc_object(name, box, inside=""):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    bndbox = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
    return f"<object>{inside}<name>{name}</name><bndbox>{bndbox}</bndbox></object>"


def save_voc(path, *objects):
    return save_text(path, f"<annotation>{''.join(objects)}</annotation>")


def digits(folder, train=512, test=128):
    """Printed digits at random places, as MNIST's four files."""
    random = np.random.default_rng(0)
    for split, count in (("train", train), ("t10k", test)):
        images, labels = [], np.arange(count) % 10
        for label in labels:
            image = Image.new("L", (28, 28))
            place, ink = tuple(14 + random.uniform(-2, 2, 2)), int(random.integers(180, 256))
            ImageDraw.Draw(image).text(place, str(label), ink, font_size=24, anchor="mm")
            images.append(np.asarray(image))
        save_idx(folder, split, images, labels)
    return folder


def blobs(folder, train=32, test=8):
    """A red and a green ellipse on noise in each 128×96 image, in VOC's layout."""
    random = np.random.default_rng(0)
    (folder / "JPEGImages").mkdir(parents=True)
    for split, count in (("trainval", train), ("test", test)):
        names = [f"{split}{number}" for number in range(count)]
        save_text(folder / f"ImageSets/Main/{split}.txt", "\n".join(names))
        for name in names:
            image = Image.fromarray(random.integers(100, 140, (96, 128, 3), np.uint8))
            objects = []
            for half, label in enumerate(random.permutation(list(COLOURS))):
                x, y = 64 * half + random.integers(0, 20), random.integers(0, 52)
                width, height = random.integers(32, 44, 2)
                ImageDraw.Draw(image).ellipse((x, y, x + width - 1, y + height - 1), COLOURS[label])
                objects.append(voc_object(label, (x + 1, y + 1, x + width, y + height)))
            image.save(folder / f"JPEGImages/{name}.jpg")
            save_voc(folder / f"Annotations/{name}.xml", *objects)
    return folder


def images(root, *names):
    for name in names:
        save_image(root / name)
    return root


def labelled(root, split=None):
    return {Path(sample.name).name: sample.labels for sample in read_labelled(root, split)}


def names(samples):
    return [Path(sample.name).name for sample in samples]
