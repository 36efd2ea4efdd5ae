"""Looking at a model's outputs: their parts, the cut that int8 needs, and their offsets."""

from collections.abc import Iterator
from dataclasses import replace

from edgecnn.calibration.floats import float_would_help
from edgecnn.calibration.images import Images, run_all, split_images
from edgecnn.export.convert import Imported
from edgecnn.export.cut import cut
from edgecnn.export.draft import Draft
from edgecnn.graph.execute import Executor
from edgecnn.runtime.heads import head_of
from edgecnn.verification.comparison import Runs
from edgecnn.verification.offsets import Offsets
from edgecnn.verification.parts import quantities_in
from edgecnn.verification.rewritten import check_source

_IMAGES, _FOR_OFFSETS = 8, 24


def with_outputs(draft: Draft, imported: Imported, images: Images) -> Draft:
    graph, manifest = draft.graph, draft.manifest
    samples = _run(draft, images[:_IMAGES])
    check_source(manifest, samples)
    found = [
        quantities_in(
            *(tensor, samples[index], head_of(manifest.head, index), imported.structures[index]),
            graph.outputs[tensor.name] not in graph.exact,
        )
        for index, tensor in enumerate(manifest.outputs)
    ]
    parted = (each.described(tensor) for each, tensor in zip(found, manifest.outputs, strict=True))
    draft = replace(draft, manifest=replace(manifest, outputs=tuple(parted)))
    rounded = draft.backend.integer_outputs and manifest.precision.integer and draft.steps is None
    if rounded and any(len(each.groups()) > 1 for each in found):
        graph, manifest = cut(imported.graph, draft.manifest, found)
        draft = replace(draft, graph=replace(imported, graph=graph).for_target(), manifest=manifest)
        samples = _run(draft, images[:_IMAGES])
    if not Offsets.of(draft.manifest, samples).values:
        return draft
    offsets, names = Offsets.of(draft.manifest, *_more(draft, images)), list(draft.graph.outputs)
    some = images[:_FOR_OFFSETS]
    helped = (i for i in offsets.crowded if float_would_help(draft.graph, names[i], some))
    return replace(draft, offsets=replace(offsets, crowded=frozenset(helped)))


def _more(draft: Draft, images: Images) -> Iterator[Runs]:
    """Generated pictures tell the model's own constants from those of a scene that never moves."""
    yield _run(draft, images[:_FOR_OFFSETS])
    if (spec := draft.manifest.preprocessing) and not images.generated:
        yield _run(draft, split_images(None, draft.manifest.inputs, spec, 0).held_out)


def _run(draft: Draft, images: Images) -> Runs:
    return run_all(Executor(draft.graph), images, "Looking at the outputs")
