import torch

from edgecnn.graph.record import Kind, Operator, plain

Operator("Atan", plain(torch.atan), Kind.POINTWISE, keeps_sign=True)
