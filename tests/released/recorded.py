"""What the release answered, and the comparison with today's answer.

A recorded value is a pattern. Today's mappings may have more keys, and floats have a tolerance.

    <number>, <string>, <boolean>, <any>   a value of that type
    [<each>, PATTERN]                      a list of any length, but not empty if it held records
    [<including>, PATTERN, ...]            a list with these among its items, in any order
"""

import math
from pathlib import Path

import yaml

STORED = Path(__file__).with_name("stored")
BUNDLES = sorted(folder.name for folder in (STORED / "bundles").iterdir())
TYPES = {"<number>": (int, float), "<string>": (str,), "<boolean>": (bool,)}


def expected(name):
    return yaml.safe_load((Path(__file__).with_name("expected") / f"{name}.yaml").read_bytes())


def in_todays_format(printed):
    """For what an export printed. A new bundle has the newest format, which has no fields. In int8,
    OpenVINO takes the picture's own bytes."""
    if isinstance(printed, list):
        return list(map(in_todays_format, printed))
    if not isinstance(printed, dict):
        return printed
    if (
        "input" in printed
        and printed["precision"] == "int8"
        and printed["target"]["runtime"] == "openvino"
    ):
        printed = printed | {"input": printed["input"] | {"dtype": "uint8", "channels_last": True}}
    kept = (key for key in printed if key not in ("fields", "field_axis"))
    return {key: 3 if key == "format" else in_todays_format(printed[key]) for key in kept}


def assert_holds(value, pattern, tolerance=1e-6):
    found = list(_differences(value, pattern, tolerance, ""))
    assert not found, "\n".join(found)


def _differences(value, pattern, tolerance, path):
    if isinstance(pattern, dict) and isinstance(value, dict):
        for key, part in pattern.items():
            if key in value:
                yield from _differences(value[key], part, tolerance, f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(pattern, list) and isinstance(value, list):
        yield from _list_differences(value, pattern, tolerance, path)
    elif not _same(value, pattern, tolerance):
        yield f"{path} is {value!r}, and was {pattern!r}"


def _list_differences(items, pattern, tolerance, path):
    if pattern[:1] == ["<including>"]:
        for part in pattern[1:]:
            if all(any(_differences(item, part, tolerance, path)) for item in items):
                yield f"{path} lacks {part!r}"
        return
    if pattern[:1] == ["<each>"]:
        pattern = pattern[1:] * max(len(items), isinstance(pattern[1], dict))
    if len(items) != len(pattern):
        yield f"{path} has {len(items)} items, and had {len(pattern)}"
    for index, (item, part) in enumerate(zip(items, pattern, strict=False)):
        yield from _differences(item, part, tolerance, f"{path}[{index}]")


def _same(value, pattern, tolerance):
    if isinstance(pattern, str) and pattern in TYPES:
        return type(value) in TYPES[pattern]
    if isinstance(pattern, float) and type(value) in TYPES["<number>"]:
        return math.isclose(value, pattern, rel_tol=tolerance, abs_tol=tolerance)
    return pattern == "<any>" or (type(value) is type(pattern) and value == pattern)
