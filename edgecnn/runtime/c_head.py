"""What the C runner needs of a head, so that it need not know the heads itself."""

from typing import Any

from edgecnn.board.head import CHead
from edgecnn.board.manifest import Manifest
from edgecnn.runtime.heads import head_of


def c_head(manifest: Manifest) -> CHead | None:
    head, outputs = head_of(manifest.head), manifest.sample_outputs
    struct = head.c_layout(outputs) or head.c_output(outputs.tensors[0])
    return struct and CHead(f"edgecnn_{type(struct).__name__.lower()}", _as_json(struct))


def _as_json(member: Any) -> Any:
    if hasattr(member, "_fields"):
        return {name: _as_json(value) for name, value in member._asdict().items()}
    if isinstance(member, tuple):
        return list(map(_as_json, member))
    return int(member) if isinstance(member, int) else float(member)
