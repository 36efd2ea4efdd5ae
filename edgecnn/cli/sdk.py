import shlex

import click

from edgecnn.cli.command import command
from edgecnn.cli.terminal import Terminal, facts
from edgecnn.runtime.sdk import INCLUDE, LIBRARIES


@command
@click.option("--cflags", is_flag=True, help="Print the compiler's flags.")
@click.option("--libs", is_flag=True, help="Print the linker's flags.")
@click.option("--cmake-dir", is_flag=True, help="Print the folder to give CMake as edgecnn_DIR.")
def main(terminal: Terminal, cflags: bool, libs: bool, cmake_dir: bool) -> None:
    """Tell where the C headers and libraries are.

    \b
    Build a program with:
      cc app.c $(edgecnn sdk --cflags --libs)
    """
    linking = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ledgecnn_model", "-ledgecnn"]
    places = {
        "cflags": _for_shell([f"-I{INCLUDE}"]),
        "libs": _for_shell(linking),
        "cmake_dir": str(LIBRARIES / "cmake" / "edgecnn"),
        "pkg_config_path": str(LIBRARIES / "pkgconfig"),
    }
    wanted = zip(places.values(), (cflags, libs, cmake_dir), strict=False)
    terminal.result(places, " ".join(text for text, on in wanted if on) or facts(places.items()))


def _for_shell(words: list[str]) -> str:
    """`$(...)` leaves quotes in place, so only a word that it would split gets any."""
    return " ".join(shlex.quote(word) if len(word.split()) > 1 else word for word in words)
