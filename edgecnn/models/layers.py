"""Operations that several architectures share."""

from torch import Tensor


def per_position(vectors: Tensor, matrices: Tensor) -> Tensor:
    """`[B, G, K]` times a matrix for each position, `[G, K, N]`, gives `[B, G, N]`."""
    if vectors.shape[0] == 1:  # The exporter knows this form as a grouped convolution.
        return (vectors.unsqueeze(2) @ matrices).squeeze(2)
    # Broadcasting over a batch would copy the matrices once per image.
    return (vectors.transpose(0, 1) @ matrices).transpose(0, 1)


def squared_length(vectors: Tensor, keepdim: bool = False) -> Tensor:
    """Along the last axis, in the form that int8 accumulates in 32 bits."""
    return (vectors * vectors).sum(-1, keepdim=keepdim)
