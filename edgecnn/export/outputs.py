"""Looking at a model's outputs: their parts, the cut that int8 needs, and their offsets."""

from collections.abc import Iterator
from dataclasses import replace

from edgecnn.calibration.images import Images, run_all, split_images
from edgecnn.calibration.mixed_precision import float_would_help
from edgecnn.export.convert import Imported
from edgecnn.export.cut import cut
from edgecnn.export.target_model import TargetModel
from edgecnn.graph.execute import Executor
from edgecnn.runtime.heads import head_of
from edgecnn.verification.offsets import Offsets
from edgecnn.verification.parts import quantities_in
from edgecnn.verification.rewritten import check_source
from edgecnn.verification.sqnr import Runs

_IMAGES, _FOR_OFFSETS = 8, 24


def with_outputs(model: TargetModel, imported: Imported, images: Images) -> TargetModel:
    graph, manifest = model.graph, model.manifest
    samples = _run(model, images[:_IMAGES])
    check_source(manifest, samples)
    found = [
        quantities_in(
            *(tensor, samples[index], head_of(manifest.head, index), imported.structures[index]),
            graph.outputs[tensor.name] not in graph.exact,
        )
        for index, tensor in enumerate(manifest.outputs)
    ]
    parted = (each.described(tensor) for each, tensor in zip(found, manifest.outputs, strict=True))
    model = replace(model, manifest=replace(manifest, outputs=tuple(parted)))
    rounded = (
        model.backend.integer_outputs and manifest.precision.integer and model.weight_scales is None
    )
    if rounded and any(len(each.groups()) > 1 for each in found):
        graph, manifest = cut(imported.graph, model.manifest, found)
        model = replace(model, graph=replace(imported, graph=graph).for_target(), manifest=manifest)
        samples = _run(model, images[:_IMAGES])
    if not Offsets.of(model.manifest, samples).values:
        return model
    offsets, names = Offsets.of(model.manifest, *_more(model, images)), list(model.graph.outputs)
    some = images[:_FOR_OFFSETS]
    helped = (i for i in offsets.crowded if float_would_help(model.graph, names[i], some))
    return replace(model, offsets=replace(offsets, crowded=frozenset(helped)))


def _more(model: TargetModel, images: Images) -> Iterator[Runs]:
    """Generated pictures tell the model's own constants from those of a scene that never moves."""
    yield _run(model, images[:_FOR_OFFSETS])
    if (spec := model.manifest.preprocessing) and not images.generated:
        yield _run(model, split_images(None, model.manifest.inputs, spec, 0).held_out)


def _run(model: TargetModel, images: Images) -> Runs:
    return run_all(Executor(model.graph), images, "Looking at the outputs")
