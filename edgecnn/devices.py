"""Private: the targets in devices.yaml, ours and the user's."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from edgecnn.board.engine import engines
from edgecnn.board.manifest import DLA, Target
from edgecnn.board.spec import Precision
from edgecnn.core.errors import EdgeCNNError, UsageError, option, unknown
from edgecnn.core.files import existing, read_text
from edgecnn.core.records import Invalid, Typed, chosen, from_json
from edgecnn.core.sizes import parse_size

CPUS = ("cortex-m0plus", "cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55")  # to emulate
PREFIX = "network"  # of a compiled model's names
_FORMAT = 1
_VERSION = r"[0-9]+(\.[0-9]+)*"
# A prefix names a header too, which must hide none of ours and none of the C library's.
_TAKEN = """answer arithmetic assert binary complex conv_dsp conv_helium conv_portable ctype
depthwise_dsp depthwise_helium depthwise_portable dsp edgecnn errno exponentials features fenv float
helium inttypes kernel kernels limits locale malloc math model setjmp signal stdarg stdbool stddef
stdint stdio stdlib string strings taps time unistd wchar"""
_SHIPPED = Path(__file__).with_name("devices.yaml")


@dataclass(frozen=True)
class Device:
    """One entry. The first of `precisions` is the default; `reason` says why others are missing."""

    name: str
    runtime: str
    precisions: tuple[Precision, ...]
    description: str = ""
    reason: str | None = None
    version: str | None = None
    device: str | None = None
    threads: int | None = None
    vnni: bool | None = None
    host: str | None = None
    ram: int | None = None
    flash: int | None = None
    npu: str | None = None
    helium: bool | None = None
    frame: tuple[int, ...] | None = None
    cpu: str | None = None
    prefix: str | None = None
    delegate: str | None = None

    @property
    def target(self) -> Target:
        return Target(
            self.name, self.runtime, self.version, self.device, self.threads, self.delegate
        )

    @property
    def on_cpu(self) -> bool:
        return (self.device or engines()[self.runtime].processor) == "CPU"

    @property
    def compiles(self) -> bool:
        """Whether a model can be compiled to C for it."""
        return engines()[self.runtime].firmware and self.on_cpu

    def with_runtime(self, runtime: str | None, prefix: str | None = None) -> "Device":
        """A microcontroller's CPU can take a model in more than one form."""
        chosen = self.runtime if runtime is None else runtime.lower()
        if chosen not in engines():
            raise unknown("runtime", str(runtime), engines())
        if chosen != self.runtime and not (self.compiles and engines()[chosen].firmware):
            raise UsageError(
                f"'{self.name}' runs {self.runtime}, and not {chosen}. Leave out "
                f"{option('runtime')}, or give a microcontroller's CPU, such as "
                f"{option('target', 'cortex-m4')}."
            )
        if prefix is not None and not engines()[chosen].compiled:
            raise UsageError(
                f"{option('prefix')} is for a model that is compiled to C. Add "
                f"{option('runtime', 'c')}, or leave it out."
            )
        if prefix is not None and (fault := _prefix_fault(prefix)):
            raise UsageError(f"{option('prefix')}: {fault}")
        return replace(self, runtime=chosen, prefix=prefix or self.prefix)

    def with_delegate(self, library: str | Path | None) -> "Device":
        if library is None:
            return self
        return replace(
            self, delegate=engines()[self.runtime].delegate_for(library, self.name) or None
        )

    def precision(self, asked: str | None) -> Precision:
        """The precision to export at."""
        if asked is None:
            return self.precisions[0]
        precision = asked.lower()
        if precision not in list(Precision):
            raise unknown("precision", asked, self.precisions)
        if precision not in self.precisions:
            raise UsageError(
                f"'{self.name}' has no {precision}{f': {self.reason}' if self.reason else ''}. "
                f"Use {option('precision', ' or '.join(self.precisions))}."
            )
        return Precision(precision)


def _prefix_fault(prefix: str) -> str | None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}", prefix):
        return (
            f"'{prefix}' cannot begin a name in C. Use up to 31 small letters, digits and "
            "underscores, with a letter first, such as wake_word."
        )
    if prefix in _TAKEN.split():
        return f"'{prefix}' would clash with other names in C. Use another, such as {prefix}_net."
    return None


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


@dataclass(frozen=True)
class _File:
    format: int = _FORMAT
    devices: dict[str, dict[str, object]] = field(default_factory=dict)


class _Loader(yaml.BaseLoader):
    """Leaves a version such as 10.10 as text, and lets no key replace another."""

    def construct_scalar(self, node: Any) -> Typed:
        return _typed(str(super().construct_scalar(node)), node)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        result = {}
        for key, value in node.value:
            name = _typed(self.construct_scalar(key).lower(), key)
            if name in result:
                raise Invalid(name, f"'{name}' is given twice. Remove one.")
            result[name] = self.construct_object(value, deep)
        return result


def _typed(text: str, node: yaml.Node) -> Typed:
    typed = Typed(text.strip())
    typed.line = node.start_mark.line + 1
    return typed


def _given(keys: Any) -> Any:
    """A key with nothing after it says nothing."""
    return {k: v for k, v in keys.items() if v != ""} if isinstance(keys, dict) else keys or {}


def _add_file(devices: dict[str, Device], file: Path) -> None:
    if existing(file, "devices file").stat().st_size > 1 << 20:
        raise EdgeCNNError(f"'{file}' is over 1 MiB, so it is no list of boards. Check the path.")
    try:
        top = _given(yaml.load(read_text(file, "devices file"), _Loader))
        if isinstance(top, dict) and isinstance(top.get("devices"), dict):
            top["devices"] = {name: _given(entry) for name, entry in top["devices"].items()}
        content = from_json(_File, top)
        if content.format > _FORMAT:
            raise Invalid(top["format"], "this format is newer than edgecnn. Upgrade edgecnn.")
        while content.devices:
            _add_entry(devices, content.devices, next(iter(content.devices)))
    except Invalid as error:
        line = error.near.line if isinstance(error.near, Typed) else 1
        raise EdgeCNNError(f"'{file}', line {line}: {error}") from error
    except RecursionError as error:
        raise EdgeCNNError(f"'{file}' is nested too deeply. See docs/targets.md.") from error
    except yaml.YAMLError as error:
        raise EdgeCNNError(f"'{file}' is not valid YAML. Correct it here: {error}") from error


def _frame(value: object, name: str) -> tuple[int, ...]:
    sides = re.fullmatch(r"([1-9][0-9]{0,3}) *[xX×] *([1-9][0-9]{0,3})", str(value))
    if not sides:
        near = value if isinstance(value, str) else name
        raise Invalid(near, f"expected a width and a height such as 640x480, not '{value}'.")
    return tuple(map(int, sides.groups()))


def _add_entry(devices: dict[str, Device], pending: dict[str, dict[str, Any]], name: str) -> None:
    keys, start = pending.pop(name), devices.get(name)
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Invalid(name, f"'{name}' names folders, so use only letters, digits and . _ - in it.")
    for key in keys:
        chosen(key, "key", (*list(Device.__annotations__)[1:], "base"))
    for key, choices in (
        ("base", (*devices, *pending)),
        ("runtime", engines()),
        ("device", ("CPU", "GPU", "NPU", DLA)),
        ("cpu", CPUS),
    ):
        if isinstance(keys.get(key), str):
            keys[key] = chosen(keys[key], key, choices)
    for key in (key for key in ("ram", "flash") if isinstance(keys.get(key), str)):
        if (size := parse_size(keys[key])) is None:
            raise Invalid(keys[key], f"expected a size such as 256K or 1 MiB, not '{keys[key]}'.")
        keys[key] = size
    if "frame" in keys:
        keys["frame"] = _frame(keys["frame"], name)
    if parent := from_json(str, keys.pop("base", ""), name):
        if parent in pending:
            _add_entry(devices, pending, next(other for other in pending if other == parent))
        start = devices[parent]
    if start is None and not {"runtime", "precisions"} <= keys.keys():
        raise Invalid(name, f"'{name}' needs a base, such as `base: arm`.")
    inherited = (vars(start) if start else {}) | ({"reason": None} if "precisions" in keys else {})
    devices[str(name)] = device = from_json(Device, inherited | keys | {"name": name}, name)
    engine = engines()[device.runtime]
    if not device.precisions:
        raise Invalid(name, "`precisions` is empty. List at least one.")
    for precision in set(device.precisions) - set(engine.precisions):
        raise Invalid(name, f"{device.runtime} has no {precision}. Take it out of `precisions`.")
    if device.npu and (device.device or engine.processor) != "NPU" and not engine.firmware:
        raise Invalid(name, "`npu` is for a target that has one. Use `base: rk3588`, or the like.")
    for key in ("ram", "flash", "helium", "frame", "cpu", "prefix"):
        if getattr(device, key) and not engine.firmware:
            raise Invalid(name, f"`{key}` is for a microcontroller. Use `base: cortex-m4`.")
    if device.delegate and not engine.delegates:
        raise Invalid(name, "`delegate` is for TFLite on Linux. Use `base: arm`.")
    if "/" in (device.delegate or "") and not Path(device.delegate or "").is_absolute():
        raise Invalid(keys["delegate"], "give the delegate's name alone, or its full path.")
    if device.prefix and (fault := _prefix_fault(device.prefix)):
        raise Invalid(keys.get("prefix", name), fault)
    if engine.compiled and not device.on_cpu:
        raise Invalid(name, f"{device.runtime} runs only on a CPU. Use `base: cortex-m55`.")
    if device.device == DLA and (not engine.builds or Precision.FP32 in device.precisions):
        raise Invalid(name, "a DLA needs TensorRT, and has no fp32. Use `base: jetson-orin-dla`.")
    if (engine.builds or device.version) and not re.fullmatch(_VERSION, device.version or ""):
        raise Invalid(
            keys.get("version", name),
            f"'{name}' needs its version of {device.runtime}, such as `version: 10.3`.",
        )
