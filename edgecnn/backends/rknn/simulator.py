"""Rockchip's compiler and simulator, in a process of the toolkit's own Python.

The simulator computes the graph as the toolkit has rewritten it, with the scales and the weights
that go to the compiler. It cannot load a .rknn file, so it shows no fault of the compiler's.
"""

import json
import math
import shutil
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from edgecnn.backends.rknn.log import Log
from edgecnn.board.bundle import Bundle
from edgecnn.board.engine import Engine, EngineInfo
from edgecnn.board.engines.rknn import RknnEngine
from edgecnn.board.engines.rknn.toolkit import HOW, toolkit_python
from edgecnn.board.manifest import Manifest
from edgecnn.core.arrays import Array
from edgecnn.core.errors import EdgeCNNError, option
from edgecnn.core.progress import stage

SOURCE = "for_toolkit.onnx"
_LOGS = ("printed", "errors")
# These of its rewrites make new weights, for which it has no scales. It fails, or takes fp16.
_HARMFUL_RULES = ("fuse_branch_add_into_conv", "fuse_concat_conv")


class Simulator(Engine):
    """Takes SOURCE out of the bundle, and puts the compiled file in. Its own `bundle` has what the
    compiler said of that. `layers` has the user's name for each of the graph's nodes."""

    def __init__(self, bundle: Bundle, chip: str, layers: Mapping[str, str]) -> None:
        super().__init__(bundle, None)
        manifest, scratch, [compiled] = bundle.manifest, TemporaryDirectory(), RknnEngine.files
        weakref.finalize(self, scratch.cleanup)
        self._folder, self._sizes = (
            Path(scratch.name),
            [math.prod(y.shape) for y in manifest.outputs],
        )
        shutil.move(bundle.path / SOURCE, self._folder / SOURCE)
        job = {
            "source": SOURCE,
            "result": compiled,
            "printed": _LOGS[0],
            "inputs": [(x.stored_shape, x.dtype) for x in manifest.inputs],
            "outputs": self._sizes,
        }
        without = list(_HARMFUL_RULES)
        while not self._start(job | {"config": _config(manifest, chip, without)}):
            if (rule := self._log().broken_rule) is None or rule in without:
                raise self._failure()
            without.append(rule)
        if (said := self._log()).error or not said.has_table:
            raise self._failure()
        shutil.move(self._folder / compiled, bundle.path / compiled)
        tools = manifest.tools | {"rknn-toolkit2": said.version}
        facts = replace(manifest, operators=said.operators(), fallbacks=said.fallbacks(layers))
        self.bundle = Bundle(bundle.path, replace(facts, tools=tools))
        self.info = EngineInfo(
            "rknn-toolkit2", said.version, "simulator", manifest.precision, None, stand_in=True
        )

    def _start(self, job: Mapping[str, object]) -> bool:
        """Whether it has got as far as to simulate."""
        script = Path(__file__).with_name("in_toolkit.py")
        with (self._folder / _LOGS[1]).open("wb") as errors:
            self._process = subprocess.Popen(
                [toolkit_python(), "-I", script, json.dumps(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self._folder,  # where it leaves files
            )
        weakref.finalize(self, _end, self._process)
        with stage("Compiling with Rockchip's toolkit"):
            return self._read(1) is not None

    def _run(self, stored: Sequence[Array]) -> list[Array]:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the reading says why
            self._process.stdin.write(b"".join(x.tobytes() for x in stored))
            self._process.stdin.flush()
        if (content := self._read(4 * sum(self._sizes))) is None:
            raise self._failure()
        found = np.split(np.frombuffer(content, np.float32), np.cumsum(self._sizes)[:-1])
        pairs = zip(found, self.bundle.manifest.outputs, strict=True)
        return [y.reshape(tensor.shape).astype(tensor.dtype) for y, tensor in pairs]

    def _read(self, size: int) -> bytes | None:
        """None if the process has ended."""
        assert self._process.stdout
        if len(content := self._process.stdout.read(size)) == size:
            return bytes(content)
        self._process.wait()
        return None

    def _log(self) -> Log:
        files = (self._folder / name for name in _LOGS)
        return Log(b"\n".join(file.read_bytes() for file in files if file.exists()))

    def _failure(self) -> EdgeCNNError:
        said, status = self._log(), self._process.returncode
        cause = said.error or said.last_exception
        if not said.version:
            cause = cause or f"It ended with status {status}"
            return EdgeCNNError(f"{toolkit_python()} cannot run rknn-toolkit2. {cause}. {HOW}")
        cause = cause or (f"it ended with status {status}" if status else "it listed no layers")
        return EdgeCNNError(
            f"Rockchip's toolkit {said.version} failed on this model: {cause.rstrip('.!')}. Try "
            f"another {option('precision')} or {option('input_shape')}, or run it on the board's "
            f"CPU with {option('target', 'arm')}."
        )


def _config(manifest: Manifest, chip: str, without: list[str]) -> dict[str, Any]:
    """The toolkit normalises a picture's bytes itself, in the first layer or in its runtime."""
    config: dict[str, Any] = {"target_platform": chip, "disable_rules": without}
    if (x := manifest.input).black:
        steps = (np.array(x.white) - x.black) / 255
        others = [[1.0] * (*each.shape, 1, 1)[1] for each in manifest.more_inputs]
        means = ([0.0] * len(each) for each in others)
        config["mean_values"] = [(-np.array(x.black) / steps).tolist(), *means]
        config["std_values"] = [(1 / steps).tolist(), *others]
    return config


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
