"""MLP-Mixer: Tolstikhin et al., "MLP-Mixer: An all-MLP Architecture for Vision", 2021.

Layers are named as in timm. `mixer-tiny` is not in the paper: it is sized for 28×28 grey images.
"""

from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from edgecnn.board.spec import Preprocessing
from edgecnn.models.base import Architecture, Network
from edgecnn.models.imagenet import HALF, centre_crop
from edgecnn.models.weights import HubWeights

_EPSILON = 1e-6


class MLP(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.fc2(F.gelu(self.fc1(x)))
        return y


class Block(nn.Module):
    """Mixes `[B, tokens, width]` across the tokens, then across the channels."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, _EPSILON)
        self.mlp_tokens = MLP(tokens, width // 2)
        self.norm2 = nn.LayerNorm(width, _EPSILON)
        self.mlp_channels = MLP(width, 4 * width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mlp_tokens(self.norm1(x).transpose(1, 2)).transpose(1, 2)
        y: Tensor = x + self.mlp_channels(self.norm2(x))
        return y


class Mixer(Network):
    def __init__(
        self,
        classes: int,
        depth: int,
        width: int,
        patch: int = 16,
        size: int = 224,
        channels: int = 3,
    ) -> None:
        super().__init__(classes)
        self.stem = nn.ModuleDict({"proj": nn.Conv2d(channels, width, patch, stride=patch)})
        self.blocks = nn.Sequential(*(Block((size // patch) ** 2, width) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, _EPSILON)
        self.head = nn.Linear(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.stem["proj"](x).permute(0, 2, 3, 1).flatten(1, 2)
        logits: Tensor = self.head(self.norm(self.blocks(tokens)).mean(1))
        return logits


_IDEA = "MLPs alone mix patches and channels"
_INPUT = centre_crop(0.875, "bicubic", mean=HALF, std=HALF)

MODELS = (
    Architecture(
        "mixer-tiny",
        "A Mixer for small grey images",
        partial(Mixer, depth=4, width=64, patch=7, size=28, channels=1),
        Preprocessing(28, 28, channels=1, mean=(0.0,), std=(1.0,)),
        classes=10,
    ),
    Architecture("mixer-s16", _IDEA, partial(Mixer, depth=8, width=512), _INPUT),
    Architecture(
        "mixer-b16",
        _IDEA,
        partial(Mixer, depth=12, width=768),
        _INPUT,
        public=HubWeights("timm/mixer_b16_224.goog_in21k_ft_in1k"),
    ),
)
