"""Running the source and the written file for verification."""

from collections.abc import Callable, Iterator

import numpy as np

from edgecnn.board.bundle import REFERENCE_INPUT, REFERENCE_OUTPUT
from edgecnn.board.engine import Engine
from edgecnn.calibration.images import Images
from edgecnn.core.arrays import Array
from edgecnn.core.progress import track
from edgecnn.frontend.source import Source


def more_outputs(
    open_source: Callable[[], Source], known: tuple[Array, Array], engine: Engine, images: Images
) -> Iterator[tuple[Array, Array]]:
    """The source's first output and the file's for each image, one at a time.

    The source was let go to save memory, and is opened again. `known` is an image and the output
    that it gave then: a factory that draws new weights each time can give no more evidence.
    """
    if not images:
        return
    source, infer = open_source(), engine.infer
    image, output = known
    if np.allclose(source.run(image)[0], output, 1e-3, 1e-3 * np.abs(output).max()):
        for image in track(images, "Comparing more answers", len(images)):
            yield source.run(image)[0], infer(image)[0]


def write_reference(engine: Engine, image: Array) -> None:
    folder, manifest = engine.bundle.path, engine.bundle.manifest
    reference = manifest.input.encode(image)
    reference.tofile(folder / REFERENCE_INPUT)
    for index, output in enumerate(engine.run(reference)):
        output.tofile(folder / REFERENCE_OUTPUT.format(index))
