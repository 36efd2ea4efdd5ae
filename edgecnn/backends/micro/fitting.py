"""Making a file fit a microcontroller's RAM, or saying why it cannot."""

import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgecnn.backends.micro import cmsis, tiles
from edgecnn.backends.micro.order import reordered
from edgecnn.backends.micro.plan import METADATA, MemoryPlan, aligned
from edgecnn.backends.micro.scratch import Library, kept_by_kernels, of_kernel
from edgecnn.backends.micro.widening import widened
from edgecnn.backends.tflite.file import ModelFile
from edgecnn.board.manifest import Scratch, Tiling
from edgecnn.board.spec import is_picture
from edgecnn.core.arrays import Shape
from edgecnn.core.errors import EdgeCNNError, TooLarge, first_few, option
from edgecnn.core.sizes import kibibytes
from edgecnn.devices import Device

# What the interpreter keeps beside the tensors, roughly: for an operator, a tensor and a channel.
_FOR_OPERATOR, _FOR_TENSOR, _FOR_CHANNEL = 170, 24, 8
_DOUBT = 1.015  # by which an estimate of the arena may be too high
_MOST_TRIES, _MOST_WORK = 4, 3.0  # of tilings, and as a multiple of the work without any
_SIDE_STEP, _MARGIN = 16, 0.95


def save(
    file: ModelFile, device: Device, library: Library, shape: Shape, path: Path
) -> dict[str, object]:
    """With wider kernels, and then in tiles, only if it must be. Gives the manifest's keys."""

    def saved(file: ModelFile, tiling: Tiling | None = None) -> dict[str, object] | None:
        _, arena, scratch = planned = _save_planned(file, device, library, path)
        tried.append(planned)
        check_flash(flash := path.stat().st_size, device)
        if device.ram is not None and arena > device.ram:
            return None
        return {"arena_bytes": arena, "flash_bytes": flash, "scratch": scratch, "tiling": tiling}

    tried: list[tuple[int, int, Scratch | None]] = []
    plain = min(file, reordered(file), key=lambda each: _peak(each, device)).compacted()
    if facts := saved(plain):
        return facts
    assert device.ram is not None
    head, arena, _ = tried[0]
    beside, forms = arena - head - _kept_beside(plain), [plain]
    for room in (device.ram - arena + head, 0):
        wider = widened(plain, _profile(plain, device), room).compacted()
        if len(wider.graph.operators) < len(forms[-1].graph.operators):
            forms.append(wider)
            if facts := saved(wider):
                return facts

    work = max(tiles.macs(plain), 1)
    found = [each for form in forms for each in _tilings(form, device, work, beside)]
    found.sort(key=lambda each: each[0].extra_macs)
    hopeful = [each for each in found if each[1] + each[2] <= device.ram * _DOUBT]
    smallest = sorted(hopeful[_MOST_TRIES:], key=lambda each: each[1] + each[2])[:2]
    head, arena, _ = min(tried, key=lambda planned: planned[1])
    for tiling, _, _, candidate in (*hopeful[:_MOST_TRIES], *smallest):
        if facts := saved(candidate, tiling):
            return facts

    if sum(map(plain.nbytes, plain.graph.inputs)) + library.before + arena - head > device.ram:
        width, height = library.frame
        frame = f"It preprocesses a {width}×{height} frame in {kibibytes(library.before)} of that. "
        frame += "If your camera's frames are smaller, set the entry's `frame`. "
    else:
        frame = ""
    # A smaller input shrinks the tensors with its area, but tiles only with its width.
    shares = [math.sqrt(max(device.ram - arena + head, 0) / head)]
    shares += [(device.ram - rest) / tensors for _, tensors, rest, _ in found]
    least = min((tensors + rest for _, tensors, rest, _ in found), default=arena)
    even = f", or about {kibibytes(least)} in tiles" if least < arena else ""
    raise TooLarge(
        f"The model needs an arena of {kibibytes(arena)}{even}, and '{device.name}' has "
        f"{kibibytes(device.ram)} of RAM for it. Its tensors peak at "
        f"{_at_peak(forms[-1], device)}. {frame}{smaller_input(shape, max(shares))}"
    )


def check_flash(size: int, device: Device) -> None:
    if device.flash is not None and size > device.flash:
        raise TooLarge(
            f"The model takes {kibibytes(size)}, and '{device.name}' has {kibibytes(device.flash)} "
            "of flash for it. That is mostly weights, which a smaller input seldom changes. Use a "
            "smaller model, or a board with more flash."
        )


def smaller_input(shape: Shape, share: float) -> str:
    """`share` is what each side must shrink to."""
    if not is_picture(shape):
        return "Use a smaller model or input, or a board with more RAM."
    sides = [int(side * min(share, 1) * _MARGIN) // _SIDE_STEP * _SIDE_STEP for side in shape[2:]]
    if min(sides) < _SIDE_STEP:
        return (
            "No input size would fit, since the interpreter needs RAM for each layer's channels. "
            "Use a smaller model, or a board with more RAM."
        )
    return f"It would fit with {option('input_shape', ','.join(map(str, (*shape[:2], *sides))))}."


def _profile(file: ModelFile, device: Device) -> list[int]:
    """The bytes of tensors and of scratch that are alive at each operator."""
    steps = zip(MemoryPlan.best(file).profile, file.graph.operators, strict=True)
    return [alive + of_kernel(file, operator, device) for alive, operator in steps]


def _peak(file: ModelFile, device: Device) -> int:
    return max(_profile(file, device), default=0)


def _save_planned(
    file: ModelFile, device: Device, library: Library, path: Path
) -> tuple[int, int, Scratch | None]:
    """Gives the bytes of its tensors with all scratch, and of its whole arena."""
    during = (of_kernel(file, operator, device) for operator in file.graph.operators)
    offsets, head = MemoryPlan.best(file).offsets([library.before, *during, library.after])
    scratch, head = library.placed(file, offsets, head)
    file.save(path, {METADATA: np.array([1, 1, len(offsets), *offsets], "<i4")})
    tensors = max(aligned(at + file.nbytes(t)) for t, at in enumerate(offsets) if at >= 0)
    # As a script, so that it imports none of this.
    command = [sys.executable, str(Path(__file__).with_name("arena.py")), str(path), str(tensors)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0] or "it crashed"
        raise EdgeCNNError(
            f"TFLite Micro cannot load this model: {said} Replace that operator in the model, or "
            "export for a board that runs Linux."
        )
    return head, int(done.stdout) + max(head - tensors, 0) + kept_by_kernels(file, device), scratch


def _tilings(
    whole: ModelFile, device: Device, work: int, beside: int
) -> Iterator[tuple[Tiling, int, int, ModelFile]]:
    """Each with the fewest bytes for its tensors, and an estimate of those for the rest."""
    peak = _peak(whole, device)
    for cut in tiles.cuts(whole):
        rows = whole.shape(whole.graph.operators[cut - 1].outputs[0])[1]
        for count in range(2, min(rows, tiles.MOST_TILES) + 1):
            file = cmsis.exact(tiles.tiled(whole, cut, count)).compacted()
            if (more := tiles.macs(file) / work) > _MOST_WORK:
                break
            if (least := _peak(file, device)) < peak:
                tiling = Tiling(count, cut, round(more - 1, 4))
                yield tiling, least, beside + _kept_beside(file), file


def _kept_beside(file: ModelFile) -> int:
    operators = file.graph.operators
    channels = sum(file.shape(op.outputs[0])[-1] for op in operators if "CONV" in file.kind(op))
    tensors = len(file.graph.tensors)
    return _FOR_OPERATOR * len(operators) + _FOR_TENSOR * tensors + _FOR_CHANNEL * channels


def _at_peak(file: ModelFile, device: Device) -> str:
    profile = _profile(file, device)
    ranked = sorted(zip(profile, file.graph.operators, strict=True), key=lambda pair: -pair[0])
    near = (op for size, op in ranked if size >= _MARGIN * max(profile))
    names = (file.graph.tensors[op.outputs[0]].name.rpartition("/")[0] for op in near)
    layers = first_few(list(dict.fromkeys(filter(None, names))))
    return f"{kibibytes(max(profile))}, in {layers or 'its output'}"
