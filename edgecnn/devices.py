"""Private: the targets in devices.yaml, ours and the user's."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from edgecnn.runtime.board.errors import EdgeCNNError, UsageError, nearest, unknown
from edgecnn.runtime.board.files import existing
from edgecnn.runtime.board.manifest import MODEL_FILES, PRECISIONS, Target
from edgecnn.text import read_text

_FORMAT = 1
_SHIPPED = Path(__file__).with_name("devices.yaml")
_WRITABLE = {"tflite": ("int8", "fp32"), "onnxruntime": ("fp32",)}


@dataclass(frozen=True)
class Device:
    """One entry. The first of `precisions` is the default; `reason` says why others are missing."""

    name: str
    runtime: str
    precisions: tuple[str, ...]
    description: str = ""
    reason: str | None = None
    version: str | None = None
    device: str | None = None
    threads: int | None = None
    vnni: bool | None = None
    host: str | None = None

    @property
    def target(self) -> Target:
        return Target(self.name, self.runtime, self.version, self.device, self.threads)

    def precision(self, asked: str | None) -> str:
        """The precision to export at."""
        if asked is None:
            return self.precisions[0]
        precision = asked.lower()
        if precision not in PRECISIONS:
            raise unknown("precision", asked, self.precisions)
        if precision not in self.precisions:
            raise UsageError(
                f"'{self.name}' has no {precision}{f': {self.reason}' if self.reason else ''}. "
                f"Use --precision {' or '.join(self.precisions)}."
            )
        return precision


def load_devices(file: str | Path | None = None) -> dict[str, Device]:
    """Our entries, then those of `file` or else of devices.yaml in the current folder."""
    devices: dict[str, Device] = {}
    _add_file(devices, _SHIPPED)
    if file is not None or Path("devices.yaml").is_file():
        _add_file(devices, Path(file or "devices.yaml"))
    return devices


def find_device(name: str, file: str | Path | None = None) -> Device:
    devices = load_devices(file)
    if name.lower() not in devices:
        raise unknown("target", name, devices)
    return devices[name.lower()]


class _Mistake(Exception):
    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {message}")


def _add_file(devices: dict[str, Device], file: Path) -> None:
    if existing(file, "devices file").stat().st_size > 1 << 20:
        raise EdgeCNNError(f"'{file}' is over 1 MiB, so it is no list of boards. Check the path.")
    # Nodes keep line numbers and repeated keys, and leave a version such as 10.10 as text.
    try:
        root = yaml.compose(read_text(file, "devices file"), yaml.BaseLoader)
        top = _mapping(root, ("format", "devices")) if root else {}
        if "format" in top and _count(top["format"]) > _FORMAT:
            raise _Mistake(top["format"], "this format is newer than edgecnn. Upgrade edgecnn.")
        pending = _mapping(top["devices"]) if "devices" in top else {}
        while pending:
            _add_entry(devices, pending, next(iter(pending)))
    except _Mistake as error:
        raise EdgeCNNError(f"'{file}', {error}") from error
    except RecursionError as error:
        raise EdgeCNNError(f"'{file}' is nested too deeply. See docs/targets.md.") from error
    except yaml.YAMLError as error:
        raise EdgeCNNError(f"'{file}' is not valid YAML. Correct it here: {error}") from error


def _add_entry(devices: dict[str, Device], pending: dict[str, yaml.Node], name: str) -> None:
    node = pending.pop(name)
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise _Mistake(
            node, f"'{name}' names folders, so use only letters, digits and . _ - in it."
        )
    keys = {k: v for k, v in _mapping(node, (*_READERS, "base")).items() if v.value != ""}
    start = devices.get(name)
    if base := keys.pop("base", None):
        parent = _choice(base, "base", [*devices, *pending])
        if parent in pending:
            _add_entry(devices, pending, parent)
        start = devices[parent]
    values = {key: _READERS[key](value) for key, value in keys.items()}
    if start is None and not {"runtime", "precisions"} <= values.keys():
        raise _Mistake(node, f"'{name}' needs a base, such as `base: arm`.")
    if "precisions" in values:
        values.setdefault("reason", None)
    device = replace(start, name=name, **values) if start else Device(name, **values)
    for precision in set(device.precisions) - set(_WRITABLE.get(device.runtime, PRECISIONS)):
        raise _Mistake(node, f"{device.runtime} has no {precision}. Take it out of `precisions`.")
    if device.runtime == "tensorrt" and device.version is None:
        raise _Mistake(node, f"'{name}' needs its TensorRT version, such as `version: 10.3`.")
    devices[name] = device


def _mapping(node: yaml.Node, allowed: tuple[str, ...] = ()) -> dict[str, yaml.Node]:
    if node.value == "":
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise _Mistake(node, "expected `key: value` lines here.")
    result: dict[str, yaml.Node] = {}
    for key, value in node.value:
        name = _choice(key, "key", list(allowed)) if allowed else _text(key).lower()
        if name in result:
            raise _Mistake(key, f"'{name}' is given twice. Remove one.")
        result[name] = value
    return result


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _Mistake(node, "expected a single value here.")
    return str(node.value).strip()


def _choice(node: yaml.Node, kind: str, choices: list[str]) -> str:
    match = nearest(_text(node), choices)
    if match is None or match.lower() != _text(node).lower():
        raise _Mistake(node, str(unknown(kind, _text(node), choices)))
    return match


def _count(node: yaml.Node) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,5}", _text(node)):
        raise _Mistake(node, f"expected a whole number from 1 up, not '{_text(node)}'.")
    return int(_text(node))


def _version(node: yaml.Node) -> str:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", _text(node)):
        raise _Mistake(node, f"expected a version such as 10.3, not '{_text(node)}'.")
    return _text(node)


def _precisions(node: yaml.Node) -> tuple[str, ...]:
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not items:
        raise _Mistake(node, "`precisions` is empty. List at least one.")
    return tuple(_choice(item, "precision", list(PRECISIONS)) for item in items)


_READERS: dict[str, Callable[[yaml.Node], Any]] = {
    "description": _text,
    "runtime": lambda node: _choice(node, "runtime", list(MODEL_FILES)),
    "version": _version,
    "precisions": _precisions,
    "reason": _text,
    "device": lambda node: _choice(node, "device", ["CPU", "GPU", "NPU"]),
    "threads": _count,
    "vnni": lambda node: _choice(node, "value", ["true", "false", "yes", "no"]) in ("true", "yes"),
    "host": _text,
}
