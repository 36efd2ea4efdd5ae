"""The bundles of commit 060f156 open whole, and answer as they did, in Python and in C."""

import json

import pytest
from cli_runner import invoke
from released import questions
from released.questions import BUNDLES, FOLDER, manifest_of
from released.recorded import assert_holds, expected

ANSWERS = expected("060f156")
NO_RUNTIME, RUNTIME_FAILED = 6, 7

pytestmark = pytest.mark.parametrize("name", ANSWERS)


def tolerance(name, rounded):
    """On another CPU, an int8 kernel may round the other way."""
    return rounded if manifest_of(BUNDLES[name])["precision"] == "int8" else 1e-3


@pytest.fixture(scope="module")
def flags():
    return questions.c_flags()


@pytest.fixture(scope="module")
def runner(flags, tmp_path_factory):
    return questions.compiled(FOLDER / "c/runner.c", flags, tmp_path_factory.mktemp("c") / "runner")


def test_it_keeps_every_value_of_its_manifest(capfd, name):
    stored = json.loads((BUNDLES[name] / "manifest.json").read_bytes(), parse_int=float)
    shown = invoke(capfd, "inspect", BUNDLES[name], "--json").json
    assert_holds(shown, stored, tolerance=0)
    assert invoke(capfd, "inspect", BUNDLES[name], "--layers").status == 0


def test_python_and_the_runner_answer_as_they_did(runner, tmp_path, name):
    python, recorded = questions.in_python(BUNDLES[name]), ANSWERS[name]
    assert_holds(python["predict"], recorded["python"]["predict"], tolerance(name, 0.02))
    assert_holds(python, recorded["python"], tolerance(name, 0.06))

    c = questions.in_c(runner, questions.on_a_cpu(BUNDLES[name], tmp_path))
    assert_holds(c, recorded["runner"], tolerance(name, 0.02))
    as_stored = questions.in_c(runner, BUNDLES[name])
    if "status" in as_stored:  # this machine lacks the device
        assert as_stored["status"] in (NO_RUNTIME, RUNTIME_FAILED)
        assert name.endswith(("jetson", "nano", "dla", "gpu", "npu"))
    else:
        assert_holds(python["predict"] or python["infer"], as_stored["answers"], 1e-4)


def test_its_header_gives_the_same_bits(flags, tmp_path, name):
    assert questions.with_header(BUNDLES[name], flags, tmp_path / "c") == ANSWERS[name]["header"]
