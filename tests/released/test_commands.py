"""Each recorded command line gives its exit status, its JSON and its files again."""

import json
import shlex
from pathlib import Path

import pytest
import yaml
from cli_runner import invoke
from released import stand_ins
from released.recorded import assert_holds, expected, in_todays_format
from released.written import content

pytestmark = pytest.mark.usefixtures("workspace")
UPGRADES = yaml.safe_load(Path(__file__).with_name("upgrades.yaml").read_bytes())


def calls():
    for command in expected("flags")["commands"]:
        for name, call in expected(f"commands/{command}").items():
            marks = [pytest.mark.slow] if call.get("slow") else []
            upgrade = UPGRADES.get(key := f"{command}-{name}")
            yield pytest.param(call, upgrade, id=key, marks=marks)


def in_pieces(call):
    """As CHANGELOG.md says: boxes and scores are outputs of their own, for `model_objects`."""
    printed, [(header, names)] = dict(call["prints"]), call["writes"].items()
    [whole] = printed["outputs"]
    printed["outputs"] = [whole | {"shape": [1, size, 16]} for size in (4, 3)]
    printed["source_outputs"] = [{"shape": whole["shape"]}]
    names = [name for name in names if name != "model_output" and "_FIELD" not in name]
    return call | {"prints": printed, "writes": {header: [*names, "model_objects"]}}


@pytest.mark.parametrize(("call", "upgrade"), list(calls()))
def test_a_command_answers_as_it_did(capfd, monkeypatch, call, upgrade):
    if call.get("gpu"):
        stand_ins.gpu(monkeypatch)
    if upgrade:
        assert "does not state" in invoke(capfd, *shlex.split(call["line"])).err
        stated = {word.lstrip("-") for word in upgrade.split()}
        assumed = [key for key in call["prints"]["assumed"] if key not in stated]
        call = call | {"line": f"{call['line']} {upgrade}"}
        call["prints"] = call["prints"] | {"assumed": assumed}
    if call["line"].startswith("export"):
        call = call | {"prints": in_todays_format(call["prints"])}
    if call["line"].startswith("export yolov8.onnx --target arm"):
        call = in_pieces(call)
    result = invoke(capfd, *shlex.split(call["line"]))
    assert result.status == call["status"], result.err
    assert_holds(json.loads(result.out), call["prints"], call.get("tolerance", 1e-6))
    for name, pattern in call.get("writes", {}).items():
        if pattern == "<as printed>":
            pattern = {k: v for k, v in call["prints"].items() if k not in ("bundle", "bytes")}
        assert_holds(content(Path(name)), pattern)


@pytest.mark.parametrize(("line", "status"), expected("statuses").items())
def test_the_exit_status_is_what_it_was(capfd, line, status):
    result = invoke(capfd, *shlex.split(line))
    assert result.status == status, result.err
    assert result.err if status else result.out
