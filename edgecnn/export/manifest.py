"""Filling in a bundle's manifest, and writing it."""

import json
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path

import numpy as np

from edgecnn.backends.base import Written, float_ends
from edgecnn.board.bundle import MANIFEST
from edgecnn.board.manifest import FORMAT, Layer, Manifest
from edgecnn.board.spec import Preprocessing
from edgecnn.core.arrays import Array
from edgecnn.core.files import sha256
from edgecnn.data.generated import generated_image
from edgecnn.export import describe
from edgecnn.export.header import HEADER, render_header
from edgecnn.export.job import Job
from edgecnn.frontend.source import Source
from edgecnn.graph.core import Graph, Node
from edgecnn.runtime.preprocess import preprocess
from edgecnn.verification.parts import is_record
from edgecnn.verification.structure import Structure

_TOOLS = ("edgecnn", "torch", "onnx", "onnxruntime", "openvino", "ai-edge-litert")
_PROBES = 4
_FOUND_IN_OUTPUTS = ("field_axis", "fields", "channel_axis", "parts")


def draft(source: Source, graph: Graph, structures: list[Structure], job: Job) -> Manifest:
    """What is known before anything is written."""
    user = job.overrides
    labels = source.labels if user.labels is None else tuple(user.labels)
    head = source.head
    if head is None or user.head not in (None, head.kind):
        plain, _ = describe.choose_preprocessing(None, False, source.shape, describe.RAW, user)
        head = describe.choose_head(user.head, _probe(source, plain, 0), labels)
        if head.kind == "classifier" and user.head is None and labels is None:
            vectors = np.stack([_probe(source, plain, seed)[0] for seed in range(_PROBES)])
            head = describe.RAW if is_record(vectors, structures[0]) else head
    if labels is not None:
        describe.check_labels(labels, head)
    preprocessing, assumed = describe.choose_preprocessing(
        source.preprocessing, not source.assumed, source.shape, head, user
    )
    if source.head is None and user.head is None:
        assumed += ("head",)
    return Manifest(
        FORMAT,
        source.name,
        job.device.target,
        job.precision,
        source.weights,
        preprocessing,
        head,
        *float_ends(graph),
        assumed=assumed,
        tools={d.name: d.version for name in _TOOLS for d in metadata.distributions(name=name)},
        labels=labels,
    )


def _probe(source: Source, spec: Preprocessing, seed: int) -> list[Array]:
    return source.run(preprocess(generated_image(seed, spec.height, spec.width), spec))


def with_file(manifest: Manifest, graph: Graph, written: Written) -> Manifest:
    return replace(
        manifest,
        input=written.input,
        outputs=tuple(
            replace(stored, **{key: getattr(found, key) for key in _FOUND_IN_OUTPUTS})
            for stored, found in zip(written.outputs, manifest.outputs, strict=True)
        ),
        operators=written.operators,
        trtexec=written.trtexec,
        layers=tuple(_layer(graph, node) for node in graph.nodes if node.weighted),
    )


def _layer(graph: Graph, node: Node) -> Layer:
    kind = "DepthwiseConv" if graph.is_depthwise(node) else node.op
    return Layer(node.output, kind, graph.macs(node))


def seal(manifest: Manifest, folder: Path) -> Manifest:
    """Writes the header, and then the manifest with the hash of every other file."""
    (folder / HEADER).write_text(render_header(manifest), "utf-8")
    manifest = replace(
        manifest, files={file.name: sha256(file) for file in sorted(folder.iterdir())}
    )
    document = json.dumps(asdict(manifest), indent=1, ensure_ascii=False, allow_nan=False)
    (folder / MANIFEST).write_text(document + "\n", "utf-8")
    return manifest
