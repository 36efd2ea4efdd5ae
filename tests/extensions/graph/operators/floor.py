import torch

from edgecnn.graph.record import Kind, Operator, plain

Operator("Floor", plain(torch.floor), Kind.POINTWISE, keeps_sign=True)
