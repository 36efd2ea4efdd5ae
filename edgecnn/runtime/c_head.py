"""What the C runner needs of a head, so that it need not know the heads itself."""

from collections.abc import Iterator

from edgecnn.board.head import CHead
from edgecnn.board.manifest import Manifest
from edgecnn.runtime.heads import head_of


def c_head(manifest: Manifest) -> CHead | None:
    head, outputs = head_of(manifest.head), manifest.sample_outputs
    struct = head.c_layout(outputs) or head.c_output(outputs[0])
    if struct is None:
        return None
    return CHead(f"edgecnn_{type(struct).__name__.lower()}", tuple(_members(struct)))


def _members(struct: tuple[object, ...]) -> Iterator[float]:
    for member in struct:
        yield from _members(member) if isinstance(member, tuple) else [float(member)]  # type: ignore[arg-type]
