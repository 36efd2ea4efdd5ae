"""Which entries of devices.yaml suit a Jetson."""

from __future__ import annotations

from typing import Mapping

from ...machine import Machine
from ...manifest import Target
from .options import parse_version

# By chip: the entries for its GPU, newest first, and for its DLA.
_JETSONS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "tegra210": (("jetson-nano",), ()),
    "tegra186": (("jetson-tx2",), ()),
    "tegra194": (("jetson-xavier-nx", "jetson-xavier-jp4"), ("jetson-xavier-dla",)),
    "tegra234": (("jetson", "jetson-orin-jp5"), ("jetson-orin-dla",)),
    "tegra264": (("jetson-thor",), ()),
    "": (("jetson", "jetson-orin-jp5", "jetson-nano"), ()),
}
# For a board that only gives its name. The first word that it has decides.
_SOCS = {
    "thor": "tegra264",
    "orin": "tegra234",
    "xavier": "tegra194",
    "jetson-agx": "tegra194",
    "tx2": "tegra186",
    "quill": "tegra186",
    "nano": "tegra210",
}
# TensorRT, by Linux for Tegra's release.
_JETPACKS: dict[str | None, str] = {"32": "8.2", "35": "8.5"}


def jetson_entries(
    machine: Machine, version: str | None, entries: Mapping[str, Target]
) -> list[str]:
    """An entry's graph suits its own TensorRT and every later one."""
    if not (version or machine.l4t):
        return []
    model = (machine.board or "").lower()
    named = (soc for word, soc in _SOCS.items() if word in model)
    gpus, dlas = _JETSONS.get(machine.soc or next(named, ""), _JETSONS[""])
    if "orin nano" in model:
        gpus, dlas = ("jetson-orin-nano", *gpus), ()
    have = parse_version(version or _JETPACKS.get(machine.l4t, "99"))
    able = (name for name in gpus if parse_version(str(entries[name].version)) <= have)
    return [next(able, gpus[-1]), *dlas]
