"""Opening a bundle whose head is known to fit its outputs."""

from pathlib import Path

from edgecnn.board.bundle import Bundle, open_bundle
from edgecnn.core.errors import EdgeCNNError
from edgecnn.runtime.answers import Limits
from edgecnn.runtime.c_head import c_head
from edgecnn.runtime.heads import head_of


def checked_bundle(path: str | Path) -> Bundle:
    """As `open_bundle`, which knows no heads. The head is also tried on the reference outputs."""
    bundle = open_bundle(path)
    manifest, head = bundle.manifest, head_of(bundle.manifest.head)
    if not head.decodes:
        return bundle
    outputs, frame = manifest.sample_outputs, manifest.frame
    misfit = bundle.damaged("its 'head' does not fit its 'outputs'")
    try:
        if not head.fits([y.shape for y in outputs]):
            raise misfit
        if manifest.c_head not in (None, c_head(manifest)):
            raise bundle.damaged("its 'c_head' does not agree with its 'head' and 'outputs'")
        stored = [y[:1] if manifest.batch > 1 else y for y in bundle.reference()[1]]
        head.decoder(outputs, frame, manifest.labels)(stored, (1, 1), Limits(top=1))
    except EdgeCNNError as error:
        raise (misfit if error.__cause__ else error) from None
    except (ValueError, LookupError, ArithmeticError, TypeError) as error:
        raise misfit from error
    return bundle
