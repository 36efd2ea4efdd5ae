"""LeNet-5: LeCun et al., "Gradient-Based Learning Applied to Document Recognition", 1998.

Departures: the output is negated, so that the largest wins. The prototypes are drawn here after the
paper's description. An image is stretched to 32×32, where the paper pads it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgecnn.board.spec import Preprocessing
from edgecnn.models.base import Architecture, Network
from edgecnn.models.layers import squared_length

# The paper's table 1: the maps of S2 that each map of C3 sees.
CONNECTIONS = (
    *({(first + i) % 6 for i in range(count)} for count in (3, 4) for first in range(6)),
    *({0, 1, 3, 4}, {1, 2, 4, 5}, {0, 2, 3, 5}, {0, 1, 2, 3, 4, 5}),
)

_DIGITS = """
..###.. ...##.. .#####. ####### ....##. ####### ...###. ####### .#####. .#####.
.##.##. ..###.. ##...## .....## ...###. ##..... ..##... ####### ##...## ##...##
##...## .####.. #....## ....##. ..####. ##..... .##.... .....## ##...## ##...##
##...## ...##.. .....## ...##.. .##.##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. ....##. ..####. ##..##. ######. ##..... ....##. .##.##. ##..###
##...## ...##.. ...##.. .....## ##..##. .....## ######. ...##.. ..###.. .######
##...## ...##.. ..##... .....## ####### .....## ###..## ...##.. .##.##. .....##
##...## ...##.. .##.... .....## ####### .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... ##...## ....##. #....## ##...## ..##... ##...## ....##.
.##.##. ...##.. ####### ##...## ....##. ##..##. ##...## ..##... ##...## ...##..
..###.. .###### ####### .#####. ....##. .####.. .#####. ..##... .#####. .###...
"""


def prototypes(classes: int) -> Tensor:
    """A 7×12 picture of ±1 for each digit. Classes past the tenth get fixed random ones."""
    rows = [line.split() for line in _DIGITS.strip().splitlines()]
    ink = [[pixel == "#" for pixel in "".join(digit)] for digit in zip(*rows, strict=True)]
    more = torch.rand(classes, 84, generator=torch.Generator().manual_seed(0), device="cpu") < 0.5
    return torch.cat([torch.tensor(ink, device="cpu"), more])[:classes] * 2.0 - 1


def squash(x: Tensor) -> Tensor:
    return 1.7159 * torch.tanh(x * (2 / 3))


class Subsample(nn.Module):
    """The sum of each 2×2 block, then one weight and one bias per map."""

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(maps, 1, 1))
        self.bias = nn.Parameter(torch.empty(maps, 1, 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, 0.2, 0.3)
        nn.init.uniform_(self.bias, -0.1, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, 2) * (4 * self.weight) + self.bias


class SparseConv(nn.Module):
    """C3. It stores only the kernels that exist, and spreads them over a dense convolution."""

    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        slots = [6 * out + i for out, seen in enumerate(CONNECTIONS) for i in sorted(seen)]
        self.register_buffer("spread", torch.eye(16 * 6, device="cpu")[:, slots], persistent=False)
        self.weight = nn.Parameter(torch.empty(len(slots), 5 * 5))
        self.bias = nn.Parameter(torch.empty(16))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, -0.18, 0.18)
        nn.init.uniform_(self.bias, -0.1, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, (self.spread @ self.weight).reshape(16, 6, 5, 5), self.bias)


class LeNet5(Network):
    prototypes: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.c1 = nn.Conv2d(1, 6, 5)
        self.s2 = Subsample(6)
        self.c3 = SparseConv()
        self.s4 = Subsample(16)
        self.c5 = nn.Conv2d(16, 120, 5)
        self.f6 = nn.Linear(120, 84)
        self.register_buffer("prototypes", prototypes(classes))

    def forward(self, x: Tensor) -> Tensor:
        for layer in (self.c1, self.s2, self.c3, self.s4, self.c5):
            x = squash(layer(x))
        x = squash(self.f6(x.flatten(1)))
        return -squared_length(x.unsqueeze(1) - self.prototypes)


MODELS = (
    Architecture(
        "lenet5",
        "The first CNN: sparse connections, RBF output",
        LeNet5,
        # As in the paper, the background is -0.1 and the ink 1.175.
        Preprocessing(32, 32, channels=1, mean=(0.1 / 1.275,), std=(1 / 1.275,)),
        classes=10,
    ),
)
