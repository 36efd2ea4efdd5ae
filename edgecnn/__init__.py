"""Take a CNN to an edge board, and prove that it is still right.

The public API is the `__all__` of this module and of `edgecnn.export`, `edgecnn.models` and
`edgecnn.runtime`. Every other module and name is private and may change.
"""

from edgecnn.core.errors import EdgeCNNError

__all__ = ["EdgeCNNError"]
