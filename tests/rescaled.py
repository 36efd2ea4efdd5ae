"""A ResNet whose channels are as uneven as a depthwise network's, with its function unchanged."""

import torch


@torch.no_grad()
def rescale_resnet(model, most=100):
    """For basic blocks. Both their inner channels and the residual stream's get a gain."""
    random = torch.Generator().manual_seed(0)

    def apply(norms, readers):
        gains = most ** torch.rand(norms[0].num_features, generator=random)
        for norm in norms:
            norm.weight *= gains
            norm.bias *= gains
        for layer in readers:
            layer.weight /= gains.reshape(-1, *[1] * (layer.weight.ndim - 2))

    norms, readers = [model.bn1], []
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        apply([block.bn1], [block.conv2])
        readers.append(block.conv1)
        if isinstance(block.downsample, torch.nn.Sequential):
            apply(norms, [*readers, block.downsample[0]])
            norms, readers = [block.downsample[1]], []
        norms.append(block.bn2)
    apply(norms, [*readers, model.fc])
