"""Folders of generated pictures, for tests that need no real ones."""

from PIL import Image

from edgecnn.data.generated import generated_image


def picture_folder(folder, count=12, size=(40, 48), first=100):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        Image.fromarray(generated_image(seed, *size)).save(folder / f"{seed}.png")
    return folder
