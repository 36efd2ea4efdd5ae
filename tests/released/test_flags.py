import re

import pytest
from cli_runner import invoke, spawn
from released.recorded import expected

FLAGS = expected("flags")


def flags(help_text):
    """Each flag, followed by ` VALUE` if it takes one."""
    found = []
    for names, value in re.findall(r"(?m)^  (-[\w-]+(?:(?:,| /) -[\w-]+)*)( \S)?", help_text):
        found += [f"{name} VALUE" if value else name for name in re.findall(r"-[\w-]+", names)]
    return found


def test_the_program_keeps_its_flags():
    assert set(FLAGS["program"]) <= set(flags(spawn("--help").out))


@pytest.mark.parametrize("command", FLAGS["commands"])
def test_a_command_keeps_its_flags(capfd, command):
    assert set(FLAGS["commands"][command]) <= set(flags(invoke(capfd, command, "--help").out))


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_still_gets_its_completion(capfd, monkeypatch, shell):
    monkeypatch.setenv("_EDGECNN_COMPLETE", f"{shell}_source")
    result = invoke(capfd)
    assert result.status == 0
    assert f"_EDGECNN_COMPLETE={shell}_complete" in result.out
