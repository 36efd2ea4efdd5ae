"""A C program of the release, linked with today's library. Every CPU gives the same bits."""

import subprocess
from pathlib import Path

import needs
import pytest
from released.recorded import BUNDLES, STORED, expected

NATIVE = Path(__file__).parents[2] / "native"
HEADERS = {"released": STORED / "c", "current": NATIVE / "include"}
ANSWERS = expected("c")


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder, compiler = tmp_path_factory.mktemp("c"), needs.program("cc")
    run(compiler, "-c", "-I", NATIVE / "include", *NATIVE.glob("src/*.c"), folder=folder)
    library = sorted(folder.glob("*.o"))

    def answers(program, header, bundle=folder):
        options = ["-std=c99", "-Wall", "-Werror", "-I", HEADERS[header], "-I", bundle]
        run(compiler, *options, STORED / "c" / program, *library, "-o", "program", folder=folder)
        return run(folder / "program", folder=bundle)

    return answers


@pytest.mark.parametrize("header", HEADERS)
def test_the_constants_structs_and_statuses_stay(answers, header):
    assert answers("library.c", header) == ANSWERS["library"]


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundles_header_gives_its_answers(answers, name, header):
    assert answers("bundle.c", header, STORED / "bundles" / name) == ANSWERS[name]
