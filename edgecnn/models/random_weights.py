"""Seeded random weights that behave like trained ones: alive, sensitive to the image, and stable.

The usual initialisers are made for training. In eval mode they leave a deep network with an output
that has vanished or ignores the image, against which an export cannot be verified. Here one forward
pass over generated images standardises each layer's output as it goes. That alone would make the
network chaotic, magnifying rounding noise at every layer, so three things calm it: kernels lean
towards smoothing, most units sit on the linear side of their rectifier, and residual branches and
gates are modest.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from edgecnn.board.spec import Preprocessing, Weights
from edgecnn.board.spec import Tensor as Layout
from edgecnn.core.errors import option
from edgecnn.core.progress import stage

_IMAGES = 4
_BIAS = 0.2
_SMOOTHING = 0.7
_WEIGHTED = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)

# The standard deviation and mean that a layer's output gets, by the function that consumes it.
_RECTIFIERS = ("relu", "relu6", "hardtanh", "leaky_relu", "gelu", "silu", "hardswish", "mish")
_OPERATING_POINTS = {
    **dict.fromkeys(_RECTIFIERS, (1.0, 1.0)),
    **dict.fromkeys(("sigmoid", "hardsigmoid"), (0.3, 1.0)),
    "add": (0.3, 0.0),
}


def timing_only(source: str = "random", advice: str = "") -> Weights:
    """The record of weights that are not, or not all, trained."""
    return Weights(
        source,
        warning=f"The weights are {source}, so this model is good for timing only. "
        f"For real answers, export it with {advice or option('weights', 'FILE')}.",
    )


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """The same random numbers every time, with the caller's generator left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def randomise(
    module: nn.Module, inputs: Preprocessing | Sequence[Layout], keep: nn.Module | None = None
) -> None:
    """Give `module`, which may be on the meta device, random weights, and put it in eval mode.

    The submodule `keep` is left as it is.
    """
    kept = set(keep.modules()) if keep else set()
    layers = [layer for layer in module.eval().modules() if layer not in kept]
    with stage("Making random weights"), seeded(), torch.no_grad():
        for layer in layers:
            _allocate(layer)
        for layer in layers:
            _fill(layer)
        given = (
            [_images(inputs)] if isinstance(inputs, Preprocessing) else list(map(_noise, inputs))
        )
        with _Standardise({p for layer in layers for p in layer.parameters(recurse=False)}):
            module(*given)


def _allocate(layer: nn.Module) -> None:
    # Module.to_empty would also wipe the constants that were built on the CPU.
    for name, tensor in (*layer.named_parameters("", False), *layer.named_buffers("", False)):
        if tensor.is_meta:
            empty = torch.empty(tensor.shape, dtype=tensor.dtype)
            setattr(layer, name, nn.Parameter(empty) if isinstance(tensor, nn.Parameter) else empty)


def _fill(layer: nn.Module) -> None:
    if isinstance(layer, _WEIGHTED):
        bound = math.sqrt(3 / layer.weight[0].numel())
        layer.weight.uniform_(-bound, bound)
        if layer.weight.ndim == 4:
            shared = torch.empty(*layer.weight.shape[:2], 1, 1).uniform_(-bound, bound)
            layer.weight.add_(shared, alpha=_SMOOTHING)
    elif isinstance(layer, _NORMS):
        layer.reset_parameters()
        if layer.weight is not None:
            layer.weight.uniform_(0.8, 1.2)
    else:
        parameters = list(layer.parameters(recurse=False))
        if parameters and callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
        for parameter in parameters:
            # Layer scales start at or near zero, which switches their branch off.
            if parameter.min() == parameter.max() and parameter.max().abs() < 0.01:
                parameter.uniform_(0.1, 0.3)
        return
    if layer.bias is not None:
        layer.bias.uniform_(-_BIAS, _BIAS)


def _noise(tensor: Layout) -> Tensor:
    return torch.randint(2, tensor.shape) if tensor.integer else torch.randn(tensor.shape)


def _images(spec: Preprocessing) -> Tensor:
    """Noise with detail at every scale, from an overall colour down to single pixels."""
    size = (spec.height, spec.width)
    pixels = torch.zeros(_IMAGES, spec.channels, *size)
    for octave in range(max(size).bit_length()):
        cells = (2**octave, 2**octave)
        grey, colour = torch.randn(_IMAGES, 1, *cells), torch.randn(_IMAGES, spec.channels, *cells)
        pixels += F.interpolate(grey + colour / 2, size, mode="bilinear") * 0.8**octave
    pixels = (120 + 65 * (pixels - pixels.mean()) / pixels.std()).clamp(0, 255)
    mean, std = (torch.tensor(v[: spec.channels]).view(-1, 1, 1) for v in (spec.mean, spec.std))
    return (pixels * spec.scale - mean) / std


@dataclass(frozen=True)
class _Output:
    """A layer's output that nothing has used yet, so that the layer can still be adjusted."""

    values: Tensor
    weight: Tensor
    bias: Tensor | None

    def move_to(self, std: float, mean: float) -> None:
        self.weight.mul_(std)
        self.values.mul_(std)
        if self.bias is not None:
            self.bias.mul_(std).add_(mean)
            self.values.add_(mean)


class _Standardise(TorchFunctionMode):
    """Adjusts `parameters` during a forward pass.

    It watches functions rather than modules, because additions are no modules, and libraries fuse
    activations into their normalisation layers.
    """

    def __init__(self, parameters: set[nn.Parameter]) -> None:
        super().__init__()
        self._pending = parameters
        self._unused: dict[int, _Output] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = func.__name__.strip("_")
        inputs = [_address(arg) for arg in args if isinstance(arg, Tensor)]
        unused = [address for address in inputs if address in self._unused]
        if unused and name in _OPERATING_POINTS and (name != "add" or len(inputs) == 2):
            self._unused.pop(unused[0]).move_to(*_OPERATING_POINTS[name])

        if name == "batch_norm" and args[1] is not None and self._claim(kwargs["weight"]):
            mean, variance = _moments(args[0], axis=1)
            args[1].copy_(mean)
            args[2].copy_(variance)
            result = func(*args, **kwargs)
            self._unused[_address(result)] = _Output(result, kwargs["weight"], kwargs["bias"])
        elif name in ("conv1d", "conv2d", "linear") and len(args) > 2 and self._claim(args[1]):
            result = func(*args, **kwargs)
            output = self._unused[_address(result)] = _Output(result, args[1], args[2])
            _standardise(output, axis=-1 if name == "linear" else 1)
        else:
            result = func(*args, **kwargs)

        # A view, such as a transpose, is not a use.
        if isinstance(result, Tensor):
            for address in set(unused) - {_address(result)}:
                self._unused.pop(address, None)
        return result

    def _claim(self, weight: Tensor | None) -> bool:
        """Whether `weight` is to be adjusted. A layer that runs twice is adjusted only once."""
        found = weight in self._pending
        self._pending.discard(weight)
        return found


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _moments(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each channel's mean, and its variance drawn towards the layer's, since images are few."""
    others = [other for other in range(values.ndim) if other != axis % values.ndim]
    mean = values.mean(others, keepdim=True)
    variance = (values - mean).square_().mean(others)
    if variance.mean() < 1e-8 * mean.square().mean() + 1e-20:  # A constant: leave it as it is.
        return torch.zeros_like(variance), torch.ones_like(variance)
    return mean.flatten(), (variance + variance.mean()) / 2


def _standardise(output: _Output, axis: int) -> None:
    values, weight, bias = output.values, output.weight, output.bias
    mean, variance = _moments(values, axis)
    channels_last = values.movedim(axis, -1)
    if bias is None:
        gain = (variance + mean.square().mean()).rsqrt()
        channels_last.mul_(gain)
    else:
        gain = variance.rsqrt()
        channels_last.sub_(mean).mul_(gain).add_(bias)
        bias.add_((bias - mean) * gain)
    weight.movedim(0, -1).mul_(gain)
