"""The pipe to an agent: through the system's OpenSSH client, or to a process on this machine."""

import contextlib
import logging
import queue
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from edgecnn.board import agent
from edgecnn.board.agent.wire import GREETING, Header, Message, receive, send
from edgecnn.core.errors import EdgeCNNError, UsageError, option

log = logging.getLogger(__name__)

# The agent ends its work after this long without a word from us. We speak six times as often.
SILENCE_S = 30.0
CONNECT_S = 15

_LOADER = """
import sys, types
sys.path[:] = [folder for folder in sys.path if folder]
sys.modules["agent"] = types.ModuleType("agent")
sys.modules["agent"].__path__ = []
for name, source in {sources!a}:
    module = sys.modules["agent." + name] = types.ModuleType("agent." + name)
    module.__package__ = "agent"
    exec(compile(source, "agent/" + name + ".py", "exec"), vars(module))
module.main({silence_s})
"""
_ADVICE = {
    "Permission denied": "Install your key there with `ssh-copy-id`: passwords are not asked for.",
    "Host key verification": "Connect once with `ssh`, to check the board's key.",
    "Could not resolve": "Check the name, or give the board's address.",
    "python3": "Install Python 3 there.",
}


class LinkLost(EdgeCNNError):
    """Nothing more can be done on this machine."""


def check_destination(destination: str) -> None:
    """ssh hands a host's name to the shell of a ProxyCommand, so only plain ones get that far."""
    name = r"[\w\[:][\w.:%+\[\]-]*"
    if not re.fullmatch(rf"(ssh://)?({name}@)*{name}", destination, re.ASCII):
        raise UsageError(
            f"{destination!r} is not a host. Give a name from ~/.ssh/config or devices.yaml, "
            "USER@ADDRESS, or ssh://USER@ADDRESS:PORT."
        )


class Link:
    """One request at a time, each with a time limit. Any thread may call `close`."""

    def __init__(self, destination: str | None) -> None:
        folder = Path(agent.__file__).parent
        names = ("wire", "sensors", "power", "store", "serve")
        sources = [(name, (folder / f"{name}.py").read_text("utf-8")) for name in names]
        loader = _LOADER.format(sources=sources, silence_s=SILENCE_S).encode()
        self._process = subprocess.Popen(
            _command(destination, f"import sys; exec(sys.stdin.buffer.read({len(loader)}))"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C comes to us alone, and we hang up in good order
        )
        self._requests = queue.SimpleQueue[Message | None]()
        self._replies = queue.SimpleQueue[Message | None]()
        self._said = deque[str](maxlen=4)
        self._greeted = False
        self.lost = False
        self._listener = threading.Thread(target=self._read_errors, daemon=True)
        self._listener.start()
        threading.Thread(target=self._write, args=(loader,), daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()

    def call(
        self,
        step: str,
        limit_s: float,
        request: Header,
        blobs: Sequence[bytes] = (),
        progress: Callable[[float], None] = lambda done: None,
    ) -> Message:
        """`step` completes "while ...", in an error."""
        if self.lost:
            raise LinkLost(f"The link was closed before {step}.")
        self._requests.put((request, list(blobs)))
        deadline = time.monotonic() + limit_s
        while True:
            try:
                reply = self._replies.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                self.close()
                raise LinkLost(
                    f"No answer in {limit_s:.0f} s while {step}, so the work was stopped. "
                    "Check that the machine is up, and is not out of memory."
                ) from None
            except BaseException:  # after Ctrl-C, the next reply would be this request's
                self.close()
                raise
            if reply is None:
                self.close()
                raise self._why_lost(step)
            if "progress" not in reply[0]:
                return reply
            progress(reply[0]["progress"])

    def last_words(self) -> str:
        """The end of what the far side wrote to its standard error."""
        self._listener.join(0.3)
        return " ".join(self._said.copy())

    def close(self) -> None:
        """The agent takes the end of its input as the order to end all that it started."""
        self.lost = True
        self._requests.put(None)
        try:
            self._process.wait(3)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._replies.put(None)

    def _why_lost(self, step: str) -> LinkLost:
        said = self.last_words().rstrip(".") or "no reason was given"
        if self._greeted:
            return LinkLost(
                f"The link was lost while {step}: {said}. Whatever still runs there ends within "
                f"{SILENCE_S:.0f} s. Check the machine's power and network, and try again."
            )
        advice = next(
            (text for sign, text in _ADVICE.items() if sign in said),
            "Check that the board is on, and that `ssh` reaches it.",
        )
        return LinkLost(f"Cannot connect: {said}. {advice}")

    def _write(self, loader: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as stream:
            stream.write(loader)
            message: Message | None = ({"op": "ping"}, [])
            while message is not None:
                send(stream, *message)
                try:
                    message = self._requests.get(timeout=SILENCE_S / 6)
                except queue.Empty:
                    message = ({"op": "ping"}, [])

    def _read(self) -> None:
        assert self._process.stdout is not None
        with contextlib.suppress(EOFError, OSError, ValueError), self._process.stdout as stream:
            self._greeted = GREETING in stream  # reads up to that line
            while True:
                self._replies.put(receive(stream))
        self._replies.put(None)

    def _read_errors(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stream:
            for line in stream:
                if text := "".join(filter(str.isprintable, line.decode(errors="replace"))).strip():
                    log.debug("%s", text)
                    self._said.append(text)


def _command(destination: str | None, program: str) -> list[str]:
    if destination is None:
        return [sys.executable, "-c", program]
    check_destination(destination)
    ssh = shutil.which("ssh")
    if ssh is None:
        raise EdgeCNNError(
            f"{option('host')} needs OpenSSH's `ssh`. Install the package openssh-client."
        )
    options = (
        "BatchMode=yes",
        f"ConnectTimeout={CONNECT_S}",
        f"ServerAliveInterval={max(round(SILENCE_S / 6), 1)}",
        "ServerAliveCountMax=5",
        "ClearAllForwardings=yes",
        "RemoteCommand=none",
    )
    # This is all that the board's shell ever reads. Names and paths travel as data.
    return [ssh, "-T", *(f"-o{o}" for o in options), "--", destination, f'python3 -c "{program}"']
